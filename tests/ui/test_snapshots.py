"""Whole screens, as text, on a frozen clock. With SNAPSHOTS=update, the tests rewrite the files."""

import os
import re
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from raft_console.credentials.credential import Credential
from raft_console.sandbox import sample_data
from raft_console.sandbox.server import Sandbox
from raft_console.session import Session
from raft_console.settings import Settings
from raft_console.system.clock import Clock
from raft_console.ui.setup import DashboardSetup
from tests.support.dashboard_driver import DEFAULT_SIZE, SMALL_SIZE, run_dashboard


class Scenario(NamedTuple):
    """How to reach the screen of one snapshot."""

    keys: str = ""
    size: tuple[int, int] = SMALL_SIZE
    # Whether to take over and pull a batch before pressing `keys`.
    should_pull: bool = False


SCENARIOS = {
    "watch": Scenario(size=(120, 35)),
    "batch": Scenario("j", size=DEFAULT_SIZE, should_pull=True),
    "narrow-batch": Scenario("jj", should_pull=True),
    "take-over": Scenario("W"),
    "diagnosis": Scenario("D"),
    "ack": Scenario("a", should_pull=True),
    "reply": Scenario("jR", should_pull=True),
    "palette": Scenario(":"),
    "what-if": Scenario("4wcrT"),
    "status": Scenario("5+"),
}
SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
FROZEN_TIME = 1_800_000_000
# An update has no expected screen to wait for, so it waits this long for the screen to stop changing.
UPDATE_DELAY_SECONDS = 2
# Ports and ids, which differ in each run.
RANDOM_VALUE = re.compile(
    r"(?<=127.0.0.1:)\d+|(?<=console-)[0-9a-f]+|(?<=agent-event:)[0-9a-f]+|(?<=general:)\w+"
)


def normalize_screen(screen):
    """Mask random values with dots, and strip trailing spaces."""
    masked_screen = RANDOM_VALUE.sub(lambda match: "·" * len(match[0]), screen)
    return "".join(f"{row.rstrip()}\n" for row in masked_screen.splitlines())


def post_sample_data(sandbox):
    chat = sample_data.SampleChat(sandbox)
    chat.report_session_start()
    chat.post_history()
    for _ in range(9):
        chat.post_next_message()


def build_setup(sandbox, paths):
    """Return a setup whose session runs on the sandbox's clock."""
    settings = Settings(times="utc")

    @asynccontextmanager
    async def connect(_profile):
        credential = Credential(sandbox.key.token, sandbox.url, "profile scout")
        async with aclosing(Session(credential, paths, settings, clock=sandbox.clock)) as session:
            yield session

    return DashboardSetup(paths, settings, connect)


async def assert_matches_snapshot(driver, snapshot_file):
    if os.environ.get("SNAPSHOTS") == "update":
        await driver.pilot.pause(UPDATE_DELAY_SECONDS)
        snapshot_file.write_text(normalize_screen(driver.screen))
    expected = snapshot_file.read_text()
    # After a timeout, the assertion below shows the difference.
    with suppress(AssertionError):
        await driver.wait_for_screen(lambda screen: normalize_screen(screen) == expected, snapshot_file.name)
    assert normalize_screen(driver.screen) == expected


@pytest.mark.parametrize("name", SCENARIOS)
async def test_the_screen_matches_its_snapshot(paths, name):
    scenario = SCENARIOS[name]
    async with Sandbox(Clock(lambda: FROZEN_TIME)).serve() as sandbox:
        post_sample_data(sandbox)
        async with run_dashboard(build_setup(sandbox, paths), scenario.size, "✓ healthy") as driver:
            if scenario.should_pull:
                driver.session.mode_control.take_over()
                await driver.press_keys("r")
                await driver.wait_for_text("9 pulled")
            await driver.press_keys(*scenario.keys)
            await assert_matches_snapshot(driver, SNAPSHOT_DIRECTORY / f"{name}.txt")
