"""The worker: takes batches of events from the inbox, and starts a run for each."""

import asyncio

from raft_console.sample_agent.components import AgentComponents
from raft_console.sample_agent.inbox import Event
from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.run_executor import RunExecutor
from raft_console.sample_agent.runs import Run
from raft_console.sample_agent.throttle import Throttle

# The dashboard approves a call by writing to the store, so the store is polled at this interval.
_POLL_INTERVAL_SECONDS = 0.5


class Worker:
    """Schedules concurrent runs within `limits`. The inbox allows one run at a time in each conversation."""

    def __init__(
        self, components: AgentComponents, executor: RunExecutor, throttle: Throttle, limits: AgentLimits
    ) -> None:
        self._store = components.store
        self._inbox = components.inbox
        self._runs = components.runs
        self._executor = executor
        self._throttle = throttle
        self._limits = limits
        self._active_run_ids: set[int] = set()
        # The active runs with events that have failed before.
        self._active_retry_ids: set[int] = set()

    async def run(self) -> None:
        async with self._store.write_transaction():
            self._runs.recover_interrupted_runs()
        async with asyncio.TaskGroup() as group:
            while True:
                events = await self._wait_for_batch()
                async with self._store.write_transaction():
                    run = self._runs.begin_run(events)
                self._active_run_ids.add(run.id)
                if any(event.failed_attempt_count for event in events):
                    self._active_retry_ids.add(run.id)
                group.create_task(self._execute_run(run))
                # Yield, so that the run starts before the next batch is selected.
                await asyncio.sleep(0)

    async def _wait_for_batch(self) -> list[Event]:
        clock = self._store.clock
        while True:
            delay_seconds = _POLL_INTERVAL_SECONDS
            if self._can_start_run():
                can_retry = len(self._active_retry_ids) < self._limits.max_concurrent_retries
                if events := self._inbox.get_next_batch(include_retries=can_retry):
                    return events
                if ready_at := self._inbox.get_next_ready_time(include_retries=can_retry):
                    delay_seconds = min(ready_at - clock.now(), _POLL_INTERVAL_SECONDS)
            await clock.sleep(delay_seconds, interrupt_event=self._inbox.changed)

    def _can_start_run(self) -> bool:
        return len(self._active_run_ids) < self._limits.max_concurrent_runs and not self._throttle.is_active

    async def _execute_run(self, run: Run) -> None:
        await self._executor.execute_run(run)
        self._active_run_ids.remove(run.id)
        self._active_retry_ids.discard(run.id)
        self._inbox.changed.set()
