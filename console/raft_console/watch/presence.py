"""Polls the agent's status as Raft serves it, and tracks how long it has been unchanged."""

from functools import partial

from raft_console.client.api import Api
from raft_console.diagnosis.presence import is_own_report_superseded
from raft_console.errors import ConsoleError
from raft_console.journal import recorder
from raft_console.journal.database import Journal
from raft_console.protocol import hooks, presence
from raft_console.state.agent_state import DataSource
from raft_console.state.snapshots import PresenceSnapshot
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.watch.poller import Poller, RateLimiter

_IDLE_INTERVAL_SECONDS = 45
# A longer gap between two snapshots restarts `PresenceSnapshot.watched_since`.
_MAX_SNAPSHOT_GAP_SECONDS = 150


class PresenceWatch:
    """Keeps `AgentState.presence` current, and detects when another report replaces the console's own."""

    def __init__(
        self, api: Api, journal: Journal, store: StateStore, clock: Clock, rate_limiter: RateLimiter
    ) -> None:
        self._api = api
        self._journal = journal
        self._store = store
        self._clock = clock
        on_outcome = partial(store.set_failure, DataSource.PRESENCE)
        self.poller = Poller(clock, rate_limiter, _IDLE_INTERVAL_SECONDS, self.fetch_presence, on_outcome)

    async def fetch_presence(self) -> None:
        """Fetch the status, and apply it to the store."""
        requested_at = self._clock.now()
        entry = await self._api.get_roster_entry(self._store.state.handle)
        if entry is None:
            raise ConsoleError("Raft's list of agents does not include this one, so its status is unknown.")
        state = entry.activity or "online"
        previous = self._store.state.presence
        if previous and previous.state != state:
            self.poller.reset_interval()
        # An earlier process's snapshot lets a single run of `doctor` see that a status has not changed.
        baseline = previous or await self._load_stored_snapshot()
        snapshot = _build_snapshot(requested_at, state, entry.activity_detail or "", baseline)
        has_reported_status = self._store.state.has_reported_status or snapshot.status != presence.NO_STATUS
        self._store.apply_snapshot(snapshot, has_reported_status=has_reported_status)
        self._detect_superseded_report(previous, snapshot)

    async def _load_stored_snapshot(self) -> PresenceSnapshot | None:
        snapshot = await recorder.load_last_snapshot(self._journal, PresenceSnapshot.KIND)
        return snapshot if isinstance(snapshot, PresenceSnapshot) else None

    def _detect_superseded_report(self, previous: PresenceSnapshot | None, current: PresenceSnapshot) -> None:
        applied_at = self._store.state.reports.predicted_activity.applied_at
        # Two errors can be distinguished only by a change in the detail that Raft serves.
        has_error_changed = (
            previous is not None
            and previous.at > applied_at
            and previous.state == "error"
            and previous.status != current.status
        )
        if has_error_changed or is_own_report_superseded(self._store.state):
            self._store.update(report_superseded_at=applied_at)


def _build_snapshot(
    at: float, state: str, detail: str, baseline: PresenceSnapshot | None
) -> PresenceSnapshot:
    """Build a snapshot that continues the durations of `baseline` if the status is the same."""
    since = at
    watched_since = at
    has_seen_report = not hooks.can_hook_produce(state, detail)
    if baseline:
        has_seen_report |= baseline.has_seen_report or not hooks.can_hook_produce(*baseline.status)
        if baseline.status == (state, detail) and baseline.since <= at:
            since = baseline.since
            if at - baseline.at <= _MAX_SNAPSHOT_GAP_SECONDS:
                watched_since = baseline.watched_since or baseline.at
    return PresenceSnapshot(at, state, detail, since, watched_since, has_seen_report)
