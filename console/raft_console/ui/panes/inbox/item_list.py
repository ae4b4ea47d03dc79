"""Fills the Inbox's list from the state and the filter, and finds the item to select next."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from rich.text import Text

from raft_console.asks.transcript import Transcript
from raft_console.protocol.messages import Mail
from raft_console.state.snapshots import PendingBatch, UnreadSnapshot
from raft_console.ui import styled_text
from raft_console.ui.pane import Pane
from raft_console.ui.panes.inbox import item_filter, items
from raft_console.ui.panes.inbox.items import Draft, InboxItem
from raft_console.ui.panes.inbox.list_state import ListState
from raft_console.ui.styled_text import Block
from raft_console.ui.widgets.list_view import ListView
lazy from raft_console.asks.matcher import find_asks
lazy from raft_console.ui.panes.inbox import item_rows, overview
lazy from raft_console.ui.panes.inbox.overview import ConversationSummary, Section

_LINES_PER_ITEM = 2


class _ListInputs(NamedTuple):
    """Everything that the list is built from. It is rebuilt only when one of these changes."""

    source: PendingBatch | UnreadSnapshot | None
    transcript: Transcript | None
    drafts: Mapping[str, str]
    filter_text: str
    width: int
    is_following: bool


class ItemList:
    """Owns the Inbox's ListView. `marked_targets` is a live collection, which is read at each redraw."""

    def __init__(
        self,
        pane: Pane,
        list_state: ListState,
        marked_targets: Collection[str],
        build_empty_state: Callable[[], Iterable[Block]],
    ) -> None:
        self._pane = pane
        self._list_state = list_state
        self._marked_targets = marked_targets
        self.view: ListView[InboxItem] = ListView(
            items.get_item_key, self._render_item, build_empty_state, _LINES_PER_ITEM, self._get_section_title
        )
        self._is_answered_by_id: Mapping[str, bool] = {}
        self._inputs: _ListInputs | None = None

    def rebuild_if_changed(self, *, is_following: bool) -> bool:
        """Return whether the list was rebuilt. `is_following` selects the agent's latest conversation."""
        pane = self._pane
        state = pane.state
        batch = self._list_state.batch
        source = batch or state.unread
        inputs = _ListInputs(
            source, state.transcript, state.drafts, pane.filter_text, pane.size.width, is_following
        )
        if inputs == self._inputs:
            return False
        self._inputs = inputs
        if batch and not self._list_state.batch_mail:
            # Reset the selection, so that a batch that was not on screen starts at its first message.
            self.view.set_items([])
        self._list_state.batch_mail = batch.mail if batch else []
        if batch:
            all_items = items.list_batch_items(batch.mail, state.drafts)
        else:
            all_items = items.list_conversation_items(state)
        asks = find_asks(state.transcript)
        self._is_answered_by_id = {ask.message.id: bool(ask.answered_by) for ask in asks}
        filtered_items = item_filter.filter_items(
            all_items, pane.filter_text, self._is_answered_by_id, state.agent
        )
        followed_target = overview.get_followed_target(state.transcript) if is_following else ""
        self.view.set_items(filtered_items, followed_target)
        return True

    def has_unread_below_selection(self) -> bool:
        later_items = self.view.items[self.view.selected_index + 1 :]
        return any(isinstance(item, ConversationSummary) and item.unread_row for item in later_items)

    def find_target_index(self, target: str) -> int | None:
        """Return the index of the first item of `target`."""
        return next((index for index, item in enumerate(self.view.items) if item.target == target), None)

    def find_open_ask_index(self, excluded_target: str = "") -> int | None:
        """Return the index of the first item outside `excluded_target` that needs an answer."""
        state = self._pane.state
        for index, item in enumerate(self.view.items):
            if item.target != excluded_target and items.is_open_ask(item, self._is_answered_by_id, state):
                return index
        return None

    def find_pending_item_index(self, excluded_targets: Collection[str]) -> int | None:
        """Return the index of the first item that is outside `excluded_targets` and the Recent section.

        An ask that was marked read with no reply still needs an answer, but any unread item comes first.
        """
        first_read_index = None
        for index, item in enumerate(self.view.items):
            if item.target in excluded_targets or items.get_item_section(item) is Section.RECENT:
                continue
            is_read = isinstance(item, ConversationSummary) and not item.unread_row
            if not is_read:
                return index
            if first_read_index is None:
                first_read_index = index
        return first_read_index

    def _get_section_title(self, item: InboxItem) -> str:
        return "" if self._list_state.batch else items.get_item_section(item).value

    def _render_item(self, item: InboxItem, width: int) -> list[Text]:
        state = self._pane.state
        is_marked = item.target in self._marked_targets
        title, preview = item_rows.render_item(
            item, state, self._pane.console.now(), width, is_marked=is_marked
        )
        is_answered = isinstance(item, Mail) and self._is_answered_by_id.get(item.id)
        has_draft = item.target in state.drafts and not isinstance(item, Draft)
        tags = [("✓ answered" if is_answered else "", "good"), ("draft" if has_draft else "", "warning")]
        return [title, styled_text.justify_line(preview, styled_text.join_parts(tags, " "), width)]
