"""The injectable clock that replaces the system's, so that a sandbox or a test can advance time."""

import asyncio
import time
from collections.abc import Callable


class Clock:
    """The time from `base` plus an offset. Shifting it ends each `sleep` whose deadline has passed."""

    def __init__(self, base: Callable[[], float] = time.time) -> None:
        self._get_base_time = base
        self._offset_seconds = 0.0
        # How far the server's clock is ahead of this machine's. Add it to a time from a local file.
        self.skew_seconds = 0.0
        self._sleep_deadlines: dict[asyncio.Event, float] = {}

    def now(self) -> float:
        return self._get_base_time() + self._offset_seconds

    def shift(self, seconds: float) -> None:
        self._offset_seconds += seconds
        for wake_event, deadline in self._sleep_deadlines.items():
            if deadline <= self.now():
                wake_event.set()

    def correct_skew(self, seconds: float) -> None:
        """Shift to the server's time, against which the ages of its messages are measured."""
        self.skew_seconds += seconds
        self.shift(seconds)

    async def sleep(self, seconds: float, interrupt_event: asyncio.Event | None = None) -> None:
        """Wait for `seconds`, or until `interrupt_event` is set. The event is left cleared."""
        wake_event = interrupt_event or asyncio.Event()
        self._sleep_deadlines[wake_event] = self.now() + seconds
        timer = asyncio.get_running_loop().call_later(seconds, wake_event.set)
        try:
            await wake_event.wait()
        finally:
            timer.cancel()
            wake_event.clear()
            del self._sleep_deadlines[wake_event]
