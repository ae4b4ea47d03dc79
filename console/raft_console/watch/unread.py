"""Runs the polls that the unread schedule plans, and publishes the unread snapshot."""

import itertools
from collections.abc import Mapping
from contextlib import suppress

from raft_console.errors import ConsoleError
from raft_console.protocol.hints import Hint
from raft_console.protocol.messages import Conversation
from raft_console.protocol.notices import Notice
from raft_console.state.agent_state import DataSource
from raft_console.state.snapshots import UnreadSnapshot
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.system.concurrency import gather_all
from raft_console.watch.fetchers.history import HistoryReader, UnreadMail
from raft_console.watch.fetchers.unread import UnreadFetcher
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.planner.unread_schedule import (
    MAX_UNREAD_PAGE_COUNT,
    ListingAction,
    UnreadPoll,
    UnreadSchedule,
)
from raft_console.watch.poller import RateLimiter
from raft_console.watch.read_latency import ReadLatencyTracker
from raft_console.watch.reducer import unread as reducer
from raft_console.watch.reducer import unread_snapshot
from raft_console.watch.reducer.unread import ReadPosition, UnreadState
from raft_console.watch.results import UnreadListing
from raft_console.watch.transcript import TranscriptBuilder

_MAX_AGE_LOOKUPS_BY_PRIORITY = frozendict({Priority.INTERACTIVE: 200, Priority.BACKGROUND: 1})
_MAX_CONCURRENT_AGE_LOOKUPS = 40
_MAX_MENTION_SCAN_PAGE_COUNT = 5


