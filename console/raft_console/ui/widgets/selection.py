"""What the lists share: their messages, and the way that the selected row is drawn."""

from collections.abc import Sequence

from rich.text import Text
from textual.message import Message

from raft_console.ui import styled_text

# The width that `mark_selection` adds to each line.
MARKER_CELLS = 2


class Selected(Message):
    """The selection has moved."""


class Opened(Message):
    """The selected row was double-clicked."""


def mark_selection(lines: Sequence[Text], *, is_selected: bool, has_focus: bool) -> list[Text]:
    """Indent the `lines` of one row. A selected row gets a marker too, which shows without colour."""
    indent = " " * MARKER_CELLS
    marker = ("▸ ", "accent" if has_focus else "muted")
    marked_lines = []
    for index, line in enumerate(lines):
        marked_line = styled_text.build_line(marker if is_selected and index == 0 else indent, line)
        if is_selected and has_focus:
            marked_line.style = "selected"
        marked_lines.append(marked_line)
    return marked_lines
