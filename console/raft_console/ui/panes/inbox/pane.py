"""Lays out the Inbox's list, message details and conversation, and connects the actions to them."""

import asyncio
import itertools
from collections.abc import Collection, Iterator
from typing import override

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from raft_console.errors import RefusedError
from raft_console.protocol import ack
from raft_console.protocol.ack import ConfirmedMail
from raft_console.protocol.messages import Mail
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import AgentState
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import InboxBackends
from raft_console.ui.pane import Pane
from raft_console.ui.panes.inbox import item_filter, items
from raft_console.ui.panes.inbox.conversation import ConversationView
from raft_console.ui.panes.inbox.item_list import ItemList
from raft_console.ui.panes.inbox.items import InboxItem
from raft_console.ui.panes.inbox.list_labels import ListLabels
from raft_console.ui.panes.inbox.list_state import ListState
from raft_console.ui.panes.inbox.mark_read import MarkReadController
from raft_console.ui.styled_text import Block, StyledString
from raft_console.ui.widgets.line_view import LineView
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui.panes.inbox import ack_prompt, cleared_history, item_details, pull_prompt
lazy from raft_console.ui.panes.inbox.overview import ConversationSummary

_MAX_MAIL_DETAILS_ROWS = 16
# In a narrower pane the list is above the conversation.
_MIN_SIDE_BY_SIDE_COLUMNS = 64
# In a narrower pane the list is hidden while the reply box is open.
_MIN_REPLY_BESIDE_LIST_COLUMNS = 100


