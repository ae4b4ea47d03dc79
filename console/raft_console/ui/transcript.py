"""The widget that shows one conversation. Only the messages on screen are laid out."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, override

from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip

from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.modes import Mode
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import SCROLL_TO_END
from raft_console.ui.render_tracker import MessageRow, RenderTracker
from raft_console.ui.styled_text import BlockSource
from raft_console.ui.widgets.text_view import MORE_BELOW, TextView
lazy from raft_console.asks.matcher import get_sort_key
lazy from raft_console.ui import markdown
lazy from raft_console.ui.message_annotator import MessageAnnotator

_ESTIMATED_LINES_PER_MESSAGE = 3
_MAX_CACHED_BODIES = 256


class _Line(NamedTuple):
    """A line of the view, and the message row that it shows. `row` is None for an annotation."""

    text: Text
    row: MessageRow | None = None


class _Position(NamedTuple):
    """A scroll position: the message at the top, and how many of its lines are above the view."""

    message_index: int
    line_offset: int


class _Anchor(NamedTuple):
    """A `_Position` that names its message by sort key, and so stays valid as earlier messages load."""

    sort_key: tuple[float, int]
    line_offset: int


class _SkippedRows(NamedTuple):
    """How many rows of a message to skip because they were seen. The count is valid only at `width`."""

    width: int
    row_count: int


@dataclass(frozen=True)
class _MessageLines:
    """The lines of one message. Each is built on access, since `body` can have thousands of rows."""

    above: Sequence[Text]
    byline: Text
    body: Sequence[Text]
    below: Sequence[Text]
    # The row of `byline`. Those of `body` follow it.
    first_row: MessageRow

    def __len__(self) -> int:
        return len(self.above) + self.first_row.row_count + len(self.below)

    def get_line(self, index: int) -> _Line:
        row_index = index - len(self.above)
        if row_index < 0:
            return _Line(self.above[index])
        if row_index >= self.first_row.row_count:
            return _Line(self.below[row_index - self.first_row.row_count])
        text = self.body[row_index - 1] if row_index else self.byline
        return _Line(text, self.first_row._replace(row_index=row_index))


class TranscriptView(TextView):
    """Follows the newest message until it is scrolled, and reports each painted row to `render_tracker`."""

    def __init__(self, build_empty_state: BlockSource) -> None:
        super().__init__(build_empty_state, "transcript")
        self.target = ""
        self.messages: Sequence[ChatMessage] = ()
        self.render_tracker = RenderTracker()
        self._annotator: MessageAnnotator | None = None
        self._first_unread_id = ""
        # None follows the newest message.
        self._scroll_anchor: _Anchor | None = None
        # In Operate mode the view stays at the first unread message until it is scrolled.
        self._tracks_first_unread = True
        # The message to keep at the top, which may not have loaded yet.
        self._requested_message_id = ""
        self._skipped_rows: _SkippedRows | None = None
        self._shown_lines: list[_Line] = []
        self._top_message_index = 0
        # The first line that a toast covered when the view was last painted.
        self._first_covered_y: int | None = None
        self._get_wrapped_body = lru_cache(maxsize=_MAX_CACHED_BODIES)(self._wrap_body)

    def show_conversation(self, target: str, read_seq: int | None) -> None:
        """Show the state's messages for `target`. `read_seq` is None if none of them is unread."""
        state = self.console.state
        if target != self.target:
            self._scroll_anchor = None
            self._requested_message_id = ""
            self._tracks_first_unread = True
        self.target = target
        self.messages = state.get_messages(target)
        self._first_unread_id = _find_first_unread_id(self.messages, read_seq)
        self._annotator = MessageAnnotator(self.console, target, self.messages, self._first_unread_id)
        if self._requested_message_id:
            self._anchor_to_message(self._requested_message_id)
        elif self._tracks_first_unread and state.mode is Mode.OPERATE:
            self._anchor_to_message(self._first_unread_id)
        self.redraw_if_changed()

    def scroll_to_message(self, message_id: str) -> None:
        self._requested_message_id = message_id
        self._tracks_first_unread = False
        self._skipped_rows = None
        self._anchor_to_message(message_id)

    def _anchor_to_message(self, message_id: str) -> None:
        for index, message in enumerate(self.messages):
            if message.id == message_id:
                # Skip the blank line that is above every message but the first.
                self._scroll_anchor = _Anchor(get_sort_key(message), 1 if index else 0)
                break
        self.redraw()

    def scroll_to_first_unread(self) -> None:
        self.scroll_to_message(self._first_unread_id)

    def scroll_to_unrendered(self, message_id: str) -> None:
        """Scroll to the first row of `message_id` that has not been on screen."""
        self.scroll_to_message(message_id)
        width = self.text_size.width
        self._skipped_rows = _SkippedRows(
            width, self.render_tracker.get_first_unrendered_row(message_id, width)
        )

    def scroll_past_rendered(self) -> None:
        """Scroll to just after the newest row that has been on screen."""
        message_id = ""
        for message in reversed(self.messages):
            if message.id not in self.render_tracker.fully_rendered:
                message_id = message.id
            if self.render_tracker.is_partly_rendered(message.id):
                break
        self.scroll_to_unrendered(message_id)

    def _wrap_body(self, text: str, file_names: tuple[str, ...], width: int) -> list[Text]:
        attachments = (styled_text.build_field("file", name, width=5) for name in file_names)
        return list(self.wrap_blocks([*markdown.render_markdown(text), *attachments], width))

    def _lay_out_message(self, index: int, width: int) -> _MessageLines:
        assert self._annotator, "show_conversation sets it together with messages"
        message = self.messages[index]
        body = self._get_wrapped_body(message.text, message.files, width)
        return _MessageLines(
            above=list(self.wrap_blocks(self._annotator.render_above(index, width), width)),
            byline=self._annotator.render_byline(index),
            body=body,
            below=list(self.wrap_blocks(self._annotator.render_below(index), width)),
            first_row=MessageRow(message.id, message.content_hash, 0, 1 + len(body), width),
        )

    def _get_end_position(self, width: int, height: int) -> _Position:
        """Return the position at which the last line is at the bottom of the view."""
        index = len(self.messages)
        line_count = 0
        while index and line_count < height:
            index -= 1
            line_count += len(self._lay_out_message(index, width))
        return _Position(index, max(line_count - height, 0))

    def _get_current_position(self, width: int, height: int) -> _Position:
        end_position = self._get_end_position(width, height)
        if self._scroll_anchor is None:
            return end_position
        index = bisect_left(self.messages, self._scroll_anchor.sort_key, key=get_sort_key)
        line_offset = self._scroll_anchor.line_offset
        if self._requested_message_id and self._skipped_rows and self._skipped_rows.width == width:
            line_offset += self._skipped_rows.row_count
        return min(_Position(index, line_offset), end_position)

    def _collect_lines(self, start: _Position, max_count: int, width: int) -> list[_Line]:
        lines: list[_Line] = []
        line_offset = start.line_offset
        for index in range(start.message_index, len(self.messages)):
            message_lines = self._lay_out_message(index, width)
            line_indexes = range(line_offset, len(message_lines))[: max_count - len(lines)]
            lines += map(message_lines.get_line, line_indexes)
            line_offset = max(line_offset - len(message_lines), 0)
            if len(lines) >= max_count:
                break
        return lines

    @override
    def build_lines(self, width: int, height: int) -> list[Text]:
        self._shown_lines = []
        if not self.messages:
            return super().build_lines(width, height)
        self._rotate_wrap_cache()
        position = self._get_current_position(width, height)
        self._top_message_index = position.message_index
        # One line beyond the view shows whether there is more below.
        lines = self._collect_lines(position, height + 1, width)
        self._shown_lines = lines[:height]
        self._has_more_below = len(lines) > height
        if self._has_more_below and height > 1:
            # The marker replaces the whole line, so that a partly covered row is not recorded as painted.
            self._shown_lines[-1] = _Line(styled_text.justify_line(styled_text.BLANK, MORE_BELOW, width))
        return [line.text for line in self._shown_lines]

    @override
    def iter_wrapped_lines(self, width: int) -> Iterator[Text]:
        if not self.messages:
            return super().iter_wrapped_lines(width)
        return (line.text for line in self._shown_lines)

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        strips = super().render_lines(crop)
        self._first_covered_y = None
        is_under_dialog = self.screen is not self.app.screen
        if not is_under_dialog:
            self._record_painted_rows(crop)
        return strips

    def _record_painted_rows(self, crop: Region) -> None:
        """Report each message row that is inside `crop` and that no toast covers."""
        left, top = self.content_region.offset
        has_toast = self.is_covered_by_toast(self.region)
        for y, line in enumerate(self._shown_lines):
            if has_toast and self.is_covered_by_toast(Region(left, top + y, line.text.cell_len, 1)):
                if self._first_covered_y is None:
                    self._first_covered_y = y
            elif line.row and y + self.gutter.top in crop.line_range:
                self.render_tracker.record_row(line.row)

    @override
    def move_by(self, line_count: int) -> None:
        if not self.messages:
            return
        width, height = self.text_size
        if line_count <= -SCROLL_TO_END:
            start = _Position(0, 0)
        elif line_count >= SCROLL_TO_END:
            start = _Position(len(self.messages) - 1, 0)
        else:
            start = self._get_current_position(width, height)
        # A page down must not skip the lines that a toast has hidden.
        if line_count == self.page_height and self._first_covered_y is not None:
            line_count = self._first_covered_y
        self._first_covered_y = None
        position = self._offset_position(start, line_count, width)
        self._requested_message_id = ""
        self._tracks_first_unread = False
        self._scroll_anchor = None
        if position < self._get_end_position(width, height):
            sort_key = get_sort_key(self.messages[position.message_index])
            self._scroll_anchor = _Anchor(sort_key, position.line_offset)
        self.redraw()

    def _offset_position(self, start: _Position, line_count: int, width: int) -> _Position:
        """Return the position `line_count` lines after `start`. It can be past the end."""
        index = start.message_index
        line_offset = start.line_offset + line_count
        while line_offset < 0 and index:
            index -= 1
            line_offset += len(self._lay_out_message(index, width))
        while index < len(self.messages) - 1:
            message_height = len(self._lay_out_message(index, width))
            if line_offset < message_height:
                break
            index += 1
            line_offset -= message_height
        return _Position(index, max(line_offset, 0))

    @override
    def get_scroll_extent(self) -> tuple[int, int]:
        """Estimate the extent from the number of messages."""
        if not self.messages:
            return 0, 0
        width, height = self.text_size
        total_lines = max(len(self.messages) * _ESTIMATED_LINES_PER_MESSAGE, 2 * height)
        if self._has_more_below:
            return self._top_message_index * _ESTIMATED_LINES_PER_MESSAGE, total_lines
        if self._get_current_position(width, height) == _Position(0, 0):
            return 0, 0
        return SCROLL_TO_END, total_lines

    @override
    def jump_to_fraction(self, fraction: float) -> None:
        if fraction == 1:
            self.move_by(SCROLL_TO_END)
        elif self.messages:
            self.scroll_to_message(self.messages[int(fraction * len(self.messages))].id)


def _find_first_unread_id(messages: Sequence[ChatMessage], read_seq: int | None) -> str:
    if read_seq is None:
        return ""
    return next((message.id for message in messages if message.seq > read_seq and not message.is_own), "")
