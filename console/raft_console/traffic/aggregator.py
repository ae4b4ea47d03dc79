"""Accumulates an agent's calls into the `Traffic` snapshot that the verdicts read."""

from raft_console.protocol import api_errors, json_codec, presence
from raft_console.protocol.activity import STATES
from raft_console.protocol.call_summaries import CallFinding
from raft_console.protocol.exchanges import CLIENT_DISCONNECTED, Effect, Exchange
from raft_console.state.agent_state import AgentState
from raft_console.state.traffic import PendingMail, RecordedCall, ReportedStatus, Traffic
from raft_console.traffic.annotator import AnnotatedCall
from raft_console.traffic.fault_detector import NEVER_ACKNOWLEDGES, NO_IDEMPOTENCY_KEY, STATUS_REFUSED
from raft_console.traffic.message_aggregator import MessageAggregator

# A single dropped connection is routine.
_MIN_OUTAGE_FAILURE_COUNT = 3


class TrafficAggregator:
    """Processes one agent's calls in order. `Traffic` documents the attributes that share its field names."""

    def __init__(self) -> None:
        self._last_call: RecordedCall | None = None
        self._last_seen: float | None = None
        self._stream_active_at: float | None = None
        self._last_read_at: float | None = None
        self._unhandled_hint: PendingMail | None = None
        self._redelivered_message: PendingMail | None = None
        self._unreachable: RecordedCall | None = None
        self._rejected: RecordedCall | None = None
        self._denied: RecordedCall | None = None
        self._status: ReportedStatus | None = None
        self._has_reported_status = False
        self._findings: dict[str, CallFinding] = {}
        self._message_aggregator = MessageAggregator()
        self._consecutive_failure_count = 0

    def process_call(self, call: AnnotatedCall, state: AgentState) -> None:
        exchange = call.exchange
        stream_part = exchange.summary.stream
        self._message_aggregator.process_call(call, state.agent)
        if stream_part != "closed" and _is_authenticated(exchange):
            self._last_seen = presence.update_last_seen(self._last_seen, exchange.at, state.rules)
        if stream_part:
            self._process_stream_part(exchange)
        # The later parts of a stream are not requests by the agent.
        if stream_part in ("", "opened"):
            self._last_call = RecordedCall(exchange.at, call.description)
            self._update_access(exchange, self._last_call)
            if exchange.succeeded:
                self._process_success(exchange)
        if call.acknowledged:
            self._findings.pop(NEVER_ACKNOWLEDGES, None)
        for finding in call.findings:
            self._findings[finding.name] = finding

    def build_snapshot(self, now: float) -> Traffic | None:
        """Return the summary of the calls so far, or None before the first."""
        if self._last_call is None:
            return None
        return Traffic(
            last_call=self._last_call,
            mail=self._message_aggregator.build_snapshot(now),
            last_seen=self._last_seen,
            stream_active_at=self._stream_active_at,
            last_read_at=self._last_read_at,
            unhandled_hint=self._unhandled_hint,
            redelivered_message=self._redelivered_message,
            unreachable=self._unreachable,
            rejected=self._rejected,
            denied=self._denied,
            status=self._status,
            has_reported_status=self._has_reported_status,
            findings=dict(self._findings),
        )

    def _process_stream_part(self, exchange: Exchange) -> None:
        summary = exchange.summary
        self._stream_active_at = None if summary.stream == "closed" else exchange.at
        if summary.stream == "hint" and self._unhandled_hint is None:
            self._unhandled_hint = PendingMail(exchange.at, summary.delivered[0].target)

    def _update_access(self, exchange: Exchange, call: RecordedCall) -> None:
        """Set or clear the failures of reachability, authentication and permission."""
        is_answered = exchange.status is not None and not api_errors.is_server_fault(exchange.status)
        # A call that the agent abandoned implies nothing about the server.
        if is_answered or exchange.error != CLIENT_DISCONNECTED:
            self._consecutive_failure_count = 0 if is_answered else self._consecutive_failure_count + 1
            is_down = self._consecutive_failure_count >= _MIN_OUTAGE_FAILURE_COUNT or not exchange.was_sent
            self._unreachable = call if is_down else None
        if _is_authenticated(exchange):
            self._rejected = None
        elif exchange.status == 401 and exchange.summary.code != api_errors.UNKNOWN_PATH_CODE:
            self._rejected = call
        if exchange.is_pull and is_answered:
            self._denied = call if exchange.status == 403 else None

    def _process_success(self, exchange: Exchange) -> None:
        if exchange.path == "/activity":
            self._process_status_report(exchange)
        elif exchange.is_send and exchange.summary.key:
            self._findings.pop(NO_IDEMPOTENCY_KEY, None)
        elif exchange.effect is Effect.CONSUMES or exchange.path in ("/history", "/inbox/conversations"):
            self._last_read_at = exchange.at
            self._unhandled_hint = None
        if exchange.is_pull:
            self._redelivered_message = self._find_earliest_pulled_message(exchange)

    def _process_status_report(self, report: Exchange) -> None:
        self._findings.pop(STATUS_REFUSED, None)
        state = report.summary.state
        if state not in STATES:
            return
        if json_codec.parse_object(report.reply).get("rejectedCount") == 0:
            self._has_reported_status = True
        if self._status is None or self._status.state != state:
            self._status = ReportedStatus(report.at, state)

    def _find_earliest_pulled_message(self, pull: Exchange) -> PendingMail | None:
        pulled_at = self._message_aggregator.pulled_at
        batch = (PendingMail(pulled_at.get(item.id, pull.at), item.target) for item in pull.summary.delivered)
        return min(batch, key=lambda mail: mail.at, default=None)


def _is_authenticated(exchange: Exchange) -> bool:
    """Whether Raft accepted the token, and so recorded the agent as seen."""
    return presence.is_counted_as_seen(exchange.status, include_rejections=True, include_redirects=True)
