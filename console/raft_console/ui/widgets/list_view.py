"""The widget for an in-memory list with one selected item."""

from collections.abc import Callable, Sequence
from typing import override

from rich.text import Text
from textual import events

from raft_console.ui import styled_text
from raft_console.ui.styled_text import BlockSource
from raft_console.ui.widgets.selection import MARKER_CELLS, Opened, Selected, mark_selection
from raft_console.ui.widgets.text_view import TextView


class ListView[ItemT](TextView):
    """Keeps the selection on the same key while the items change, and renders only the visible items.

    `render_item` takes an item and a width, and returns `item_height` lines. A heading is drawn wherever
    `get_section` changes. While there are items, `top_line` is the index of the first visible item.
    """

    ALLOW_SELECT = False

    def __init__(
        self,
        get_key: Callable[[ItemT], str],
        render_item: Callable[[ItemT, int], list[Text]],
        build_empty_state: BlockSource = lambda: (),
        item_height: int = 1,
        get_section: Callable[[ItemT], str] = lambda _item: "",
    ) -> None:
        super().__init__(build_empty_state)
        self._get_key = get_key
        self._render_item = render_item
        self._item_height = item_height
        self._get_section = get_section
        # The index of the item on each visible line, or None for a heading.
        self._index_by_line: list[int | None] = []
        self.items: Sequence[ItemT] = ()
        # The index of the selected item.
        self.selected_index = 0

    @property
    def selection(self) -> ItemT | None:
        return self.items[self.selected_index] if self.items else None

    def set_items(self, items: Sequence[ItemT], key_to_select: str = "") -> None:
        """Replace the items. Without `key_to_select`, the selected item keeps its position on screen."""
        selected_key = key_to_select or None
        if selected_key is None and self.items:
            selected_key = self._get_key(self.items[self.selected_index])
        offset_from_top = self.selected_index - self.top_line
        self.items = items
        matching_indexes = (index for index, item in enumerate(items) if self._get_key(item) == selected_key)
        self.selected_index = next(matching_indexes, self._clamp_index(self.selected_index))
        if key_to_select:
            self.top_line = 0
        elif self.top_line:
            self.top_line = max(self.selected_index - offset_from_top, 0)
        self.redraw()

    def select_index(self, index: int) -> None:
        self.selected_index = self._clamp_index(index)
        self.redraw()
        self.post_message(Selected())

    def _clamp_index(self, index: int) -> int:
        return max(min(index, len(self.items) - 1), 0)

    def _lay_out_items(self, top_index: int, height: int) -> dict[int, str]:
        """Return the index of each item that fits from `top_index`, mapped to the heading above it or ""."""
        heading_by_index: dict[int, str] = {}
        previous_section = ""
        free_lines = height
        for index, item in enumerate(self.items[top_index : top_index + height + 1], top_index):
            section = self._get_section(item)
            heading = "" if section == previous_section else section
            previous_section = section
            free_lines -= self._item_height + (1 if heading else 0)
            if free_lines < 0 and heading_by_index:
                break
            heading_by_index[index] = heading
        return heading_by_index

    def _scroll_to_selection(self, height: int) -> None:
        """Scroll the minimum distance that shows the selection, with no blank space under the last item."""
        max_visible_count = max(height // self._item_height, 1)
        self.top_line = max(
            min(self.top_line, self.selected_index), self.selected_index - max_visible_count + 1
        )
        while self.selected_index not in self._lay_out_items(self.top_line, height):
            self.top_line += 1
        last_index = len(self.items) - 1
        while self.top_line and last_index in self._lay_out_items(self.top_line - 1, height):
            self.top_line -= 1

    @override
    def build_lines(self, width: int, height: int) -> list[Text]:
        self._index_by_line = []
        if not self.items:
            return super().build_lines(width, height)
        self._scroll_to_selection(height)
        has_focus = self.has_key_focus
        lines: list[Text] = []
        for index, heading in self._lay_out_items(self.top_line, height).items():
            if heading:
                lines.append(styled_text.build_line((heading, "strong")))
                self._index_by_line.append(None)
            item_lines = self._render_item(self.items[index], width - MARKER_CELLS)
            lines += mark_selection(item_lines, is_selected=index == self.selected_index, has_focus=has_focus)
            self._index_by_line += [index] * len(item_lines)
        return lines

    @override
    def get_scroll_extent(self) -> tuple[int, int]:
        return self.top_line * self._item_height, len(self.items) * self._item_height

    @override
    def jump_to_fraction(self, fraction: float) -> None:
        self.select_index(round(fraction * (len(self.items) - 1)))

    @override
    def move_by(self, line_count: int) -> None:
        """Move the selection. A move of one line is a move of one item, whatever `item_height` is."""
        item_count = line_count if abs(line_count) == 1 else int(line_count / self._item_height)
        self.select_index(self.selected_index + item_count)

    def on_click(self, event: events.Click) -> None:
        line_index = max(event.y - self.gutter.top, 0)
        if line_index >= len(self._index_by_line):
            return
        index = self._index_by_line[line_index]
        if index is not None:
            self.select_index(index)
            if event.chain > 1:
                self.post_message(Opened())
