"""After a lost response, an edited status report gets new event ids, and an unchanged one does not."""

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.polling import wait_until
from tests.ui.status_steps import load_preset, send_draft, set_detail, wait_for_pane_text


async def send_and_lose_response(sandbox, driver):
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, on="/activity"))
    await send_draft(driver)
    await wait_until(lambda: sandbox.agent.activity.state)
    await driver.wait_until_hidden("Report a status")


async def test_an_edited_report_is_applied(sandbox, open_in_operate):
    async with open_in_operate() as driver:
        await driver.press_keys("5")
        await send_and_lose_response(sandbox, driver)
        await set_detail(driver, "Indexing")
        await send_draft(driver)
        await driver.wait_for_text("Raft answered")
    assert sandbox.agent.activity.detail == "Indexing"


async def test_editing_one_event_renews_the_ids_of_the_whole_batch(sandbox, open_in_operate):
    async with open_in_operate() as driver:
        await load_preset(driver, "whole turn")
        await send_and_lose_response(sandbox, driver)
        await set_detail(driver, "Planning")
        await send_draft(driver)
        await wait_for_pane_text(driver, "Raft answered 3 accepted, 0 rejected")
    assert sandbox.agent.activity.state == "online"


async def test_edited_raw_json_is_applied(sandbox, open_in_operate):
    keys_to_end_of_detail = [*["down"] * 7, "end", "left"]
    async with open_in_operate() as driver:
        await load_preset(driver, "with a detail")
        await driver.press_keys("J", "escape")
        await send_and_lose_response(sandbox, driver)
        await driver.press_keys("enter", *keys_to_end_of_detail, *"!?", "escape")
        await send_draft(driver)
        await driver.wait_for_text("Raft answered")
    assert sandbox.agent.activity.detail == "Reading deploy logs!?"


async def test_an_unchanged_report_is_resent_under_the_same_id(sandbox, open_in_operate):
    async with open_in_operate() as driver:
        await driver.press_keys("5")
        await send_and_lose_response(sandbox, driver)
        await wait_for_pane_text(driver, "may have been applied", "unless the earlier attempt arrived")
        await send_draft(driver)
        await wait_for_pane_text(driver, "0 accepted, 1 rejected", "earlier attempt had arrived")
    assert len(sandbox.agent.event_ids) == 1
