"""Runs a check for each step from a message to its answer. The most severe fault is the verdict."""

from raft_console.diagnosis import access, answers, bridge, inbox, push, tap
from raft_console.diagnosis.checks import BROKEN, OK, UNKNOWN, WARNING
from raft_console.state.agent_state import AgentState
from raft_console.state.snapshots import Check, Diagnosis

# In display order.
_CHECK_FUNCTIONS = (
    access.check_server,
    access.check_credential,
    access.check_identity,
    access.check_permission,
    bridge.check_process,
    bridge.check_duplicates,
    bridge.check_wakes,
    push.check_delivery,
    inbox.check_unread,
    inbox.check_held_mail,
    answers.check_answers,
    answers.check_status,
)
# In order of precedence among faults of equal severity: the most specific cause is first.
VERDICTS = (
    "credential_rejected",
    "wrong_identity",
    "server_unreachable",
    "permission_denied",
    "held_by_console",
    "bridge_fatal",
    "bridge_not_running",
    "wake_failing",
    "woken_not_reading",
    "push_disabled",
    "push_failing",
    "losing_mail",
    "send_failing",
    "agent_error",
    "agent_silent",
    "stuck",
    "unread_piling_up",
    "not_answering",
    "unanswered",
)
# The verdict is "healthy" only if both of these checks are OK.
_REQUIRED_CHECK_NAMES = ("inbox", "answers")


def diagnose_agent(state: AgentState, now: float) -> Diagnosis:
    """Return all checks and their verdict: one of VERDICTS, "healthy", or "unknown" if data is missing."""
    results = (run_check(state, now) for run_check in _CHECK_FUNCTIONS)
    checks = tap.merge_tap_checks([check for check in results if check], state, now)
    if faults := [check for check in checks if check.verdict]:
        worst = min(faults, key=_rank_fault)
        return Diagnosis(now, str(worst.verdict), worst.evidence, worst.fix, checks, worst.state)
    required_checks = [check for name in _REQUIRED_CHECK_NAMES for check in checks if check.name == name]
    for check in required_checks:
        if check.state != OK:
            evidence = f"No fault was found, but the agent's mail could not be checked. {check.evidence}"
            return Diagnosis(now, "unknown", evidence, fix="", checks=checks, severity=UNKNOWN)
    warnings = [check for check in checks if check.state == WARNING]
    evidence = " ".join(check.evidence for check in (*required_checks, *warnings))
    return Diagnosis(now, "healthy", evidence, fix="", checks=checks, severity=OK)


def _rank_fault(check: Check) -> tuple[bool, int]:
    """Sort BROKEN before WARNING, and then by the order of VERDICTS."""
    return check.state != BROKEN, VERDICTS.index(str(check.verdict))
