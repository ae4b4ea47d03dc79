"""Shows, traces and copies one Inbox item. Nothing here marks a message read."""

from collections.abc import Iterator

from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.messages import Mail
from raft_console.protocol.modes import Mode
from raft_console.ui import styled_text
from raft_console.ui.backends import BatchBackend, ConversationsBackend
from raft_console.ui.base import BaseConsole
from raft_console.ui.panes.inbox.items import Draft, InboxItem
from raft_console.ui.styled_text import Block
lazy from raft_console.ui import dialogs, mail_view
lazy from raft_console.ui.panes.inbox.overview import ConversationSummary


def render_mail_details(console: BaseConsole, mail: Mail) -> Iterator[Block]:
    yield from mail_view.render_full_mail(mail, console.now())
    yield from mail_view.render_target_explanation(mail)


def render_transcript_placeholder(console: BaseConsole, item: InboxItem) -> Iterator[Block]:
    """Yield what to show for `item` while the transcript has no message of its conversation."""
    if isinstance(item, Mail):
        yield from render_mail_details(console, item)
    elif isinstance(item, ConversationSummary | Draft):
        open_key = console.keymap.get_key("pane.open")
        yield styled_text.build_key_hint(open_key, "shows it, and marks nothing read.")
    else:
        explanation = "Raft gives an app event only once, so the console leaves it unread."
        yield styled_text.build_line((explanation, "muted"))


async def open_mail(console: BaseConsole, backend: BatchBackend, mail: Mail) -> None:
    """Show `mail` in a dialog. In Operate, an app event's payload is fetched first."""
    if mail.is_app_event and console.state.mode is Mode.OPERATE:
        batch = await backend.fetch_payloads()
        mail = batch.with_payload(mail)
    blocks = list(render_mail_details(console, mail))
    await dialogs.show_details(console, mail.target, blocks, raw_json=json_codec.dumps(mail.raw, indent=2))


def copy_item(console: BaseConsole, item: InboxItem, *, is_opened: bool) -> None:
    """Copy the text of a message or of an opened conversation, and otherwise the item's target."""
    if is_opened and isinstance(item, ConversationSummary):
        messages = item.unread_messages or item.messages
        text = "\n\n".join(f"{message.sender}: {message.text}" for message in messages)
        console.copy_text(text, "the text")
    elif isinstance(item, Mail):
        console.copy_text(item.text, "the text")
    else:
        console.copy_text(item.target, "the target")


async def show_raw_json(console: BaseConsole, backend: ConversationsBackend, item: InboxItem) -> None:
    """Show a message's JSON, or that of a conversation's unread messages, or else of its read ones."""
    if isinstance(item, Mail):
        raw_json = json_codec.dumps(item.raw, indent=2)
    else:
        peek = await backend.peek_conversation(item.target)
        raw_json = json_codec.dumps([mail.raw for mail in peek.unread_mail or peek.read_mail], indent=2)
    await dialogs.show_details(console, f"Raw JSON of {item.target}", [], raw_json=raw_json)


async def trace_item(console: BaseConsole, backend: ConversationsBackend, item: InboxItem) -> None:
    """Show the trace of the message that `item` represents. Raise RefusedError if there is none."""
    message = item.message_to_trace if isinstance(item, ConversationSummary) else item
    if message is None:
        message = await _fetch_message_to_trace(backend, item.target)
    if not isinstance(message, Mail | ChatMessage):
        raise RefusedError("There is no message to trace.")
    await dialogs.show_trace(console, backend, message.id, message.target)


async def _fetch_message_to_trace(backend: ConversationsBackend, target: str) -> Mail | None:
    """Return the oldest unread message of `target`, or else its newest read one."""
    peek = await backend.peek_conversation(target)
    if peek.unread_mail:
        return peek.unread_mail[0]
    return peek.read_mail[-1] if peek.read_mail else None
