"""The Agent pane's view of the sample agent, which may run in another process."""

from typing import NamedTuple, Protocol

# The `ParkedCall.tool` of a run that was parked after it failed, and can be retried.
RETRY_TOOL_NAME = "retry"


class ComponentStatus(NamedTuple):
    """The status of one component: inbox, timers, memory, permissions or outbox."""

    name: str
    summary: str
    needs_attention: bool = False


class RunSummary(NamedTuple):
    """One run of the brain."""

    id: int
    started_at: float
    # The conversation or other event that started the run.
    subject: str
    # running, done, parked, failed or interrupted.
    outcome: str
    steps: list[str]


class ParkedCall(NamedTuple):
    """A tool call that waits for the operator's approval."""

    id: int
    parked_at: float
    subject: str
    tool: str
    # The call's arguments, as JSON.
    arguments: str


class AgentSnapshot(NamedTuple):
    """Everything that the Agent pane displays."""

    is_running: bool
    # Such as "asleep" or "answering #ops", with the brain's name.
    activity: str
    components: list[ComponentStatus]
    parked: list[ParkedCall]
    # Newest first.
    runs: list[RunSummary]


class AgentView(Protocol):
    """The interface through which the Agent pane reads and controls the sample agent."""

    def get_snapshot(self) -> AgentSnapshot | None:
        """Return None if no agent has run with this credential on this machine."""

    async def resolve_call(self, call_id: int, *, approved: bool) -> None:
        """Approve or deny the parked call `call_id`."""
