"""The picker's list: its marker, the mouse, and labels that look like markup."""

from raft_console.ui.screens.option_list import Option
from raft_console.ui.screens.picker import PickerDialog
from tests.support.polling import wait_until

OPTIONS = {"plain": Option("plain"), "markup": Option("[bold]up[/ \x1b[2J")}


async def open_picker(driver):
    """Return the list that receives the picker's result."""
    results = []
    await driver.app.push_screen(PickerDialog("Title", OPTIONS, None, "", ""), results.append)
    await driver.wait_for_text("▸ plain")
    return results


async def test_a_click_highlights_and_a_double_click_chooses(sandbox, open_dashboard):
    async with open_dashboard() as driver:
        results = await open_picker(driver)
        await driver.pilot.click("PickerList", offset=(4, 1))
        await driver.wait_for_text("▸ [bold]up[/ ␛[2J")
        assert "▸ plain" not in driver.screen
        assert results == []
        await driver.pilot.click("PickerList", offset=(4, 1), times=2)
        await wait_until(lambda: results == ["markup"])


async def test_enter_chooses_nothing_while_no_option_matches(sandbox, open_dashboard):
    async with open_dashboard() as driver:
        results = await open_picker(driver)
        await driver.press_keys("z", "down", "enter")
        await driver.wait_for_text("Nothing matches.")
        await driver.press_keys("backspace", "up", "enter")
        await wait_until(lambda: results == ["plain"])
