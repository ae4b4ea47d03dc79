"""Inter-process locks, and waiting for one without blocking the event loop.

The operating system releases a file lock when its holder exits. Every SQLite connection and file lock is
opened with no timeout of its own, and is retried from here.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock

LOCK_TIMEOUT_SECONDS = 5
_RETRY_INTERVAL_SECONDS = 0.01


def create_file_lock(path: Path) -> BaseFileLock:
    """Return an unacquired lock. Acquiring it raises TimeoutError while another process holds it."""
    return FileLock(path, mode=0o600, thread_local=False)


async def retry_while_locked[T](
    attempt: Callable[[], T], locked_error: type[Exception], timeout_seconds: float = LOCK_TIMEOUT_SECONDS
) -> T:
    """Call `attempt` until it stops raising `locked_error`, which propagates after `timeout_seconds`.

    No other task runs between the successful attempt and the caller's next statement.
    """

    async def call_attempt() -> T:
        return attempt()

    return await retry_async_while_locked(call_attempt, locked_error, timeout_seconds)


async def retry_async_while_locked[T](
    attempt: Callable[[], Awaitable[T]],
    locked_error: type[Exception],
    timeout_seconds: float = LOCK_TIMEOUT_SECONDS,
) -> T:
    """Like `retry_while_locked`, for an `attempt` that must be awaited."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            return await attempt()
        except locked_error:
            if time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_RETRY_INTERVAL_SECONDS)
