"""The sandbox's timers. They fire as real time passes, or in order when the clock is advanced."""

import asyncio
import heapq
import itertools
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from raft_console.system.clock import Clock

# Lets a timer that is due exactly at the end of an advance fire, despite float rounding.
_TOLERANCE_SECONDS = 1e-4
_IDLE_SLEEP_SECONDS = 3600
_logger = logging.getLogger(__name__)


@dataclass(order=True)
class ScheduledCall:
    """A timer. Timers compare in firing order."""

    due_at: float
    # None once cancelled.
    callback: Callable[[], None] | None = field(compare=False)
    # Timers that have the same `due_at` fire in creation order.
    creation_index: int = field(default_factory=itertools.count().__next__)

    def cancel(self) -> None:
        self.callback = None


class Scheduler:
    """Runs timers and background tasks against a clock that can be advanced."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        # A heap.
        self._timers: list[ScheduledCall] = []
        self._next_timer_changed = asyncio.Event()
        self._advance_lock = asyncio.Lock()
        self._running_tasks: set[asyncio.Task[None]] = set()

    @property
    def is_advancing(self) -> bool:
        return self._advance_lock.locked()

    def call_later(self, seconds: float, callback: Callable[[], None]) -> ScheduledCall:
        timer = ScheduledCall(self.clock.now() + seconds, callback)
        heapq.heappush(self._timers, timer)
        if self._timers[0] is timer:
            self._next_timer_changed.set()
        return timer

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Start a background task. `advance_clock` waits for it before it shifts the clock."""
        task = asyncio.create_task(coroutine)
        self._running_tasks.add(task)
        task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._running_tasks.discard(task)
        if task.cancelled():
            return
        if error := task.exception():
            _logger.error("A background task of the sandbox failed.", exc_info=error)

    async def run(self) -> None:
        """Fire timers in real time until cancelled, and then cancel the background tasks."""
        try:
            while True:
                self._fire_due_timers()
                delay = self._timers[0].due_at - self.clock.now() if self._timers else _IDLE_SLEEP_SECONDS
                await self.clock.sleep(delay, interrupt_event=self._next_timer_changed)
        finally:
            for task in self._running_tasks:
                task.cancel()

    async def advance_clock(self, seconds: float) -> None:
        """Shift the clock by `seconds`, stopping at each timer so that it fires at its own due time."""
        async with self._advance_lock:
            remaining_seconds = seconds
            while True:
                await self._wait_for_tasks()
                if not self._timers:
                    break
                step_seconds = max(self._timers[0].due_at - self.clock.now(), 0)
                if step_seconds > remaining_seconds + _TOLERANCE_SECONDS:
                    break
                self.clock.shift(step_seconds)
                remaining_seconds -= step_seconds
                self._fire_due_timers()
            self.clock.shift(max(remaining_seconds, 0))
            self._next_timer_changed.set()

    async def _wait_for_tasks(self) -> None:
        # Yield once even if there is no task, so that a long advance does not block the event loop.
        await asyncio.sleep(0)
        while self._running_tasks:
            await asyncio.wait(self._running_tasks)

    def _fire_due_timers(self) -> None:
        while self._timers and self._timers[0].due_at <= self.clock.now() + _TOLERANCE_SECONDS:
            if callback := heapq.heappop(self._timers).callback:
                try:
                    callback()
                except Exception:
                    _logger.exception("A timer in the sandbox failed.")