class InboxPane(Pane):
    """A list of conversations or of pulled mail, with the content of the selected item beside or below it."""

    NAME = "inbox"
    FILTER_KEYS = item_filter.FILTER_KEYS
    HELP_TEXT = """\
This shows what the agent was asked in the last 24 hours, and what it answered. An ask counts as answered \
once the agent posts in that conversation, reacts to it or claims the task. Looking here marks nothing \
read, so it is safe while the agent runs.

To work the inbox by hand, stop the agent and take over. Then mark the chatter and clear it with Done, and \
reply to the rest. Done clears a DM, a mention or a task only once all of it has been on screen. Replying, \
filtering and quitting clear nothing.

You can also work as an agent does: pull a batch, then acknowledge it. A batch has at most 5 messages of a \
conversation, and 20 in all."""

    def __init__(self, backends: InboxBackends) -> None:
        super().__init__()
        self._backends = backends
        self._list_state = ListState(self)
        self._labels = ListLabels(self, self._list_state)
        self._mark_read = MarkReadController(self, backends.mark_read)
        self._item_list = ItemList(
            self, self._list_state, self._mark_read.marked_targets, self._labels.build_empty_state
        )
        self.rows = self._item_list.view
        self._heading = TextView(self._build_heading, "heading")
        self._mail_details = TextView(self._render_selected_mail, "mail-details")
        self._conversation = ConversationView(
            self,
            backends.conversations,
            backends.replies,
            build_title_hint=self._build_conversation_hint,
            build_empty_state=self._build_empty_conversation,
            on_reply_sent=self._handle_reply_sent,
        )
        self._transcript = self._conversation.transcript
        # False once the operator has selected or opened a conversation. See `_is_following`.
        self._prefers_following = True
        # The conversation that "pane.open" has expanded to fill the pane, or "".
        self._opened_target = ""

    @override
    def compose(self) -> ComposeResult:
        yield self._heading
        yield Container(self.rows, self._mail_details, self._conversation, classes="split")

    @property
    @override
    def scope(self) -> str:
        return "reply" if self._conversation.reply_target else self.NAME

    @property
    @override
    def scroller(self) -> LineView:
        return self._transcript if self._opened_target else self.rows

    @property
    def _selected_item(self) -> InboxItem:
        assert self.rows.selection, "_get_no_selection_reason must guard each action that needs an item"
        return self.rows.selection

    @property
    def _current_target(self) -> str:
        """The conversation that is being replied to, or else is opened, or else is selected."""
        selected_target = self.rows.selection.target if self.rows.selection else ""
        return self._conversation.reply_target or self._opened_target or selected_target

    @property
    def _is_following(self) -> bool:
        """Whether the selection moves to the conversation in which the agent was last active.

        It never does in Operate, where a key must act on the conversation that was on screen.
        """
        return self._prefers_following and self.state.mode is not Mode.OPERATE and not self._list_state.batch

    @override
    def select_state(self, state: AgentState) -> tuple[object, ...]:
        return (state.transcript, state.unread, state.batch, state.drafts)

    @override
    def reset_view(self) -> None:
        self._list_state.prefers_batch = self.state.mode is Mode.OPERATE
        self._prefers_following = True
        self.reload_content()

    @override
    def reload_content(self) -> None:
        self._opened_target = ""
        if not self.console.is_connected:
            self._mark_read.marked_targets.clear()
            self._transcript.render_tracker.fully_rendered.clear()
        super().reload_content()

    @override
    def update_content(self) -> None:
        self._list_state.handle_mode_change()
        if self._item_list.rebuild_if_changed(is_following=self._is_following):
            self._fit_mail_details()
        shows_batch = bool(self._list_state.batch)
        reply_hides_list = shows_batch or self.size.width < _MIN_REPLY_BESIDE_LIST_COLUMNS
        is_list_hidden = bool(self._opened_target or (self._conversation.reply_target and reply_hides_list))
        shows_conversation = is_list_hidden or (bool(self._current_target) and not shows_batch)
        if shows_conversation:
            self._conversation.show_conversation(self._current_target, is_followed=self._is_following)
        else:
            self._conversation.clear_conversation()
        self._update_layout_classes(shows_conversation=shows_conversation, is_list_hidden=is_list_hidden)
        self._mail_details.redraw()
        super().update_content()

    def _update_layout_classes(self, *, shows_conversation: bool, is_list_hidden: bool) -> None:
        self.set_class(bool(self._list_state.batch_mail) and not is_list_hidden, "-batch")
        self.set_class(shows_conversation, "-conversation")
        self.set_class(is_list_hidden, "-list-hidden")
        self.set_class(0 < self.size.width < _MIN_SIDE_BY_SIDE_COLUMNS, "-narrow")

    def _fit_mail_details(self) -> None:
        """Size the details for the batch's longest message, so that moving the selection resizes nothing."""
        row_counts = [self._count_details_rows(mail) for mail in self._list_state.batch_mail]
        if row_counts:
            # One more row for the top border.
            self._mail_details.styles.height = max(row_counts) + 1

    def _count_details_rows(self, mail: Mail) -> int:
        blocks = item_details.render_mail_details(self.console, mail)
        rows = self._mail_details.wrap_blocks(blocks, self.size.width)
        return len(list(itertools.islice(rows, _MAX_MAIL_DETAILS_ROWS)))

    @override
    def handle_tick(self) -> None:
        super().handle_tick()
        self._heading.fit_height()
        self._conversation.handle_tick()
        self.rows.redraw_if_changed()
        self._mail_details.redraw_if_changed()

    @override
    def on_selected(self) -> None:
        self._mail_details.top_line = 0
        if self._list_state.batch:
            return
        self._prefers_following = False
        unread = self.state.unread
        if unread and unread.has_more and not self._item_list.has_unread_below_selection():
            self._backends.conversations.request_next_page()

    @override
    def on_field_left(self) -> None:
        """Close the reply box if the focus has left it, unless the terminal itself has lost the focus."""
        box = self._conversation.reply_box
        if box and box.target and self.app.app_focus and self.screen.focused not in box.children:
            box.close()
            self.update_content()

    def on_descendant_blur(self) -> None:
        self.on_field_left()

    @override
    def get_badge(self) -> StyledString:
        return self._labels.get_badge()

    @override
    def get_tab_count(self) -> str:
        return self._labels.get_tab_count()

    @override
    def get_footnote(self) -> str:
        if self._opened_target:
            return "looking marks nothing read"
        selection_label = f"{self.rows.selected_index + 1}/{len(self.rows.items)}" if self.rows.items else ""
        footnote = self._labels.get_footnote(selection_label)
        marked_count = len(self._mark_read.marked_targets)
        return f"{marked_count} marked · {footnote}" if marked_count else footnote

    def _build_heading(self) -> Iterator[Block]:
        yield from self._labels.build_warnings()
        if not self._opened_target:
            yield from self._labels.build_next_batch_hint()
        yield from self._mark_read.render_progress_bar()

    def _build_conversation_hint(self) -> Text:
        back_key = self.console.keymap.get_key("pane.back")
        if self._opened_target:
            return styled_text.build_key_hint(back_key, "list")
        if not self._prefers_following and self.state.mode is not Mode.OPERATE:
            return styled_text.build_key_hint(back_key, "follow")
        return styled_text.build_line(("following" if self._is_following else "", "muted"))

    def _build_empty_conversation(self) -> Iterator[Block]:
        if self.rows.selection:
            yield from item_details.render_transcript_placeholder(self.console, self.rows.selection)

    def _render_selected_mail(self) -> Iterator[Block]:
        if isinstance(self.rows.selection, Mail):
            yield from item_details.render_mail_details(self.console, self.rows.selection)

    @override
    def build_handlers(self) -> ActionHandlers:
        list_state = self._list_state
        reply_box = self._conversation.reply_box
        return super().build_handlers() | {
            "pane.open": ActionHandler(self.do_open, self._get_no_selection_reason),
            "pane.copy": ActionHandler(self.do_copy, self._get_no_selection_reason),
            "inbox.raw": ActionHandler(self.do_raw, self._get_no_selection_reason),
            "inbox.trace": ActionHandler(self.do_trace, self._get_no_selection_reason),
            "inbox.reply": ActionHandler(self.do_reply, self._get_no_selection_reason),
            "inbox.done": ActionHandler(self.do_done, self._get_no_selection_reason),
            "inbox.mark": ActionHandler(self.do_mark, list_state.get_mark_disabled_reason),
            "inbox.mark_chatter": ActionHandler(self.do_mark_chatter, list_state.get_mark_disabled_reason),
            "inbox.ack": ActionHandler(self.do_ack, list_state.get_ack_disabled_reason),
            "inbox.ack_through": ActionHandler(self.do_ack_through, self._get_ack_through_disabled_reason),
            "inbox.view": ActionHandler(self.do_view, list_state.get_view_disabled_reason),
            "inbox.pull": ActionHandler(self.do_pull),
            "inbox.cleared": ActionHandler(self.do_cleared),
            "inbox.refresh": ActionHandler(self.do_refresh),
            **(reply_box.build_handlers() if reply_box else {}),
        }

    def _get_no_selection_reason(self) -> str:
        return "" if self.rows.items else "Nothing is selected."

    def _get_ack_through_disabled_reason(self) -> str:
        return self._list_state.get_no_batch_reason() or self._get_no_selection_reason()

    @override
    def go_back(self) -> bool:
        if self._opened_target:
            self._opened_target = ""
            return True
        if self._mark_read.marked_targets:
            self._mark_read.marked_targets.clear()
            return True
        if super().go_back():
            return True
        was_paused = not self._prefers_following
        self._prefers_following = True
        return was_paused

    async def do_open(self) -> None:
        item = self._selected_item
        if isinstance(item, Mail) and not self._opened_target:
            await item_details.open_mail(self.console, self._backends.batch, item)
            return
        self._prefers_following = False
        self._open_conversation(self._current_target)
        self._transcript.scroll_to_first_unread()
        await self._conversation.reload_conversation()

    def _open_conversation(self, target: str) -> None:
        self._opened_target = target
        self.update_content()

    def _close_conversation(self) -> None:
        self._opened_target = ""
        self.update_content()

    def do_view(self) -> None:
        self._list_state.toggle_batch()
        self.reload_content()
        self.rows.select_index(0)

    def do_refresh(self) -> None:
        self._backends.conversations.request_full_refresh()

    def do_copy(self) -> None:
        item_details.copy_item(self.console, self._selected_item, is_opened=bool(self._opened_target))

    async def do_raw(self) -> None:
        await item_details.show_raw_json(self.console, self._backends.conversations, self._selected_item)

    async def do_trace(self) -> None:
        await item_details.trace_item(self.console, self._backends.conversations, self._selected_item)

    async def do_cleared(self) -> None:
        await cleared_history.show_cleared_mail(self.console, self._backends.mark_read)

    async def do_pull(self) -> None:
        if await pull_prompt.confirm_pull(self.console, self._backends.batch):
            await self._backends.batch.pull_batch()
            self.reset_view()

    async def do_ack(self) -> None:
        await self._acknowledge_mail(self._list_state.batch_mail, self._list_state.withheld_through)

    async def do_ack_through(self) -> None:
        mail = self.rows.selection
        if isinstance(mail, Mail):
            covered = ack.select_through_seq(self._list_state.batch_mail, mail.seq) if mail.seq else [mail]
            await self._acknowledge_mail(covered)

    async def _acknowledge_mail(self, covered: list[Mail], skip_through: int = 0) -> None:
        is_confirmed = await ack_prompt.confirm_and_acknowledge(
            self.console,
            self._backends.batch,
            covered,
            batch_size=len(self._list_state.batch_mail),
            listed_ids={items.get_item_key(item) for item in self.rows.items},
            skip_through=skip_through,
        )
        if is_confirmed:
            self._close_conversation()
            self.rows.select_index(self._item_list.find_open_ask_index() or 0)

    async def do_reply(self) -> None:
        item = self.rows.selection
        await self._conversation.open_reply(self._current_target)
        self.update_content()
        if isinstance(item, Mail) and not self._opened_target:
            self._transcript.scroll_to_message(item.id)
            self._backends.replies.record_shown([item])
        await self.wait_until_painted()

    async def _handle_reply_sent(self, target: str, summary: str, to_mark_read: ConfirmedMail | None) -> None:
        """Close the reply box, mark `to_mark_read` read if there is any, and select the next item."""
        self._conversation.close_reply()
        self.screen.set_focus(self)
        self.update_content()
        # Reload `target`: until the transcript contains the reply, the ask is listed as unanswered.
        load_task = asyncio.create_task(self._conversation.load_ignoring_errors(target))
        first_unseen = None
        if to_mark_read is None:
            self.console.show_notification(summary)
        else:
            first_unseen = await self._mark_read.mark_rendered_read(target, to_mark_read, summary)
        await load_task
        self._backends.conversations.request_refresh()
        self.update_content()

        ask_index = self._item_list.find_open_ask_index(excluded_target=target)
        if first_unseen is None and ask_index is not None and self._current_target == target:
            self.rows.select_index(ask_index)
            self._close_conversation()
        elif to_mark_read is None:
            self._close_conversation()
        else:
            self._advance_selection({target}, first_unseen)

    def do_mark(self) -> None:
        item = self.rows.selection
        if not (isinstance(item, ConversationSummary) and item.unread_row):
            raise RefusedError("Only a conversation with unread messages can be marked.")
        self._mark_read.toggle_mark(item.target)
        self._opened_target = ""
        self.rows.move_by(1)

    async def do_mark_chatter(self) -> None:
        listed_targets = {item.target for item in self.rows.items}
        await self._mark_read.mark_chatter(lambda target: not self.filter_text or target in listed_targets)

    async def do_done(self) -> None:
        if self._list_state.batch:
            targets = [self._current_target]
            # Only the transcript records what has been drawn, so it has to be on screen.
            self._open_conversation(self._current_target)
        else:
            targets = sorted(self._mark_read.marked_targets) or [self._current_target]
        outcome = await self._mark_read.confirm_and_mark_read(targets, self._transcript.render_tracker)
        if (outcome.was_executed or outcome.first_unseen) and not self._conversation.reply_target:
            self._advance_selection(set(targets), outcome.first_unseen)

    def _advance_selection(self, finished_targets: Collection[str], first_unseen: Mail | None) -> None:
        """Open the conversation at `first_unseen`, or else move from a finished conversation to the next."""
        index = self._find_next_index(finished_targets, first_unseen)
        if index is not None:
            self.rows.select_index(index)
        if first_unseen:
            self._open_conversation(first_unseen.target)
            self._transcript.scroll_to_unrendered(first_unseen.id)
        else:
            self._close_conversation()

    def _find_next_index(self, finished_targets: Collection[str], first_unseen: Mail | None) -> int | None:
        if self._list_state.batch:
            return None
        if first_unseen:
            return self._item_list.find_target_index(first_unseen.target)
        if self._current_target in finished_targets:
            return self._item_list.find_pending_item_index(finished_targets)
        return None
