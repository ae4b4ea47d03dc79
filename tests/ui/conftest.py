"""The fixtures that open a headless dashboard."""

import gc
from contextlib import asynccontextmanager

import pytest

from raft_console.cli.dashboard import build_live_setup
from tests.support.dashboard_driver import DEFAULT_READY_TEXT, DEFAULT_SIZE, run_dashboard

# Each frame allocates thousands of objects. At the default threshold, collection takes 30% of the CPU time.
GC_THRESHOLD_ALLOCATIONS = 100_000


@pytest.fixture(autouse=True)
def infrequent_garbage_collection():
    original_thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD_ALLOCATIONS)
    yield
    gc.set_threshold(*original_thresholds)


@pytest.fixture
def open_dashboard(paths):
    """Opens the dashboard as `raft-console` does, on `profile` or on the environment's credential."""

    def open_dashboard(profile=None, *, size=DEFAULT_SIZE, ready_text=DEFAULT_READY_TEXT, on_frame=None):
        return run_dashboard(build_live_setup(paths, profile, None), size, ready_text, on_frame)

    return open_dashboard


@pytest.fixture
def open_in_operate(open_dashboard):
    """Opens the dashboard and takes over the inbox. It has the options of `open_dashboard`."""

    @asynccontextmanager
    async def open_in_operate(**options):
        async with open_dashboard(**options) as driver:
            await driver.press_keys("W")
            await driver.confirm_prompt("Take over")
            await driver.wait_for_text("OPERATE")
            yield driver

    return open_in_operate


@pytest.fixture
def write_settings(paths):
    """Writes the settings file with CRLF line endings, as an editor on Windows does."""

    def write_settings(text, encoding="utf-8"):
        paths.config_directory.mkdir(parents=True, exist_ok=True)
        paths.settings_file.write_text(text, encoding, newline="\r\n")

    return write_settings
