"""The record of one scenario: `ScenarioContext` and the scenario write it, and `Evaluator` reads it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from raft_console.check import causes
from raft_console.check.causes import Cause
from raft_console.check.report import CheckFinding
from raft_console.check.request_log import TrackedConversation


@dataclass
class ScenarioRun:
    """What happened during one scenario."""

    # The slice of `RequestLog.steps` that belongs to the scenario. `end_index` is None while it runs.
    start_index: int
    end_index: int | None = None
    conversations: list[TrackedConversation] = field(default_factory=list)
    # Whether the agent encountered the scenario's fault.
    had_fault: bool = False
    has_timed_out: bool = False
    # How many times the agent exited by itself.
    exit_count: int = 0
    # How many times a fault or a restart reset the timeout.
    timeout_reset_count: int = 0
    duration_seconds: float = 0
    # Whether the agent must be restarted before the next scenario.
    needs_restart: bool = False
    # The cause to report for a mention that is never read.
    cause_if_unread: Cause = causes.NEVER_READ
    # Returns the findings that concern no single message. It is called after the scenario has ended.
    get_extra_findings: Callable[[], list[CheckFinding]] | None = None
    notes: list[str] = field(default_factory=list)
    # The last lines that the agent printed during the scenario.
    output: list[str] = field(default_factory=list)
