"""The one-line widget behind the header, the tabs and the footer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, override

from rich.text import Text
from textual import events

from raft_console.ui import styled_text
from raft_console.ui.widgets.line_view import LineView


class BarItem(NamedTuple):
    """A part of a bar, and the action that a click on it performs, if any."""

    text: Text
    action_id: str = ""


class Bar(LineView):
    """One line of items. `build_items` takes the available width."""

    def __init__(self, build_items: Callable[[int], Sequence[BarItem]], classes: str) -> None:
        super().__init__(classes)
        self._build_items = build_items

    @override
    def build_lines(self, width: int, height: int) -> list[Text]:
        return [styled_text.build_line(*(item.text for item in self._build_items(width)))]

    def on_click(self, event: events.Click) -> None:
        start_x = self.gutter.left
        for item in self._build_items(self.size.width):
            end_x = start_x + item.text.cell_len
            if item.action_id and start_x <= event.x < end_x:
                self.app.call_later(self.console.perform_action, item.action_id)
            start_x = end_x


def justify_items(left: Sequence[BarItem], right: Sequence[BarItem], width: int) -> list[BarItem]:
    """Align `right` with the right edge, and drop items from the end of `left` until it fits.

    The first item of `left` is truncated and never dropped.
    """
    free_cells = width - sum(item.text.cell_len for item in right)
    items: list[BarItem] = []
    for text, action_id in left:
        if text.cell_len > free_cells:
            if items:
                break
            text = styled_text.fit_to_width(text, free_cells)
        items.append(BarItem(text, action_id))
        free_cells -= text.cell_len
    return [*items, BarItem(styled_text.build_line(" " * free_cells)), *right]
