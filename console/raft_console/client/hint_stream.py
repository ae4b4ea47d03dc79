"""The wake-hint stream, with reconnection, deduplication, and polling as a fallback."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import cast, override

import httpx
from httpx_sse import EventSource

from raft_console import limits
from raft_console.client.api import Api
from raft_console.client.backoff import Backoff
from raft_console.errors import ConsoleError, CredentialRejectedError, NoResponseError
from raft_console.protocol import api_errors, hints, json_codec
from raft_console.protocol.api_errors import RequestRejectedError, ServerError
from raft_console.protocol.hints import Hint
from raft_console.protocol.stream_state import STALE_SECONDS, StreamPhase, StreamState
from raft_console.system.clock import Clock

_POLL_INTERVAL_SECONDS = 30
_POLLS_BETWEEN_STREAM_ATTEMPTS = 20
_FAILURES_BEFORE_POLLING = 3
_MAX_BACKOFF_SECONDS = 60
# A stream that ends sooner does not reset the backoff, so a flapping server is not overloaded.
_MIN_STABLE_SECONDS = 10
# Short, because the event loop's clock stops while the machine is suspended.
_STALE_CHECK_INTERVAL_SECONDS = 5
# After a clock jump, allow this long to read a heartbeat that is already buffered.
_STALE_GRACE_SECONDS = 0.25
_MAX_SEEN_KEY_COUNT = 4096
# A malformed hint has no id, so this much of its text identifies it.
_MALFORMED_KEY_LENGTH = 200
_EVENT_SEPARATORS = (b"\n\n", b"\r\n\r\n", b"\r\r")
_SEPARATOR_OVERLAP_BYTES = max(map(len, _EVENT_SEPARATORS)) - 1
_log = logging.getLogger(__name__)


class _StaleStreamError(NoResponseError):
    """The stream is open, but no bytes have arrived for `STALE_SECONDS`."""


class _MonitoredByteStream(httpx.AsyncByteStream):
    """Reports each chunk, because the SSE parser hides heartbeats, and limits the size of one event."""

    def __init__(self, stream: httpx.AsyncByteStream, on_chunk: Callable[[], None]) -> None:
        self._stream = stream
        self._on_chunk = on_chunk

    @override
    async def __aiter__(self) -> AsyncIterator[bytes]:
        partial_event_bytes = 0
        # A separator can be split across two chunks.
        previous_tail = b""
        async for chunk in self._stream:
            self._on_chunk()
            window = previous_tail + chunk
            previous_tail = chunk[-_SEPARATOR_OVERLAP_BYTES:]
            separator_index = max(map(window.rfind, _EVENT_SEPARATORS))
            if separator_index < 0:
                partial_event_bytes += len(chunk)
            else:
                partial_event_bytes = len(window) - separator_index
            if partial_event_bytes > limits.MAX_STREAM_EVENT_BYTES:
                size_limit = limits.format_byte_size(limits.MAX_STREAM_EVENT_BYTES)
                raise NoResponseError(f"A stream event is over the limit of {size_limit}.")
            yield chunk

    @override
    async def aclose(self) -> None:
        await self._stream.aclose()


class HintStream:
    """Calls `on_hint` once with each hint and its JSON, or with None and the text of a malformed hint.

    `on_heartbeat` gets the time of each sign that the server is reachable: any bytes, or a poll's reply.
    `wait_for_consumer` is awaited after each hint, so that a slow consumer can pause the stream.
    """

    def __init__(
        self,
        api: Api,
        clock: Clock,
        on_hint: Callable[[Hint | None, str], None],
        on_state: Callable[[StreamState], None] = lambda _state: None,
        on_heartbeat: Callable[[float], None] = lambda _time: None,
        wait_for_consumer: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._api = api
        self._clock = clock
        self._on_hint = on_hint
        self._on_state = on_state
        self._on_heartbeat = on_heartbeat
        self._wait_for_consumer = wait_for_consumer
        self._is_paused = False
        # An LRU set. It is updated for every hint, and OrderedDict is faster than a cachetools cache.
        self._seen_keys: OrderedDict[str, None] = OrderedDict()
        # Sent as `since`. Last-Event-ID cannot be used: an app event's `id: null` would make it a 400.
        self._highest_seq = 0
        self._opened_at: float | None = None
        self._last_heartbeat_at: float | None = None
        self._poll_task: asyncio.Task[None] | None = None

    async def run(self) -> None:
        """Run until cancelled, or until `CredentialRejectedError` is raised."""
        self._on_state(StreamState(StreamPhase.CONNECTING))
        try:
            await self._run_reconnect_loop()
        except CredentialRejectedError as error:
            self._on_state(StreamState(StreamPhase.REJECTED, str(error)))
            raise
        finally:
            self._stop_polling()

    async def poll_hints(self) -> None:
        """Fetch the pending hints with one request, and deliver those that are new."""
        reply = await self._api.list_hints()
        for item in reply.raw_items:
            self._deliver_hint(json_codec.dumps(item))
            await self._apply_backpressure()

    async def _run_reconnect_loop(self) -> None:
        backoff = Backoff(1, _MAX_BACKOFF_SECONDS)
        while True:
            self._opened_at = None
            try:
                await self._stream_or_poll()
            except CredentialRejectedError:
                raise
            except ConsoleError as error:
                await self._wait_before_reconnect(error, backoff)

    async def _wait_before_reconnect(self, error: ConsoleError, backoff: Backoff) -> None:
        now = self._clock.now()
        was_stable = self._opened_at is not None and now - self._opened_at >= _MIN_STABLE_SECONDS
        if was_stable or _is_server_draining(error):
            backoff.reset()
        delay_seconds = backoff.get_next_delay(error)
        _log.debug("the stream failed, and is tried again in %.1f s: %s", delay_seconds, error)
        is_stale = isinstance(error, _StaleStreamError)
        if self._poll_task is None and (is_stale or backoff.failure_count >= _FAILURES_BEFORE_POLLING):
            self._poll_task = asyncio.create_task(self._run_poll_loop(error))
        self._on_state(StreamState(StreamPhase.RETRYING, str(error), now + delay_seconds))
        await self._clock.sleep(delay_seconds)

    async def _run_poll_loop(self, stream_error: ConsoleError) -> None:
        """Poll while the stream is being retried. The stream's first bytes cancel this."""
        delay_seconds = api_errors.get_retry_after_seconds(stream_error)
        while True:
            await self._clock.sleep(delay_seconds)
            delay_seconds = _POLL_INTERVAL_SECONDS
            try:
                await self.poll_hints()
            except ConsoleError as error:
                delay_seconds = max(delay_seconds, api_errors.get_retry_after_seconds(error))

    def _stop_polling(self) -> None:
        if self._poll_task:
            self._poll_task.cancel()
        self._poll_task = None

    async def _stream_or_poll(self) -> None:
        """Read the stream until it fails. If the server has no stream, poll a fixed number of times."""
        try:
            await self._read_stream()
        except RequestRejectedError as error:
            if not error.is_not_found_or_unsupported:
                raise
            self._stop_polling()
            for _ in range(_POLLS_BETWEEN_STREAM_ATTEMPTS):
                await self.poll_hints()
                self._record_heartbeat()
                self._on_state(StreamState(StreamPhase.POLLING, "This server has no hint stream."))
                await self._clock.sleep(_POLL_INTERVAL_SECONDS)

    async def _read_stream(self) -> None:
        since = self._highest_seq or "latest"
        async with self._api.connection.open_stream("/wake-hints/stream", {"since": since}) as response:
            self._opened_at = self._clock.now()
            if self._poll_task:
                problem = (
                    "The stream opens but carries nothing, so the console polls. A proxy may be buffering it."
                )
                self._on_state(StreamState(StreamPhase.POLLING, problem))
            else:
                self._report_live()
            byte_stream = cast("httpx.AsyncByteStream", response.stream)
            response.stream = _MonitoredByteStream(byte_stream, self._record_heartbeat)
            try:
                async with asyncio.timeout(None) as deadline:
                    watchdog = asyncio.create_task(self._expire_when_stale(deadline))
                    await self._read_events(response)
            except TimeoutError:
                raise _StaleStreamError("The stream went stale: two heartbeats were missed.") from None
            finally:
                watchdog.cancel()

    async def _read_events(self, response: httpx.Response) -> None:
        async for event in EventSource(response).aiter_sse():
            if event.event in ("wake-hint", "message"):
                if event.data:
                    self._deliver_hint(event.data)
                    await self._apply_backpressure()
            elif event.event in ("credential-revoked", "credential-expired"):
                # Raft also sends this when its own check fails. Only a 401 from whoami is final.
                await self._api.get_whoami()
                raise NoResponseError("Raft closed the stream as revoked, but the credential still works.")
        raise NoResponseError("The server ended the stream.")

    def _deliver_hint(self, hint_json: str) -> None:
        """Call `on_hint`, unless this hint has already been delivered."""
        hint = hints.parse_hint(hint_json)
        key = hint.event_id if hint else hint_json[:_MALFORMED_KEY_LENGTH]
        if key in self._seen_keys:
            self._seen_keys.move_to_end(key)
            return
        self._seen_keys[key] = None
        if len(self._seen_keys) > _MAX_SEEN_KEY_COUNT:
            self._seen_keys.popitem(last=False)
        if hint and hint.seq and hint.seq > self._highest_seq:
            self._highest_seq = hint.seq
        self._on_hint(hint, hint_json)

    async def _apply_backpressure(self) -> None:
        if self._wait_for_consumer is None:
            return
        self._is_paused = True
        try:
            await self._wait_for_consumer()
        finally:
            self._is_paused = False

    def _report_live(self) -> None:
        now = self._clock.now()
        gap_seconds = None if self._last_heartbeat_at is None else now - self._last_heartbeat_at
        self._last_heartbeat_at = now
        self._on_heartbeat(now)
        self._on_state(StreamState(StreamPhase.LIVE, gap=gap_seconds))

    def _record_heartbeat(self) -> None:
        if self._poll_task:
            self._stop_polling()
            self._report_live()
        self._last_heartbeat_at = self._clock.now()
        self._on_heartbeat(self._last_heartbeat_at)

    def _is_stale(self) -> bool:
        if self._is_paused:
            # Heartbeats are not being read, so their absence says nothing about the stream.
            return False
        last_activity_at = max(self._last_heartbeat_at or 0, self._opened_at or 0)
        return self._clock.now() - last_activity_at >= STALE_SECONDS

    async def _expire_when_stale(self, deadline: asyncio.Timeout) -> None:
        while not self._is_stale():
            await self._clock.sleep(_STALE_CHECK_INTERVAL_SECONDS)
            if self._is_stale():
                await asyncio.sleep(_STALE_GRACE_SECONDS)
        deadline.reschedule(0)


def _is_server_draining(error: ConsoleError) -> bool:
    return isinstance(error, ServerError | RequestRejectedError) and error.code == "server_draining"
