"""Editing, validating and sending a draft in the Status pane."""

import pytest

from tests.ui.status_steps import extract_pane_text, send_draft, set_detail, wait_for_pane_text

pytestmark = pytest.mark.usefixtures("sandbox")


async def test_each_keystroke_is_validated_and_only_the_first_report_requires_the_name(
    sandbox, open_in_operate
):
    async with open_in_operate() as driver:
        await driver.press_keys("5", "j", "enter")
        await driver.paste_text("🚀" * 100)
        await driver.wait_for_text("200/200", "✓ accepted")
        await driver.press_keys("x")
        await driver.wait_for_text("201/200", "detail_too_long")

        await driver.press_keys("ctrl+u", *"Indexing", "enter", "s")
        await driver.wait_for_text("cannot be", "type scout")
        await driver.press_keys(*"scou", "enter")
        assert not sandbox.agent.activity.reports_status
        await driver.press_keys("t", "enter")
        await driver.wait_for_text("as predicted")
        await driver.press_keys("4")
        await driver.wait_for_text("Your report of")
        await driver.press_keys("5")
        assert sandbox.agent.get_dot(sandbox.clock.now()).label == "Indexing"

        await driver.press_keys("+", "s")
        await driver.confirm_prompt("Report a status")
        await driver.wait_for_text("2 accepted, 0 rejected")
    assert sandbox.agent.activity.state == "online"


async def test_typing_the_name_and_enter_sends_the_first_report(sandbox, open_in_operate):
    async with open_in_operate() as driver:
        await driver.press_keys("5", "s")
        await driver.wait_for_text("type scout")
        await driver.press_keys(*"scout", "enter")
        await wait_for_pane_text(driver, "1 accepted, 0 rejected, as predicted")
    assert sandbox.agent.activity.state == "working"


async def test_raw_json_is_validated_and_can_be_repaired(open_dashboard):
    async with open_dashboard() as driver:
        await driver.press_keys("5", "p", *"twice", "enter")
        await driver.wait_for_text("duplicate", "1 problem")
        await driver.press_keys("J", "x")
        await driver.wait_for_text("INVALID_JSON")
        await driver.press_keys("escape", "J")
        await driver.wait_for_text("The form can show only JSON")
        await driver.press_keys("enter", "backspace", "escape", "J")
        await driver.wait_for_text("event 1 of 2")


async def test_the_preview_lists_every_event(open_dashboard):
    async with open_dashboard() as driver:
        await driver.press_keys("5", *["+"] * 5)
        await driver.wait_for_text("6 events", *(f"{number} accepted: " for number in range(1, 7)))


async def test_a_result_is_shown_only_for_the_draft_and_attempt_that_produced_it(open_in_operate):
    async with open_in_operate() as driver:
        await driver.press_keys("5")
        await send_draft(driver)
        await wait_for_pane_text(driver, "sent Raft answered")

        await driver.press_keys("s")
        await driver.wait_for_text("Report a status")
        await driver.press_keys("escape")
        await driver.wait_until_hidden("Report a status")
        assert "sent Raft answered" not in extract_pane_text(driver.screen)
        await wait_for_pane_text(driver, "not sent")

        await send_draft(driver)
        await wait_for_pane_text(driver, "sent Raft answered")
        await set_detail(driver, "Indexing")
        assert "sent Raft answered" not in extract_pane_text(driver.screen)
