"""Renders a diagnosis and a trace."""

from collections.abc import Iterator

from raft_console.state.snapshots import Diagnosis
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block, StyledString
from raft_console.ui.time_format import TimeFormatter
lazy from raft_console.watch.trace import Trace

_GOOD_MARK = ("✓", "good")
_UNKNOWN_MARK = ("?", "muted")
_WARNING_MARK = ("▲", "warning")
_ERROR_MARK = ("✗", "error")
# Every other verdict is a fault, and is marked by its severity.
_MARK_BY_VERDICT = frozendict(healthy=_GOOD_MARK, unknown=_UNKNOWN_MARK)
_MARK_BY_CHECK_STATE = frozendict(
    ok=_GOOD_MARK, warning=_WARNING_MARK, broken=_ERROR_MARK, unused=("–", "muted")
)
# Keyed by whether a step of a trace happened.
_MARK_BY_STEP_OUTCOME = frozendict({True: _GOOD_MARK, False: ("–", ""), None: _UNKNOWN_MARK})
_DIAGNOSIS_LABEL_CELLS = 14
_LATENCY_LABEL_CELLS = 17


def format_verdict(diagnosis: Diagnosis) -> StyledString:
    fault_mark = _WARNING_MARK if diagnosis.severity == "warning" else _ERROR_MARK
    mark, style_name = _MARK_BY_VERDICT.get(diagnosis.verdict, fault_mark)
    return f"{mark} {diagnosis.verdict.replace('_', ' ')}", f"{style_name} strong"


def render_diagnosis(diagnosis: Diagnosis) -> Iterator[Block]:
    _, verdict_style_name = format_verdict(diagnosis)
    width = _DIAGNOSIS_LABEL_CELLS
    yield styled_text.build_field("verdict", (diagnosis.verdict, verdict_style_name), width=width)
    yield styled_text.build_field("evidence", diagnosis.evidence, width=width)
    if diagnosis.fix:
        yield styled_text.build_field("fix", diagnosis.fix, width=width)
    yield styled_text.BLANK
    for check in diagnosis.checks:
        mark, style_name = _MARK_BY_CHECK_STATE.get(check.state, ("?", "warning"))
        label = styled_text.build_line((f"{mark} ", style_name), f"{check.name:<12}")
        is_conclusive = check.state in ("ok", "warning", "broken")
        evidence = check.evidence if is_conclusive else f"{check.state}: {check.evidence}"
        yield styled_text.Field(label, styled_text.build_line((evidence, "" if check.verdict else "muted")))


def render_trace(trace: Trace, time_formatter: TimeFormatter) -> Iterator[Block]:
    yield styled_text.build_line((trace.target, "accent"), (f"  {trace.message_id}", "muted"))
    yield styled_text.BLANK
    for step in trace.hops:
        time = time_formatter.format_short(step.at) if step.at else ""
        label = styled_text.build_line(
            _MARK_BY_STEP_OUTCOME[step.happened],
            f" {step.name:<15}{time:<9}",
            (f"{step.interval_label:>8}  ", "accent"),
        )
        yield styled_text.Field(label, styled_text.build_line((step.note, "muted")))
    yield styled_text.BLANK
    yield styled_text.build_field("time to read", trace.time_to_read.summary, width=_LATENCY_LABEL_CELLS)
    yield styled_text.build_field("time to answer", trace.time_to_answer.summary, width=_LATENCY_LABEL_CELLS)
