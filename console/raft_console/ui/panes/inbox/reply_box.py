"""The editor in which the operator writes and sends a reply, below the transcript."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import cast, override

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.geometry import Region
from textual.strip import Strip

from raft_console.errors import ConsoleError
from raft_console.protocol.ack import ConfirmedMail
from raft_console.protocol.send_rules import SendOutcome, validate_message_text
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import ConversationsBackend, RepliesBackend
from raft_console.ui.base import BaseConsole
from raft_console.ui.styled_text import Block
from raft_console.ui.transcript import TranscriptView
from raft_console.ui.widgets.editor import Editor
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui import external_programs

# Called with the target, a summary of the send, and the mail to mark read (None for a plain send).
type ReplySentCallback = Callable[[str, str, ConfirmedMail | None], Awaitable[None]]


class _ReplyHeading(TextView):
    """Records when it was first painted, on the clock that timestamps key events."""

    first_drawn_at = math.inf

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        self.first_drawn_at = min(self.first_drawn_at, self.console.setup.keyboard_clock())
        return super().render_lines(crop)


class ReplyBox(Vertical):
    """A reply editor that saves every change as a draft.

    Sending needs no confirmation dialog: the heading names the target and the agent, and a send key that was
    pressed before the heading was drawn is rejected.
    """

    def __init__(
        self,
        transcript: TranscriptView,
        conversations: ConversationsBackend,
        replies: RepliesBackend,
        on_reply_sent: ReplySentCallback,
    ) -> None:
        super().__init__()
        self._transcript = transcript
        self._conversations = conversations
        self._replies = replies
        self._on_reply_sent = on_reply_sent
        self._heading = _ReplyHeading(self._build_heading, "heading")
        self._editor = Editor()
        self._warning = ""
        # Empty while the box is closed.
        self.target = ""

    @property
    def console(self) -> BaseConsole:
        return cast(BaseConsole, self.app)

    @override
    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._editor

    def open(self, target: str) -> None:
        """Show and focus the editor, with the saved draft for `target`."""
        self.target = target
        self._heading.first_drawn_at = math.inf
        with self.prevent(Editor.Changed):
            self._editor.text = self.console.state.drafts.get(target, "")
        self._editor.move_cursor(self._editor.document.end)
        self.display = True
        self._set_warning("")
        self.screen.set_focus(self._editor)

    def close(self) -> None:
        self.target = ""
        self.display = False

    def _build_heading(self) -> Iterator[Block]:
        agent_label = self.console.state.agent_label
        yield styled_text.build_line(
            ("Reply to ", "muted"), (self.target, "key"), (" as ", "muted"), agent_label
        )
        if self._warning:
            yield styled_text.build_marked_field("▲", "warning", (self._warning, "warning"))

    def _set_warning(self, warning: str) -> None:
        self._warning = warning
        self._heading.redraw()
        self._heading.refresh(layout=True)

    def on_text_area_changed(self) -> None:
        if not self.target:
            return
        try:
            self._replies.save_draft(self.target, self._editor.text)
        except ConsoleError as error:
            self.console.show_notification(f"The draft is not saved. {error}", "error")

    def build_handlers(self) -> ActionHandlers:
        return {
            "reply.send": ActionHandler(self.do_send),
            "reply.send_and_done": ActionHandler(self.do_send_and_done),
            "reply.page_up": ActionHandler(self.do_page_up),
            "reply.page_down": ActionHandler(self.do_page_down),
            "reply.editor": ActionHandler(self.do_editor),
        }

    async def do_send(self) -> None:
        await self._submit_reply(to_mark_read=None)

    async def do_send_and_done(self) -> None:
        # A copy, so that mail that is drawn while the reply is in flight stays unread.
        await self._submit_reply(to_mark_read=dict(self._transcript.render_tracker.fully_rendered))

    async def _submit_reply(self, to_mark_read: ConfirmedMail | None) -> None:
        # The editor is read-only while an earlier send is in flight.
        if self._editor.read_only:
            return
        if self.console.key_typed_at < self._heading.first_drawn_at:
            self._report_problem("Not sent: that key was typed before this box was drawn. Press it again.")
            return
        target = self.target
        self._editor.read_only = True
        try:
            if summary := await self._send_text(target, self._editor.text):
                await self._on_reply_sent(target, summary, to_mark_read)
        except ConsoleError as error:
            self._report_problem(str(error))
        finally:
            self._editor.read_only = False

    async def _send_text(self, target: str, text: str) -> str | None:
        """Return a summary of the send if `text` was posted. Otherwise show the reason, and return None."""
        validate_message_text(text)
        render_tracker = self._transcript.render_tracker
        self._replies.record_shown(
            message for message in self._transcript.messages if render_tracker.is_partly_rendered(message.id)
        )
        # If an earlier version of this reply was posted after all, sending this one would post both.
        outcomes: list[str] = []
        if await self._replies.reconcile_pending_sends(target, outcomes.append, excluded_text=text):
            self._report_problem(f"{' '.join(outcomes)} Send again to post this as well.")
            return None
        result = await self._replies.send_reply(target, text)
        if result.outcome is SendOutcome.SENT:
            return result.summary
        if result.outcome is SendOutcome.HELD:
            await self._handle_held_reply(target, result.summary)
        else:
            self._report_problem(result.summary)
        return None

    async def _handle_held_reply(self, target: str, summary: str) -> None:
        """Load and show the newer messages in `target` that caused Raft to hold the reply."""
        with suppress(ConsoleError):
            await self._conversations.load_conversation(target)
        self._transcript.scroll_past_rendered()
        advice = self.console.keymap.substitute_keys("Read to the end ({reply.page_down}), then send again.")
        self._report_problem(f"{summary} {advice}")

    def _report_problem(self, message: str) -> None:
        """Show `message` in the heading, or in a notification if the box has been closed."""
        # Keys typed during the send were meant for the next screen, and must not be inserted in the text.
        self.console.drop_typed_keys()
        if self.target:
            self._set_warning(message)
        else:
            self.console.show_notification(message, "warning")

    def do_editor(self) -> None:
        self._editor.text = external_programs.open_editor(self.console, self._editor.text, ".md")

    def do_page_up(self) -> None:
        self._transcript.move_by(-self._transcript.page_height)

    def do_page_down(self) -> None:
        self._transcript.move_by(self._transcript.page_height)
