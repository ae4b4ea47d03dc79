"""A failed run is retried, and then becomes a dead letter for the operator to decide on."""

import pytest

from raft_console.errors import RefusedError
from tests.sample_agent.brains import echo_events, list_event_texts, raise_error, wait_forever


async def test_only_the_failing_event_becomes_a_dead_letter_and_it_blocks_nothing(driver, post_message):
    def fail_on_poison(run):
        assert "poison" not in list_event_texts(run["entries"])
        return echo_events(run)

    post_message("dm:@mei", "poison")
    post_message("dm:@mei", "innocent")
    await driver.start(fail_on_poison)
    await driver.fast_forward_until(
        lambda: driver.get_component("inbox").needs_attention and driver.list_replies()
    )
    assert await driver.send_and_get_reply("later") == "later"
    await driver.wait_until_idle()
    assert driver.list_replies() == ["innocent", "later"]
    assert driver.list_outcomes().count("failed") == 3
    assert driver.get_component("inbox").summary == "0 waiting, 1 set aside, 2 done"
    assert any(run.steps[-1].startswith("Set aside.") for run in driver.view.get_snapshot().runs)


@pytest.fixture
async def dead_letter(driver, post_message):
    """The parked call for a run whose brain replied and then failed. The agent is stopped."""

    def reply_then_fail(run):
        return echo_events(run) or raise_error(run)

    post_message("dm:@mei", "hello")
    await driver.start(reply_then_fail, most_attempts=2)
    (parked_call,) = await driver.fast_forward_until(driver.list_parked)
    await driver.wait_until_idle()
    await driver.kill()
    return parked_call


async def test_an_approved_dead_letter_resumes_and_repeats_no_call(driver, dead_letter):
    assert dead_letter.tool == "retry"
    assert dead_letter.subject == "dm:@mei"
    assert all(text in dead_letter.arguments for text in ("mei: hello", "BrainError"))
    await driver.start(lambda run: [("reply", {"text": "mended"})] if len(run["entries"]) == 2 else [])
    await driver.wait_until_idle()
    assert driver.list_replies() == ["hello"]
    await driver.view.resolve_call(dead_letter.id, approved=True)
    await driver.wait_until_idle()
    assert driver.list_replies() == ["hello", "mended"]
    assert driver.list_parked() == []
    assert driver.get_component("inbox").summary == "0 waiting, 1 done"


async def test_a_retry_is_decided_once_and_resets_the_attempt_count(driver, dead_letter):
    await driver.view.resolve_call(dead_letter.id, approved=True)
    with pytest.raises(RefusedError, match="already been answered"):
        await driver.view.resolve_call(dead_letter.id, approved=False)
    await driver.start(raise_error, most_attempts=2)
    await driver.fast_forward_until(driver.list_parked)
    assert driver.list_outcomes() == ["failed"] * 4


async def test_a_denied_retry_drops_the_event(driver, dead_letter):
    await driver.view.resolve_call(dead_letter.id, approved=False)
    await driver.start(echo_events)
    await driver.wait_until_idle()
    assert driver.list_outcomes() == ["failed"] * 2
    assert driver.list_parked() == []
    assert not driver.get_component("inbox").needs_attention


async def test_a_crash_after_a_reply_does_not_repeat_it(driver, post_message):
    async def reply_then_hang(run):
        return echo_events(run) or await wait_forever()

    await driver.start(reply_then_hang)
    await driver.send_and_get_reply("hello")
    await driver.kill()
    assert driver.query_rows("SELECT state FROM events") == [("running",)]
    await driver.start(echo_events)
    await driver.wait_until_idle()
    assert driver.list_outcomes() == ["interrupted", "done"]
    assert driver.list_replies() == ["hello"]


async def test_a_run_fails_at_the_step_limit(driver, post_message):
    post_message("dm:@mei")
    await driver.start(lambda run: [("reply", {"text": "again"})], most_steps=4)
    await driver.wait_until_idle()
    assert driver.list_outcomes() == ["failed"]
    assert driver.list_replies() == ["again"] * 4
    assert driver.get_component("inbox").needs_attention
