"""The demo's dashboard: its first screen, its incidents and its sample agent."""

import os

from raft_console.demo.setup import DemoSetup
from tests.demo.agent_posts import list_agent_posts
from tests.support.dashboard_driver import run_dashboard
from tests.support.polling import wait_until

VERDICTS_BY_PALETTE_QUERY = frozendict(
    {
        "incident died": "✗ bridge not running",
        "incident 429": "✗ bridge fatal",
        "incident runtime": "✗ wake failing",
        "incident 404": "✗ push disabled",
        "incident accepted": "✗ woken not reading",
        "incident stopped": "✗ unread piling up",
        "incident grant": "✗ permission denied",
        "incident reports": "✗ agent error",
        "incident everything": "✗ not answering",
        "incident hangs": "✗ stuck",
        "incident overlooks": "▲ unanswered",
        "incident pulled": "✗ held by console",
        "fault revoke": "✗ credential rejected",
        "repair": "✓ healthy",
    }
)


async def test_demo_opens_with_mail_and_leaves_the_users_server_and_files_untouched(stub, paths):
    demo = DemoSetup(paths, "published")
    async with run_dashboard(demo.setup) as driver:
        await driver.wait_for_text(
            "DEMO", "WATCH", "Rotate the staging key", "is staging green?", "answered in 9s"
        )
        await wait_until(driver.session.mode_control.get_other_consumer)
        await driver.press_keys("3", "b")
        await driver.confirm_prompt("is stopped first")
        await driver.press_keys("b", "m", "enter")
        await driver.wait_for_text("✓ #", "OPERATE", "are you there?")
        scratch_directory = driver.session.paths.data_directory
    assert stub.requests == []
    assert not paths.data_directory.exists()
    assert not scratch_directory.exists()
    assert os.environ["RAFT_SERVER_URL"] == stub.url


async def test_each_incident_in_the_palette_produces_its_own_verdict(paths):
    async with run_dashboard(DemoSetup(paths, "published").setup) as driver:
        for query, expected_verdict in VERDICTS_BY_PALETTE_QUERY.items():
            await driver.run_palette_command(query)
            await driver.wait_for_text(expected_verdict)


async def test_sample_agent_answers_and_resumes_after_a_kill(paths):
    demo = DemoSetup(paths, "published")
    async with run_dashboard(demo.setup) as driver:
        demo.controller.chat.is_posting = False
        await demo.controller.post_message("dm:@li", "li", "Remember that the demo is at four.")
        await driver.wait_for_text("I will remember that the demo is at four.", "6 of 6 answered")
        await driver.press_keys("K")
        await demo.controller.post_message("dm:@li", "li", "What do you remember?")
        await driver.wait_for_text("Needs an answer", "unread for")
        await driver.press_keys("A")
        await driver.wait_for_text("You told me:", "7 of 7 answered")
    assert len(list_agent_posts(demo, "li")) == 2


async def test_take_over_stops_a_sample_agent_that_started_while_the_prompt_was_open(paths):
    # The tour does not start the agent by itself.
    demo = DemoSetup(paths, "published", with_tour=True)
    async with run_dashboard(demo.setup) as driver:
        await driver.press_keys("W")
        await driver.wait_for_text("None was seen reading")
        await demo.controller.start_agent()
        await wait_until(driver.session.mode_control.get_other_consumer)
        await driver.confirm_prompt("Take over")
        await driver.wait_for_text("OPERATE")
