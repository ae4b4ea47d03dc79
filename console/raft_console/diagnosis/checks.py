"""The states of a `Check`, and the evidence text that several checks share."""

from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import Check
from raft_console.text import format_duration

OK = "ok"
WARNING = "warning"
BROKEN = "broken"
UNKNOWN = "unknown"
# The agent does not use what is checked, such as a webhook or a bridge.
UNUSED = "unused"


def format_age(now: float, at: float) -> str:
    return f"{format_duration(now - at)} ago"


def build_unknown_check(name: str, state: AgentState, source: DataSource | None = None) -> Check:
    """Return an UNKNOWN check whose evidence says why `source` has no current data."""
    if state.mode is Mode.LOCAL:
        return Check(name, UNKNOWN, "Local mode does not ask Raft.")
    failure = state.failures.get(source) if source else None
    return Check(name, UNKNOWN, str(failure or "Not read yet."))
