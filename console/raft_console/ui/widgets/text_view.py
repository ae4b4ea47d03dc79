"""The widget for wrapped, scrolling text."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import override

from rich.segment import Segment
from rich.style import Style
from rich.text import Span, Text
from textual.geometry import Size
from textual.selection import Selection
from textual.strip import Strip

from raft_console.errors import ConsoleError
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import SCROLL_TO_END
from raft_console.ui.styled_text import Block, BlockSource, Field
from raft_console.ui.widgets.line_view import LineView
from raft_console.ui.wrapping import wrap_text_in_chunks

MORE_BELOW = styled_text.build_line(("↓ more", "accent"))
_MORE_ABOVE = styled_text.build_line(("↑ more", "accent"))
_MAX_ESTIMATED_BLOCKS = 500
_MIN_WRAP_CELLS = 4
_SELECTED_TEXT_STYLE = Style(reverse=True)

# Wrapped lines by (text, spans, width).
type _WrapCache = dict[tuple[str, tuple[Span, ...], int], list[Text]]


class TextView(LineView):
    """Shows the blocks that `source` returns, and wraps them only as far as the view is scrolled.

    With `height: auto` it grows with its text, up to the terminal's height minus `reserved_rows`.
    """

    ALLOW_SELECT = True

    def __init__(self, source: BlockSource, classes: str = "", reserved_rows: int = 0) -> None:
        super().__init__(classes)
        self._source = source
        self._reserved_rows = reserved_rows
        self._fitted_height: int | None = None
        # Wrapping is slow, so its results are cached. An entry that is unused for one frame is evicted.
        self._wrap_cache: _WrapCache = {}
        self._previous_wrap_cache: _WrapCache = {}
        # Computed lazily by `get_scroll_extent`. 0 means not computed.
        self._estimated_line_count = 0
        self._has_more_below = False
        # The index of the first visible line.
        self.top_line = 0

    def _iter_blocks(self) -> Iterator[Block]:
        try:
            yield from self._source()
        except ConsoleError as error:
            yield from styled_text.render_error(error)

    def iter_wrapped_lines(self, width: int) -> Iterator[Text]:
        return self.wrap_blocks(self._iter_blocks(), width)

    def wrap_blocks(self, blocks: Iterable[Block], width: int) -> Iterator[Text]:
        for block in blocks:
            if not isinstance(block, Field):
                yield from self._wrap_text(block, width)
            # A long label, such as a deeply indented bullet, would leave its value no room.
            elif block.label.cell_len > width // 2:
                yield from self._wrap_text(styled_text.build_line(block.label, block.value), width)
            else:
                yield from self._wrap_field(block, width)

    def _wrap_field(self, field: Field, width: int) -> Iterator[Text]:
        indent = " " * field.label.cell_len
        for index, line in enumerate(self._wrap_text(field.value, width - len(indent))):
            prefix = indent if index else field.label
            yield styled_text.build_line(prefix, line) if indent else line

    def _wrap_text(self, text: Text, width: int) -> Iterator[Text]:
        width = max(width, _MIN_WRAP_CELLS)
        # `len` comes first because `cell_len` scans the whole text.
        if text.no_wrap or (len(text) <= width and text.cell_len <= width):
            yield text
        else:
            yield from wrap_text_in_chunks(text, lambda chunk: self._wrap_chunk(chunk, width))

    def _wrap_chunk(self, chunk: Text, width: int) -> list[Text]:
        key = (chunk.plain, tuple(chunk.spans), width)
        if key not in self._wrap_cache:
            cached_lines = self._previous_wrap_cache.get(key)
            self._wrap_cache[key] = cached_lines or list(chunk.wrap(self.app.console, width))
        return self._wrap_cache[key]

    def _rotate_wrap_cache(self) -> None:
        """Start a new frame. Each `build_lines` that wraps text calls this first."""
        self._previous_wrap_cache = self._wrap_cache
        self._wrap_cache = {}

    @override
    def build_lines(self, width: int, height: int) -> list[Text]:
        self._rotate_wrap_cache()
        # One line beyond the view shows whether there is more below.
        lines = list(islice(self.iter_wrapped_lines(width), self.top_line + height + 1))
        self.top_line = max(min(self.top_line, len(lines) - height), 0)
        visible_lines = lines[self.top_line : self.top_line + height]
        self._has_more_below = len(lines) > self.top_line + height
        if height > 1 and self._has_more_below:
            visible_lines[-1] = styled_text.justify_line(visible_lines[-1], MORE_BELOW, width)
        # This marker must not cover text, because a prompt counts the top line as read.
        if self.top_line and visible_lines and visible_lines[0].cell_len + _MORE_ABOVE.cell_len < width:
            visible_lines[0] = styled_text.justify_line(visible_lines[0], _MORE_ABOVE, width)
        return visible_lines

    @override
    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        max_height = max(self.app.size.height - self._reserved_rows, 2)
        return sum(1 for _ in islice(self.iter_wrapped_lines(width), max_height))

    def fit_height(self) -> None:
        """Redraw a view with `height: auto`. Layout is slow, so it is requested only for a new height."""
        width, height = self.text_size
        content_height = self._fitted_height
        if width:
            content_height = self.get_content_height(self.size, self.size, width)
        if content_height != self._fitted_height:
            self._fitted_height = content_height
            self._visible_lines = None
            self.refresh(layout=True)
        elif height:
            self.redraw_if_changed()

    @override
    def move_by(self, line_count: int) -> None:
        self.top_line = max(self.top_line + line_count, 0)
        # The text has not changed, so `_estimated_line_count` stays.
        super().redraw()

    @override
    def redraw(self) -> None:
        self._estimated_line_count = 0
        super().redraw()

    @override
    def get_scroll_extent(self) -> tuple[int, int]:
        width, height = self.text_size
        if self._has_more_below:
            if not self._estimated_line_count:
                self._estimated_line_count = self._estimate_line_count(width)
            return self.top_line, max(self._estimated_line_count, self.top_line + height + 1)
        if self.top_line:
            return SCROLL_TO_END, max(self._estimated_line_count, self.top_line + height)
        return 0, 0

    def _estimate_line_count(self, width: int) -> int:
        """Estimate from the length of each block, because wrapping all of a long text is too slow."""
        blocks = islice(self._iter_blocks(), _MAX_ESTIMATED_BLOCKS)
        lengths = (len(block.value if isinstance(block, Field) else block) for block in blocks)
        return sum(length // max(width, 1) + 1 for length in lengths)

    @override
    def jump_to_fraction(self, fraction: float) -> None:
        if fraction == 1:
            self.move_by(SCROLL_TO_END)
        else:
            self.move_by(round(fraction * self.max_scroll_y) - self.top_line)

    @override
    def render_line(self, y: int) -> Strip:
        strip = super().render_line(y)
        if not self.allow_select:
            return strip
        line_index = self.top_line + y
        selected_span = self.text_selection.get_span(line_index) if self.text_selection else None
        if selected_span:
            strip = _highlight_span(strip, *selected_span)
        return strip.apply_offsets(0, line_index)

    @override
    def get_selection(self, selection: Selection) -> tuple[str, str]:
        """Return the text that is selected with the mouse, and the separator that follows it."""
        line_count = selection.end.y + 1 if selection.end else None
        lines = islice(self.iter_wrapped_lines(self.text_size.width), line_count)
        try:
            return selection.extract("".join(f"{line.plain}\n" for line in lines)), "\n"
        except IndexError:
            return "", ""


def _highlight_span(strip: Strip, start_index: int, end_index: int) -> Strip:
    """Highlight a range of characters. A negative `end_index` means the end of the line."""
    character_count = len(strip.text)
    start_cell = strip.index_to_cell_position(min(start_index, character_count))
    end_cell = strip.cell_length
    if end_index >= 0:
        end_cell = strip.index_to_cell_position(min(end_index, character_count))
    # The parts are the text before, inside and after the span. Trailing ones can be missing.
    parts = list(strip.divide([start_cell, end_cell, strip.cell_length]))
    if len(parts) > 1:
        parts[1] = Strip(Segment.apply_style(parts[1], post_style=_SELECTED_TEXT_STYLE))
    return Strip.join(parts)
