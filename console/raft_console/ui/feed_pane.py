"""The base class of the panes that list one of the journal's feeds."""

from collections.abc import Iterable
from typing import ClassVar, override

from textual.app import ComposeResult

from raft_console.journal import filters
from raft_console.journal.feed import FILTER_COLUMNS, Feed, FeedEntry
from raft_console.ui.pane import Pane
from raft_console.ui.styled_text import Block, StyledString
from raft_console.ui.widgets.feed_view import FeedView
from raft_console.ui.widgets.text_view import TextView


class FeedPane(Pane):
    """An optional heading above a filterable feed, which follows the newest entry until it is scrolled."""

    # The name of the feed that `get_feed` returns.
    FEED: ClassVar[str]
    FILTER_KEYS = tuple(FILTER_COLUMNS)

    def __init__(self) -> None:
        super().__init__()
        self.heading = TextView(self.build_heading, "heading")
        self.view = FeedView(self.render_entry, self.build_empty_state)

    @override
    def compose(self) -> ComposeResult:
        yield self.heading
        yield self.view

    def get_feed(self) -> Feed:
        """Return the feed to list. Called only while a session is connected."""
        raise NotImplementedError

    def build_heading(self) -> Iterable[Block]:
        return ()

    def build_empty_state(self) -> Iterable[Block]:
        """Return what to show while the feed has no entries."""
        raise NotImplementedError

    def render_entry(self, entry: FeedEntry, width: int) -> Block:
        raise NotImplementedError

    @property
    @override
    def scroller(self) -> FeedView:
        return self.view

    @property
    def selected_entry(self) -> FeedEntry:
        assert self.view.selection, "get_no_selection_reason must guard each action that needs an entry"
        return self.view.selection

    def get_no_selection_reason(self) -> str:
        """Return the disabled reason of an action that needs `selected_entry`."""
        return "There is no row yet." if self.view.selection is None else ""

    @override
    def get_badge(self) -> StyledString:
        if self.view.is_following:
            return "following", "muted"
        if self.view.pending_count:
            return f"paused, {self.view.pending_count:,} new", "warning"
        return "paused", "warning"

    def handle_feed_append(self, feed_name: str) -> None:
        # A hidden view has no height. It is updated in `on_show`.
        if feed_name == self.FEED and self.view.size.height:
            self.view.request_update()

    def on_show(self) -> None:
        self.view.request_update()

    @override
    def reload_content(self) -> None:
        feed = self.get_feed() if self.console.is_connected else None
        self.view.open_feed(feed, filters.parse_filter(self.filter_text, self.FILTER_KEYS))
        super().reload_content()

    @override
    def handle_tick(self) -> None:
        super().handle_tick()
        self.heading.fit_height()
        if self.console.time_formatter.style == "relative" or not self.view.rows:
            self.view.redraw_if_changed()

    def do_follow(self) -> None:
        if self.view.is_following:
            self.view.pause_following()
        else:
            self.view.follow_tail()
        self.update_content()
