"""Delivers alerts, with retries."""

import asyncio
from collections.abc import Callable, Mapping
from typing import NamedTuple

from raft_console.alerts.destinations import SendAlert
from raft_console.alerts.rules import Alert
from raft_console.alerts.state_file import MonitorStateFile, UndeliveredAlert
from raft_console.client.backoff import Backoff
from raft_console.errors import ConsoleError
from raft_console.system.clock import Clock

_MAX_CONCURRENT_DELIVERIES_PER_DESTINATION = 16
_INITIAL_RETRY_DELAY_SECONDS = 2
_MAX_RETRY_DELAY_SECONDS = 300
_MAX_ALERT_AGE_SECONDS = 86_400


class _QueueKey(NamedTuple):
    """Alerts with the same key are delivered in order."""

    destination: str
    profile: str


def _get_queue_key(item: UndeliveredAlert) -> _QueueKey:
    return _QueueKey(item.destination, item.alert.profile)


class AlertOutbox:
    """Has one queue for each destination and agent, so that a failing delivery delays no other queue."""

    def __init__(
        self,
        destinations: Mapping[str, SendAlert],
        state_file: MonitorStateFile,
        clock: Clock,
        on_warning: Callable[[str], None],
    ) -> None:
        self._destinations = destinations
        self._state_file = state_file
        self._clock = clock
        self._on_warning = on_warning
        # The state file saves this same list, so it must only be changed in place.
        self._undelivered = state_file.undelivered
        self._undelivered[:] = [item for item in self._undelivered if item.destination in destinations]
        self._semaphores = {
            name: asyncio.Semaphore(_MAX_CONCURRENT_DELIVERIES_PER_DESTINATION) for name in destinations
        }
        self._active_queues: set[_QueueKey] = set()
        self._alert_added = asyncio.Event()

    def enqueue_alert(self, alert: Alert) -> None:
        """Queue `alert` for each destination. The caller saves the state file."""
        pending_queues = set(map(_get_queue_key, self._undelivered))
        for destination in self._destinations:
            # Reminders would otherwise accumulate while a destination is down.
            if alert.reminder and _QueueKey(destination, alert.profile) in pending_queues:
                continue
            self._undelivered.append(UndeliveredAlert(destination, alert, self._clock.now()))
        self._alert_added.set()

    async def run(self) -> None:
        """Run one task for each non-empty queue, until cancelled."""
        async with asyncio.TaskGroup() as group:
            while True:
                for key in dict.fromkeys(map(_get_queue_key, self._undelivered)):
                    if key not in self._active_queues:
                        self._active_queues.add(key)
                        group.create_task(self._drain_queue(key))
                await self._alert_added.wait()
                self._alert_added.clear()

    async def _drain_queue(self, key: _QueueKey) -> None:
        while item := self._find_oldest_item(key):
            await self._deliver_with_retries(item)
            self._undelivered.remove(item)
            self._state_file.save_state()
        self._active_queues.discard(key)

    def _find_oldest_item(self, key: _QueueKey) -> UndeliveredAlert | None:
        return next((item for item in self._undelivered if _get_queue_key(item) == key), None)

    async def _deliver_with_retries(self, item: UndeliveredAlert) -> None:
        """Return once `item` is delivered, or an attempt fails after _MAX_ALERT_AGE_SECONDS."""
        send_alert = self._destinations[item.destination]
        backoff = Backoff(_INITIAL_RETRY_DELAY_SECONDS, _MAX_RETRY_DELAY_SECONDS)
        while True:
            try:
                async with self._semaphores[item.destination]:
                    await send_alert(item.alert)
                    return
            except ConsoleError as error:
                message = f"{item.destination} did not get the alert about {item.alert.profile}. {error}"
                if self._clock.now() - item.queued_at >= _MAX_ALERT_AGE_SECONDS:
                    self._on_warning(f"{message} After a day of tries, it is dropped.")
                    return
                self._on_warning(f"{message} It will be tried again.")
                await self._clock.sleep(backoff.get_next_delay(error))
