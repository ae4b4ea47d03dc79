"""Concurrency control for the requests of one connection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

# A request that has no response after this long has already reached Raft, or is stuck.
_DRAIN_TIMEOUT_SECONDS = 1


class RequestLimiter:
    """Limits concurrent requests with `semaphore`, and lets one task reserve the connection."""

    def __init__(self, semaphore: asyncio.Semaphore) -> None:
        self._semaphore = semaphore
        self._exclusive_lock = asyncio.Lock()
        self._exclusive_task: asyncio.Task[object] | None = None
        self._in_flight_count = 0
        self._idle_event = asyncio.Event()
        self._idle_event.set()

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        """Wrap one request. First wait for any other task's exclusive block to exit."""
        if self._exclusive_lock.locked() and self._exclusive_task is not asyncio.current_task():
            async with self._exclusive_lock:
                pass
        self._in_flight_count += 1
        self._idle_event.clear()
        try:
            async with self._semaphore:
                yield
        finally:
            self._in_flight_count -= 1
            if self._in_flight_count == 0:
                self._idle_event.set()

    @asynccontextmanager
    async def acquire_exclusive(self) -> AsyncIterator[None]:
        """Block new requests from other tasks until exit.

        First wait up to `_DRAIN_TIMEOUT_SECONDS` for in-flight requests.
        """
        async with self._exclusive_lock:
            self._exclusive_task = asyncio.current_task()
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DRAIN_TIMEOUT_SECONDS):
                        await self._idle_event.wait()
                yield
            finally:
                self._exclusive_task = None
