"""Merges hints, webhook notices and Raft's unread list into the state that the unread snapshot is built from.

Every function returns a new `UnreadState`, and leaves its arguments unchanged.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from raft_console.protocol import rules
from raft_console.protocol.hints import Hint
from raft_console.protocol.messages import Conversation
from raft_console.protocol.notices import Notice
from raft_console.watch.results import UnreadListing


class ReadPosition(NamedTuple):
    """A conversation and its read seq. As a cache key, it is invalidated when `read_seq` advances."""

    target: str
    read_seq: int | None

    @classmethod
    def from_row(cls, row: Conversation) -> ReadPosition:
        return cls(row.target, row.last_read_seq)


class NoticedMessage(NamedTuple):
    """The seq that a webhook notice named, and when the notice arrived."""

    seq: int
    noticed_at: float


class UnreadState(Struct, frozen=True, kw_only=True):
    """Everything fetched or received so far about the agent's unread mail."""

    # The seqs of the last poll of the hints, by target. None before the first poll.
    hinted_seqs: Mapping[str, Sequence[int]] | None = None
    highest_streamed_seq: int = 0
    # When each pending app event was first hinted, by its address.
    app_event_times: Mapping[str, float] = frozendict()
    # By target. An entry remains until a hint or the unread list has the message.
    noticed_messages: Mapping[str, NoticedMessage] = frozendict()
    # Raft's own list. While it is None, the snapshot is derived from the hints.
    listing: UnreadListing | None = None
    # The rows of the last listing that was fetched, by target. `discard_listing` does not clear them.
    listed_rows: Mapping[str, Conversation] = frozendict()
    targets_by_seq: Mapping[int | None, str] = frozendict()
    # The post time of the oldest unread message, or 0 where it could not be read.
    oldest_unread_times: Mapping[ReadPosition, float] = frozendict()
    # The positions from which every unread message was fetched.
    fully_fetched: frozenset[ReadPosition] = frozenset()
    # The seq at which the unread messages started in the last poll, by target.
    unread_start_seqs: Mapping[str, int] = frozendict()
    # The conversations in which that seq has changed, or that are no longer unread.
    advanced_targets: frozenset[str] = frozenset()

    @property
    def has_pending_mail(self) -> bool:
        return bool(self.hinted_seqs or self.app_event_times or self.noticed_messages)


def merge_streamed_hint(state: UnreadState, hint: Hint, now: float) -> UnreadState:
    if is_trackable_app_event(state, hint):
        if hint.address in state.app_event_times:
            return state
        return replace(state, app_event_times={**state.app_event_times, hint.address: now})
    if hint.seq and hint.seq > state.highest_streamed_seq:
        return replace(state, highest_streamed_seq=hint.seq)
    return state


def is_trackable_app_event(state: UnreadState, hint: Hint) -> bool:
    """Whether `hint` is for an app event, and fewer than one batch of those is pending."""
    return hint.is_app_event and len(state.app_event_times) < rules.MAX_PULL_SIZE


def merge_notice(state: UnreadState, notice: Notice, now: float) -> UnreadState:
    noticed_messages = {pointer.target: NoticedMessage(pointer.seq, now) for pointer in notice.targets}
    return replace(state, noticed_messages=noticed_messages)


def merge_polled_hints(state: UnreadState, hints: Sequence[Hint], now: float) -> UnreadState:
    """Replace the pending mail with `hints`, which is the whole reply to one poll."""
    app_event_times = {
        hint.address: state.app_event_times.get(hint.address, now) for hint in hints if hint.is_app_event
    }
    hinted_seqs: dict[str, list[int]] = defaultdict(list)
    for hint in hints:
        if hint.seq and hint.target:
            hinted_seqs[hint.target].append(hint.seq)
    return replace(
        state,
        hinted_seqs=dict(hinted_seqs),
        app_event_times=app_event_times,
        targets_by_seq={hint.seq: hint.address for hint in hints},
    )


def merge_listing(state: UnreadState, listing: UnreadListing, read_seqs: Mapping[str, int]) -> UnreadState:
    rows = select_current_rows(listing, read_seqs)
    targets_by_seq = {**state.targets_by_seq, **{row.activity_seq: row.target for row in rows.values()}}
    return replace(state, listing=listing, listed_rows=rows, targets_by_seq=targets_by_seq)


def discard_listing(state: UnreadState) -> UnreadState:
    return replace(state, listing=None)


def select_current_rows(listing: UnreadListing, read_seqs: Mapping[str, int]) -> dict[str, Conversation]:
    """Return the rows by target, without those that `read_seqs` shows to be read. Raft's list lags a read."""
    rows = {}
    for row in listing.rows:
        newest_seq = row.activity_seq or math.inf
        is_already_read = (row.last_read_seq or 0) < newest_seq <= read_seqs.get(row.target, -1)
        if not is_already_read:
            rows[row.target] = row
    return rows


def merge_oldest_unread_time(state: UnreadState, position: ReadPosition, posted_at: float) -> UnreadState:
    return replace(state, oldest_unread_times={**state.oldest_unread_times, position: posted_at})


def mark_fully_fetched(state: UnreadState, position: ReadPosition) -> UnreadState:
    return replace(state, fully_fetched=state.fully_fetched | {position})


def detect_advanced_targets(state: UnreadState, read_seqs: Mapping[str, int]) -> UnreadState:
    """Compare where each conversation's unread messages start with where they did in the previous poll."""
    if state.listing:
        rows = select_current_rows(state.listing, read_seqs)
        start_seqs = {target: row.last_read_seq or 0 for target, row in rows.items()}
    else:
        start_seqs = {target: min(seqs) for target, seqs in (state.hinted_seqs or {}).items()}
    advanced = {target for target, seq in state.unread_start_seqs.items() if start_seqs.get(target) != seq}
    return replace(state, unread_start_seqs=start_seqs, advanced_targets=state.advanced_targets | advanced)


def clear_advanced_targets(state: UnreadState) -> UnreadState:
    return replace(state, advanced_targets=frozenset())
