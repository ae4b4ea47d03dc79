"""Runs the refresh cycle: gets jobs from the planner, calls the fetchers, and merges their results."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from raft_console.asks.matcher import LOOKBACK_SECONDS, find_asks
from raft_console.errors import ConsoleError
from raft_console.protocol import api_errors
from raft_console.protocol.chat import ChatMessage, OwnTask
from raft_console.protocol.hints import Hint
from raft_console.state.agent_state import DataSource
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.system.concurrency import gather_all
from raft_console.watch.fetchers.ask_pages import AskPageFetcher
from raft_console.watch.fetchers.history import HistoryPage, HistoryReader
from raft_console.watch.fetchers.messages import MessageFetcher
from raft_console.watch.fetchers.search import MessageSearch, SearchResult
from raft_console.watch.planner import jobs
from raft_console.watch.planner.ask_schedule import IDLE_SEARCH_INTERVAL_SECONDS
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.planner.schedule import Schedule, plan_follow_ups, plan_initial_checks, plan_search
from raft_console.watch.poller import Poller, RateLimiter
from raft_console.watch.results import MentionList
from raft_console.watch.transcript import TranscriptBuilder
from raft_console.watch.unread import UnreadWatch

_DISPLAY_PAGE_SIZE = 50


class ConversationWatch:
    """Keeps the transcript and the unread list current with few requests."""

    def __init__(
        self,
        search: MessageSearch,
        history: HistoryReader,
        transcript: TranscriptBuilder,
        unread: UnreadWatch,
        store: StateStore,
        clock: Clock,
        rate_limiter: RateLimiter,
    ) -> None:
        self._search = search
        self._history = history
        self._message_fetcher = MessageFetcher(search)
        self._ask_page_fetcher = AskPageFetcher(history, rate_limiter)
        self._transcript = transcript
        self._unread = unread
        self._store = store
        self._clock = clock
        self._rate_limiter = rate_limiter
        self._schedule = Schedule()
        # The conversation that is on screen.
        self.visible_target = ""
        # It gets no rate limiter, because each request of a cycle waits for its own slot.
        self.poller = Poller(clock, None, IDLE_SEARCH_INTERVAL_SECONDS, self._run_cycle)

    def on_hint(self, hint: Hint) -> None:
        self._message_fetcher.cache_dm_target(hint.channel_id, hint.target)
        self._schedule = self._schedule.record_hint(hint)
        self._unread.on_hint(hint)
        self.request_refresh()

    def request_refresh(self) -> None:
        """Request a search for new messages and a poll of the unread list, because mail may have changed."""
        self._schedule = self._schedule.record_activity(self._clock.now())
        self._unread.request_poll()
        self.poller.request_refresh()

    def request_full_refresh(self) -> None:
        """Request a refresh of the whole look-back window, and wake the poller."""
        self._schedule = self._schedule.request_full_refresh()
        self.poller.request_refresh()

    def request_next_page(self) -> None:
        """Request one more page of Raft's unread list."""
        self._unread.request_next_page()
        self.poller.request_refresh()

    async def load_conversation(self, target: str) -> None:
        """Fetch the newest messages of `target` and all of its unread messages, without the rate limit."""
        page = await self._fetch_visible_conversation(target, Priority.INTERACTIVE)
        is_full_page = len(page.mail) >= _DISPLAY_PAGE_SIZE
        if is_full_page and (page.mail[0].seq or 0) > page.read_seq:
            unread = await self._history.fetch_all_unread(target)
            self._transcript.add_history(target, unread.mail, unread.read_seq)
        self._publish_snapshots()

    async def refresh_all(self, *, all_pages: bool = False) -> None:
        """Fetch the look-back window and the unread list, without the rate limit.

        With `all_pages`, every page of a backlog is fetched. Failures are recorded in the store.
        """
        self._schedule = self._schedule.clear_full_refresh_request()
        async with asyncio.TaskGroup() as group:
            unread_poll = group.create_task(
                self._unread.poll_unread(Priority.INTERACTIVE, all_pages=all_pages)
            )
            with self._store.capture_failure(DataSource.TRANSCRIPT):
                await self._search_window(LOOKBACK_SECONDS, unread_poll)
        await self._unread.fetch_missing_ages(Priority.INTERACTIVE)

    async def refresh_asks(self, lookback_seconds: float = LOOKBACK_SECONDS) -> None:
        """Fetch the last `lookback_seconds`, but never Raft's unread list, which has a side effect."""
        with self._store.capture_failure(DataSource.TRANSCRIPT):
            await self._search_window(lookback_seconds)

    async def _run_cycle(self) -> None:
        match plan_search(self._schedule, self._clock.now(), is_search_failing=self._is_search_failing()):
            case jobs.RefreshAll():
                await self.refresh_all()
            case jobs.ProbeSearch():
                await self._run_probe_cycle()
            case jobs.SearchNewest() as job:
                await self._run_incremental_cycle(job)
        self._track_open_asks()
        self.poller.idle_seconds = self._schedule.asks.get_refresh_interval(self._clock.now())
        await self._clock.sleep(self._get_retry_after_seconds())

    async def _run_probe_cycle(self) -> None:
        with self._store.capture_failure(DataSource.TRANSCRIPT):
            await self._search.fetch_page(Priority.BACKGROUND, self._clock.now(), page_index=0)
        if self._is_search_failing():
            await self._run_follow_ups(is_idle=self._is_idle())
        else:
            await self.refresh_all()

    async def _run_incremental_cycle(self, job: jobs.SearchNewest) -> None:
        is_idle = self._is_idle()
        was_search_failing = self._is_search_failing()
        with self._store.capture_failure(DataSource.TRANSCRIPT):
            await self._search_newest(job)
        if self._is_search_failing() and not was_search_failing:
            # A second route distinguishes an outage of the server from one of the search.
            await self._unread.poll_unread(Priority.BACKGROUND)
        await self._run_follow_ups(is_idle=is_idle)

    async def _search_window(
        self, lookback_seconds: float, unread_poll: asyncio.Task[None] | None = None
    ) -> None:
        """Fetch the last `lookback_seconds`. A concurrent `unread_poll` supplies DM targets and positions."""
        priority = Priority.INTERACTIVE
        started_at = self._clock.now()
        since = started_at - lookback_seconds
        self._schedule = self._schedule.record_full_search_start()
        result, mentions, tasks = await gather_all(
            [
                self._search.search_messages(priority, since),
                self._search.fetch_mentions(priority, started_at),
                self._fetch_tasks(priority),
            ]
        )
        if unread_poll:
            await unread_poll
        self._transcript.reset_coverage(since)
        await self._complete_search(priority, result, mentions)
        self._transcript.add_tasks(tasks, lookback_seconds)
        self._transcript.publish_snapshot(lookback_seconds=lookback_seconds)
        self._unread.publish_snapshot()
        self._track_open_asks()
        checks = plan_initial_checks(self._schedule, self._unread.listed_read_seqs)
        await gather_all(self._check_asks(check, priority) for check in checks)
        self._schedule = self._schedule.record_full_search(started_at)
        self._transcript.publish_snapshot(is_fresh=True, lookback_seconds=lookback_seconds)

    async def _search_newest(self, job: jobs.SearchNewest) -> None:
        priority = Priority.BACKGROUND
        started_at = self._clock.now()
        result = await self._search.search_messages(
            priority, job.since, searched_through=job.searched_through
        )
        mentions = None
        if result.may_have_new_mention(self._transcript.state.messages):
            mentions = await self._search.fetch_mentions(priority, self._clock.now())
        new_messages = await self._complete_search(priority, result, mentions)
        self._schedule = self._schedule.record_newest_search(started_at, new_messages)
        self._transcript.publish_snapshot(is_fresh=True)
        self._unread.publish_snapshot()

    async def _complete_search(
        self, priority: Priority, result: SearchResult, mentions: MentionList | None
    ) -> Sequence[ChatMessage]:
        """Fetch what `result` omits and merge both. Return the messages that were new or edited."""
        fetched = await self._message_fetcher.complete_search(
            priority,
            result,
            mentions,
            agent=self._store.state.agent,
            existing_ids=self._transcript.state.messages,
            targets_by_seq=self._unread.targets_by_seq,
        )
        return self._transcript.add_search(fetched)

    async def _run_follow_ups(self, *, is_idle: bool) -> None:
        self._track_open_asks()
        plan = plan_follow_ups(
            self._schedule,
            self._clock.now(),
            is_idle=is_idle,
            unread_due_at=self._unread.get_due_time(is_idle=is_idle),
            visible_messages=self._store.state.get_messages(self.visible_target),
        )
        self._schedule = plan.schedule
        for job in plan.jobs:
            self._schedule = self._schedule.record_job_start(job)
            await self._run_follow_up(job)
            self._schedule = self._schedule.mark_targets_due(self._unread.pop_advanced_targets())
            self._publish_snapshots()

    async def _run_follow_up(self, job: jobs.FollowUpJob) -> None:
        priority = Priority.BACKGROUND
        match job:
            case jobs.PollUnread():
                await self._unread.poll_unread(priority)
                await self._unread.fetch_missing_ages(priority)
            case jobs.FetchTasks():
                self._transcript.add_tasks(await self._fetch_tasks(priority))
            case jobs.FetchVisibleConversation():
                with suppress(ConsoleError):
                    await self._fetch_visible_conversation(self.visible_target, priority)
            case jobs.CheckAsks():
                await self._check_asks(job, priority)

    async def _fetch_tasks(self, priority: Priority) -> list[OwnTask] | None:
        """Return None on a failure, which narrows the coverage and changes no verdict."""
        self._schedule = self._schedule.record_task_fetch(self._clock.now())
        try:
            return await self._search.fetch_own_tasks(priority)
        except ConsoleError:
            return None

    async def _fetch_visible_conversation(self, target: str, priority: Priority) -> HistoryPage:
        """Fetch what a search omits: older messages, files, reactions and the read position."""
        await self._rate_limiter.wait_for_slot(priority)
        self._schedule = self._schedule.record_visible_conversation_fetch(target, self._clock.now())
        page = await self._history.fetch_page(target, limit=_DISPLAY_PAGE_SIZE)
        self._transcript.add_history(target, page.mail, page.read_seq)
        return page

    async def _check_asks(self, job: jobs.CheckAsks, priority: Priority) -> None:
        self._schedule = self._schedule.record_ask_check(job, self._clock.now())
        conversation = self._store.state.get_messages(job.asks[0].target)
        async for result in self._ask_page_fetcher.fetch_pages(priority, job.asks, conversation):
            self._transcript.add_ask_check(result)

    def _publish_snapshots(self) -> None:
        self._transcript.publish_snapshot()
        self._unread.publish_snapshot()

    def _track_open_asks(self) -> None:
        self._schedule = self._schedule.track_asks(find_asks(self._store.state.transcript), self._clock.now())

    def _is_idle(self) -> bool:
        self._track_open_asks()
        return self._schedule.is_idle(self._clock.now())

    def _is_search_failing(self) -> bool:
        return DataSource.TRANSCRIPT in self._store.state.failures

    def _get_retry_after_seconds(self) -> float:
        failures = self._store.state.failures
        sources = failures.keys() & {DataSource.TRANSCRIPT, DataSource.UNREAD}
        return max((api_errors.get_retry_after_seconds(failures[source]) for source in sources), default=0)
