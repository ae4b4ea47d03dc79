"""Builds the unread snapshot from Raft's own list, or else from the hints and the transcript."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from raft_console.asks.matcher import WAITING, find_asks
from raft_console.protocol import rules, targets, timestamps
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.messages import Conversation
from raft_console.state.agent_state import AgentState
from raft_console.state.snapshots import AppItem, UnreadSnapshot
from raft_console.watch.reducer.transcript import TranscriptState
from raft_console.watch.reducer.unread import ReadPosition, UnreadState, select_current_rows
from raft_console.watch.results import UnreadListing

# How long Raft's list may lag a webhook notice.
_MAX_INDEX_LAG_SECONDS = 30


class UnreadResult(NamedTuple):
    """A snapshot, and the `UnreadState` with `oldest_unread_times` updated and stale entries evicted."""

    state: UnreadState
    snapshot: UnreadSnapshot


def build_from_listing(
    state: UnreadState,
    listing: UnreadListing,
    transcript: TranscriptState,
    agent_state: AgentState,
    now: float,
) -> UnreadResult:
    """Build the snapshot from Raft's `listing`, which does not have the time of the oldest unread message."""
    rows = list(select_current_rows(listing, transcript.read_seqs).values())
    oldest_times = dict(state.oldest_unread_times)
    for row in rows:
        latest_at = timestamps.parse_timestamp(row.latest_at) if row.unread == 1 else None
        if latest_at:
            oldest_times[ReadPosition.from_row(row)] = latest_at
            continue
        unread_messages = agent_state.get_incoming_after(row.target, row.last_read_seq or 0)
        if len(unread_messages) >= row.unread > 0:
            oldest_times[ReadPosition.from_row(row)] = unread_messages[0].at
    state, snapshot = _build_result(replace(state, oldest_unread_times=oldest_times), rows, now)
    snapshot = replace(
        snapshot,
        total=max(listing.total_count if listing.has_more else 0, len(rows)),
        has_more=listing.has_more,
        unparsed=list(listing.unparsed_rows),
        apps=snapshot.apps if listing.app_items is None else list(listing.app_items),
    )
    return UnreadResult(state, snapshot)


def build_from_hints(
    state: UnreadState, transcript: TranscriptState, agent_state: AgentState, now: float
) -> UnreadResult:
    """Build the snapshot from the hints, which name the oldest unread messages of each conversation.

    The hints can miss a conversation, so one with an unread ask is listed too.
    """
    hinted_seqs = state.hinted_seqs or {}
    read_seqs = _select_read_seqs_of_unread_asks(agent_state, transcript.read_seqs)
    for target, seqs in hinted_seqs.items():
        read_seqs[target] = max(min(seqs) - 1, transcript.read_seqs.get(target, 0))
    oldest_times = dict(state.oldest_unread_times)
    rows = []
    is_lower_bound = False
    for target, read_seq in read_seqs.items():
        position = ReadPosition(target, read_seq)
        unread_hinted_seqs = [seq for seq in hinted_seqs.get(target, ()) if seq > read_seq]
        unread_messages = agent_state.get_incoming_after(target, read_seq)
        if target not in hinted_seqs:
            # In a channel that it has muted or not joined, the agent receives only what is addressed to it.
            unread_messages = [message for message in unread_messages if message.is_addressed]
        unread_seqs = {*unread_hinted_seqs, *(message.seq for message in unread_messages)}
        if not unread_seqs:
            continue
        is_count_exact = position in state.fully_fetched
        if unread_messages and unread_messages[0].seq == min(unread_seqs):
            oldest_times[position] = unread_messages[0].at
            is_count_exact |= unread_messages[0].at >= transcript.coverage.dms_since
        if len(unread_hinted_seqs) >= rules.MAX_BATCH_MESSAGES_PER_CONVERSATION and not is_count_exact:
            is_lower_bound = True
        rows.append(_build_row(position, unread_seqs, unread_messages))
    state, snapshot = _build_result(replace(state, oldest_unread_times=oldest_times), rows, now)
    return UnreadResult(state, replace(snapshot, is_lower_bound=is_lower_bound))


def has_old_mail(snapshot: UnreadSnapshot, posted_before: float) -> bool:
    """Whether a message that was posted at or before `posted_before` is known to be unread."""
    oldest_times = (snapshot.get_oldest_unread_time(row) or math.inf for row in snapshot.conversations)
    return any(posted_at <= posted_before for posted_at in oldest_times)


def select_rows_without_age(state: UnreadState, snapshot: UnreadSnapshot) -> list[Conversation]:
    """Return the rows whose oldest unread message has no known time, least recently active first."""
    rows = [
        row for row in snapshot.conversations if ReadPosition.from_row(row) not in state.oldest_unread_times
    ]
    return sorted(rows, key=lambda row: row.activity_seq or 0)


def _select_read_seqs_of_unread_asks(agent_state: AgentState, read_seqs: Mapping[str, int]) -> dict[str, int]:
    """Return the `read_seqs` of the targets that have an unread ask. Only those are kept current."""
    messages = (ask.message for ask in find_asks(agent_state.transcript) if ask.state == WAITING)
    return {
        message.target: read_seqs[message.target]
        for message in messages
        if message.seq > read_seqs.get(message.target, math.inf)
    }


def _build_row(
    position: ReadPosition, unread_seqs: set[int], unread_messages: Sequence[ChatMessage]
) -> Conversation:
    parsed_target = targets.parse_target(position.target)
    latest = unread_messages[-1] if unread_messages else None
    return Conversation(
        target=position.target,
        kind=parsed_target.kind if parsed_target else "channel",
        unread=len(unread_seqs),
        mentions=sum(message.is_mention for message in unread_messages),
        last_read_seq=position.read_seq,
        activity_seq=max(unread_seqs),
        latest_sender_name=latest.sender if latest else None,
        latest_at=timestamps.format_timestamp(latest.at) if latest else None,
    )


def _build_result(state: UnreadState, rows: Sequence[Conversation], now: float) -> UnreadResult:
    """Build a snapshot of `rows` and the hinted app events, and evict the entries that `rows` outdates."""
    positions = [ReadPosition.from_row(row) for row in rows]
    oldest_times = {
        position: state.oldest_unread_times[position]
        for position in positions
        if position in state.oldest_unread_times
    }
    listed_targets = {row.target for row in rows}
    noticed_messages = {
        target: message
        for target, message in state.noticed_messages.items()
        if target not in listed_targets
        and message.seq > state.highest_streamed_seq
        and now - message.noticed_at < _MAX_INDEX_LAG_SECONDS
    }
    snapshot = UnreadSnapshot(
        at=now,
        conversations=sorted(rows, key=Conversation.get_sort_key),
        total=len(rows),
        oldest_unread_times={
            position.target: posted_at for position, posted_at in oldest_times.items() if posted_at
        },
        apps=[
            AppItem(address, "hinted", unread=1, first_unread_at=timestamps.format_timestamp(hinted_at))
            for address, hinted_at in state.app_event_times.items()
        ],
    )
    state = replace(
        state,
        oldest_unread_times=oldest_times,
        fully_fetched=state.fully_fetched.intersection(positions),
        noticed_messages=noticed_messages,
    )
    return UnreadResult(state, snapshot)
