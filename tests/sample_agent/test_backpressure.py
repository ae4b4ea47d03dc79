"""At a backlog limit, the agent leaves mail at Raft and fires no timer, and resumes afterwards."""

import pytest

from raft_console.sample_agent.limits import AgentLimits
from raft_console.sandbox.faults import Fault, FaultName
from tests.sample_agent.brains import echo_events, raise_error

CHANNELS = [f"#room-{number}" for number in range(12)]


async def fill_backlog(driver, post_message):
    """Post to every channel, and wait for each run until the agent reports backpressure."""
    for channel in CHANNELS:
        post_message(channel, channel)
        await driver.wait_until(
            lambda channel=channel: (
                driver.has_reported_backpressure() or driver.list_progress_texts("run", channel)
            )
        )
    assert driver.has_reported_backpressure()
    assert driver.sandbox.mailbox.list_hints(None)
    assert "waits at Raft" in driver.get_component("inbox").summary


def has_answered_all_channels(driver):
    return all(driver.list_replies(channel) == [channel] for channel in CHANNELS)


async def test_unsent_messages_leave_mail_at_raft(driver, sandbox, post_message):
    sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "send", times=10_000))
    await driver.start(echo_events, limits=AgentLimits(max_unfinished_count=3))
    await fill_backlog(driver, post_message)
    assert driver.query_rows("SELECT count(*) FROM outbox") == [(3,)]
    sandbox.faults.armed.clear()
    await driver.fast_forward_until(lambda: has_answered_all_channels(driver))


@pytest.mark.parametrize(
    ("limits", "permissions", "is_brain_broken"),
    [
        pytest.param(AgentLimits(max_parked_count=3), {"reply": "ask"}, False, id="parked"),
        pytest.param(AgentLimits(max_dead_letter_count=3), {}, True, id="dead letters"),
    ],
)
async def test_pending_operator_decisions_leave_mail_at_raft(
    driver, post_message, limits, permissions, is_brain_broken
):
    def choose_calls(run):
        return raise_error(run) if is_brain_broken else echo_events(run)

    await driver.start(choose_calls, limits=limits, most_attempts=1, permissions=permissions)
    await fill_backlog(driver, post_message)
    assert len(driver.list_parked()) == 3
    is_brain_broken = False

    while not has_answered_all_channels(driver):
        for call in driver.list_parked():
            await driver.view.resolve_call(call.id, approved=True)
        await driver.fast_forward_until(lambda: driver.list_parked() or has_answered_all_channels(driver))


async def test_a_held_reply_is_sent_although_the_newer_mail_cannot_be_consumed(driver, post_message):
    def choose_calls(run):
        if not run["said"]:
            post_message("dm:@mei", "second")
        return echo_events(run)

    post_message("dm:@mei", "first")
    await driver.start(choose_calls, limits=AgentLimits(max_unfinished_count=1))
    await driver.wait_until(lambda: driver.list_progress_texts("held", "dm:@mei"))
    await driver.advance_clock(30)
    await driver.fast_forward_until(lambda: driver.list_replies() == ["first", "second"])


async def test_a_schedule_adds_nothing_to_a_full_backlog(driver):
    limits = AgentLimits(max_dead_letter_count=2)
    await driver.start(raise_error, limits=limits, most_attempts=1, tidy_cron="* * * * *")
    for _ in range(8):
        await driver.advance_clock(60)
        await driver.wait_until_idle()
    oldest_call, _ = await driver.wait_until(driver.list_parked)
    await driver.view.resolve_call(oldest_call.id, approved=False)
    await driver.fast_forward_until(lambda: len(driver.list_outcomes()) == 3)
