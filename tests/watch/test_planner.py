"""The planner's choice of jobs, from a schedule and a time alone."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from raft_console.asks.matcher import Ask
from raft_console.protocol import rules
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.hints import Hint
from raft_console.protocol.modes import Mode
from raft_console.watch.planner.ask_schedule import AskSchedule
from raft_console.watch.planner.jobs import (
    CheckAsks,
    FetchTasks,
    FetchVisibleConversation,
    PollUnread,
    Priority,
    ProbeSearch,
    RefreshAll,
    SearchNewest,
)
from raft_console.watch.planner.schedule import Schedule, plan_follow_ups, plan_initial_checks, plan_search
from raft_console.watch.planner.unread_schedule import ListingAction, UnreadSchedule

NOW = 1_000_000.0


def build_ask(target="#ops", age_seconds=0, seq=5, *, is_read=True, answered_by=""):
    message = ChatMessage(f"{target}/{seq}", seq, NOW - age_seconds, target, "mei", "@scout?", is_ask=True)
    return Ask(message, is_read, answered_by)


def plan_jobs(schedule, now=NOW, *, is_idle=False, unread_due_at=math.inf, visible_messages=()):
    plan = plan_follow_ups(
        schedule, now, is_idle=is_idle, unread_due_at=unread_due_at, visible_messages=visible_messages
    )
    return plan.jobs


@pytest.mark.parametrize(
    ("search_age_seconds", "is_requested", "is_failing", "expected_job"),
    [
        (10, False, False, SearchNewest(since=NOW - 25, searched_through=NOW - 10)),
        (300, False, True, SearchNewest(since=NOW - 315, searched_through=NOW - 300)),
        (301, False, False, RefreshAll()),
        (301, False, True, ProbeSearch()),
        (10, True, False, RefreshAll()),
        (301, True, True, RefreshAll()),
    ],
)
def test_the_search_depends_on_search_age_refresh_request_and_failure(
    search_age_seconds, is_requested, is_failing, expected_job
):
    schedule = Schedule(searched_at=NOW - search_age_seconds, is_full_refresh_requested=is_requested)
    assert plan_search(schedule, NOW, is_search_failing=is_failing) == expected_job


def test_a_full_search_that_did_not_complete_is_planned_again():
    started = Schedule(searched_at=NOW).clear_full_refresh_request().record_full_search_start()
    assert plan_search(started, NOW, is_search_failing=False) == RefreshAll()
    assert isinstance(
        plan_search(started.record_full_search(NOW), NOW, is_search_failing=False), SearchNewest
    )


@pytest.mark.parametrize(
    ("ask", "expected_seconds"),
    [
        (build_ask(age_seconds=0), 2),
        (build_ask(age_seconds=101), 2),
        (build_ask(age_seconds=102), 10),
        (build_ask(age_seconds=600), 27),
        (build_ask(answered_by="post"), 27),
        (build_ask(answered_by="post", is_read=False), 2),
        (build_ask(age_seconds=75, answered_by="post", is_read=False), 27),
    ],
)
def test_the_refresh_interval_grows_with_the_age_of_an_open_ask(ask, expected_seconds):
    assert AskSchedule().track_asks([ask], NOW).get_refresh_interval(NOW) == expected_seconds


def test_a_read_makes_an_old_ask_due_until_it_is_checked():
    ask = build_ask(age_seconds=4000)
    checked = AskSchedule().track_asks([ask], NOW).record_check([ask.message], NOW)
    assert checked.get_due_time("#ops", NOW) == NOW + 600
    advanced = checked.mark_targets_due(["#ops"])
    assert advanced.get_due_time("#ops", NOW) < NOW
    assert advanced.record_check([ask.message], NOW) == checked


def test_an_answered_ask_leaves_nothing_in_the_schedule():
    ask = build_ask()
    schedule = AskSchedule().track_asks([ask], NOW).record_check([ask.message], NOW)
    schedule = schedule.mark_targets_due(["#ops"]).track_asks([build_ask(answered_by="post")], NOW)
    assert not any([schedule.asks_by_target, schedule.discovered_at, schedule.checked_at])
    assert not schedule.advanced_targets


@pytest.mark.parametrize(
    ("schedule", "expected_jobs"),
    [
        (Schedule(), []),
        (Schedule().record_hint(Hint("event", wake_reason="mention")), []),
        (Schedule().record_hint(Hint("event", wake_reason="task")), [FetchTasks()]),
        (Schedule().record_hint(Hint("event", wake_reason="task")).record_task_fetch(NOW), []),
        (Schedule().track_asks([build_ask(seq=0)], NOW), [FetchTasks()]),
    ],
)
def test_tasks_are_fetched_after_a_task_hint_or_for_an_open_task_without_a_message(schedule, expected_jobs):
    assert plan_jobs(schedule) == expected_jobs


@pytest.mark.parametrize(
    ("fetched_target", "fetch_age_seconds", "message_age_seconds", "is_due"),
    [("#ops", 10, 500, False), ("#ops", 120, 500, True), ("#ops", 10, 5, True), ("#other", 10, 500, True)],
)
def test_the_visible_conversation_is_fetched_when_it_changes_or_is_stale(
    fetched_target, fetch_age_seconds, message_age_seconds, is_due
):
    schedule = Schedule().record_visible_conversation_fetch(fetched_target, NOW - fetch_age_seconds)
    jobs = plan_jobs(schedule, visible_messages=[build_ask(age_seconds=message_age_seconds).message])
    assert (FetchVisibleConversation() in jobs) == is_due


def test_while_idle_the_unread_poll_alternates_with_other_jobs():
    schedule = Schedule(is_task_fetch_requested=True)
    assert plan_jobs(schedule, is_idle=True, unread_due_at=0) == [PollUnread()]
    after_poll = schedule.record_job_start(PollUnread())
    assert plan_jobs(after_poll, is_idle=True, unread_due_at=0) == [FetchTasks()]
    assert plan_jobs(after_poll, is_idle=False, unread_due_at=0) == [PollUnread(), FetchTasks()]


def test_while_idle_only_every_second_cycle_has_a_follow_up():
    schedule = Schedule(follow_ups_planned_at=NOW)
    assert plan_jobs(schedule, NOW + 27, is_idle=True, unread_due_at=0) == []
    assert plan_jobs(schedule, NOW + 54, is_idle=True, unread_due_at=0) == [PollUnread()]


def test_initial_checks_are_newest_first_and_skip_what_is_listed_as_unread():
    asks = [build_ask("#old", 900), build_ask("#unread", 500), build_ask("#new", 100)]
    checks = plan_initial_checks(Schedule().track_asks(asks, NOW), {"#unread": 4, "#new": 5})
    assert [check.asks[0].target for check in checks] == ["#new", "#old"]


@given(st.lists(st.integers(0, 80_000), max_size=20), st.booleans())
def test_every_open_conversation_is_checked_once_before_any_is_checked_again(ages, is_idle):
    asks = [build_ask(f"#c{index}", age_seconds) for index, age_seconds in enumerate(ages)]
    schedule = Schedule().track_asks(asks, NOW)
    checked_targets = []
    for cycle_index in range(len(asks)):
        now = NOW + 54 * cycle_index
        schedule, jobs = plan_follow_ups(
            schedule, now, is_idle=is_idle, unread_due_at=math.inf, visible_messages=()
        )
        assert len(jobs) <= (1 if is_idle else 3)
        for job in jobs:
            assert isinstance(job, CheckAsks)
            schedule = schedule.record_ask_check(job, now)
            checked_targets.append(job.asks[0].target)
    assert set(checked_targets[: len(asks)]) == {ask.message.target for ask in asks}


POLLED = UnreadSchedule().record_poll_start(NOW)
SINGLE_HINT = {"#ops": [1]}
MANY_CONVERSATIONS = {f"#c{index}": [index] for index in range(rules.MAX_BATCH_CONVERSATIONS)}
MANY_MESSAGES = {"#ops": range(rules.MAX_BATCH_MESSAGES)}


@pytest.mark.parametrize(
    ("schedule", "mode", "priority", "hinted_seqs", "expected_action"),
    [
        (POLLED, Mode.WATCH, Priority.INTERACTIVE, SINGLE_HINT, ListingAction.DISCARD),
        (POLLED.request_listing(), Mode.WATCH, Priority.INTERACTIVE, SINGLE_HINT, ListingAction.FETCH),
        (POLLED, Mode.OPERATE, Priority.INTERACTIVE, {}, ListingAction.FETCH),
        (POLLED, Mode.WATCH, Priority.INTERACTIVE, MANY_MESSAGES, ListingAction.FETCH),
        (POLLED, Mode.WATCH, Priority.BACKGROUND, MANY_CONVERSATIONS, ListingAction.REUSE),
        (
            POLLED.record_activity(NOW),
            Mode.WATCH,
            Priority.BACKGROUND,
            MANY_CONVERSATIONS,
            ListingAction.FETCH,
        ),
    ],
)
def test_the_listing_is_used_only_in_a_backlog_in_operate_mode_or_on_request(
    schedule, mode, priority, hinted_seqs, expected_action
):
    poll = schedule.plan_poll(mode, priority)
    assert poll.choose_listing_action(hinted_seqs, is_listing_current=True) is expected_action


@pytest.mark.parametrize(
    ("schedule", "is_idle", "has_pending_mail", "expected_time"),
    [
        (POLLED, False, True, NOW + 1),
        (POLLED, True, True, NOW + 50),
        (POLLED, False, False, NOW + 50),
        (replace(POLLED, invalidated_at=NOW + 1), True, False, 0),
    ],
)
def test_hints_are_polled_often_only_while_mail_is_pending(
    schedule, is_idle, has_pending_mail, expected_time
):
    assert schedule.get_due_time(is_idle=is_idle, has_pending_mail=has_pending_mail) == expected_time
