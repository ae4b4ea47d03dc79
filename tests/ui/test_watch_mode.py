"""In Watch mode, the dashboard consumes nothing and writes nothing."""

import os

import pytest

from raft_console.protocol.modes import Mode
from raft_console.ui.actions import ACTIONS, GLOBAL_SCOPES, PANES
from tests.support.bridge_files import BridgeFiles, write_official_profile
from tests.support.inbox_steps import get_read_seq
from tests.ui.hostile_text import HOSTILE_TEXT


def list_scope_keys(scope):
    """Return every key that is bound in `scope` or globally, except those that quit."""
    actions = [action for action in ACTIONS if action.scope in (scope, *GLOBAL_SCOPES)]
    return [*action.keys.split() for action in actions if action.id != "app.quit"]


def list_mutating_requests(sandbox):
    return [request.format_line() for request in sandbox.api.log if request.effect != "reads"]


async def enter_scope(driver, scope):
    if scope == "whatif":
        await driver.app.dashboard.show_pane("presence")
        await driver.app.perform_action("whatif.call")
    else:
        await driver.app.dashboard.show_pane(scope)


async def return_to_dashboard(driver):
    """Close any dialog or text field, and leave Local mode."""
    dashboard = driver.app.dashboard
    while driver.app.screen is not dashboard or dashboard.is_typing:
        await driver.press_keys("escape")
    if driver.session.state.mode is Mode.LOCAL:
        await driver.press_keys("L")


@pytest.mark.parametrize("scope", [*PANES, "whatif"])
async def test_no_key_consumes_or_writes(sandbox, post_message, open_dashboard, scope):
    post_message(content=f"@scout {HOSTILE_TEXT}", sender=HOSTILE_TEXT)
    post_message("dm:@mei")
    sandbox.mailbox.emit_app_event("ci", "failed", {})
    keys = list_scope_keys(scope)
    async with open_dashboard() as driver:
        await driver.wait_for_text("3 unread")
        for key in keys:
            await enter_scope(driver, scope)
            await driver.press_keys(key)
            await return_to_dashboard(driver)
        assert driver.session.state.mode is Mode.WATCH
        await driver.press_keys("q")
    assert len(keys) > 30
    assert list_mutating_requests(sandbox) == []
    assert sandbox.mailbox.pending_batch == []
    assert len(sandbox.mailbox.list_pending_app_events()) == 1


async def test_a_key_that_requires_operate_only_offers_the_take_over(sandbox, post_message, open_dashboard):
    post_message()
    profile_directory = write_official_profile(sandbox.url, sandbox.key.token.reveal(), sandbox.agent.id)
    bridge = BridgeFiles(profile_directory, sandbox.agent.id)
    bridge.write_lock(os.getpid())
    bridge.log_event({"type": "bridge_process_started", "pid": 7})
    async with open_dashboard("night") as driver:
        await driver.wait_for_text(
            "WATCH", "raft CLI profile night", "bridge started, pid 7", "keeps it Online", "○ status unknown"
        )
        await driver.press_keys("r", "enter")
        assert driver.session.state.mode is Mode.WATCH
        await driver.press_keys("r")
        await driver.confirm_prompt(
            f"@scout on {sandbox.url}", "its bridge is running", "an app event only once"
        )
        await driver.wait_for_text("OPERATE")
    assert list_mutating_requests(sandbox) == []


async def test_the_oldest_unread_message_can_be_viewed_raw_and_stays_unread(post_message, open_dashboard):
    oldest_post = post_message(content="what the agent cannot parse")
    post_message()
    async with open_dashboard(ready_text="2 unread") as driver:
        await driver.press_keys("v")
        await driver.wait_for_text(f'"id": "{oldest_post.id}"')
    assert get_read_seq(oldest_post) == 0
