"""An agent's open wake-hint streams, each with its own heartbeat and the last seq that it sent."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.protocol.rules import HEARTBEAT_SECONDS
from raft_console.sandbox.agent import AgentKey, SandboxAgent
from raft_console.sandbox.faults import FaultInjector, FaultName
from raft_console.sandbox.scheduler import ScheduledCall, Scheduler

_REVOKED_FRAME = 'event: credential-revoked\ndata: {"code":"credential_revoked"}\n\n'
# New mail is flushed at once, and again after these delays, in case the unread index lags.
_FOLLOW_UP_DELAYS_SECONDS = (1.5, 5)
_MAX_QUEUED_FRAMES = 10_000


@dataclass(eq=False)
class _Stream:
    """One open connection."""

    key: AgentKey
    last_sent_seq: float | None
    is_silenced: bool = False
    # None ends the stream.
    frames: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)


class HintStreams:
    """Writes hints and heartbeats to an agent's streams. `list_hints` returns the hints above a seq."""

    def __init__(
        self,
        agent: SandboxAgent,
        scheduler: Scheduler,
        faults: FaultInjector,
        list_hints: Callable[[float | None], list[Json]],
    ) -> None:
        self._agent = agent
        self._scheduler = scheduler
        self._faults = faults
        self._list_hints = list_hints
        self._follow_up_timers: list[ScheduledCall] = []
        self.connections: set[_Stream] = set()

    def close_all(self) -> None:
        for stream in list(self.connections):
            self._close_stream(stream)

    def silence_all(self) -> None:
        """Stop writing to the open streams without closing them, like a half-open connection."""
        for stream in self.connections:
            stream.is_silenced = True

    def close_revoked_streams(self) -> None:
        for stream in [stream for stream in self.connections if stream.key.revoked]:
            self._write_frame(stream, _REVOKED_FRAME)
            self._close_stream(stream)

    async def iter_frames(self, key: AgentKey, since: float | None) -> AsyncIterator[str]:
        """Open a stream, and yield its server-sent event frames until it is closed."""
        stream = _Stream(key, since)
        self.connections.add(stream)
        try:
            self._write_frame(stream, ": connected\n\n")
            self._flush_hints(stream)
            self._schedule_heartbeat(stream)
            while (frame := await stream.frames.get()) is not None:
                yield frame
        finally:
            self.connections.discard(stream)

    def _close_stream(self, stream: _Stream) -> None:
        self.connections.discard(stream)
        stream.frames.put_nowait(None)

    def _write_frame(self, stream: _Stream, frame: str) -> None:
        if stream.frames.qsize() > _MAX_QUEUED_FRAMES:
            self._close_stream(stream)
        elif not stream.is_silenced:
            stream.frames.put_nowait(frame)

    def _schedule_heartbeat(self, stream: _Stream) -> None:
        self._scheduler.call_later(HEARTBEAT_SECONDS, lambda: self._send_heartbeat(stream))

    def _send_heartbeat(self, stream: _Stream) -> None:
        if stream in self.connections and not stream.is_silenced:
            self._write_frame(stream, ": ka\n\n")
            self._agent.record_seen(stream.key, self._scheduler.clock.now())
            self._flush_hints(stream)
            self._schedule_heartbeat(stream)

    def send_hints(self) -> None:
        """Flush every stream now, and restart the follow-up flushes."""
        if not self.connections:
            return
        self._flush_all_streams()
        for timer in self._follow_up_timers:
            timer.cancel()
        self._follow_up_timers = [
            self._scheduler.call_later(delay, self._flush_all_streams) for delay in _FOLLOW_UP_DELAYS_SECONDS
        ]

    def _flush_all_streams(self) -> None:
        for stream in list(self.connections):
            self._flush_hints(stream)

    def _flush_hints(self, stream: _Stream) -> None:
        for hint in self._list_hints(stream.last_sent_seq):
            frame = _format_hint_frame(hint)
            if self._faults.consume_fault(FaultName.DUPLICATE_HINT):
                frame *= 2
            self._write_frame(stream, frame)
            if hint["seq"]:
                stream.last_sent_seq = hint["seq"]


def _format_hint_frame(hint: Json) -> str:
    return f"event: wake-hint\nid: {json_codec.dumps(hint['seq'])}\ndata: {json_codec.dumps(hint)}\n\n"
