"""Renders the predicted response to a status report, and the outcome of the last send."""

from collections.abc import Iterator
from typing import NamedTuple

from raft_console.operate.status_draft import DraftSendResult
from raft_console.protocol import presence
from raft_console.protocol.activity import BatchRejection, BatchResult, EventOutcome
from raft_console.protocol.prediction import Prediction
from raft_console.protocol.presence import Dot
from raft_console.protocol.rules import Rules
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block


class _OutcomeStyle(NamedTuple):
    """How one EventOutcome is drawn."""

    mark: str
    style_name: str
    label: str


_STYLE_BY_OUTCOME = frozendict(
    {
        EventOutcome.ACCEPTED: _OutcomeStyle("✓", "good", "accepted"),
        EventOutcome.TOO_OLD: _OutcomeStyle("▲", "warning", "accepted but too old"),
        EventOutcome.LOGGED: _OutcomeStyle("▲", "warning", "accepted"),
        EventOutcome.DUPLICATE: _OutcomeStyle("✗", "error", "duplicate"),
        EventOutcome.REJECTED: _OutcomeStyle("✗", "error", "rejected"),
    }
)
# A longer list of event results could push the dot out of view, so it goes below the dot.
_MAX_RESULTS_ABOVE_DOT = 4
_LABEL_CELLS = 7


def render_send_result(result: DraftSendResult) -> Block:
    label_cells = max(_LABEL_CELLS, len(result.label) + 2)
    return styled_text.build_field(result.label, result.summary, width=label_cells)


def render_prediction(prediction: Prediction, rules: Rules, now: float) -> Iterator[Block]:
    """Yield why the whole report would be refused, or else each event's result and the resulting dot."""
    response = prediction.batch_outcome
    if isinstance(response, BatchRejection):
        refusal = (f"{response.code}: whole report refused. ", "error")
        yield styled_text.build_marked_field("✗", "error", refusal, response.reason)
        return
    dot = presence.compute_dot(response.resulting_activity, now, now, rules)
    dot_field = _render_dot_field(dot, is_certain=prediction.is_dot_known)
    event_count = len(response.event_results)
    if event_count > _MAX_RESULTS_ABOVE_DOT:
        totals = (
            f"{event_count} events: {response.accepted_count} accepted, {response.rejected_count} rejected"
        )
        yield styled_text.build_line((totals, "strong"))
        yield dot_field
        yield from _render_event_results(response)
    else:
        yield from _render_event_results(response)
        yield dot_field


def _render_event_results(batch_result: BatchResult) -> Iterator[Block]:
    """Yield a line for each event, with the rejected events first."""
    result_by_number = dict(enumerate(batch_result.event_results, start=1))
    for number in sorted(result_by_number, key=lambda number: result_by_number[number].accepted):
        result = result_by_number[number]
        style = _STYLE_BY_OUTCOME[result.outcome]
        prefix = f"{number} " if len(result_by_number) > 1 else ""
        yield styled_text.build_marked_field(
            style.mark,
            style.style_name,
            (prefix, "muted"),
            (style.label, style.style_name),
            f": {result.reason}",
        )
    if batch_result.ignored_fields:
        field_names = ", ".join(batch_result.ignored_fields)
        yield styled_text.build_marked_field("▲", "warning", f"ignored: {field_names}")


def _render_dot_field(dot: Dot, *, is_certain: bool) -> Block:
    if not is_certain:
        alternatives = f": {dot.state} “{dot.label}”, or unchanged"
        return styled_text.build_field(
            "dot", ("cannot be known", "warning"), alternatives, width=_LABEL_CELLS
        )
    label = (f"  “{dot.label}”", "strong")
    return styled_text.build_field("dot", styled_text.render_dot(dot.state), label, width=_LABEL_CELLS)
