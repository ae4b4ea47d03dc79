"""The guided tour: what each step shows, and navigation between steps."""

import pytest

from raft_console.demo.setup import DemoSetup
from tests.demo.agent_posts import list_agent_posts
from tests.support.dashboard_driver import run_dashboard
from tests.support.polling import wait_until

EXPECTED_TEXTS_BY_STEP = frozendict(
    {
        1: ("Needs an answer", "not read by the agent yet"),
        2: ("I will remember", "answered in"),
        3: ("dm:@mei", "seq 1"),
        4: ("2 pulled, not acknowledged",),
        5: ("/ kind:consumes", "disconnected", "response"),
        6: ("ack=cursor&since=1",),
        7: ("✗ send failing", "not posted"),
        8: ("Did it mean dm:@jonas?", "for a task."),
        9: ("✓ #general", "✗ mismatched signature"),
        10: ("http_500", "✗ push failing"),
        11: ("✗ push disabled",),
        12: ("202/200", "Raft answered HTTP 400"),
        13: ("accepted but too old", "“Reading deploy logs”"),
        14: ("Last active", " minutes ago"),
        15: ("WATCH", "asleep", "check the canary"),
        16: ("timer: check",),
        17: ("approve?",),
    }
)
# The step in which the agent is not Online.
LAST_ACTIVE_STEP = 14
SHORT_THINK_SECONDS = 0.1


def create_tour(paths, **options):
    return DemoSetup(paths, "published", with_tour=True, **options)


def run_tour(demo, size=(100, 30)):
    return run_dashboard(demo.setup, size, "Space begins")


async def wait_for_step(driver, number):
    """Wait for the caption and the texts of step `number`. A toast would cover them for up to 12 s."""
    expected_texts = (f" {number}/17 ", *EXPECTED_TEXTS_BY_STEP[number])

    def is_step_visible():
        driver.app.clear_notifications()
        screen = driver.screen
        return all(text in screen for text in expected_texts)

    try:
        await wait_until(is_step_visible)
    except AssertionError:
        pytest.fail(f"{expected_texts} did not appear on the screen:\n{driver.screen}")


async def jump_to_step(driver, number):
    await driver.press_keys("#")
    await driver.wait_for_text("jump to a step")
    await driver.press_keys(*str(number), "enter")
    await wait_for_step(driver, number)


@pytest.mark.parametrize(
    ("size", "options"),
    [((160, 45), {}), ((80, 24), {"think_seconds": SHORT_THINK_SECONDS})],
    ids=["large terminal", "small terminal"],
)
async def test_each_step_shows_what_its_caption_describes(paths, size, options):
    demo = create_tour(paths, **options)
    async with run_tour(demo, size) as driver:
        await wait_until(lambda: demo.controller.sandbox.streams.connections)
        sandbox = demo.controller.sandbox
        for number in EXPECTED_TEXTS_BY_STEP:
            await driver.press_keys("space")
            await wait_for_step(driver, number)
            assert sandbox.agent.get_dot(sandbox.clock.now()).seen or number == LAST_ACTIVE_STEP
        assert driver.app.dashboard.panes["wire"].filter_text == ""
        await wait_until(lambda: "Reminder: check the canary" in " ".join(list_agent_posts(demo, "jonas")))

        await driver.press_keys("a")
        await driver.confirm_prompt("the freeze starts")
        await wait_until(lambda: list_agent_posts(demo, "general"))
        await driver.wait_for_text("decided")
        assert "parked      #ops" not in driver.screen

        await driver.press_keys("space")
        await driver.wait_for_text("That was the tour")
        assert "17/17" not in driver.screen
        assert "next step" not in driver.screen


async def test_tour_jumps_to_the_last_step_and_goes_back_through_every_step(paths):
    async with run_tour(create_tour(paths, think_seconds=SHORT_THINK_SECONDS)) as driver:
        await jump_to_step(driver, 17)
        for number in range(16, 0, -1):
            await driver.press_keys("backspace")
            await wait_for_step(driver, number)
        await driver.press_keys("backspace")
        await driver.wait_for_text("There is no earlier step")


async def test_elapsed_time_does_not_turn_a_step_into_the_next_one(paths):
    demo = create_tour(paths, think_seconds=SHORT_THINK_SECONDS)
    async with run_tour(demo) as driver:
        for number in (10, 15):
            await jump_to_step(driver, number)
            await demo.controller.advance_clock("540")
            await driver.pilot.pause(0.5)
            await wait_for_step(driver, number)
        assert not any("Reminder" in text for text in list_agent_posts(demo, "jonas"))


async def test_step_picker_opens_on_the_current_step(paths):
    async with run_tour(create_tour(paths)) as driver:
        await jump_to_step(driver, 12)
        await driver.press_keys("#")
        await driver.wait_for_text("▸ 12 A refused status")


async def test_repeating_the_reminder_step_leaves_one_timer(paths):
    demo = create_tour(paths)
    async with run_tour(demo) as driver:
        await jump_to_step(driver, 15)
        await jump_to_step(driver, 15)
        await wait_until(lambda: len(list_agent_posts(demo, "jonas")) == 2)
        await driver.press_keys("space")
        await wait_for_step(driver, 16)
        await wait_until(lambda: len(list_agent_posts(demo, "jonas")) > 2)
        await driver.wait_for_text("asleep", "0 waiting")
    assert sum("Reminder" in text for text in list_agent_posts(demo, "jonas")) == 1
