"""Runs the console's own hint stream, and appends its events to the journal."""

from collections.abc import Callable
from contextlib import suppress

from raft_console.client.api import Api
from raft_console.client.hint_stream import HintStream
from raft_console.errors import CredentialRejectedError
from raft_console.journal.feed import Feed, FeedEntry
from raft_console.protocol.hints import Hint
from raft_console.protocol.stream_state import StreamPhase, StreamState
from raft_console.state.snapshots import StreamSnapshot
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.text import format_duration

_TOKEN_RECHECK_SECONDS = 5
# Limits the state updates that a burst of events causes.
_MIN_UPDATE_INTERVAL_SECONDS = 1
_MALFORMED_SUMMARY = "an event that is not a valid hint"
_GAP_EXPLANATION = "Hints may have been missed while the stream was down, so the console looked again."


class HintWatch:
    """Keeps the hint stream open, and reports each hint and each change of its state."""

    def __init__(
        self,
        api: Api,
        feed: Feed,
        store: StateStore,
        clock: Clock,
        on_hint: Callable[[Hint], None],
        on_missed_hint: Callable[[], None],
    ) -> None:
        """`on_missed_hint` is called whenever mail may have arrived without a usable hint."""
        self._feed = feed
        self._store = store
        self._clock = clock
        self._on_hint = on_hint
        self._on_missed_hint = on_missed_hint
        self._stream = HintStream(api, clock, self._on_event, self._on_state, self._on_data)

    async def run(self) -> None:
        while True:
            with suppress(CredentialRejectedError):
                await self._stream.run()
            # A 401 is final, unless Raft later accepts the token on another route.
            rejected_at = self._clock.now()
            while (self._store.state.last_seen or 0) <= rejected_at:
                await self._clock.sleep(_TOKEN_RECHECK_SECONDS)

    def _on_data(self, received_at: float) -> None:
        if abs(received_at - (self._store.state.stream_active_at or 0)) >= _MIN_UPDATE_INTERVAL_SECONDS:
            self._store.update(stream_active_at=received_at)

    def _on_event(self, hint: Hint | None, data: str) -> None:
        """`hint` is None if `data` could not be parsed."""
        now = self._clock.now()
        if hint is None:
            self._feed.append_entry(FeedEntry(now, "malformed", summary=_MALFORMED_SUMMARY, raw=data))
            self._on_missed_hint()
            return
        reference = hint.message_id or hint.event_id
        self._feed.append_entry(
            FeedEntry(now, "hint", hint.address, hint.reason, reference, hint.seq or 0, data)
        )
        self._on_hint(hint)

    def _on_state(self, state: StreamState) -> None:
        now = self._clock.now()
        if state.gap is not None:
            summary = f"gap {format_duration(state.gap)}, resumed"
            self._feed.append_entry(FeedEntry(now, "gap", summary=summary, raw=_GAP_EXPLANATION))
        if state.gap is not None or state.phase in (StreamPhase.RETRYING, StreamPhase.REJECTED):
            self._on_missed_hint()
        self._store.apply_snapshot(StreamSnapshot(now, state))
