"""Converts the faults detected in the agent's own calls to checks, whose severity decreases with age."""

from raft_console.asks.matcher import LOOKBACK_SECONDS
from raft_console.diagnosis import answers
from raft_console.diagnosis.checks import BROKEN, WARNING, format_age
from raft_console.protocol.call_summaries import CallFinding
from raft_console.state.agent_state import AgentState
from raft_console.state.snapshots import Check
from raft_console.state.traffic import FailedSend, TappedMail, Traffic
from raft_console.traffic import fault_detector

# A call older than this no longer shows that anything is broken now.
RECENT_CALL_SECONDS = 3600

_MAIL_LOSS_FINDINGS = (fault_detector.CURSOR_SENT_AGAIN, fault_detector.TWO_READERS)
# The name of the check for each finding that is only a warning and has no verdict.
_WARNING_CHECK_NAMES = frozendict(
    {
        fault_detector.NO_IDEMPOTENCY_KEY: "send keys",
        fault_detector.RETRY_AFTER_IGNORED: "backoff",
        fault_detector.STATUS_REFUSED: "reports",
        fault_detector.NEVER_ACKNOWLEDGES: "acks",
        fault_detector.NO_SUCH_ROUTE: "routes",
    }
)


def check_findings(state: AgentState, traffic: Traffic, now: float) -> list[Check]:
    """Return a check for each unexpired finding. The asks in `state` decide whether a failed send matters."""
    checks = [_check_cursor(traffic, now), _check_sends(state, traffic.mail, now)]
    for finding_name, check_name in _WARNING_CHECK_NAMES.items():
        if finding := traffic.findings.get(finding_name):
            checks.append(_build_recent_warning(check_name, finding, now))
    return [check for check in checks if check]


def _check_cursor(traffic: Traffic, now: float) -> Check | None:
    findings = [traffic.findings[name] for name in _MAIL_LOSS_FINDINGS if name in traffic.findings]
    if not findings:
        return None
    newest_finding = max(findings, key=lambda finding: finding.at)
    return _build_fault_check("cursor", newest_finding, "losing_mail", now)


def _check_sends(state: AgentState, mail: TappedMail, now: float) -> Check | None:
    send = mail.failing_send
    if send is None:
        return _check_earlier_rejected_sends(state, mail, now)
    if send.rejection_code or _has_overdue_ask(state, send, now):
        return _build_fault_check("sends", send.finding, "send_failing", now)
    return _build_recent_warning("sends", send.finding, now)


def _check_earlier_rejected_sends(state: AgentState, mail: TappedMail, now: float) -> Check | None:
    """The latest send succeeded. Warn if the ask that an earlier, rejected one answered is still open."""
    open_ask_ids = {ask.message.id for ask in answers.list_open_asks(state)}
    for send in reversed(mail.failed_sends):
        if send.rejection_code and send.ask_id in open_ask_ids:
            return _build_fault_check("sends", send.finding, "send_failing", now, recent_severity=WARNING)
    return None


def _has_overdue_ask(state: AgentState, send: FailedSend, now: float) -> bool:
    """Whether an ask that precedes `send` in its conversation is overdue."""
    for ask in answers.list_open_asks(state):
        # A thread's target starts with the target of its parent conversation.
        is_same_conversation = f"{send.target}:".startswith(f"{ask.message.target}:")
        is_overdue = ask.is_overdue(now, state.answer_within_seconds)
        if ask.message.at <= send.at and is_same_conversation and is_overdue:
            return True
    return False


def _build_fault_check(
    name: str, finding: CallFinding, verdict: str, now: float, *, recent_severity: str = BROKEN
) -> Check | None:
    """The check has `recent_severity` for RECENT_CALL_SECONDS, and is a warning until LOOKBACK_SECONDS."""
    age_seconds = now - finding.at
    if age_seconds >= LOOKBACK_SECONDS:
        return None
    severity = recent_severity if age_seconds < RECENT_CALL_SECONDS else WARNING
    return Check(name, severity, _describe_finding(finding, now), verdict, finding.fix)


def _build_recent_warning(name: str, finding: CallFinding, now: float) -> Check | None:
    if now - finding.at >= RECENT_CALL_SECONDS:
        return None
    return Check(name, WARNING, _describe_finding(finding, now), fix=finding.fix)


def _describe_finding(finding: CallFinding, now: float) -> str:
    return f"{finding.evidence} That was {format_age(now, finding.at)}."
