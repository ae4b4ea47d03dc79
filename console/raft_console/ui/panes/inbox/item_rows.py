"""Renders an Inbox item as two lines: its target with a status, and a preview of its text."""

from rich.text import Text

from raft_console.protocol.messages import Mail
from raft_console.state.agent_state import AgentState
from raft_console.state.snapshots import AppItem
from raft_console.text import format_duration
from raft_console.ui import styled_text
from raft_console.ui.panes.inbox.items import Draft, InboxItem
lazy from raft_console.ui import mail_view
lazy from raft_console.ui.panes.inbox.overview import ConversationSummary, Section

_MARK_PREFIX = "■ "
# One cell after the target, and two between the unread count and the age.
_STATUS_GAP_CELLS = 3


def render_item(item: InboxItem, state: AgentState, now: float, width: int, *, is_marked: bool) -> list[Text]:
    if isinstance(item, Mail):
        return mail_view.render_mail_row(item, now, width, state.agent)
    prefix = _MARK_PREFIX if is_marked else ""
    if isinstance(item, Draft):
        status = styled_text.build_line(("draft", "warning"))
        preview = styled_text.build_line((item.text[:width], "muted"))
    elif isinstance(item, AppItem):
        status = styled_text.build_line(f"{item.unread} unread")
        preview_text = item.preview or "An app event, left for the agent to read."
        preview = styled_text.build_line((preview_text, "muted"))
    else:
        status = _render_conversation_status(item, state, now, width - len(prefix))
        preview = _render_conversation_preview(item)
    title = styled_text.build_line((prefix, "warning"), (item.target, "accent"))
    return [styled_text.justify_line(title, status, width), preview]


def _render_conversation_status(
    summary: ConversationSummary, state: AgentState, now: float, width: int
) -> Text:
    """Return the unread count and the age. `width` is the space that they share with the target."""
    age_seconds = now - summary.since
    age = format_duration(age_seconds) if summary.since else ""
    if summary.section is Section.RECENT:
        return styled_text.build_line(("✓ " if summary.asks else "", "good"), (age, "muted"))
    count = ""
    if summary.unread_row:
        count = f"{summary.unread_row.unread:,} unread"
        # Shorten the count rather than truncate the target.
        if len(summary.target) + len(count) + len(age) + _STATUS_GAP_CELLS > width:
            count = f"({summary.unread_row.unread:,})"
    needs_answer = summary.section is Section.NEEDS_ANSWER
    overdue_seconds = state.answer_within_seconds if needs_answer else state.old_unread_seconds
    age_style_name = "warning" if age_seconds >= overdue_seconds else "muted"
    return styled_text.join_parts([count, (age, age_style_name)], "  ")


def _render_conversation_preview(summary: ConversationSummary) -> Text:
    if message := summary.preview_message:
        style_name = "muted" if summary.section is Section.RECENT else ""
        text = mail_view.format_preview(message.text)
        return styled_text.build_line((f"{message.sender}: ", "muted"), (text, style_name))
    sender = summary.latest_unread_sender
    return styled_text.build_line((f"latest from {sender}" if sender else "", "muted"))
