"""The index of unread conversations, in rank order so that a pull's cost is independent of the backlog."""

import math
from collections import OrderedDict, deque
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from raft_console.sandbox.models import ChannelView, Post, count_up_to_seq
from raft_console.system.clock import Clock

# Maps a conversation to the seq of its newest unread message of some kind, in ascending seq order.
type _RankTable = OrderedDict[ChannelView, int]


class UnreadRange(NamedTuple):
    """The indexed unread messages of one conversation: `view.incoming[start:end]`."""

    view: ChannelView
    start: int
    end: int

    @property
    def latest(self) -> Post:
        return self.view.incoming[self.end - 1]


class _IndexUpdate(NamedTuple):
    """A committed message, which the index includes from `visible_at` on."""

    view: ChannelView
    seq: int
    is_mention: bool
    visible_at: float


class UnreadIndex:
    """One agent's unread conversations. Like Raft's index, it can lag behind the stored messages."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Applied in order, so a delayed update blocks the later ones.
        self._pending_updates: deque[_IndexUpdate] = deque()
        self._all_unread: _RankTable = OrderedDict()
        # Conversations with an unread DM or mention.
        self._urgent: _RankTable = OrderedDict()
        self._mentions: _RankTable = OrderedDict()
        self._direct_messages: _RankTable = OrderedDict()

    def add_message(self, view: ChannelView, seq: int, is_mention: bool, lag_seconds: float) -> None:
        visible_at = self._clock.now() + lag_seconds if lag_seconds else -math.inf
        self._pending_updates.append(_IndexUpdate(view, seq, is_mention, visible_at))
        self._apply_due_updates()

    def flush_pending_updates(self) -> None:
        """Make every pending update due."""
        self._pending_updates = deque(
            update._replace(visible_at=-math.inf) for update in self._pending_updates
        )

    def remove_read_entries(self, view: ChannelView) -> None:
        for table in (self._all_unread, self._urgent, self._mentions, self._direct_messages):
            if table.get(view, math.inf) <= view.read_seq:
                del table[view]

    def get_indexed_seq(self) -> float:
        """Return the seq up to which the index is complete, or infinity if it does not lag."""
        self._apply_due_updates()
        return self._pending_updates[0].seq - 1 if self._pending_updates else math.inf

    def get_totals(self) -> dict[str, int]:
        self._apply_due_updates()
        return {
            "conversations": len(self._all_unread),
            "dms": len(self._direct_messages),
            "mentions": len(self._mentions),
        }

    def iter_ranked(self) -> Iterator[UnreadRange]:
        """Yield the urgent conversations by newest DM or mention, and then the rest by newest unread."""
        self._apply_due_updates()
        yield from map(self._get_unread_range, reversed(self._urgent))
        yield from (
            self._get_unread_range(view) for view in reversed(self._all_unread) if view not in self._urgent
        )

    def iter_newest_first(
        self, *, before_seq: float = math.inf, mentions_only: bool = False
    ) -> Iterator[UnreadRange]:
        self._apply_due_updates()
        for view, seq in reversed(self._all_unread.items()):
            if seq < before_seq and (not mentions_only or view in self._mentions):
                yield self._get_unread_range(view)

    def _get_unread_range(self, view: ChannelView) -> UnreadRange:
        start = count_up_to_seq(view.incoming, view.read_seq)
        end = count_up_to_seq(view.incoming, self._all_unread[view])
        return UnreadRange(view, start, end)

    def _apply_due_updates(self) -> None:
        while self._pending_updates and self._pending_updates[0].visible_at <= self._clock.now():
            self._apply_update(self._pending_updates.popleft())

    def _apply_update(self, update: _IndexUpdate) -> None:
        view = update.view
        if update.seq <= view.read_seq:
            return
        is_dm = view.target.kind == "dm"
        _update_rank(self._all_unread, view, update.seq)
        if is_dm or update.is_mention:
            _update_rank(self._urgent, view, update.seq)
        if update.is_mention:
            _update_rank(self._mentions, view, update.seq)
        if is_dm:
            _update_rank(self._direct_messages, view, update.seq)


def _update_rank(table: _RankTable, view: ChannelView, seq: int) -> None:
    """Raise `table[view]` to `seq`, keeping `table` sorted. `seq` is the highest unless it committed late."""
    if seq <= table.get(view, 0):
        return
    newer_views = list(takewhile(lambda other: table[other] > seq, reversed(table)))
    table[view] = seq
    for moved_view in (view, *reversed(newer_views)):
        table.move_to_end(moved_view)
