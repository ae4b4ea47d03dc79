"""Merges the messages from search, history and the task list into one transcript with its coverage.

Each route omits some fields, so a merge keeps what the other routes have supplied. Every function returns a
new `TranscriptState`, and leaves its arguments unchanged.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from raft_console.asks.matcher import get_sort_key
from raft_console.asks.transcript import Coverage, Transcript
from raft_console.protocol import chat, messages, timestamps
from raft_console.protocol.chat import ChatMessage, OwnTask
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Mail
from raft_console.watch.results import FetchedMessages, MentionList

_MAX_MESSAGE_COUNT = 20_000
# How long a message from before the look-back window is retained, as the operator may be reading it.
_OLD_MESSAGE_RETENTION_SECONDS = 3600
# `read_by` is set only if the previous fetch of the read position, or the post, is at most this old.
_MAX_READ_TIME_ERROR_SECONDS = 45


class TranscriptState(Struct, frozen=True, kw_only=True):
    """Every message and read position fetched so far, and the time ranges in which they are complete."""

    # Both by message id.
    messages: Mapping[str, ChatMessage] = frozendict()
    added_at: Mapping[str, float] = frozendict()
    # Both by target.
    read_seqs: Mapping[str, int] = frozendict()
    read_seq_fetched_at: Mapping[str, float] = frozendict()
    coverage: Coverage = Coverage()


class SearchMerge(NamedTuple):
    """The state after a search was merged, and the messages that were new or edited."""

    state: TranscriptState
    new_messages: Sequence[ChatMessage]


def reset_coverage(state: TranscriptState, since: float) -> TranscriptState:
    """Start every range at `since`, before the merge of a search that was requested from that time."""
    return replace(state, coverage=state.coverage._replace(asks_since=since, dms_since=since))


def merge_search(
    state: TranscriptState, fetched: FetchedMessages, agent: Identity, now: float
) -> SearchMerge:
    """Merge search results, which lack files, reactions and assignees. A gap in them narrows the coverage."""
    mentions = fetched.mentions
    updates: dict[str, ChatMessage] = {}
    new_messages = []
    for mail in fetched.mail:
        existing = updates.get(mail.id) or state.messages.get(mail.id)
        is_listed = mentions.is_listed(mail) if mentions else None
        message = chat.build_chat_message(mail, agent, is_in_mentions_list=is_listed)
        if existing and existing.seq and _has_same_text(existing, message):
            updates[mail.id] = _merge_search_fields(existing, message, mentions)
        else:
            updates[mail.id] = message
            new_messages.append(message)
    coverage = state.coverage
    if fetched.dms_since > fetched.requested_since:
        coverage = coverage._replace(dms_since=fetched.dms_since)
    if fetched.asks_since > fetched.requested_since:
        coverage = coverage._replace(asks_since=fetched.asks_since)
    return SearchMerge(_put_messages(replace(state, coverage=coverage), updates.values(), now), new_messages)


def _has_same_text(existing: ChatMessage, search_result: ChatMessage) -> bool:
    """Whether the text is unedited. History can append lines that a search result lacks."""
    return f"{existing.text}\n".startswith(f"{search_result.text}\n")


def _merge_search_fields(
    existing: ChatMessage, search_result: ChatMessage, mentions: MentionList | None
) -> ChatMessage:
    if mentions and existing.id in mentions.by_message_id and not existing.is_mention:
        existing = replace(
            existing,
            is_addressed=search_result.is_addressed,
            is_ask=search_result.is_ask,
            is_mention=search_result.is_mention,
        )
    return replace(existing, root_text=search_result.root_text, task_status=search_result.task_status)


def merge_history(
    state: TranscriptState, page: Iterable[Mail], agent: Identity, now: float
) -> TranscriptState:
    """Merge a page of history, which replaces every field that it has."""
    updates: dict[str, ChatMessage] = {}
    for mail in page:
        existing = updates.get(mail.id) or state.messages.get(mail.id)
        is_listed = existing.is_mention if existing and existing.seq and existing.text == mail.text else None
        message = chat.build_chat_message(mail, agent, is_in_mentions_list=is_listed)
        if existing:
            message = replace(
                message,
                root_text=existing.root_text,
                read_by=existing.read_by,
                assigned_at=existing.assigned_at,
            )
        updates[mail.id] = message
    return _put_messages(state, updates.values(), now)


def merge_tasks(
    state: TranscriptState, tasks: Sequence[OwnTask] | None, agent: Identity, now: float, since: float
) -> TranscriptState:
    """Merge the agent's task list, or record that it could not be read if `tasks` is None.

    A search does not return a task's assignee, and on some servers a task has no message at all.
    A task that is not yet in `state` is added only if it was created at or after `since`.
    """
    state = replace(state, coverage=state.coverage._replace(includes_tasks=tasks is not None))
    if tasks is None:
        return state
    tasks_without_message = [
        message for message in state.messages.values() if message.task_number and not message.seq
    ]
    state = remove_messages(state, tasks_without_message)
    updates: dict[str, ChatMessage] = {}
    for task in tasks:
        message = _build_task_message(task, agent)
        existing = updates.get(message.id) or state.messages.get(message.id)
        if existing:
            updates[message.id] = _merge_task_fields(existing, message)
        elif message.at >= since:
            updates[message.id] = message
    return _put_messages(state, updates.values(), now)


def _build_task_message(task: OwnTask, agent: Identity) -> ChatMessage:
    has_message = task.message_id and not task.message_id.startswith("#")
    raw_message = {
        "id": task.message_id if has_message else task.id,
        "createdAt": task.created_at,
        "senderId": task.created_by_id,
        "senderName": task.created_by_handle,
        "content": task.title,
        "taskNumber": task.task_number,
        "taskStatus": task.status,
        "taskAssigneeName": agent.name,
        "taskClaimedAt": task.claimed_at,
    }
    target = task.channel_ref if has_message else f"{task.channel_ref}:#{task.task_number}"
    message = chat.build_chat_message(messages.parse_mail(raw_message, target), agent)
    if message.is_claimed:
        return message
    # Raft does not return the time of the assignment. The task's last update is an upper bound.
    return replace(message, assigned_at=timestamps.parse_timestamp(task.updated_at))


def _merge_task_fields(existing: ChatMessage, task_message: ChatMessage) -> ChatMessage:
    return replace(
        existing,
        is_addressed=task_message.is_addressed,
        is_ask=task_message.is_ask,
        task_status=task_message.task_status,
        task_assignee=task_message.task_assignee,
        assigned_at=task_message.assigned_at,
        is_claimed=task_message.is_claimed,
        claimed_at=task_message.claimed_at,
    )


def merge_read_seqs(
    state: TranscriptState, read_seqs: Mapping[str, int], published: Transcript | None, now: float
) -> TranscriptState:
    """Advance the read positions to `read_seqs`. A position never moves back.

    An ask of the `published` transcript that a position passes gets `read_by=now`, if that time is accurate.
    """
    merged_seqs = dict(state.read_seqs)
    read_asks = []
    for target, read_seq in read_seqs.items():
        previous_seq = state.read_seqs.get(target, 0)
        merged_seqs[target] = max(previous_seq, read_seq)
        if published is None or read_seq <= previous_seq:
            continue
        previous_fetch_time = state.read_seq_fetched_at.get(target, 0)
        for message in published.conversations.get(target, ()):
            if not (message.is_ask and previous_seq < message.seq <= read_seq):
                continue
            is_accurate = now - max(previous_fetch_time, message.at) <= _MAX_READ_TIME_ERROR_SECONDS
            if is_accurate and message.id in state.messages:
                read_asks.append(replace(state.messages[message.id], read_by=now))
    fetched_at = {**state.read_seq_fetched_at, **dict.fromkeys(read_seqs, now)}
    return _put_messages(
        replace(state, read_seqs=merged_seqs, read_seq_fetched_at=fetched_at), read_asks, now
    )


def remove_messages(state: TranscriptState, removed_messages: Collection[ChatMessage]) -> TranscriptState:
    if not removed_messages:
        return state
    remaining_messages = dict(state.messages)
    added_at = dict(state.added_at)
    for message in removed_messages:
        remaining_messages.pop(message.id, None)
        added_at.pop(message.id, None)
    return replace(state, messages=remaining_messages, added_at=added_at)


def clear_asks(state: TranscriptState, target: str, now: float) -> TranscriptState:
    """Make every message in `target` chatter. A mention that the agent cannot access is not an ask."""
    chatter = [
        replace(message, is_ask=False, is_addressed=False)
        for message in state.messages.values()
        if message.target == target and message.is_addressed
    ]
    return _put_messages(state, chatter, now)


def prune_messages(
    state: TranscriptState, now: float, since: float, max_message_count: int = _MAX_MESSAGE_COUNT
) -> TranscriptState:
    """Evict the messages from before `since`, unless they are unread or were added recently.

    Above `max_message_count`, chatter is evicted first, and then the oldest asks and posts of the agent,
    which narrows the coverage.
    """
    min_added_at = now - _OLD_MESSAGE_RETENTION_SECONDS
    retained = [
        message
        for message in state.messages.values()
        if message.at >= since
        or state.added_at[message.id] >= min_added_at
        or message.seq > state.read_seqs.get(message.target, message.seq)
    ]
    coverage = state.coverage
    if len(retained) > max_message_count:
        retained.sort(key=lambda message: (_is_ask_evidence(message), message.at))
        retained = retained[-max_message_count:]
        if _is_ask_evidence(retained[0]):
            coverage = coverage._replace(asks_since=max(coverage.asks_since, retained[0].at))
    if len(retained) == len(state.messages):
        return state
    targets = {message.target for message in retained}
    read_seqs = {target: seq for target, seq in state.read_seqs.items() if target in targets}
    return TranscriptState(
        messages={message.id: message for message in retained},
        added_at={message.id: state.added_at[message.id] for message in retained},
        read_seqs=read_seqs,
        read_seq_fetched_at={target: state.read_seq_fetched_at[target] for target in read_seqs},
        coverage=coverage,
    )


def _is_ask_evidence(message: ChatMessage) -> bool:
    return message.is_addressed or message.is_own


def build_transcript(state: TranscriptState, now: float, since: float) -> Transcript:
    """Return the messages, oldest first, with their coverage within the window from `since` to `now`."""
    coverage = state.coverage.clamp_start(since)
    return Transcript(
        at=now,
        messages=sorted(state.messages.values(), key=get_sort_key),
        read_seqs=dict(state.read_seqs),
        asks_since=coverage.asks_since,
        dms_since=coverage.dms_since,
        includes_tasks=coverage.includes_tasks,
    )


def _put_messages(state: TranscriptState, updates: Iterable[ChatMessage], now: float) -> TranscriptState:
    # The recorder detects a change by identity, so an equal message must remain the same object.
    changed = {message.id: message for message in updates if state.messages.get(message.id) != message}
    if not changed:
        return state
    new_ids = [message_id for message_id in changed if message_id not in state.messages]
    added_at = {**state.added_at, **dict.fromkeys(new_ids, now)} if new_ids else state.added_at
    return replace(state, messages={**state.messages, **changed}, added_at=added_at)
