"""Renders the dot, the countdown and the timeline, for both the live view and the simulator."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from raft_console.protocol.presence import Dot
from raft_console.protocol.rules import SEEN_TIMEOUT_SECONDS
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block, Part

_LABEL_CELLS = 7
_MIN_BAR_CELLS = 4
_TIMELINE_SECONDS = 240
# The height distinguishes the states where there is no colour.
_GLYPH_BY_STATE = frozendict(offline="▁", online="▃", thinking="▅", working="▆", error="█")


class StateChange(NamedTuple):
    """The dot has had `state` since the time `at`. An empty `state` means unknown."""

    at: float
    state: str


def render_field(label: str, *value: Part) -> Block:
    return styled_text.build_field(label, *value, width=_LABEL_CELLS)


def render_dot(dot: Dot, reason: str) -> Iterator[Block]:
    state = styled_text.build_line(styled_text.render_dot(dot.state), "  ")
    yield styled_text.Field(state, styled_text.build_line((f"“{dot.label}”", "strong")))
    yield render_field("why", reason)


def render_countdown(last_seen: float | None, now: float, width: int, note: str = "") -> Block:
    """Return a bar of the time for which the agent still counts as seen, followed by `note`."""
    if last_seen is None:
        remaining_seconds = 0.0
    else:
        remaining_seconds = min(max(SEEN_TIMEOUT_SECONDS - (now - last_seen), 0), SEEN_TIMEOUT_SECONDS)
    caption = f" {remaining_seconds:3.0f}s more"
    bar_cells = max(width - _LABEL_CELLS - len(caption) - len(note), _MIN_BAR_CELLS)
    filled_cells = round(bar_cells * remaining_seconds / SEEN_TIMEOUT_SECONDS)
    filled = ("━" * filled_cells, "accent")
    unfilled = ("─" * (bar_cells - filled_cells), "border")
    return render_field("seen", filled, unfilled, caption, (note, "muted"))


def render_sparkline(changes: Sequence[StateChange], now: float, cell_count: int) -> Text:
    """Return the last `_TIMELINE_SECONDS` of `changes`, which are oldest first. The last cell is `now`."""
    sparkline = Text()
    for index in range(cell_count):
        cell_time = now - _TIMELINE_SECONDS * (cell_count - 1 - index) / cell_count
        state = next((change.state for change in reversed(changes) if change.at <= cell_time), "")
        style_name = styled_text.get_dot_style(state) if state else "border"
        sparkline.append(_GLYPH_BY_STATE.get(state, "·"), style_name)
    return sparkline


def render_timeline(changes: Sequence[StateChange], now: float, width: int) -> Block:
    """Return the sparkline of `changes`, with a time label at each end."""
    end_label = " now"
    sparkline = render_sparkline(changes, now, max(width - _LABEL_CELLS - len(end_label), _MIN_BAR_CELLS))
    return render_field(f"-{_TIMELINE_SECONDS // 60} min", sparkline, (end_label, "muted"))
