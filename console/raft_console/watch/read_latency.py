"""Measures when the agent reads its mail. Raft stores no such time, so it is when the console noticed."""

from typing import NamedTuple

from raft_console.journal.feed import Feed, FeedEntry
from raft_console.protocol.messages import Conversation
from raft_console.protocol.modes import Mode
from raft_console.state.snapshots import UnreadSnapshot
from raft_console.state.store import StateStore

# The kind of the journal row that records an advance of a read position.
WAS_READ = "was read"
_MAX_EXPECTED_READ_COUNT = 200
# Raft caches an inbox read for this long, so a more recent hint may not be in the unread list yet.
_INDEX_CACHE_SECONDS = 2
# After a longer gap between two snapshots, the time of a read between them is too uncertain.
_MAX_SNAPSHOT_GAP_SECONDS = 60


class _ExpectedRead(NamedTuple):
    """The mail of one conversation that the agent has yet to read."""

    newest_seq: int
    waiting_since: float


class ReadLatencyTracker:
    """Compares consecutive unread snapshots, and appends a journal row for each read that they show."""

    def __init__(self, feed: Feed, store: StateStore) -> None:
        self._feed = feed
        self._store = store
        # From the hints, by target. The agent may read these before any snapshot lists them.
        self._hinted_reads: dict[str, _ExpectedRead] = {}

    def expect_read(self, target: str, seq: int, now: float) -> None:
        """Record a hint for `seq`. The wait counts from the first hint in `target`."""
        if len(self._hinted_reads) < _MAX_EXPECTED_READ_COUNT:
            earlier = self._hinted_reads.get(target)
            self._hinted_reads[target] = _ExpectedRead(seq, earlier.waiting_since if earlier else now)

    def detect_reads(self, current: UnreadSnapshot, polled_at: float) -> None:
        """Compare `current` with the snapshot in the store. In Operate mode the reads are the console's."""
        if self._store.state.mode is Mode.OPERATE:
            self._hinted_reads.clear()
            return
        previous = self._store.state.unread
        expected_reads = self._pop_indexed_reads(polled_at)
        if previous and current.at - previous.at < _MAX_SNAPSHOT_GAP_SECONDS:
            for row in previous.conversations:
                waiting_since = previous.get_oldest_unread_time(row) or previous.at
                expected_reads[row.target] = _ExpectedRead(row.activity_seq or 0, waiting_since)
        current_rows = {row.target: row for row in current.conversations}
        for target, expected in expected_reads.items():
            if target in current_rows:
                read_seq = _get_advanced_read_seq(current_rows[target], previous, current)
            else:
                # It was read to its end, unless it is on a page that was not fetched.
                read_seq = 0 if current.has_more else expected.newest_seq
            if read_seq:
                self._record_read(target, read_seq, current.at, expected.waiting_since)

    def _pop_indexed_reads(self, polled_at: float) -> dict[str, _ExpectedRead]:
        """Remove and return the hinted reads that are old enough to be in a list polled at `polled_at`."""
        targets = [
            target
            for target, expected in self._hinted_reads.items()
            if polled_at - expected.waiting_since > _INDEX_CACHE_SECONDS
        ]
        return {target: self._hinted_reads.pop(target) for target in targets}

    def _record_read(self, target: str, read_seq: int, read_at: float, waiting_since: float) -> None:
        self._hinted_reads.pop(target, None)
        self._store.update(last_read_at=read_at)
        self._feed.append_entry(
            FeedEntry(read_at, WAS_READ, target, f"{read_at - waiting_since:.3f}", seq=read_seq)
        )


def _get_advanced_read_seq(
    row: Conversation, previous: UnreadSnapshot | None, current: UnreadSnapshot
) -> int:
    """Return the read position of `row` if its oldest unread message is newer than before, or else 0."""
    previous_oldest_time = (
        previous.oldest_unread_times.get(row.target, current.at) if previous else current.at
    )
    if current.oldest_unread_times.get(row.target, 0) > previous_oldest_time:
        return row.last_read_seq or 0
    return 0
