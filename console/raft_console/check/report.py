"""The result of a check. The field names are the keys of `--json`, and `format_lines` gives the text form."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, Self

from msgspec import Struct

from raft_console.check.causes import Cause, FindingKind
from raft_console.text import format_count

Outcome = Literal["passed", "warned", "failed", "skipped", "not_run"]
_OUTCOME_SYMBOLS: frozendict[Outcome, str] = frozendict(
    {"passed": "✓", "warned": "!", "failed": "✗", "skipped": "-", "not_run": "-"}
)
_MAX_LISTED_MESSAGES = 4


class FailedMessage(Struct):
    """A message that the agent mishandled."""

    id: str
    seq: int
    target: str


class CheckFinding(Struct):
    """One cause of failure in a scenario, with the affected messages, the evidence and the fix."""

    kind: FindingKind
    cause: str
    summary: str
    messages: list[FailedMessage]
    requests: list[str]
    fix: str
    # The last lines that the agent printed in the scenario where this happened.
    output: list[str] = []

    @classmethod
    def from_cause(cls, cause: Cause, requests: list[str]) -> Self:
        return cls(cause.kind, cause.name, cause.summary, messages=[], requests=requests, fix=cause.fix)

    def format_lines(self) -> Iterator[str]:
        if self.messages:
            yield self._format_messages()
        yield self.summary
        yield from (f"  {request}" for request in self.requests)
        if self.output:
            yield "The agent's output:"
            yield from (f"  | {line}" for line in self.output)
        yield f"Fix: {self.fix}"

    def _format_messages(self) -> str:
        labels = [f"{message.seq} in {message.target}" for message in self.messages[:_MAX_LISTED_MESSAGES]]
        if len(self.messages) > _MAX_LISTED_MESSAGES:
            labels.append("…")
        message_count = format_count(len(self.messages), "message")
        return f"{message_count} {_format_identifier(self.kind)}: seq {', '.join(labels)}"


class ScenarioResult(Struct):
    """The outcome of one scenario."""

    name: str
    title: str
    outcome: Outcome = "not_run"
    notes: list[str] = []
    findings: list[CheckFinding] = []
    seconds: float = 0

    def format_lines(self) -> Iterator[str]:
        symbol = _OUTCOME_SYMBOLS[self.outcome]
        yield f"{symbol} {_format_identifier(self.outcome):<8}{self.name:<21} {self.title}"
        yield from (f"    {note}" for note in self.notes)
        for finding in self.findings:
            yield from (f"    {line}" for line in finding.format_lines())


class CheckReport(Struct):
    """The outcome of a whole check."""

    passed: bool
    scenarios: list[ScenarioResult]
    # The reason that the check stopped early, if it did.
    problem: str | None
    warnings: list[str]
    seconds: float
    # Faults in the agent that this run could not have detected.
    caveats: list[str]

    def format_lines(self) -> Iterator[str]:
        yield from self._format_scenarios()
        yield from self.warnings
        yield from self.caveats
        if self.problem:
            yield self.problem
        yield self._format_summary()

    def _format_scenarios(self) -> Iterator[str]:
        """List warnings and then failures last, so that they are still on screen when the report ends."""
        results = [result for result in self.scenarios if result.outcome != "not_run"]
        if not results:
            return
        results.sort(key=lambda result: (result.outcome == "failed", result.outcome == "warned"))
        for result in results:
            yield from result.format_lines()
        if not_run_count := len(self.scenarios) - len(results):
            yield f"- not run {format_count(not_run_count, 'other scenario')}"
        yield ""

    def _format_summary(self) -> str:
        counts = Counter(result.outcome for result in self.scenarios)
        totals = ", ".join(
            f"{counts[outcome]} {_format_identifier(outcome)}"
            for outcome in _OUTCOME_SYMBOLS
            if counts[outcome]
        )
        return f"{'PASSED' if self.passed else 'FAILED'} in {self.seconds:.0f}s: {totals}."


def _format_identifier(identifier: str) -> str:
    return identifier.replace("_", " ")