class UnreadWatch:
    """Keeps `AgentState.unread` current: what is unread, and how old it is."""

    def __init__(
        self,
        fetcher: UnreadFetcher,
        history: HistoryReader,
        transcript: TranscriptBuilder,
        read_latency: ReadLatencyTracker,
        store: StateStore,
        clock: Clock,
        rate_limiter: RateLimiter,
    ) -> None:
        self._fetcher = fetcher
        self._history = history
        self._transcript = transcript
        self._read_latency = read_latency
        self._store = store
        self._clock = clock
        self._rate_limiter = rate_limiter
        self._schedule = UnreadSchedule()
        self._state = UnreadState()

    @property
    def targets_by_seq(self) -> Mapping[int | None, str]:
        return self._state.targets_by_seq

    @property
    def listed_read_seqs(self) -> Mapping[str, int]:
        """The read positions, while Raft's own list keeps them current. Otherwise empty."""
        return self._transcript.read_seqs if self._state.listing else {}

    def request_poll(self) -> None:
        """Make the next poll due immediately."""
        self._schedule = self._schedule.record_activity(self._clock.now())

    def request_listing(self) -> None:
        """Make the next poll fetch Raft's own list, even without a backlog."""
        self._schedule = self._schedule.request_listing()

    def request_next_page(self) -> None:
        self._schedule = self._schedule.request_next_page(self._clock.now())

    def on_hint(self, hint: Hint) -> None:
        now = self._clock.now()
        if hint.seq and not reducer.is_trackable_app_event(self._state, hint):
            self._read_latency.expect_read(hint.address, hint.seq, now)
        self._state = reducer.merge_streamed_hint(self._state, hint, now)

    def on_notice(self, notice: Notice) -> None:
        self._state = reducer.merge_notice(self._state, notice, self._clock.now())

    def get_due_time(self, *, is_idle: bool) -> float:
        return self._schedule.get_due_time(is_idle=is_idle, has_pending_mail=self._state.has_pending_mail)

    def get_mention_count(self, unread: UnreadMail) -> int | None:
        """Return the mention count of `unread` in Raft's list. None if no row has its read position."""
        row = self._state.listed_rows.get(unread.target)
        if row is None or (row.last_read_seq or 0) != unread.read_seq:
            return None
        return row.mentions

    def pop_advanced_targets(self) -> frozenset[str]:
        """Return the conversations in which the agent seems to have read since the previous call."""
        targets = self._state.advanced_targets
        self._state = reducer.clear_advanced_targets(self._state)
        return targets

    async def poll_unread(self, priority: Priority, *, all_pages: bool = False) -> None:
        """Poll the hints, and Raft's list if it is needed. A failure is recorded in the store."""
        poll = self._schedule.plan_poll(self._store.state.mode, priority, all_pages=all_pages)
        self._schedule = self._schedule.record_poll_start(self._clock.now())
        with self._store.capture_failure(DataSource.UNREAD):
            await self._run_poll(poll, priority)
        self._state = reducer.detect_advanced_targets(self._state, self._transcript.read_seqs)

    async def _run_poll(self, poll: UnreadPoll, priority: Priority) -> None:
        hints = await self._fetcher.fetch_hints(priority)
        previous = self._state
        self._state = reducer.merge_polled_hints(previous, hints, self._clock.now())
        hinted_seqs = self._state.hinted_seqs or {}
        is_listing_current = previous.listing is not None and previous.hinted_seqs == hinted_seqs
        action = poll.choose_listing_action(hinted_seqs, is_listing_current=is_listing_current)
        if action is ListingAction.DISCARD:
            self._state = reducer.discard_listing(self._state)
        elif action is ListingAction.FETCH:
            listing = await self._fetcher.fetch_listing(priority, poll.page_count, self._has_old_listed_mail)
            self._apply_listing(listing)

    async def fetch_listing(self) -> UnreadListing:
        """Fetch every page of Raft's list, without applying it."""
        return await self._fetcher.fetch_listing(
            Priority.INTERACTIVE, MAX_UNREAD_PAGE_COUNT, self._has_old_listed_mail
        )

    async def fetch_all_targets(self) -> list[str]:
        """Fetch and apply every page of Raft's list, and return the target of each unread conversation."""
        listing = await self.fetch_listing()
        self._apply_listing(listing)
        return [row.target for row in self.build_snapshot(listing).conversations]

    def build_snapshot(self, listing: UnreadListing) -> UnreadSnapshot:
        """Build the snapshot of `listing`, without publishing it."""
        result = unread_snapshot.build_from_listing(
            self._state, listing, self._transcript.state, self._store.state, self._clock.now()
        )
        return result.snapshot

    def _apply_listing(self, listing: UnreadListing) -> None:
        self._state = reducer.merge_listing(self._state, listing, self._transcript.read_seqs)
        rows = self._state.listed_rows.values()
        self._transcript.advance_read_seqs(
            {row.target: row.last_read_seq for row in rows if row.last_read_seq is not None}
        )

    async def fetch_missing_ages(self, priority: Priority) -> None:
        """Fetch the missing `oldest_unread_times`, until one is older than `old_unread_seconds`."""
        snapshot = self.publish_snapshot()
        if snapshot is None:
            return
        rows = unread_snapshot.select_rows_without_age(self._state, snapshot)
        max_lookup_count = _MAX_AGE_LOOKUPS_BY_PRIORITY[priority]
        for batch in itertools.batched(rows[:max_lookup_count], _MAX_CONCURRENT_AGE_LOOKUPS, strict=False):
            await gather_all(self._fetch_age(row, priority) for row in batch)
            self._transcript.publish_snapshot()
            snapshot = self.publish_snapshot()
            if snapshot and self._has_old_mail(snapshot):
                break

    async def _fetch_age(self, row: Conversation, priority: Priority) -> None:
        position = ReadPosition.from_row(row)
        await self._rate_limiter.wait_for_slot(priority)
        with suppress(ConsoleError):
            page = await self._history.fetch_first_unread(row.target)
            self._transcript.add_history(row.target, page.mail, page.read_seq)
            posted_at = page.incoming[0].posted_at if page.incoming else None
            self._state = reducer.merge_oldest_unread_time(self._state, position, posted_at or 0)
            has_newer = page.has_newer
            if has_newer and self._state.listing is None and priority is Priority.INTERACTIVE:
                # Only Raft's list counts mentions, so without it the unread messages are scanned for them.
                unread = await self._history.fetch_all_unread(row.target, _MAX_MENTION_SCAN_PAGE_COUNT)
                self._transcript.add_history(row.target, unread.mail, unread.read_seq)
                has_newer = unread.has_newer
            if not has_newer:
                self._state = reducer.mark_fully_fetched(self._state, position)

    def _has_old_listed_mail(self, listing: UnreadListing) -> bool:
        return self._has_old_mail(self.build_snapshot(listing))

    def _has_old_mail(self, snapshot: UnreadSnapshot) -> bool:
        return unread_snapshot.has_old_mail(
            snapshot, self._clock.now() - self._store.state.old_unread_seconds
        )

    def publish_snapshot(self) -> UnreadSnapshot | None:
        """Build the snapshot and apply it to the store. Return None before the first poll."""
        state = self._state
        if state.hinted_seqs is None:
            return None
        transcript = self._transcript.state
        now = self._clock.now()
        if state.listing:
            result = unread_snapshot.build_from_listing(
                state, state.listing, transcript, self._store.state, now
            )
        else:
            result = unread_snapshot.build_from_hints(state, transcript, self._store.state, now)
        self._state = result.state
        self._read_latency.detect_reads(result.snapshot, self._schedule.polled_at)
        self._store.apply_snapshot(result.snapshot, has_unindexed_notice=bool(result.state.noticed_messages))
        return result.snapshot
