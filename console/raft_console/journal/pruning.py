"""Schedules the pruning of the journal, in steps that are short enough not to delay the UI."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from raft_console.journal.database import Journal
from raft_console.journal.errors import JournalError
from raft_console.system.clock import Clock

_IDLE_INTERVAL_SECONDS = 60
_MIN_IDLE_INTERVAL_SECONDS = 1
_STEP_INTERVAL_SECONDS = 0.005
_EXIT_TIMEOUT_SECONDS = 0.5
_DAY_SECONDS = 86_400


class Pruner:
    """Keeps a journal within `retention_days` and `max_bytes`."""

    def __init__(
        self,
        journal: Journal,
        clock: Clock,
        retention_days: int,
        max_bytes: int,
        get_server_time: Callable[[], float | None],
    ) -> None:
        """`get_server_time` returns Raft's time at its latest reply, or None if it has not replied."""
        self._journal = journal
        self._clock = clock
        self._retention_days = retention_days
        self._max_bytes = max_bytes
        self._get_server_time = get_server_time
        self._delivery_added = asyncio.Event()
        journal.appended.subscribe(self._on_appended)

    async def run(self, initial_delay_seconds: float = 0) -> None:
        await self._clock.sleep(initial_delay_seconds, interrupt_event=self._delivery_added)
        while True:
            if self._prune_step():
                await self._clock.sleep(_STEP_INTERVAL_SECONDS)
            else:
                await self._clock.sleep(_MIN_IDLE_INTERVAL_SECONDS)
                await self._clock.sleep(_IDLE_INTERVAL_SECONDS, interrupt_event=self._delivery_added)

    def prune_on_exit(self) -> None:
        """Prune for up to _EXIT_TIMEOUT_SECONDS, if this process has written to the journal."""
        self._journal.flush()
        deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
        while self._journal.has_changed and self._prune_step():
            if time.monotonic() >= deadline:
                return

    def _on_appended(self, feed_name: str) -> None:
        # Anyone who can reach the receiver can add deliveries, fast enough to fill a disk in one interval.
        if feed_name == self._journal.deliveries.name:
            self._delivery_added.set()

    def _prune_step(self) -> bool:
        """Return whether any row was deleted. A journal error counts as none."""
        with suppress(JournalError):
            return self._journal.prune_step(self._get_cutoff_time(), self._max_bytes)
        return False

    def _get_cutoff_time(self) -> float:
        """Return the time before which rows expire. Either clock may be fast, so the earlier one is used."""
        server_time = self._get_server_time()
        if server_time is None:
            return 0
        local_time = self._clock.now() - self._clock.skew_seconds
        return min(local_time, server_time) - self._retention_days * _DAY_SECONDS
