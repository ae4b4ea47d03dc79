"""The dashboard's fleet table."""

import os

from raft_console.cli.dashboard import build_fleet_setup
from raft_console.credentials.profiles import Profiles
from raft_console.demo.fleet_demo import DemoFleet
from tests.support import fleet_config
from tests.support.dashboard_driver import run_dashboard
from tests.support.polling import wait_until


async def test_the_table_filters_opens_an_agent_and_returns(fleet_sandbox, paths):
    fleet_config.set_agent_status(fleet_sandbox, "scout-2", "error")
    fleet_config.add_agents(paths, {"lost": {"server": fleet_sandbox.url, "token_env": "[bold]LOST"}})
    setup = build_fleet_setup(paths)
    async with run_dashboard(setup, size=(80, 24), ready_text="2 broken · 2 ok") as driver:
        await driver.wait_for_text("▸ scout-2", "agent error")
        await driver.press_keys("j", "enter")
        await driver.wait_for_text("▸ lost", "[bold]LOST is not set.")
        assert driver.session is None
        await driver.press_keys("/", "t", "-", "3", "enter")
        await wait_until(lambda: "scout-2" not in driver.screen)
        await driver.press_keys("enter")
        await driver.wait_for_text("WATCH", "@scout-3")
        await driver.press_keys("escape")
        await driver.wait_for_text("FLEET", "▸ scout-3")
        await wait_until(lambda: driver.session is None)
        await driver.press_keys("escape")
        await driver.wait_for_text("scout-2")


async def test_the_table_is_the_default_only_when_no_agent_is_selected(fleet_sandbox, paths):
    assert Profiles(paths, os.environ).is_ambiguous()
    assert not Profiles(paths, {**os.environ, "RAFT_PROFILE": "scout"}).is_ambiguous()
    assert not Profiles(paths, {**os.environ, "RAFT_AGENT_CREDENTIAL": "x"}).is_ambiguous()


async def test_the_demo_fleet_shows_several_faults_and_its_help(paths):
    setup = DemoFleet(paths, "published").setup
    async with run_dashboard(setup, ready_text="4 broken · 1 warning · 4 ok") as driver:
        await driver.wait_for_text("credential rejected", "agent error", "unread piling up", "not answering")
        await driver.press_keys("?")
        await driver.wait_for_text("Help: Fleet", "worst first", "What the words mean")
        await driver.press_keys("escape")
        await driver.wait_for_text("4 broken")
