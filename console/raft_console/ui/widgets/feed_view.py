"""The widget for a journal feed. It holds one screenful of entries, however long the feed is."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, override

from rich.text import Text
from textual import events
from textual.worker import Worker

from raft_console.journal.feed import Feed, FeedEntry
from raft_console.journal.filters import FilterTerm
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import SCROLL_TO_END
from raft_console.ui.styled_text import Block, BlockSource, Field
from raft_console.ui.widgets.selection import MARKER_CELLS, Opened, Selected, mark_selection
from raft_console.ui.widgets.text_view import TextView

_MAX_SCROLL_RANGE_DOUBLINGS = 5
_MAX_LINES_PER_ENTRY = 4


class _FollowStatus(NamedTuple):
    """What the pane's badge and the footer show of the view."""

    is_following: bool
    pending_count: int
    has_rows: bool


class FeedView(TextView):
    """Follows the newest entry until it is paused, and then holds its position.

    Input only records a request. A worker applies it, because a filtered search can be slow.
    `render_entry` takes an entry and a width. If it returns a Field the row wraps, and otherwise it is cut.
    """

    ALLOW_SELECT = False

    def __init__(
        self, render_entry: Callable[[FeedEntry, int], Block], build_empty_state: BlockSource
    ) -> None:
        super().__init__(self._render_placeholder)
        self._render_entry = render_entry
        self._build_empty_state = build_empty_state
        self._feed: Feed | None = None
        self._filter_terms: Sequence[FilterTerm] = ()
        self._update_worker: Worker[None] | None = None
        self._update_requested = asyncio.Event()
        # The loaded entries, oldest first.
        self.rows: list[FeedEntry] = []
        # The number of entries that have arrived since the view was paused.
        self.pending_count = 0
        # The index in `rows` of the selection while paused. None while following.
        self._paused_index: int | None = None
        # The highest id that a search has covered. None before the first search.
        self._last_searched_id: int | None = None
        self._lowest_id = 1
        self._highest_id = 0
        # The move and the scrollbar jump that the worker has not applied yet.
        self._pending_move = 0
        self._pending_jump_id: int | None = None
        # The entry at the top of the view, and how many of its lines are above the view.
        self._top_entry_id = 0
        self._top_line_offset = 0
        # The index in `rows` of the entry on each visible line.
        self._index_by_line: list[int] = []

    @property
    def is_following(self) -> bool:
        return self._paused_index is None

    @property
    def selection(self) -> FeedEntry | None:
        if not self.rows:
            return None
        return self.rows[-1] if self._paused_index is None else self.rows[self._paused_index]

    @property
    @override
    def page_height(self) -> int:
        """The page size in entries, not in lines. A wrapped entry takes several lines."""
        if not self.rows:
            return super().page_height
        return max(len(set(self._index_by_line)) - 1, 1)

    def open_feed(self, feed: Feed | None, filter_terms: Sequence[FilterTerm]) -> None:
        """Show `feed` from its newest entry, and cancel any search in progress."""
        if self._update_worker:
            self._update_worker.cancel()
        self._feed = feed
        self._filter_terms = filter_terms
        self.rows = []
        self._pending_move = 0
        self.follow_tail()
        if feed:
            self._update_worker = self.run_worker(partial(self._run_update_loop, feed))
        self.redraw()

    def follow_tail(self) -> None:
        self._paused_index = None
        self._last_searched_id = None
        self.pending_count = 0
        self.request_update()

    def pause_following(self) -> None:
        if self.rows and self.is_following:
            self._paused_index = len(self.rows) - 1
            self.request_update()

    def request_update(self) -> None:
        self._update_requested.set()

    @override
    def move_by(self, line_count: int) -> None:
        if line_count >= SCROLL_TO_END:
            self.follow_tail()
        elif line_count < 0 or not self.is_following:
            self.pause_following()
            self._pending_move += line_count
            self.request_update()

    @override
    def get_scroll_extent(self) -> tuple[int, int]:
        """The total grows only by doubling, because each change of it costs a layout."""
        height = max(self.size.height, 1)
        hidden_count = self._highest_id - self._lowest_id + 1 - height
        if self._filter_terms or not self.rows or hidden_count <= 0:
            return 0, 0
        doubling_count = min((hidden_count // height).bit_length(), _MAX_SCROLL_RANGE_DOUBLINGS)
        scroll_range = height << doubling_count
        return scroll_range * (self.rows[0].id - self._lowest_id) // hidden_count, scroll_range + height

    @override
    def jump_to_fraction(self, fraction: float) -> None:
        if fraction == 1:
            self._pending_jump_id = None
            self.move_by(SCROLL_TO_END)
        else:
            self._pending_jump_id = self._lowest_id + int(fraction * (self._highest_id - self._lowest_id))
            self.move_by(-SCROLL_TO_END)

    def on_resize(self) -> None:
        if self.is_following:
            self._last_searched_id = None
        self.request_update()

    def on_click(self, event: events.Click) -> None:
        line_index = event.y - self.gutter.top
        if self.rows and 0 <= line_index < len(self._index_by_line):
            self._paused_index = min(self._index_by_line[line_index], len(self.rows) - 1)
            self.request_update()
            if event.chain > 1:
                self.post_message(Opened())

    @override
    def build_lines(self, width: int, height: int) -> list[Text]:
        if not self.rows:
            return super().build_lines(width, height)
        self._rotate_wrap_cache()
        has_focus = self.has_key_focus
        marked_entry = self.selection if has_focus or not self.is_following else None
        lines: list[Text] = []
        index_by_line: list[int] = []
        previous_start = 0
        selected_lines = range(0)
        for index, entry in enumerate(self.rows):
            entry_lines = self._build_entry_lines(entry, width - MARKER_CELLS)
            if entry.id == self._top_entry_id:
                previous_start = len(lines) + self._top_line_offset
            if entry is self.selection:
                selected_lines = range(len(lines), len(lines) + len(entry_lines))
            lines += mark_selection(entry_lines, is_selected=entry is marked_entry, has_focus=has_focus)
            index_by_line += [index] * len(entry_lines)
        # The view moves only as far as it must to show the selection.
        start = min(previous_start, selected_lines.start, len(lines) - height)
        start = max(start, selected_lines.stop - height, 0)
        top_index = index_by_line[start]
        self._top_entry_id = self.rows[top_index].id
        self._top_line_offset = start - index_by_line.index(top_index)
        self._index_by_line = index_by_line[start : start + height]
        return lines[start : start + height]

    def _build_entry_lines(self, entry: FeedEntry, width: int) -> list[Text]:
        block = self._render_entry(entry, width)
        if isinstance(block, Field):
            return list(islice(self.wrap_blocks([block], width), _MAX_LINES_PER_ENTRY))
        return [block]

    def _render_placeholder(self) -> Iterable[Block]:
        has_searched = self._feed is not None and self._last_searched_id is not None
        if self._filter_terms:
            message = "Nothing matches the filter." if has_searched else "searching…"
            return [styled_text.build_line((message, "muted"))]
        return self._build_empty_state() if has_searched else [styled_text.LOADING]

    async def _run_update_loop(self, feed: Feed) -> None:
        while True:
            await self._update_requested.wait()
            self._update_requested.clear()
            previous_status = self._get_follow_status()
            await self._update_rows(feed)
            self.redraw()
            if self._get_follow_status() != previous_status:
                self.post_message(Selected())

    def _get_follow_status(self) -> _FollowStatus:
        return _FollowStatus(self.is_following, self.pending_count, bool(self.rows))

    async def _update_rows(self, feed: Feed) -> None:
        self._lowest_id, self._highest_id = feed.get_id_range()
        height = max(self.size.height, 1)
        move_offset = self._pending_move
        self._pending_move = 0
        if self._paused_index is not None:
            await self._move_selection(feed, self._paused_index + move_offset, height)
        # A move past the newest entry has resumed following.
        if self.is_following:
            await self._load_newest(feed, height)
        else:
            self.pending_count = self._highest_id - (self._last_searched_id or self._highest_id)

    async def _load_newest(self, feed: Feed, height: int) -> None:
        # Without a filter the whole screenful is read again, which also refreshes the repeat counts.
        after_id = (self._last_searched_id or 0) if self._filter_terms else 0
        entries = await feed.search_entries(
            self._filter_terms, height, after=after_id, before=self._highest_id + 1
        )
        # The view may have been paused during the search.
        if self.is_following:
            retained_rows = self.rows if after_id else []
            self.rows = [*retained_rows, *entries][-height:]
            self._last_searched_id = self._highest_id

    async def _move_selection(self, feed: Feed, index: int, height: int) -> None:
        """Select `index`, which is relative to `rows`, and load more entries if it is outside them."""
        terms = self._filter_terms
        rows = self.rows
        # A jump to the top. The threshold is halved because `_pending_move` can include smaller moves too.
        if index <= -SCROLL_TO_END // 2:
            after_id = (self._pending_jump_id or 1) - 1
            self._pending_jump_id = None
            rows = await feed.search_entries(terms, height, after=after_id, forwards=True) or rows
            index = 0
        elif index < 0:
            older_rows = await feed.search_entries(terms, -index, before=rows[0].id)
            rows = [*older_rows, *rows]
            index = 0
        elif index >= len(rows):
            missing_count = index + 1 - len(rows)
            newer_rows = await feed.search_entries(terms, missing_count, after=rows[-1].id, forwards=True)
            rows = [*rows, *newer_rows]
            if index >= len(rows):
                self.follow_tail()
        if not self.is_following:
            start = max(index + 1 - height, 0)
            self.rows = rows[start : start + height]
            self._paused_index = index - start
            self._last_searched_id = max(self._last_searched_id or 0, self.rows[-1].id)
