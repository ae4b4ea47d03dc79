"""The holder of an agent's latest state, which publishes each change to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Unpack

from msgspec.structs import replace

from raft_console.asks.transcript import Transcript
from raft_console.errors import ConsoleError
from raft_console.protocol.modes import Mode
from raft_console.pubsub import Topic
from raft_console.state.agent_state import AgentState, DataSource, StateFields
from raft_console.state.snapshots import (
    Diagnosis,
    PendingBatch,
    PresenceSnapshot,
    Snapshot,
    StreamSnapshot,
    UnreadSnapshot,
    WebhookSnapshot,
)

# The snapshot types that make their source fresh.
_SOURCE_BY_SNAPSHOT_TYPE: frozendict[type[Snapshot], DataSource] = frozendict(
    {
        Transcript: DataSource.TRANSCRIPT,
        UnreadSnapshot: DataSource.UNREAD,
        WebhookSnapshot: DataSource.WEBHOOK,
        PresenceSnapshot: DataSource.PRESENCE,
    }
)


class StateChange(NamedTuple):
    """The state before and after one update. A field that did not change holds the same object in both."""

    previous: AgentState
    current: AgentState

    def has_changed(self, select: Callable[[AgentState], object]) -> bool:
        """Whether the value that `select` returns, such as a field or a tuple of fields, has changed."""
        previous_value = select(self.previous)
        current_value = select(self.current)
        return previous_value is not current_value and previous_value != current_value


class StateStore:
    """Holds the latest `AgentState`. Every update replaces it, and notifies subscribers synchronously."""

    def __init__(self, state: AgentState) -> None:
        self.state = state
        self.state_changes: Topic[StateChange] = Topic()
        # Each new snapshot, for the journal.
        self.snapshots: Topic[Snapshot] = Topic()
        # Messages to show to the operator once.
        self.warnings: Topic[str] = Topic()

    def update(self, **fields: Unpack[StateFields]) -> None:
        """Set `fields`, and publish the change. A value that equals the current one is ignored."""
        previous = self.state
        changed_fields = {name: value for name, value in fields.items() if getattr(previous, name) != value}
        if changed_fields:
            self.state = replace(previous, **changed_fields)
            self.state_changes.publish(StateChange(previous, self.state))

    def apply_snapshot(
        self, snapshot: Snapshot, *, is_fresh: bool = True, **fields: Unpack[StateFields]
    ) -> None:
        """Publish a new `snapshot` for the journal, and set it and `fields` in one update.

        With `is_fresh`, its source is added to `fresh_sources`, so that the diagnosis may rely on it.
        """
        self.snapshots.publish(snapshot)
        source = _SOURCE_BY_SNAPSHOT_TYPE.get(type(snapshot))
        # A request that was in flight can complete just after the switch to Local mode.
        if is_fresh and source and self.state.mode is not Mode.LOCAL:
            fields["fresh_sources"] = self.state.fresh_sources | {source}
        self.update(**(_convert_to_fields(snapshot) | fields))

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        """Set a `snapshot` from the journal or an export. It is not stored again, and is not fresh."""
        self.update(**_convert_to_fields(snapshot))

    def set_failure(self, source: DataSource, failure: ConsoleError | None) -> None:
        """Set the failure of `source`, or clear it with None. A repeat of the same message is ignored."""
        failures = dict(self.state.failures)
        previous_failure = failures.pop(source, None)
        if str(previous_failure) == str(failure):
            return
        if failure:
            failures[source] = failure.with_traceback(None)
        self.update(failures=failures)

    @contextmanager
    def capture_failure(self, source: DataSource) -> Iterator[None]:
        """Catch a `ConsoleError` in the block and set it as the failure of `source`. Success clears it."""
        try:
            yield
        except ConsoleError as failure:
            self.set_failure(source, failure)
        else:
            self.set_failure(source, None)


def _convert_to_fields(snapshot: Snapshot) -> StateFields:
    match snapshot:
        case StreamSnapshot():
            return StateFields(stream=snapshot)
        case UnreadSnapshot():
            return StateFields(unread=snapshot)
        case PendingBatch():
            return StateFields(batch=snapshot)
        case Transcript():
            return StateFields(transcript=snapshot)
        case WebhookSnapshot():
            return StateFields(webhook=snapshot)
        case PresenceSnapshot():
            return StateFields(presence=snapshot)
        case Diagnosis():
            return StateFields(diagnosis=snapshot)
