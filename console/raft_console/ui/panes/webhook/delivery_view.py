"""Renders a delivery to the built-in receiver, as a row of the feed and in full."""

from rich.text import Text

from raft_console.journal.feed import FeedEntry
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block, Part
from raft_console.ui.time_format import TimeFormatter
lazy from raft_console.protocol import notices
lazy from raft_console.webhooks.deliveries import Delivery

# A narrower row abbreviates the verification result.
_MIN_FULL_RESULT_COLUMNS = 35
_LABEL_CELLS = 21


def render_row(entry: FeedEntry, time_formatter: TimeFormatter, width: int) -> Text:
    """`entry.kind` is the verification result, and `entry.summary` starts with the response's status."""
    is_accepted = entry.summary.startswith("2")
    if entry.kind == notices.VerificationResult.VERIFIED:
        mark = ("✓ ", "good") if is_accepted else ("▲ ", "warning")
        description = styled_text.build_line(mark, entry.target)
    else:
        result = entry.kind if width >= _MIN_FULL_RESULT_COLUMNS else entry.kind.removesuffix("_signature")
        description = styled_text.build_line((f"✗ {result.replace('_', ' ')}", "error"))
    left = styled_text.build_line((time_formatter.format_short(entry.at), "muted"), " ", description)
    right = styled_text.build_line((entry.summary, "muted" if is_accepted else "warning"))
    return styled_text.justify_line(left, right, width)


def render_details(delivery: Delivery, time_formatter: TimeFormatter) -> list[Block]:
    """Return the time, the verification result, the response and the request's headers."""
    explanation = notices.EXPLANATIONS.get(delivery.finding, "The body was refused before it was verified.")
    fields: list[tuple[str, Part]] = [
        ("time", time_formatter.format_full(delivery.at)),
        ("finding", (explanation, "good" if delivery.is_verified else "error")),
        ("answered", f"{delivery.status}, as request {delivery.request_id}"),
        *delivery.headers.items(),
    ]
    return [styled_text.build_field(label, value, width=_LABEL_CELLS) for label, value in fields]
