"""The part of the Inbox that shows one conversation: its title, its transcript and the reply box."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import override

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.timer import Timer

from raft_console.errors import ConsoleError
from raft_console.protocol import targets
from raft_console.protocol.modes import Mode
from raft_console.ui import styled_text
from raft_console.ui.backends import ConversationsBackend, RepliesBackend
from raft_console.ui.base import ACTION_WORKER_GROUP
from raft_console.ui.pane import Pane
from raft_console.ui.styled_text import Block
from raft_console.ui.transcript import TranscriptView
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui.panes.inbox.reply_box import ReplyBox, ReplySentCallback

# A conversation that stays selected for less than this delay is not loaded.
_LOAD_DEBOUNCE_SECONDS = 0.1


class ConversationView(Container):
    """Shows the transcript of one target, and loads its messages from Raft when the target changes."""

    def __init__(
        self,
        pane: Pane,
        conversations: ConversationsBackend,
        replies: RepliesBackend,
        *,
        build_title_hint: Callable[[], Text],
        build_empty_state: Callable[[], Iterable[Block]],
        on_reply_sent: ReplySentCallback,
    ) -> None:
        super().__init__(classes="conversation")
        self._pane = pane
        self._conversations = conversations
        self._replies = replies
        self._build_title_hint = build_title_hint
        self._on_reply_sent = on_reply_sent
        self._title = TextView(self._build_title, "heading")
        self.transcript = TranscriptView(build_empty_state)
        # Mounted on first use, because a text editor is slow to load.
        self.reply_box: ReplyBox | None = None
        # The target that was last passed to `set_visible_target`, or "".
        self._visible_target = ""
        self._load_timer: Timer | None = None

    @override
    def compose(self) -> ComposeResult:
        yield self._title
        yield self.transcript

    @property
    def reply_target(self) -> str:
        """The target of the reply box, or "" while it is closed."""
        return self.reply_box.target if self.reply_box else ""

    @property
    def _can_call_raft(self) -> bool:
        return self._pane.state.is_confirmed and self._pane.state.mode is not Mode.LOCAL

    def _build_title(self) -> Iterator[Block]:
        target = styled_text.build_line((self.transcript.target, "key"))
        title = styled_text.justify_line(target, self._build_title_hint(), self._title.text_size.width)
        yield styled_text.disable_wrapping(title)

    def show_conversation(self, target: str, *, is_followed: bool) -> None:
        """Show `target`, and schedule a load if it was not already on screen.

        `is_followed` means that the pane selected `target` by itself. Unless it is the first conversation
        to be shown, its load is then left to the rate-limited poller.
        """
        self.transcript.show_conversation(target, self._get_read_seq(target))
        if target == self._visible_target or not (self._can_call_raft and targets.parse_target(target)):
            return
        if not (is_followed and self._visible_target):
            self._cancel_load()
            self._load_timer = self.set_timer(_LOAD_DEBOUNCE_SECONDS, partial(self._start_load, target))
        self._visible_target = target
        self._conversations.set_visible_target(target)

    def _get_read_seq(self, target: str) -> int | None:
        """Return the read position of `target`, or None if it is not in the unread list."""
        unread = self._pane.state.unread
        rows = unread.conversations if unread else ()
        return next((row.last_read_seq or 0 for row in rows if row.target == target), None)

    def _start_load(self, target: str) -> None:
        if self._can_call_raft:
            self.run_worker(self.load_ignoring_errors(target), group=ACTION_WORKER_GROUP)

    def _cancel_load(self) -> None:
        self.app.workers.cancel_node(self)
        if self._load_timer:
            self._load_timer.stop()

    async def load_ignoring_errors(self, target: str) -> None:
        with suppress(ConsoleError):
            await self._conversations.load_conversation(target)

    def clear_conversation(self) -> None:
        """Make the next `show_conversation` load its target. Called when no conversation is on screen."""
        self._visible_target = ""

    def handle_tick(self) -> None:
        self._title.fit_height()
        self.transcript.redraw_if_changed()

    async def reload_conversation(self) -> None:
        """Load the conversation now, and report the outcome of each unconfirmed reply to it."""
        if not self._can_call_raft:
            return
        target = self.transcript.target
        self._cancel_load()
        await self._conversations.load_conversation(targets.validate_target(target))
        outcomes: list[str] = []
        await self._replies.reconcile_pending_sends(target, outcomes.append)
        if outcomes:
            self._pane.console.show_notification(" ".join(outcomes), "warning")

    async def open_reply(self, target: str) -> None:
        if self.reply_box is None:
            self.reply_box = ReplyBox(
                self.transcript, self._conversations, self._replies, self._on_reply_sent
            )
            await self.mount(self.reply_box)
        self.reply_box.open(targets.validate_target(target))

    def close_reply(self) -> None:
        if self.reply_box:
            self.reply_box.close()
