"""The plan of each refresh cycle: one search job, and then the most overdue follow-up jobs."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from raft_console.asks.matcher import LOOKBACK_SECONDS, Ask
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.hints import Hint
from raft_console.watch.planner.ask_schedule import IDLE_SEARCH_INTERVAL_SECONDS, AskSchedule
from raft_console.watch.planner.jobs import (
    CheckAsks,
    FetchTasks,
    FetchVisibleConversation,
    FollowUpJob,
    PollUnread,
    ProbeSearch,
    RefreshAll,
    SearchJob,
    SearchNewest,
)

_MAX_BUSY_FOLLOW_UP_COUNT = 3
_MAX_IDLE_FOLLOW_UP_COUNT = 1
# While idle, only every second cycle runs a follow-up job.
_IDLE_FOLLOW_UP_INTERVAL_SECONDS = 2 * IDLE_SEARCH_INTERVAL_SECONDS - 1
# After a longer gap, as when a laptop has slept, the whole look-back window is fetched again.
_MAX_SEARCH_GAP_SECONDS = 300
_BUSY_AFTER_ACTIVITY_SECONDS = 20
# A search starts this long before the previous one did, in case Raft stored a message late.
_SEARCH_OVERLAP_SECONDS = 15
_VISIBLE_CONVERSATION_INTERVAL_SECONDS = 120
_MAX_INITIAL_CHECK_COUNT = 200
# An assignment arrives as a system message, which no search returns.
_TASK_HINT_REASONS = ("task", "system_notice")


class Schedule(Struct, frozen=True, kw_only=True):
    """When each kind of request was last sent, and which refreshes were requested. A time of 0 is never."""

    # When the last successful search started.
    searched_at: float = 0
    is_full_refresh_requested: bool = True
    # When a hint or another event last suggested that mail has changed.
    activity_at: float = 0
    follow_ups_planned_at: float = 0
    was_last_job_unread_poll: bool = False
    tasks_fetched_at: float = 0
    is_task_fetch_requested: bool = False
    # The conversation that was last fetched for display, and when.
    last_visible_target: str = ""
    visible_conversation_fetched_at: float = 0
    asks: AskSchedule = AskSchedule()

    def request_full_refresh(self) -> Self:
        return replace(self, is_full_refresh_requested=True)

    def clear_full_refresh_request(self) -> Self:
        return replace(self, is_full_refresh_requested=False)

    def record_activity(self, now: float) -> Self:
        return replace(self, activity_at=now)

    def record_hint(self, hint: Hint) -> Self:
        return replace(self, is_task_fetch_requested=True) if hint.reason in _TASK_HINT_REASONS else self

    def record_full_search_start(self) -> Self:
        """Discard the time of the last search, so that a full search which fails is planned again."""
        return replace(self, searched_at=0)

    def record_full_search(self, started_at: float) -> Self:
        return replace(self, searched_at=started_at, follow_ups_planned_at=started_at)

    def record_newest_search(self, started_at: float, new_messages: Sequence[ChatMessage]) -> Self:
        """A search does not return assignees, so a new task in `new_messages` requests the task list."""
        has_new_task = any(message.task_number for message in new_messages)
        return replace(
            self, searched_at=started_at, is_task_fetch_requested=self.is_task_fetch_requested or has_new_task
        )

    def record_job_start(self, job: FollowUpJob) -> Self:
        return replace(self, was_last_job_unread_poll=isinstance(job, PollUnread))

    def record_task_fetch(self, now: float) -> Self:
        return replace(self, tasks_fetched_at=now, is_task_fetch_requested=False)

    def record_visible_conversation_fetch(self, target: str, now: float) -> Self:
        return replace(self, last_visible_target=target, visible_conversation_fetched_at=now)

    def track_asks(self, asks: Sequence[Ask], now: float) -> Self:
        return replace(self, asks=self.asks.track_asks(asks, now))

    def record_ask_check(self, job: CheckAsks, now: float) -> Self:
        return replace(self, asks=self.asks.record_check(job.asks, now))

    def mark_targets_due(self, targets: frozenset[str]) -> Self:
        return replace(self, asks=self.asks.mark_targets_due(targets))

    def is_idle(self, now: float) -> bool:
        """Whether there was no recent activity, and no open ask needs frequent checks."""
        if now - self.activity_at < _BUSY_AFTER_ACTIVITY_SECONDS:
            return False
        return self.asks.get_refresh_interval(now) >= IDLE_SEARCH_INTERVAL_SECONDS


class FollowUpPlan(NamedTuple):
    """The jobs to run in order, and the schedule that records that they were planned."""

    schedule: Schedule
    jobs: Sequence[FollowUpJob]


class _ScheduledJob(NamedTuple):
    """A follow-up job, and the time at which it becomes due."""

    due_at: float
    job: FollowUpJob


def plan_search(schedule: Schedule, now: float, *, is_search_failing: bool) -> SearchJob:
    """Choose the search that starts a refresh cycle."""
    if schedule.is_full_refresh_requested:
        return RefreshAll()
    if now - schedule.searched_at > _MAX_SEARCH_GAP_SECONDS:
        return ProbeSearch() if is_search_failing else RefreshAll()
    since = max(schedule.searched_at - _SEARCH_OVERLAP_SECONDS, now - LOOKBACK_SECONDS)
    return SearchNewest(since, searched_through=schedule.searched_at)


def plan_initial_checks(schedule: Schedule, listed_read_seqs: Mapping[str, int]) -> list[CheckAsks]:
    """Choose the checks that complete a full search, newest conversation first.

    `listed_read_seqs` has the read positions that Raft's unread list keeps current. A conversation whose
    asks are all above its position is known to be unread, and needs no request before the first verdict.
    """
    conversations = sorted(schedule.asks.asks_by_target.values(), key=lambda asks: -asks[-1].at)
    jobs = [
        CheckAsks(asks)
        for asks in conversations
        if asks[0].seq <= listed_read_seqs.get(asks[0].target, math.inf)
    ]
    return jobs[:_MAX_INITIAL_CHECK_COUNT]


def plan_follow_ups(
    schedule: Schedule,
    now: float,
    *,
    is_idle: bool,
    unread_due_at: float,
    visible_messages: Sequence[ChatMessage],
) -> FollowUpPlan:
    """Choose the jobs that follow a search, most overdue first.

    A due unread poll precedes them all, but while idle it alternates with them, so that none is starved.
    `visible_messages` is the transcript of the conversation on screen, oldest first.
    """
    if is_idle and now - schedule.follow_ups_planned_at < _IDLE_FOLLOW_UP_INTERVAL_SECONDS:
        return FollowUpPlan(schedule, [])
    scheduled_jobs = [
        _ScheduledJob(_get_task_due_time(schedule, now), FetchTasks()),
        _ScheduledJob(_get_visible_due_time(schedule, visible_messages, now), FetchVisibleConversation()),
    ]
    for target, asks in schedule.asks.asks_by_target.items():
        scheduled_jobs.append(_ScheduledJob(schedule.asks.get_due_time(target, now), CheckAsks(asks)))
    scheduled_jobs.sort(key=lambda scheduled: scheduled.due_at)
    jobs = [job for due_at, job in scheduled_jobs if due_at <= now]
    if unread_due_at <= now:
        poll_index = 1 if is_idle and schedule.was_last_job_unread_poll else 0
        jobs.insert(poll_index, PollUnread())
    max_job_count = _MAX_IDLE_FOLLOW_UP_COUNT if is_idle else _MAX_BUSY_FOLLOW_UP_COUNT
    return FollowUpPlan(replace(schedule, follow_ups_planned_at=now), jobs[:max_job_count])


def _get_task_due_time(schedule: Schedule, now: float) -> float:
    if schedule.is_task_fetch_requested:
        return 0
    return schedule.tasks_fetched_at + schedule.asks.get_task_interval(now)


def _get_visible_due_time(schedule: Schedule, visible_messages: Sequence[ChatMessage], now: float) -> float:
    if not visible_messages:
        return math.inf
    newest = visible_messages[-1]
    if newest.target != schedule.last_visible_target or newest.at > schedule.visible_conversation_fetched_at:
        # Due, but after any job that has been overdue for more than a second.
        return now - 1
    return schedule.visible_conversation_fetched_at + _VISIBLE_CONVERSATION_INTERVAL_SECONDS
