"""The status that the agent reports to Raft."""

import asyncio

import pytest

from tests.sample_agent.brains import raise_error


@pytest.fixture
def dot_states(sandbox):
    """The sequence of states that the agent's dot has had, without consecutive duplicates."""
    states = []

    def record_state(_request):
        state = sandbox.agent.activity.state
        if state and states[-1:] != [state]:
            states.append(state)

    sandbox.api.on_request.append(record_state)
    return states


async def test_the_status_follows_a_run_and_only_report_offline_sets_offline(driver, dot_states):
    await driver.start()
    await driver.wait_until(lambda: dot_states)
    await driver.send_and_get_reply("hello")
    await driver.wait_until(lambda: dot_states == ["online", "thinking", "working", "online"])
    driver.task.cancel()
    await asyncio.wait([driver.task])
    assert dot_states[-1] == "online"
    await driver.agent.report_offline()
    assert dot_states[-1] == "offline"


async def test_a_failed_run_shows_error_until_one_succeeds(driver, post_message, dot_states):
    await driver.start(lambda run: raise_error(run) if run["conversation"] == "#bad" else [], most_attempts=1)
    post_message("#bad")
    await driver.wait_until(lambda: dot_states[-1:] == ["error"])
    post_message("#good")
    await driver.wait_until(lambda: dot_states[-2:] == ["thinking", "online"])


async def test_an_idle_agent_never_calls_the_brain_and_repeats_its_status(driver, sandbox, dot_states):
    brain_inputs = []
    agent = sandbox.agent
    await driver.start(brain_inputs.append)
    await driver.wait_until(lambda: dot_states)
    first_report_at = agent.activity.applied_at
    await driver.fast_forward_until(
        lambda: agent.activity.applied_at > first_report_at + 110, step_seconds=2.25
    )
    assert brain_inputs == []
    assert dot_states == ["online"]
    assert driver.list_outcomes() == []
