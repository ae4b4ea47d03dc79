"""Merges the transcript and the unread list into one summary for each conversation."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from raft_console.asks.matcher import Ask, find_asks
from raft_console.asks.transcript import Transcript
from raft_console.protocol import timestamps
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.messages import Conversation
from raft_console.state.snapshots import UnreadSnapshot


class Section(StrEnum):
    """The sections of the conversation list, in display order. Each value is a heading."""

    NEEDS_ANSWER = "Needs an answer"
    UNREAD = "Unread"
    RECENT = "Recent"
    DRAFTS = "Drafts"


_INDEX_BY_SECTION = frozendict({section: index for index, section in enumerate(Section)})


class ConversationSummary(NamedTuple):
    """One conversation, as an item of the list."""

    target: str
    section: Section
    messages: Sequence[ChatMessage]
    asks: Sequence[Ask]
    # Its row in Raft's unread list, or None if nothing in it is unread.
    unread_row: Conversation | None
    # Only those that the transcript has, so there can be fewer than `unread_row` counts.
    unread_messages: Sequence[ChatMessage]
    # The oldest open ask, or else the oldest unread message addressed to the agent, or else the newest.
    preview_message: ChatMessage | None
    # The time of the oldest open ask, or else of the oldest unread message, or else of the newest message.
    # It is 0 if unknown.
    since: float

    @property
    def message_to_trace(self) -> ChatMessage | None:
        if self.section is Section.RECENT and self.asks:
            return self.asks[-1].message
        return self.preview_message

    @property
    def latest_unread_sender(self) -> str:
        return (self.unread_row.latest_sender_name or "") if self.unread_row else ""


def summarize_conversations(
    transcript: Transcript | None, unread: UnreadSnapshot | None
) -> list[ConversationSummary]:
    """Return the summaries by section: NEEDS_ANSWER with the longest wait first, the others newest first."""
    row_by_target = {row.target: row for row in unread.conversations} if unread else {}
    messages_by_target = transcript.conversations if transcript else {}
    asks_by_target: defaultdict[str, list[Ask]] = defaultdict(list)
    for ask in find_asks(transcript):
        asks_by_target[ask.message.target].append(ask)
    summaries = [
        _summarize_conversation(
            target,
            messages_by_target.get(target, ()),
            asks_by_target[target],
            row_by_target.get(target),
            unread,
        )
        for target in dict.fromkeys([*row_by_target, *messages_by_target])
    ]
    return sorted(summaries, key=_get_sort_key)


def _summarize_conversation(
    target: str,
    messages: Sequence[ChatMessage],
    asks: Sequence[Ask],
    unread_row: Conversation | None,
    unread: UnreadSnapshot | None,
) -> ConversationSummary:
    unread_messages = _select_unread_messages(messages, unread_row) if unread_row else []
    newest_message = messages[-1] if messages else None
    oldest_open_ask = next((ask.message for ask in asks if not ask.answered_by), None)
    preview: ChatMessage | None
    if oldest_open_ask:
        section = Section.NEEDS_ANSWER
        preview = oldest_open_ask
        since = oldest_open_ask.at
    elif unread_row and unread:
        addressed = next((message for message in unread_messages if message.is_addressed), None)
        # The transcript covers one day, so an older DM or mention shows only in the row's counts.
        needs_answer = unread_row.is_urgent and (addressed is None or (addressed.is_ask and not asks))
        section = Section.NEEDS_ANSWER if needs_answer else Section.UNREAD
        preview = addressed or newest_message
        since = unread.get_oldest_unread_time(unread_row) or 0
    else:
        section = Section.RECENT
        preview = newest_message
        since = newest_message.at if newest_message else 0
    return ConversationSummary(target, section, messages, asks, unread_row, unread_messages, preview, since)


def _select_unread_messages(messages: Sequence[ChatMessage], unread_row: Conversation) -> list[ChatMessage]:
    read_seq = unread_row.last_read_seq or 0
    return [message for message in messages if message.seq > read_seq and not message.is_own]


def _get_sort_key(summary: ConversationSummary) -> tuple[int, float, int]:
    """Return the section's index, a time and a seq. The last two are negated to sort newest first."""
    section_index = _INDEX_BY_SECTION[summary.section]
    if summary.section is Section.NEEDS_ANSWER:
        preview_seq = summary.preview_message.seq if summary.preview_message else 0
        return section_index, summary.since, preview_seq
    if summary.messages:
        newest_message = summary.messages[-1]
        return section_index, -newest_message.at, -newest_message.seq
    latest_at = timestamps.parse_timestamp(summary.unread_row.latest_at) if summary.unread_row else None
    return section_index, -(latest_at or 0), 0


def get_followed_target(transcript: Transcript | None) -> str:
    """Return the target in which the agent was last asked or last posted, ignoring newer chatter.

    If there is none, return the newest message's target, or "" if the transcript is empty.
    """
    messages = transcript.messages if transcript else ()
    for message in reversed(messages):
        if message.is_own or message.is_ask:
            return message.target
    return messages[-1].target if messages else ""
