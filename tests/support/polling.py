"""Waiting for a condition in a test."""

import asyncio
import os
import time

# Set WAIT_SECONDS lower to see failures sooner.
_DEFAULT_TIMEOUT_SECONDS = float(os.environ.get("WAIT_SECONDS", 20))
_POLL_INTERVAL_SECONDS = 0.01


async def wait_until(condition, timeout_seconds=_DEFAULT_TIMEOUT_SECONDS):
    """Poll `condition` until it is true, and return its value. The timeout only ends a failed test."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout_seconds} s"
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    return value
