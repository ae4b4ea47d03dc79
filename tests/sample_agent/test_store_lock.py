"""Another process's lock on the agent's store delays its writes, and never the event loop."""

from raft_console.cli.dashboard import build_live_setup
from tests.support.dashboard_driver import run_dashboard
from tests.support.journal_files import hold_write_lock


async def make_round_trips(session):
    """Let other tasks run for the duration of several requests."""
    for _ in range(10):
        await session.watcher.webhook.fetch_registration()


async def test_the_agent_continues_after_a_lock_at_any_step(driver, sandbox, post_message):
    await driver.start()
    post_message("dm:@mei", "are you there?")
    # The lock is released for only one request at a time, so each iteration blocks a later write.
    while not driver.query_rows("SELECT 1 FROM outbox WHERE state = 'sent'"):
        with hold_write_lock(driver.store_directory / "agent.sqlite"):
            await make_round_trips(driver.session)
        assert not driver.task.done()
        await driver.session.watcher.webhook.fetch_registration()
    assert len(driver.list_replies()) == 1


async def test_an_approval_in_the_dashboard_waits_for_the_lock(driver, post_message, paths):
    post_message("#general", "morning")
    await driver.start()
    post_message("#ops", "@scout announce hello in #general")
    await driver.wait_until(driver.list_parked)
    async with run_dashboard(build_live_setup(paths, None, None)) as dashboard:
        await dashboard.press_keys("7")
        await dashboard.wait_for_text("approve?")
        await dashboard.press_keys(dashboard.app.keymap.get_key("agent.approve"))
        with hold_write_lock(driver.store_directory / "agent.sqlite"):
            await dashboard.confirm_prompt()
            await make_round_trips(dashboard.session)
            assert driver.list_parked()
        await driver.wait_until(lambda: driver.list_replies("#general"))
