"""The base class of the text widgets. It builds only the visible lines, and draws them with the Line API."""

from itertools import zip_longest
from typing import cast, override

from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.scrollbar import ScrollDown, ScrollTo, ScrollUp
from textual.strip import Strip

from raft_console.ui import styled_text
from raft_console.ui.base import BaseConsole

_WHEEL_LINE_COUNT = 3


class LineView(ScrollView, can_focus=False):
    """A view that never holds all of its lines.

    A subclass therefore tracks its own scroll position, and the scrollbar follows `get_scroll_extent`.
    """

    ALLOW_SELECT = False

    def __init__(self, classes: str = "") -> None:
        super().__init__(classes=classes)
        # None when the lines must be rebuilt before the next paint.
        self._visible_lines: list[Text] | None = None
        # The `text_size` for which `_visible_lines` were built.
        self._built_size = Size(0, 0)
        self._style_by_names: dict[str, Style] = {}

    @property
    def console(self) -> BaseConsole:
        return cast(BaseConsole, self.app)

    @property
    def text_size(self) -> Size:
        """The size of the content, without the scrollbar and the blank column before it."""
        has_scrollbar = self.show_vertical_scrollbar or self.styles.scrollbar_gutter == "stable"
        return self.scrollable_content_region.size - Size(1 if has_scrollbar else 0, 0)

    @property
    def page_height(self) -> int:
        return max(self.size.height - 1, 2)

    @property
    def has_key_focus(self) -> bool:
        """Whether the view is in the focused pane or in a dialog."""
        return self.screen.is_modal or any(
            node.has_class("pane") and node.has_pseudo_class("focus-within") for node in self.ancestors
        )

    def is_covered_by_toast(self, region: Region) -> bool:
        return any(toast.region.overlaps(region) for toast in self.screen.query("Toast"))

    def build_lines(self, width: int, height: int) -> list[Text]:
        """Return the lines that are visible at the current scroll position."""
        raise NotImplementedError

    def move_by(self, line_count: int) -> None:
        """Scroll, or move the selection if there is one. A negative `line_count` moves up."""

    def get_scroll_extent(self) -> tuple[int, int]:
        """Return the number of lines above the view, and the total. Both may be estimates."""
        return 0, 0

    def jump_to_fraction(self, fraction: float) -> None:
        """Follow a drag of the scrollbar. `fraction` is 0 at the top and 1 at the bottom."""

    def redraw(self) -> None:
        self._visible_lines = None
        self.refresh()

    def redraw_if_changed(self) -> None:
        """Rebuild the lines, and repaint only the range that differs. Cheap enough for every tick."""
        previous_lines = self._visible_lines
        if previous_lines is None:
            return
        line_pairs = zip_longest(previous_lines, self._rebuild_lines())
        changed_rows = [y for y, (previous, current) in enumerate(line_pairs) if previous != current]
        if changed_rows:
            row_count = changed_rows[-1] - changed_rows[0] + 1
            self.refresh(Region(0, changed_rows[0], self.size.width, row_count))

    def _rebuild_lines(self) -> list[Text]:
        self._built_size = self.text_size
        self._visible_lines = self.build_lines(self._built_size.width, self._built_size.height)
        if self.styles.overflow_y != "hidden":
            self.call_later(self._update_scrollbar)
        return self._visible_lines

    def _update_scrollbar(self) -> None:
        lines_above, total_lines = self.get_scroll_extent()
        self.virtual_size = Size(0, total_lines if total_lines > self.size.height else 0)
        self.scroll_y = lines_above
        max_position = max(total_lines - self.size.height, 0)
        self.watch_scroll_y(0, min(lines_above, max_position))

    @override
    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        """Move the scrollbar without repainting, because the lines do not depend on `scroll_y`."""
        if self.show_vertical_scrollbar:
            self.vertical_scrollbar.position = new_value

    @override
    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._style_by_names.clear()

    def _handle_scroll(self, event: Message, line_count: int) -> None:
        event.stop().prevent_default()
        self.move_by(line_count)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._handle_scroll(event, _WHEEL_LINE_COUNT)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._handle_scroll(event, -_WHEEL_LINE_COUNT)

    def on_scroll_down(self, event: ScrollDown) -> None:
        self._handle_scroll(event, self.page_height)

    def on_scroll_up(self, event: ScrollUp) -> None:
        self._handle_scroll(event, -self.page_height)

    def on_scroll_to(self, event: ScrollTo) -> None:
        event.stop().prevent_default()
        fraction = (event.y or 0) / max(self.max_scroll_y, 1)
        self.jump_to_fraction(min(max(fraction, 0), 1))

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        if self._built_size != self.text_size:
            self._visible_lines = None
        return super().render_lines(crop)

    @override
    def render_line(self, y: int) -> Strip:
        lines = self._rebuild_lines() if self._visible_lines is None else self._visible_lines
        line = lines[y] if y < len(lines) else styled_text.BLANK
        width = self._built_size.width
        return Strip(styled_text.build_segments(line, width, self._resolve_style), width)

    def _resolve_style(self, style_names: str) -> Style:
        if style_names not in self._style_by_names:
            theme = self.console.compiled_theme
            self._style_by_names[style_names] = theme.combine_styles(self.rich_style, style_names)
        return self._style_by_names[style_names]
