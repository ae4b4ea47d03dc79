"""Infers the agent's dot from presence snapshots, the tap, and the console's own calls and reports."""

from collections.abc import Set
from typing import Any

from msgspec.structs import replace

from raft_console.errors import CredentialRejectedError
from raft_console.protocol import activity, presence
from raft_console.protocol.activity import Activity, BatchResult
from raft_console.protocol.modes import Mode
from raft_console.protocol.prediction import KnownServerState, Prediction, predict_report
from raft_console.protocol.presence import Dot
from raft_console.state.agent_state import AgentState, DataSource

# The server's time is known only from its Date header, which has whole seconds.
_CLOCK_RESOLUTION_SECONDS = 1


def is_kept_online_by_console(state: AgentState, now: float) -> bool:
    """Whether the console's own calls make the agent count as seen, even if it is not running."""
    is_revoked = any(isinstance(failure, CredentialRejectedError) for failure in state.failures.values())
    return not is_revoked and presence.is_seen(state.last_seen, now)


def infer_dot_from_traffic(state: AgentState, now: float) -> Dot | None:
    """Return the dot that follows from the agent's recorded calls and any earlier calls by this console."""
    traffic = state.traffic
    if traffic is None:
        return None
    last_seen = max((at for at in (traffic.last_seen, state.last_seen) if at), default=None)
    return presence.build_dot(traffic.status.state if traffic.status else "online", "", last_seen, now)


def is_own_report_superseded(state: AgentState) -> bool:
    """Whether Raft has served a different status since the console's last report."""
    own_report = state.reports.predicted_activity
    snapshot = state.presence
    if snapshot and snapshot.at > own_report.applied_at:
        expected = presence.get_served_status(own_report, snapshot.at, state.rules)
        if not presence.is_same_status(expected, snapshot.status):
            return True
    return own_report.applied_at <= state.report_superseded_at


def get_own_report(state: AgentState) -> Activity | None:
    """Return the console's last report, if Raft is still serving it."""
    return (
        state.reports.predicted_activity
        if state.reports.predicted_activity.state and not is_own_report_superseded(state)
        else None
    )


def is_status_ambiguous(state: AgentState) -> bool:
    """Whether the served status can mean "offline" or "never reported". The latter may show as Online."""
    if state.mode is Mode.LOCAL and state.traffic:
        return False
    has_no_status = state.presence is not None and state.presence.status == presence.NO_STATUS
    return has_no_status and not state.has_reported_status and get_own_report(state) is None


def get_served_dot(state: AgentState, now: float) -> Dot | None:
    """Return the dot that every view shows, or None with no current presence snapshot and no tap record."""
    if state.mode is Mode.LOCAL and state.traffic:
        return infer_dot_from_traffic(state, now)
    snapshot = state.presence
    if snapshot is None or not (state.is_replay or state.is_current(DataSource.PRESENCE)):
        return None
    # Fetching the snapshot was itself a call, so the agent was seen at that time.
    last_seen = max(state.last_seen or 0, snapshot.at)
    return presence.build_dot(snapshot.state, snapshot.detail, last_seen, min(now, snapshot.at))


def is_known_to_report(state: AgentState) -> bool:
    """Whether the agent is known to have reported a status. The opposite can never be known."""
    if state.reports.predicted_activity.reports_status or state.reports.was_hook_ignored:
        return True
    if state.presence and state.presence.has_seen_report:
        return True
    return bool(state.traffic and state.traffic.has_reported_status)


def predict_report_result(
    state: AgentState, body: Any, now: float, unconfirmed_ids: Set[str] = frozenset()
) -> Prediction:
    """Predict Raft's response if the console sent `body`."""
    if rejection := activity.check_body_size(activity.measure_compact_body(body)):
        return Prediction(rejection)
    current = replace(state.reports.predicted_activity, reports_status=is_known_to_report(state))
    first_observed_at = None
    snapshot = state.presence
    if snapshot and not get_own_report(state):
        # Another client set the state, at a time that Raft does not expose.
        current = replace(current, state=snapshot.state, detail=snapshot.detail, applied_at=snapshot.at)
        if snapshot.status != presence.NO_STATUS:
            first_observed_at = snapshot.since - _CLOCK_RESOLUTION_SECONDS
    server_state = KnownServerState(
        current=current,
        used_ids=set(state.reports.event_ids),
        unconfirmed_ids=unconfirmed_ids,
        first_observed_at=first_observed_at,
    )
    return predict_report(body, server_state, now)


def can_be_first_report(state: AgentState, body: Any, now: float) -> bool:
    """Whether `body` may be the agent's first report, which permanently stops hooks from setting its status.

    Only this console's own reports rule that out. The inferences of `is_known_to_report` are ignored.
    """
    if state.reports.predicted_activity.reports_status or activity.check_body_size(
        activity.measure_compact_body(body)
    ):
        return False
    result = activity.evaluate_batch(body, Activity(), set(state.reports.event_ids), now)
    return isinstance(result, BatchResult) and result.resulting_activity.reports_status
