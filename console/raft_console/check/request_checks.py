"""Mistakes in the agent's requests that can occur in any scenario, such as ignoring Retry-After."""

from raft_console.check import causes
from raft_console.check.causes import Cause
from raft_console.check.report import CheckFinding
from raft_console.sandbox.requests import LoggedRequest
from raft_console.traffic.fault_detector import CallFaultDetector

_CAUSES_BY_NAME = frozendict(
    {cause.name: cause for cause in (causes.RETRY_AFTER_IGNORED, causes.STATUS_REFUSED)}
)
_MAX_QUOTED_REQUESTS = 3


class RequestChecks:
    """Inspects every request of the check, and accumulates one finding for each cause."""

    def __init__(self) -> None:
        self.has_received_retry_after = False
        self._detector = CallFaultDetector()
        self._findings: dict[Cause, CheckFinding] = {}

    def process_request(self, request: LoggedRequest) -> None:
        exchange = request.exchange
        if exchange.retry_after and exchange.error is None:
            self.has_received_retry_after = True
        for fault in self._detector.process_exchange(exchange):
            if cause := _CAUSES_BY_NAME.get(fault.name):
                self._record_finding(cause, request, fault.evidence)
        if request.rejections:
            evidence = f"An event was rejected: {request.rejections[0]}."
            self._record_finding(causes.STATUS_REFUSED, request, evidence)

    def reset_process_state(self) -> None:
        """Reset the detector after a kill, because the new process has not seen earlier responses."""
        self._detector = CallFaultDetector()

    def attach_output(self, output: list[str]) -> None:
        """Add the agent's `output` to the findings of the scenario that has just ended."""
        for finding in self._findings.values():
            finding.output = finding.output or output

    def get_findings(self, cause: Cause) -> list[CheckFinding]:
        return [self._findings[cause]] if cause in self._findings else []

    def _record_finding(self, cause: Cause, request: LoggedRequest, evidence: str) -> None:
        finding = self._findings.setdefault(cause, CheckFinding.from_cause(cause, []))
        if len(finding.requests) < _MAX_QUOTED_REQUESTS:
            finding.requests.append(f"{request.format_line()}: {evidence}")
