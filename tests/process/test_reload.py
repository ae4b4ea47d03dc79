"""How `dev` restarts the agent."""

from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from raft_console.dev.setup import DevSetup
from tests.support.dashboard_driver import run_dashboard
from tests.support.polling import wait_until
from tests.support.processes import is_running, read_lines

LOCKING_AGENT = """
mkdir lock || exit 1
trap 'sleep 0.1; rmdir lock; exit' TERM
echo $$ >>starts
echo locked
while :; do sleep 0.05; done
"""
START_LOG = Path("starts")


def write_agent(source):
    Path("agent.sh").write_text(source)


@asynccontextmanager
async def run_dev_dashboard(paths, first_output):
    dev = DevSetup(paths, ["sh", "agent.sh"], "published", should_reload=True)
    async with run_dashboard(dev.setup, ready_text=f"│ {first_output}") as driver:
        yield driver


async def test_reload_restart_and_quit_let_the_agent_clean_up(paths, working_directory):
    write_agent(LOCKING_AGENT)
    async with run_dev_dashboard(paths, "locked") as driver:
        write_agent(LOCKING_AGENT + "# edited\n")
        await wait_until(lambda: len(read_lines(START_LOG)) == 2)
        await driver.press_keys("A")
        await wait_until(lambda: len(read_lines(START_LOG)) == 3)
    assert not (working_directory / "lock").exists()


async def test_an_agent_that_ignores_sigterm_is_killed_while_the_dashboard_responds(
    paths, wait_for_processes
):
    source = "trap 'echo ignoring' TERM; echo $$ >>starts; echo up; while :; do sleep 0.05; done"
    write_agent(source)
    async with run_dev_dashboard(paths, "up") as driver:
        [agent] = await wait_for_processes(START_LOG)
        write_agent("echo replaced; exec sleep 300")
        await driver.wait_for_text("│ ignoring")
        assert is_running(agent)
        await driver.wait_for_text("did not exit", "│ replaced")
        assert not is_running(agent)


@pytest.mark.parametrize("bundle", ["dist/bundle.js", "dist/bundle-$$.js"])
async def test_a_generated_source_file_stops_causing_restarts(paths, working_directory, bundle):
    (working_directory / "dist").mkdir()
    source = (
        f"echo $$ >>starts; echo up; sleep 0.3; rm -f dist/*; echo $$ >{bundle}; echo VERSION; exec sleep 300"
    )
    write_agent(source)
    async with run_dev_dashboard(paths, "up") as driver:
        await driver.wait_for_text("not restarted")
        start_count = len(read_lines(START_LOG))
        assert start_count <= 4
        write_agent(source.replace("VERSION", "edited"))
        await wait_until(lambda: "not restarted" in driver.screen.partition("│ edited")[2])
        assert len(read_lines(START_LOG)) == start_count + 1


async def test_edits_in_quick_succession_each_reload(paths):
    write_agent("echo version 0; exec sleep 300")
    async with run_dev_dashboard(paths, "version 0") as driver:
        for version in range(1, 5):
            write_agent(f"echo version {version}; exec sleep 300")
            await driver.wait_for_text(f"│ version {version}")
