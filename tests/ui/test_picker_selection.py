"""The palette lists every action, and a picker opens on the current value, so Enter alone changes nothing."""

import os

import pytest

pytestmark = pytest.mark.usefixtures("sandbox")


async def test_the_palette_lists_every_action_and_shows_a_disabled_reason(open_dashboard):
    async with open_dashboard() as driver:
        await driver.press_keys(":")
        await driver.wait_for_text("find…")
        assert set(driver.app.screen.matching_keys) == set(driver.app.keymap.actions)
        await driver.paste_text("hints.trace")
        await driver.wait_for_text("There is no row yet")


async def test_the_status_pickers_open_on_the_current_value(open_dashboard):
    async with open_dashboard() as driver:
        await driver.press_keys("5", "enter")
        await driver.wait_for_text("find…", "▸ working")
        await driver.press_keys("o", "backspace")
        await driver.wait_for_text("▸ working")
        await driver.press_keys("escape", "p", *"hook event", "enter", "p")
        await driver.wait_for_text("Presets", "▸ A hook event")
        await driver.press_keys("escape", "j", "j", "enter")
        await driver.wait_for_text("find…", "▸ PreToolUse")


async def test_a_current_value_that_is_not_a_choice_stays_selected(open_dashboard):
    async with open_dashboard() as driver:
        await driver.press_keys("5", "p", *"status ok", "enter", "enter")
        await driver.wait_for_text("find…", "▸ ok")


async def test_the_profile_picker_opens_on_the_current_profile(sandbox, open_dashboard, write_settings):
    os.environ["AGENT_CREDENTIAL"] = os.environ.pop("RAFT_AGENT_CREDENTIAL")
    table = f'server = "{sandbox.url}"\ntoken_env = "AGENT_CREDENTIAL"\n'
    write_settings(f"[agents.first]\n{table}[agents.second]\n{table}")
    async with open_dashboard("second") as driver:
        await driver.run_palette_command("switch profile")
        await driver.wait_for_text("first", "▸ second")
