"""Applies the pane's filter to the Inbox's items."""

from collections.abc import Mapping
from typing import NamedTuple

from raft_console.journal import filters
from raft_console.protocol import addressing
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Mail
from raft_console.ui.panes.inbox.items import Draft, InboxItem
lazy from raft_console.ui.panes.inbox.overview import ConversationSummary, Section

FILTER_KEYS = ("target", "from", "text", "is")


class _ItemContent(NamedTuple):
    """What the filter can match in an item, apart from its target."""

    senders: str
    text: str
    has_task: bool = False
    has_mention: bool = False
    is_unanswered: bool = False


def filter_items(
    items: list[InboxItem], filter_text: str, is_answered_by_id: Mapping[str, bool], agent: Identity
) -> list[InboxItem]:
    """Return the items that match `filter_text`. `is_answered_by_id` has an entry for each ask."""
    terms = filters.parse_filter(filter_text, FILTER_KEYS)
    if not terms:
        return items
    return [
        item for item in items if filters.matches_filter(terms, _build_fields(item, is_answered_by_id, agent))
    ]


def _build_fields(item: InboxItem, is_answered_by_id: Mapping[str, bool], agent: Identity) -> dict[str, str]:
    """Return the value of `item` for each of FILTER_KEYS."""
    content = _get_content(item, is_answered_by_id, agent)
    flags = {
        "dm": item.target.startswith("dm:"),
        "task": ":#" in item.target or content.has_task,
        "mention": content.has_mention,
        "unanswered": content.is_unanswered,
    }
    flag_names = " ".join(name for name, is_set in flags.items() if is_set)
    return {"target": item.target, "from": content.senders, "text": content.text, "is": flag_names}


def _get_content(item: InboxItem, is_answered_by_id: Mapping[str, bool], agent: Identity) -> _ItemContent:
    if isinstance(item, ConversationSummary):
        return _get_conversation_content(item)
    if isinstance(item, Mail):
        return _ItemContent(
            senders=item.sender,
            text=item.text,
            has_task=bool(item.message and item.message.task_number),
            has_mention=addressing.is_mention(item, agent),
            is_unanswered=is_answered_by_id.get(item.id) is False,
        )
    if isinstance(item, Draft):
        return _ItemContent(senders="", text=item.text)
    return _ItemContent(senders="", text=item.preview or "")


def _get_conversation_content(summary: ConversationSummary) -> _ItemContent:
    senders = {message.sender for message in summary.messages} | {summary.latest_unread_sender}
    # If the conversation has unread messages, the flags describe only those.
    messages = summary.unread_messages or summary.messages
    has_counted_mention = bool(summary.unread_row and summary.unread_row.mentions)
    return _ItemContent(
        senders="\n".join(senders),
        text="\n".join(message.text for message in summary.messages),
        has_task=any(message.task_number for message in messages),
        has_mention=has_counted_mention or any(message.is_mention for message in messages),
        is_unanswered=summary.section is Section.NEEDS_ANSWER,
    )
