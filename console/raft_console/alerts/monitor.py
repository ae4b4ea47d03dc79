"""The monitor's main loop, which connects the poller, the alert rules, the state file and the outbox."""

import asyncio
from collections.abc import Callable

from raft_console.alerts.outbox import AlertOutbox
from raft_console.alerts.rules import Alert, AlertRules
from raft_console.alerts.state_file import MonitorStateFile
from raft_console.diagnosis.summary import AgentSummary
from raft_console.fleet.poller import FleetPoller

_SAVE_INTERVAL_SECONDS = 1


class Monitor:
    """Evaluates each poll. An alert is saved before it is delivered or passed to `on_alert`."""

    def __init__(
        self,
        poller: FleetPoller,
        rules: AlertRules,
        state_file: MonitorStateFile,
        outbox: AlertOutbox,
        on_alert: Callable[[Alert], None],
    ) -> None:
        self._poller = poller
        self._rules = rules
        self._state_file = state_file
        self._outbox = outbox
        self._on_alert = on_alert
        self._drop_unmonitored_incidents()
        poller.polled.subscribe(self._on_poll)
        poller.merged.subscribe(lambda _: self._drop_unmonitored_incidents())

    def can_call_raft(self, profile: str) -> bool:
        """Return whether the rules allow requests to Raft for `profile` now."""
        return self._rules.can_call_raft(profile, self._poller.interval_seconds, self._poller.clock.now())

    async def run(self) -> None:
        clock = self._poller.clock
        async with asyncio.TaskGroup() as group:
            group.create_task(self._poller.run(self._should_call_raft))
            group.create_task(self._outbox.run())
            try:
                while True:
                    await clock.sleep(_SAVE_INTERVAL_SECONDS)
                    self._save_and_emit(self._rules.collect_reminders(clock.now()))
            finally:
                self._state_file.save_state()

    def _should_call_raft(self, profile: str) -> bool:
        # Every agent is polled once after startup, or it would be missing from the metrics.
        is_first_poll = self._poller.summaries[profile].diagnosis is None
        return is_first_poll or self.can_call_raft(profile)

    def _on_poll(self, summary: AgentSummary) -> None:
        if alerts := self._rules.evaluate_poll(summary, self._poller.clock.now()):
            self._save_and_emit(alerts)

    def _save_and_emit(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            self._outbox.enqueue_alert(alert)
        self._state_file.save_state()
        for alert in alerts:
            self._on_alert(alert)

    def _drop_unmonitored_incidents(self) -> None:
        summaries = self._poller.summaries
        self._rules.retain_monitored(summaries.keys(), {summary.server for summary in summaries.values()})
