"""Prints the report of `doctor --all`: a row for each agent, then each fault with its fix."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from raft_console.diagnosis.summary import HEADINGS, SEVERITIES, AgentSummary
from raft_console.protocol.json_codec import Json
from raft_console.text import format_count
lazy from raft_console.cli import terminal


def print_fleet_report(summaries: Sequence[AgentSummary], as_json: bool) -> None:
    lines = [
        *terminal.format_table([HEADINGS, *(summary.to_cells() for summary in summaries)]),
        *_format_faults(summaries),
        "",
        _format_severity_counts(summaries),
    ]
    terminal.print_result(as_json, {"agents": [_serialize_summary(summary) for summary in summaries]}, lines)


def _format_faults(summaries: Sequence[AgentSummary]) -> Iterator[str]:
    """Yield a paragraph for each fault. Agents with the same fault, such as a server outage, share one."""
    profiles_by_fault: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for summary in summaries:
        if summary.diagnosis and summary.severity != "ok":
            profiles_by_fault[summary.diagnosis.evidence, summary.diagnosis.fix].append(summary.profile)
    for (evidence, fix), profile_names in profiles_by_fault.items():
        yield ""
        yield from terminal.wrap_line(f"{', '.join(profile_names)}: {evidence}", indent=2)
        if fix:
            yield from terminal.wrap_line(f"  Fix: {fix}", indent=2)


def _format_severity_counts(summaries: Sequence[AgentSummary]) -> str:
    counts = Counter(summary.severity for summary in summaries)
    breakdown = ", ".join(f"{counts[severity]:,} {severity}" for severity in SEVERITIES if counts[severity])
    return f"{format_count(len(summaries), 'agent')}: {breakdown}."


def _serialize_summary(summary: AgentSummary) -> Json:
    diagnosis = summary.diagnosis
    totals = summary.totals
    return {
        "profile": summary.profile,
        "verdict": summary.verdict,
        "severity": summary.severity,
        "evidence": diagnosis.evidence if diagnosis else None,
        "fix": diagnosis.fix if diagnosis else None,
        "server": summary.server,
        "dot": summary.dot,
        "waitingSeconds": summary.waiting_seconds,
        "unread": summary.unread,
        "asked": totals.ask_count if totals else None,
        "answered": totals.answered_count if totals else None,
        "medianSeconds": totals.median_seconds if totals else None,
    }
