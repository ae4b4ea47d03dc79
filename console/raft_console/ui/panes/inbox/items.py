"""The kinds of item in the Inbox's list: conversations, pulled mail, pending app events and drafts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from raft_console.protocol import addressing, messages
from raft_console.protocol.messages import Mail
from raft_console.state.agent_state import AgentState
from raft_console.state.snapshots import AppItem
from raft_console.ui.panes.inbox.overview import ConversationSummary, Section
lazy from raft_console.ui.panes.inbox import overview


class Draft(NamedTuple):
    """An unsent reply. It is an item only if its conversation is not listed, so that it stays reachable."""

    target: str
    text: str


type InboxItem = Mail | ConversationSummary | AppItem | Draft


def list_conversation_items(state: AgentState) -> list[InboxItem]:
    """Return the items of the conversation list, in the order of their sections."""
    summaries = overview.summarize_conversations(state.transcript, state.unread)
    items: list[InboxItem] = [summary for summary in summaries if summary.section is not Section.RECENT]
    if state.unread:
        items.extend(state.unread.apps)
        items.extend(messages.parse_mail(raw_row) for raw_row in state.unread.unparsed)
    items.extend(summary for summary in summaries if summary.section is Section.RECENT)
    return _append_drafts(items, state.drafts)


def list_batch_items(batch_mail: Sequence[Mail], drafts: Mapping[str, str]) -> list[InboxItem]:
    """Return `batch_mail` grouped by target, with the targets in order of first appearance."""
    unique_targets = dict.fromkeys(mail.target for mail in batch_mail)
    index_by_target = {target: index for index, target in enumerate(unique_targets)}
    grouped_mail = sorted(batch_mail, key=lambda mail: index_by_target[mail.target])
    return _append_drafts(grouped_mail, drafts)


def _append_drafts(items: Sequence[InboxItem], drafts: Mapping[str, str]) -> list[InboxItem]:
    listed_targets = {item.target for item in items}
    draft_items = [Draft(target, text) for target, text in drafts.items() if target not in listed_targets]
    return [*items, *draft_items]


def get_item_key(item: InboxItem) -> str:
    """Return the key by which the selection stays on `item` when the list is rebuilt."""
    return item.id if isinstance(item, Mail) else item.target


def get_item_section(item: InboxItem) -> Section:
    if isinstance(item, ConversationSummary):
        return item.section
    return Section.DRAFTS if isinstance(item, Draft) else Section.UNREAD


def is_open_ask(item: InboxItem, is_answered_by_id: Mapping[str, bool], state: AgentState) -> bool:
    """Whether `item` needs an answer. `is_answered_by_id` has an entry for each ask in the transcript."""
    if not isinstance(item, Mail):
        return get_item_section(item) is Section.NEEDS_ANSWER
    if item.id in is_answered_by_id:
        return not is_answered_by_id[item.id]
    transcript_messages = state.get_messages(item.target)
    if any(message.id == item.id for message in transcript_messages):
        return False
    # A batch can hold mail that is older or newer than the transcript.
    has_reply = any(message.is_own and message.seq > (item.seq or 0) for message in transcript_messages)
    return not (has_reply or item.is_app_event or addressing.is_chatter(item, state.agent))
