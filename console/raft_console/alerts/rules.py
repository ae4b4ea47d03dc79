"""Decides when an alert fires and resolves. No I/O: the time is an argument, and the state is `Incidents`."""

import copy
from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field

from raft_console.diagnosis.checks import BROKEN, UNKNOWN, WARNING
from raft_console.diagnosis.summary import CREDENTIAL_MISSING, AgentSummary
from raft_console.protocol import timestamps
from raft_console.state.snapshots import Diagnosis

# Counts of consecutive polls.
_FAILURE_THRESHOLD = 3
_SUCCESS_THRESHOLD = 2
# While its alert is firing, an agent is polled every tenth interval. The threshold is between the ninth and
# the tenth, because the time of a poll varies.
_MIN_INTERVALS_BETWEEN_POLLS_WHILE_FIRING = 9.25


class Alert(Struct, frozen=True, omit_defaults=True):
    """The JSON that destinations receive. It omits the diagnosis's evidence, which can quote a message.

    A "resolved" alert repeats the other fields of the alert that fired.
    """

    event: Literal["firing", "resolved"]
    profile: str
    verdict: str
    severity: str
    since: str
    fix: str
    server: str
    reminder: bool = False
    test: bool = False


class PollStreak(Struct, omit_defaults=True):
    """One agent's counts of consecutive polls. A poll is a failure if it counts towards an alert."""

    failure_count: int = field(default=0, name="bad")
    # Consecutive failures with severity BROKEN.
    broken_count: int = field(default=0, name="broken")
    success_count: int = field(default=0, name="good")
    first_failure_at: float = field(default=0, name="since")
    # True from _FAILURE_THRESHOLD failures until _SUCCESS_THRESHOLD successes.
    has_fired: bool = False

    def record_failure(self, now: float, *, is_broken: bool) -> None:
        if not self.is_active:
            self.first_failure_at = now
        self.failure_count = min(self.failure_count + 1, _FAILURE_THRESHOLD)
        self.broken_count = min(self.broken_count + 1, _FAILURE_THRESHOLD) if is_broken else 0
        self.success_count = 0
        if self.failure_count == _FAILURE_THRESHOLD:
            self.has_fired = True

    def record_success(self) -> None:
        self.failure_count = 0
        self.broken_count = 0
        self.success_count += 1
        if self.success_count >= _SUCCESS_THRESHOLD:
            self.has_fired = False

    @property
    def is_active(self) -> bool:
        return self.failure_count > 0 or self.has_fired


class Incident(Struct):
    """One agent's fault, or one server's outage, which lasts until all of its agents have recovered."""

    # By profile name.
    streaks: dict[str, PollStreak] = {}
    firing_alert: Alert | None = field(default=None, name="firing")
    last_alert_at: float = field(default=0, name="told_at")
    last_poll_at: float = field(default=0, name="looked_at")


class Incidents(Struct):
    """The open incidents, by profile name and by server URL."""

    agents: dict[str, Incident] = {}
    servers: dict[str, Incident] = {}


