"""The Status and Presence panes predict the dot only where that is possible, and report the real outcome."""

import httpx
import pytest

from raft_console.protocol import timestamps
from tests.support.stub_server import build_response
from tests.ui.status_steps import extract_pane_text, load_preset, send_draft, wait_for_pane_text

SCHEMA = "raft-agent-activity-ingest.v1"


async def submit_agent_event(sandbox, **fields):
    """Send an activity event as the agent itself would, without the console."""
    event = {
        "eventId": f"agent-{len(sandbox.api.log)}",
        "occurredAt": timestamps.format_timestamp(sandbox.clock.now()),
        **fields,
    }
    headers = {"authorization": f"Bearer {sandbox.key.token.reveal()}"}
    async with httpx.AsyncClient(headers=headers, verify=False) as client:
        url = f"{sandbox.url}/internal/agent-api/activity"
        response = await client.post(url, json={"schema": SCHEMA, "events": [event]})
    assert response.json()["acceptedCount"] == 1


def set_stub_activity(stub, state, detail=""):
    agent = {"name": "scout", "activity": state, "activityDetail": detail}
    stub.routes["/server"] = [build_response({"agents": [agent]})]


@pytest.mark.parametrize("event", [{"status": "thinking"}, {"status": "working", "detail": "Reading CI"}])
async def test_a_hook_is_predicted_to_be_ignored_once_a_report_was_observed(sandbox, open_dashboard, event):
    await submit_agent_event(sandbox, **event)
    async with open_dashboard() as driver:
        await driver.wait_for_text(f"● {event['status']}")
    await submit_agent_event(sandbox, status="online")
    async with open_dashboard() as driver:
        await driver.wait_for_text("● online")
        await load_preset(driver, "hook event")
        await wait_for_pane_text(driver, "hooks no longer move the dot")
        assert "the dot becomes" not in extract_pane_text(driver.screen)


async def test_a_hook_that_did_not_change_the_dot_is_not_reported_as_predicted(sandbox, open_in_operate):
    await submit_agent_event(sandbox, status="online")
    async with open_in_operate() as driver:
        await driver.wait_for_text("● online")
        await load_preset(driver, "hook event")
        await wait_for_pane_text(driver, "unless the agent has ever reported a status", "cannot be known")
        await send_draft(driver)
        await wait_for_pane_text(driver, "The dot stayed online")
        assert "as predicted" not in extract_pane_text(driver.screen)
        await wait_for_pane_text(driver, "hooks no longer move the dot")


async def test_a_hook_that_changed_the_dot_shows_the_new_state(sandbox, open_in_operate):
    await submit_agent_event(sandbox, hookEventName="PreToolUse", toolName="Read")
    async with open_in_operate() as driver:
        await driver.wait_for_text("● working")
        await load_preset(driver, "hook event")
        await wait_for_pane_text(driver, "cannot be known")
        await send_draft(driver)
        await wait_for_pane_text(driver, "The dot is now working (Running command…)")


async def test_a_backdated_report_is_uncertain_if_the_time_of_the_current_status_is_unknown(
    sandbox, open_dashboard
):
    await submit_agent_event(sandbox, status="thinking")
    keys_to_time_field = ["j"] * 5
    async with open_dashboard() as driver:
        await driver.wait_for_text("● thinking")
        await driver.press_keys("5", *keys_to_time_field, "enter")
        await driver.paste_text(timestamps.format_timestamp(sandbox.clock.now() - 60))
        await wait_for_pane_text(driver, "unless the current status is newer", "cannot be known")


async def test_the_consoles_error_report_is_recognized_after_the_server_rewrites_its_detail(
    stub, open_in_operate
):
    stub.routes["/activity"] = [build_response({"ok": True, "acceptedCount": 1, "rejectedCount": 0})]
    set_stub_activity(stub, "online")
    async with open_in_operate(ready_text="● online") as driver:
        await load_preset(driver, "Needs attention")
        set_stub_activity(stub, "error", "The key was refused. Ask the owner.")
        await send_draft(driver)
        await driver.wait_for_text("Raft answered")
        await driver.press_keys("4")
        await driver.wait_for_text("The key was refused", "Your report of")
        set_stub_activity(stub, "error", "The balance is empty. Ask the owner.")
        await driver.session.watcher.presence.fetch_presence()
        await driver.wait_for_text("The balance is empty", "Its newest status report")


async def test_the_what_if_simulator_advances_two_minutes_and_sends_nothing(sandbox, open_dashboard):
    async with open_dashboard() as driver:
        await driver.press_keys("4", "w", "h")
        await driver.wait_for_text("Searching code…", "move the dot")
        await driver.press_keys("r", "l")
        await driver.wait_for_text("“Reading logs”", "no longer move the dot", "older than the current")
        await driver.press_keys("T", "T")
        await driver.wait_for_text("Last active 2 minutes ago")
    assert sandbox.agent.activity.state is None
