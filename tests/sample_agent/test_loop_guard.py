"""The limit on consecutive replies to other agents."""

import pytest

from raft_console.sample_agent import loop_guard
from raft_console.sample_agent.limits import AgentLimits
from tests.sample_agent.brains import echo_events

LIMITS = AgentLimits(max_consecutive_replies=3)


@pytest.fixture
def post_as_agent(driver, post_message):
    """Return a function that posts as another agent, and returns the conversation's total reply count."""

    async def post_and_count_replies(message_count, target="#ops"):
        for _ in range(message_count):
            message = post_message(target, "ping", "echo")
            message.author.kind = "agent"
            await driver.wait_until_idle()
        return len(driver.list_replies(target))

    return post_and_count_replies


async def test_the_limit_is_reported_survives_a_restart_and_never_applies_to_a_person(driver, post_as_agent):
    await driver.start(echo_events, limits=LIMITS)
    assert await post_as_agent(3) == 3
    assert not driver.get_component("permissions").needs_attention
    await driver.kill()
    await driver.start(echo_events, limits=LIMITS)
    assert await post_as_agent(2) == 3
    assert "agents" in driver.list_progress_texts("trouble", "#ops")[0]
    assert "#ops" in driver.get_component("permissions").summary
    assert "reply refused" in driver.view.get_snapshot().runs[0].steps[-1]
    assert await post_as_agent(1, "#other") == 1
    assert await driver.send_and_get_reply("a person", "#ops") == "a person"
    await driver.wait_until_idle()
    assert not driver.get_component("permissions").needs_attention
    assert await post_as_agent(4) == 7


async def test_the_reply_count_resets_when_the_streak_expires(driver, post_as_agent):
    await driver.start(echo_events, limits=LIMITS)
    assert await post_as_agent(4) == 3
    await driver.advance_clock(loop_guard.STREAK_EXPIRY_SECONDS)
    assert await post_as_agent(1) == 4


@pytest.mark.parametrize(
    "call", [("announce", {"target": "#ops", "text": "x"}), ("follow_up", {"seconds": 9999, "note": "x"})]
)
async def test_the_limit_applies_to_other_tools_and_to_repeated_calls(driver, post_as_agent, call):
    def choose_calls(run):
        return [] if run["entries"][-1].get("result", {}).get("ok") else [call]

    await driver.start(choose_calls, limits=LIMITS, permissions={"announce": "allow"}, most_steps=3)
    assert await post_as_agent(4) + len(driver.query_rows("SELECT * FROM timers")) == 3
    assert driver.list_outcomes() == ["done"] * 4
