"""What the agents on one server share: connections, a request limit, the roster, and any backoff."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, override

import httpx

from raft_console.client.transport import TransportConfig
from raft_console.errors import ConsoleError
from raft_console.protocol import api_errors
from raft_console.protocol.exchanges import Exchange
from raft_console.system.clock import Clock

# Each agent's entry in `GET /server`, by name.
type Roster = dict[str, Any]
type RosterFetcher = Callable[[], Awaitable[Roster]]

# The `Exchange.error` of a request that timed out.
TIMED_OUT = "timed out"
_TIMEOUT_BACKOFF_SECONDS = 10
# For a 429 that has no Retry-After.
_DEFAULT_RATE_LIMIT_BACKOFF_SECONDS = 5


class _Suspension(NamedTuple):
    """Until `ends_at` no request is sent, and each fails with `error`."""

    ends_at: float
    error: ConsoleError


class _CachedRoster(NamedTuple):
    """One workspace's roster, and when it was fetched."""

    fetched_at: float
    roster: Roster


class _CloseNotifyingStream(httpx.AsyncByteStream):
    """A response body that calls `on_close` when its connection can be reused."""

    def __init__(self, body: httpx.AsyncByteStream, on_close: Callable[[], None]) -> None:
        self._body = body
        self._on_close = on_close

    @override
    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._body)

    @override
    async def aclose(self) -> None:
        await self._body.aclose()
        self._on_close()


class _PooledTransport(httpx.AsyncBaseTransport):
    """Uses one httpx transport for each connection, because httpx's pool takes time quadratic in its size."""

    def __init__(self, url: str) -> None:
        self._config = TransportConfig(url)
        self._idle_transports: list[httpx.AsyncHTTPTransport] = []

    @override
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        transport = self._idle_transports.pop() if self._idle_transports else self._config.create_transport()
        response = await transport.handle_async_request(request)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _CloseNotifyingStream(
            response.stream, on_close=lambda: self._idle_transports.append(transport)
        )
        return response

    async def close_idle(self) -> None:
        while self._idle_transports:
            await self._idle_transports.pop().aclose()


class ServerPool:
    """The state that every `Connection` to the server at `url` shares, when a fleet is polled."""

    def __init__(
        self,
        url: str,
        clock: Clock,
        max_requests_in_flight: int,
        roster_ttl_seconds: float,
        *,
        reply_timeout_seconds: float | None = None,
    ) -> None:
        """`reply_timeout_seconds` replaces the default timeout of each connection that uses this pool."""
        self.transport = _PooledTransport(url)
        self.request_semaphore = asyncio.Semaphore(max_requests_in_flight)
        self.reply_timeout_seconds = reply_timeout_seconds
        self._clock = clock
        self._roster_ttl_seconds = roster_ttl_seconds
        self._last_response_at = 0.0
        self._suspension: _Suspension | None = None
        self._rosters_by_workspace: dict[str, _CachedRoster] = {}
        self._roster_lock = asyncio.Lock()

    def get_remaining_backoff_seconds(self) -> float:
        """Return the rest of the delay that a 429 asked for. The backoff after a timeout does not count."""
        suspension = self._suspension
        if suspension and isinstance(suspension.error, api_errors.RequestRejectedError):
            return max(suspension.ends_at - self._clock.now(), 0)
        return 0

    @contextmanager
    def track_request(self, exchange: Exchange) -> Iterator[None]:
        """Wrap one request. After a 429 or a timeout, later requests fail at once until the backoff ends."""
        started_at = self._clock.now()
        if self._suspension and started_at < self._suspension.ends_at:
            raise self._suspension.error.with_traceback(None)
        try:
            yield
        except ConsoleError as error:
            if backoff_seconds := self._get_backoff_seconds(exchange, error, started_at):
                self._suspension = _Suspension(self._clock.now() + backoff_seconds, error)
            raise
        finally:
            if exchange.status:
                self._last_response_at = self._clock.now()

    def _get_backoff_seconds(self, exchange: Exchange, error: ConsoleError, started_at: float) -> float:
        """Return 0 if `error` is no reason to suspend other requests."""
        if exchange.status == httpx.codes.TOO_MANY_REQUESTS:
            return api_errors.get_retry_after_seconds(error) or _DEFAULT_RATE_LIMIT_BACKOFF_SECONDS
        # An unresponsive server would otherwise cost each of its agents a whole timeout.
        if exchange.error == TIMED_OUT and exchange.path == "/" and self._last_response_at < started_at:
            return _TIMEOUT_BACKOFF_SECONDS
        return 0

    async def get_roster(self, workspace_id: str, fetch_roster: RosterFetcher) -> Roster:
        """Return the cached roster, or fetch it. It lists all agents of a workspace, so they share it."""
        is_contended = self._roster_lock.locked()
        async with self._roster_lock:
            cached = self._rosters_by_workspace.get(workspace_id)
            if cached and 0 <= self._clock.now() - cached.fetched_at < self._roster_ttl_seconds:
                return cached.roster
            if not is_contended:
                return await self._refresh_roster(workspace_id, fetch_roster)
        # The fetch that this call waited for cached nothing for `workspace_id`. Fetching under the lock
        # again would add up the delays of all waiting agents.
        return await self._refresh_roster(workspace_id, fetch_roster)

    async def _refresh_roster(self, workspace_id: str, fetch_roster: RosterFetcher) -> Roster:
        roster = await fetch_roster()
        self._rosters_by_workspace[workspace_id] = _CachedRoster(self._clock.now(), roster)
        return roster
