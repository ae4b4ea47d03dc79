"""A sandbox session has no keyring, so it must show the webhook secret that it generates."""

import re
import sys

import pytest

from raft_console.demo.setup import DemoSetup
from raft_console.dev.setup import DevSetup
from tests.support.dashboard_driver import run_dashboard


def create_dev_setup(paths):
    return DevSetup(paths, [sys.executable, "-c", "import signal; signal.pause()"], "published").setup


def create_demo_setup(paths):
    return DemoSetup(paths, "published").setup


@pytest.mark.parametrize("create_setup", [create_dev_setup, create_demo_setup])
async def test_generated_secret_is_shown_and_not_reported_as_stored(paths, stub, create_setup):
    async with run_dashboard(create_setup(paths), ready_text="not registered") as driver:
        await driver.press_keys("W")
        await driver.confirm_prompt("Take over")
        await driver.wait_for_text("OPERATE")
        await driver.press_keys("3", "e")
        await driver.paste_text(f"{stub.url}/hook")
        await driver.press_keys("tab", "enter")

        await driver.wait_for_text("only time")
        assert re.search("[0-9a-f]{64}", driver.screen)

        await driver.press_keys("escape")
        await driver.wait_for_text("Registered.")
        assert "in the keyring" not in driver.screen
