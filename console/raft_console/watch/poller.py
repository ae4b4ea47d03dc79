"""The loop that refreshes one data source, and the rate limiter that spaces out background requests."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from raft_console.errors import ConsoleError
from raft_console.protocol import api_errors
from raft_console.system.clock import Clock
from raft_console.watch.planner.jobs import Priority

_MIN_INTERVAL_SECONDS = 1.0
_MAX_INTERVAL_SECONDS = 3600
_REQUEST_INTERVAL_SECONDS = 0.3


class RateLimiter:
    """Spaces out one agent's background requests, so that a burst of hints causes no burst of requests."""

    def __init__(self, interval_seconds: float = _REQUEST_INTERVAL_SECONDS) -> None:
        self.interval_seconds = interval_seconds
        self._next_slot_at = 0.0

    async def wait_for_slot(self, priority: Priority) -> None:
        """Wait until a request may be sent. An interactive request does not wait, and uses no slot."""
        if priority is Priority.INTERACTIVE:
            return
        now = time.monotonic()
        slot_at = max(now, self._next_slot_at)
        self._next_slot_at = slot_at + self.interval_seconds
        await asyncio.sleep(slot_at - now)


class Poller:
    """Calls `refresh` in a loop. After activity the interval is 1 s, and it doubles up to `idle_seconds`."""

    def __init__(
        self,
        clock: Clock,
        rate_limiter: RateLimiter | None,
        idle_seconds: float,
        refresh: Callable[[], Awaitable[object]],
        on_outcome: Callable[[ConsoleError | None], None] | None = None,
    ) -> None:
        """Without a `rate_limiter`, `refresh` must limit its own requests.

        `on_outcome` receives the error of each refresh, or None after a success.
        """
        self.idle_seconds = idle_seconds
        self._clock = clock
        self._rate_limiter = rate_limiter
        self._refresh = refresh
        self._on_outcome = on_outcome
        self._interval_seconds = idle_seconds
        self._refresh_requested = asyncio.Event()

    def request_refresh(self, *, once: bool = False) -> None:
        """Request one refresh; repeated calls are coalesced. Unless `once`, the interval is reset too."""
        if not once:
            self.reset_interval()
        self._refresh_requested.set()

    def reset_interval(self) -> None:
        self._interval_seconds = _MIN_INTERVAL_SECONDS

    async def run(self) -> None:
        while True:
            self._refresh_requested.clear()
            await self._refresh_once()
            sleep_seconds = min(self._interval_seconds, self.idle_seconds)
            self._interval_seconds = min(self._interval_seconds * 2, _MAX_INTERVAL_SECONDS)
            await self._clock.sleep(sleep_seconds, interrupt_event=self._refresh_requested)
            if self._rate_limiter:
                await self._rate_limiter.wait_for_slot(Priority.BACKGROUND)

    async def _refresh_once(self) -> None:
        try:
            await self._refresh()
        except ConsoleError as error:
            self._report_outcome(error)
            await self._clock.sleep(max(api_errors.get_retry_after_seconds(error), _MIN_INTERVAL_SECONDS))
        else:
            self._report_outcome(None)

    def _report_outcome(self, error: ConsoleError | None) -> None:
        if self._on_outcome:
            self._on_outcome(error)