class AlertRules:
    """Turns poll results into alerts, and updates `incidents` in place."""

    def __init__(
        self, incidents: Incidents, *, include_warnings: bool = False, remind_seconds: float = 0
    ) -> None:
        """With `include_warnings`, a WARNING is a failure too. `remind_seconds` 0 disables reminders."""
        self._incidents = incidents
        self._remind_seconds = remind_seconds
        self._failure_severities = (BROKEN, WARNING) if include_warnings else (BROKEN,)

    def evaluate_poll(self, summary: AgentSummary, now: float) -> list[Alert]:
        """Record one poll's result, and return the alerts that it fires or resolves."""
        agents = self._incidents.agents
        servers = self._incidents.servers
        alerts = [_update_incident(servers, summary.server, summary, now, is_failure=summary.is_server_down)]
        if summary.severity != UNKNOWN and not summary.is_server_down:
            is_failure = summary.severity in self._failure_severities
            alerts.append(_update_incident(agents, summary.profile, summary, now, is_failure=is_failure))
        if incident := agents.get(summary.profile):
            incident.last_poll_at = now
        return [alert for alert in alerts if alert]

    def collect_reminders(self, now: float) -> list[Alert]:
        """Return a reminder for each firing alert that is due for one, and restart its interval."""
        reminders = []
        for incident in (*self._incidents.agents.values(), *self._incidents.servers.values()):
            if incident.firing_alert and 0 < self._remind_seconds <= now - incident.last_alert_at:
                incident.last_alert_at = now
                reminders.append(copy.replace(incident.firing_alert, reminder=True))
        return reminders

    def can_call_raft(self, profile: str, interval_seconds: float, now: float) -> bool:
        """Any request keeps an agent Online, so one whose alert is firing is polled less often."""
        incident = self._incidents.agents.get(profile)
        if incident is None or incident.firing_alert is None or incident.streaks[profile].success_count:
            return True
        # The server's alert cannot resolve until this agent has been polled.
        if any(profile in outage.streaks for outage in self._incidents.servers.values()):
            return True
        elapsed_seconds = now - incident.last_poll_at
        is_clock_set_back = elapsed_seconds < 0
        is_due = elapsed_seconds >= _MIN_INTERVALS_BETWEEN_POLLS_WHILE_FIRING * interval_seconds
        return is_due or is_clock_set_back

    def is_firing(self, profile: str) -> bool:
        """Return whether the agent's own alert, or that of an outage that includes it, is firing."""
        incidents = (self._incidents.agents.get(profile), *self._incidents.servers.values())
        return any(
            incident and incident.firing_alert and profile in incident.streaks for incident in incidents
        )

    def retain_monitored(self, profiles: Collection[str], servers: Collection[str]) -> None:
        """Drop the state of other agents and servers, whose alerts could never resolve."""
        _retain_incidents(self._incidents.agents, profiles, profiles)
        _retain_incidents(self._incidents.servers, servers, profiles)


def _update_incident(
    incidents: dict[str, Incident], key: str, summary: AgentSummary, now: float, *, is_failure: bool
) -> Alert | None:
    """Apply one poll to `incidents[key]`, creating or deleting it. Return the resulting alert, if any."""
    has_streak = key in incidents and summary.profile in incidents[key].streaks
    if not (is_failure or has_streak):
        return None
    incident = incidents.setdefault(key, Incident())
    streak = incident.streaks.setdefault(summary.profile, PollStreak())
    if is_failure:
        streak.record_failure(now, is_broken=summary.severity == BROKEN)
    else:
        streak.record_success()
    if not streak.is_active:
        del incident.streaks[summary.profile]

    if summary.diagnosis and _should_fire(incident, streak):
        incident.firing_alert = _build_firing_alert(summary, summary.diagnosis, streak.first_failure_at)
        incident.last_alert_at = now
        return incident.firing_alert
    if not incident.streaks:
        del incidents[key]
    return _resolve_if_recovered(incident)


def _should_fire(incident: Incident, streak: PollStreak) -> bool:
    if not streak.has_fired:
        return False
    if incident.firing_alert is None:
        return True
    # A firing warning must not suppress the alert for a later outage.
    return incident.firing_alert.severity == WARNING and streak.broken_count == _FAILURE_THRESHOLD


def _build_firing_alert(summary: AgentSummary, diagnosis: Diagnosis, first_failure_at: float) -> Alert:
    fix = diagnosis.fix
    if summary.verdict == CREDENTIAL_MISSING:
        # Only this evidence is safe to send, because it describes the user's own settings.
        fix = f"{diagnosis.evidence} {fix}"
    return Alert(
        event="firing",
        profile=summary.profile,
        verdict=summary.verdict,
        severity=summary.severity,
        since=timestamps.format_timestamp(first_failure_at),
        fix=fix,
        server=summary.server,
    )


def _resolve_if_recovered(incident: Incident) -> Alert | None:
    alert = incident.firing_alert
    if alert is None or any(streak.has_fired for streak in incident.streaks.values()):
        return None
    incident.firing_alert = None
    return copy.replace(alert, event="resolved")


def _retain_incidents(
    incidents: dict[str, Incident], keys: Collection[str], profiles: Collection[str]
) -> None:
    """Keep only the incidents under `keys`, and within them only the streaks of `profiles`."""
    for key, incident in list(incidents.items()):
        incident.streaks = {name: streak for name, streak in incident.streaks.items() if name in profiles}
        if key not in keys or not incident.streaks:
            del incidents[key]
