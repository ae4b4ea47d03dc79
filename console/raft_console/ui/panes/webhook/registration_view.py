"""Renders the webhook's registration as a badge, as a one-line summary and in full."""

from collections.abc import Iterator

from rich.text import Text

from raft_console.protocol.push import Registration
from raft_console.protocol.rules import Rules
from raft_console.state.snapshots import WebhookSnapshot
from raft_console.text import format_duration
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block, StyledString
lazy from raft_console.diagnosis.push import describe_fields, describe_next_step, describe_state

_STYLE_NAME_BY_STATE = frozendict(enabled="good", failing="warning", disabled="error")
# The labels of the fields that report a problem, the most severe first.
_PROBLEM_LABELS = ("disabled", "error")
_LABEL_CELLS = 11
# The age of a snapshot is shown once it is older than this.
_STALE_SECONDS = 60


def get_badge(registration: Registration | None) -> StyledString:
    state = describe_state(registration) if registration else ""
    return state, _STYLE_NAME_BY_STATE.get(state, "muted")


def render_summary(registration: Registration, now: float) -> Text:
    """Return the most severe problem, or else the time of the last delivery."""
    if not registration.registered:
        return styled_text.build_line(("Raft sends no notices", "muted"))
    fields = dict(describe_fields(registration, now))
    label = next(label for label in (*_PROBLEM_LABELS, "delivered") if label in fields)
    return styled_text.build_line((f"{label} {fields[label]}", _get_field_style_name(label)))


def render_details(snapshot: WebhookSnapshot, rules: Rules, now: float) -> Iterator[Block]:
    registration = snapshot.registration
    fields = dict(describe_fields(registration, now))
    if url := fields.pop("url", ""):
        yield styled_text.build_line((url, "accent"))
    # Raft's next step precedes the fields, because a short pane truncates them.
    _, state_style_name = get_badge(registration)
    style_name = "muted" if state_style_name == "good" else state_style_name
    yield styled_text.build_line((describe_next_step(registration, now, rules), style_name))
    for label, value in fields.items():
        yield styled_text.build_field(label, (value, _get_field_style_name(label)), width=_LABEL_CELLS)
    age_seconds = now - snapshot.at
    if age_seconds > _STALE_SECONDS:
        yield styled_text.build_field("as of", f"{format_duration(age_seconds)} ago", width=_LABEL_CELLS)


def _get_field_style_name(label: str) -> str:
    return "error" if label in _PROBLEM_LABELS else ""
