"""`dev`: chatting with an agent, saving a scenario, and quitting."""

import asyncio
import os
import re
import shutil
import signal
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

from raft_console.dev.setup import DevSetup
from raft_console.sandbox.faults import FaultName
from tests.support.dashboard_driver import run_dashboard
from tests.support.isolation import COMMAND
from tests.support.polling import wait_until
lazy from tests.support.terminal import Terminal

AGENT_FILE = Path(__file__).with_name("wrong_target_agent.py")
FIXED_AGENT_SOURCE = AGENT_FILE.read_text().replace('"#" +', '"dm:@" +')
# Prints how many times it has started, which it counts in its data directory.
START_COUNTING_AGENT = """
import os, time
counter_file = open(os.environ['RAFT_CHECK_DATA'] + '/starts', 'a')
counter_file.write('x')
counter_file.flush()
print('run', counter_file.tell())
time.sleep(60)
"""


async def send_chat_line(driver, line):
    await driver.press_keys("m")
    await driver.wait_for_text("Write to your agent")
    await driver.paste_text(line)
    await driver.press_keys("enter")


async def test_wrong_target_is_diagnosed_and_the_reloaded_agent_answers(stub, paths, tmp_path, monkeypatch):
    working_directory = tmp_path / "work"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    agent_file = Path(shutil.copy(AGENT_FILE, working_directory))
    os.environ["SCOUT_TOKEN"] = os.environ["RAFT_AGENT_CREDENTIAL"]
    dev = DevSetup(paths, [sys.executable, agent_file.name], "published", should_reload=True)
    async with run_dashboard(dev.setup, ready_text="with no other token") as driver:
        await send_chat_line(driver, "hello")
        await driver.wait_for_text(
            "WATCH", "got 1 message in dm:@you", "✗ send to #you refused: target_not_found"
        )
        await driver.wait_for_text("Did it mean dm:@you?")
        await driver.wait_for_text("✗ send failing", "not posted: send to #you", "│ HELLO", "pulled ")

        await asyncio.to_thread(agent_file.write_text, FIXED_AGENT_SOURCE)
        await driver.wait_for_text("restarted, as wrong_target_agent.py changed")

        def has_pulled_since_restart():
            _, _, text_after_restart = driver.screen.partition("restarted, as")
            return "pulled, no new mail" in text_after_restart

        await wait_until(has_pulled_since_restart)
        await driver.press_keys("m", "up", "enter")
        await driver.wait_for_text("sent to dm:@you", "✓ healthy", "answered in")

        await send_chat_line(driver, "crash")
        await driver.wait_for_text(
            "✗ not running  Your agent exited with code 1.",
            "● exited with code 1",
            "│ AssertionError: [bold]boom",
        )
    assert stub.requests == []
    assert not paths.data_directory.exists()


async def test_user_actions_are_saved_as_a_scenario(paths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dev = DevSetup(paths, [sys.executable, "-c", START_COUNTING_AGENT], "published")
    async with run_dashboard(dev.setup, ready_text="│ run 1") as driver:
        await send_chat_line(driver, "/thread too soon")
        await driver.wait_for_text("there is none yet")
        await driver.press_keys("escape")
        for line in ('#ops @scout "up"?', "/thread thanks", "/task renew it", "/app build failed"):
            dev.post_message(line)
        await driver.run_palette_command("send 429")
        await driver.wait_for_text("Fault set")
        await driver.press_keys("A", ">")
        await driver.wait_for_text("│ run 2")
        await driver.press_keys("S", "enter")
        await driver.wait_for_text("Saved 7 steps")
        await driver.press_keys("S", "enter")
        await driver.wait_for_text("File exists")
    assert tomllib.loads((tmp_path / "scenario.toml").read_text()) == {
        "name": "my-scenario",
        "step": [
            {"post": '@scout "up"?', "target": "#ops", "sender": "you", "expect": ""},
            {"post": "thanks", "thread_of": 1, "sender": "you"},
            {"post": "renew it", "target": "dm:@you", "sender": "you", "task": True, "expect": ""},
            {"app_event": "build failed", "app": "ci-bot"},
            {"fault": "rate_limit", "on": "send", "seconds": 3},
            {"kill": True},
            {"advance_seconds": 60},
        ],
    }


def test_every_sandbox_fault_has_an_action(paths):
    extra_actions = DevSetup(paths, [], "published").setup.extra_actions
    assert set(FaultName) <= {extra_action.action.verb for extra_action in extra_actions}


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a POSIX terminal")
@pytest.mark.parametrize("key_or_signal", [b"q", b"\x03", signal.SIGTERM])
async def test_quitting_stops_the_agent(key_or_signal):
    with Terminal([COMMAND, "dev", "--", sys.executable, AGENT_FILE], os.environ) as terminal:

        def find_ready_line():
            terminal.read_output(0.05)
            return re.search(rb"ready (?P<pid>\d+)", b"".join(chunk for _, chunk in terminal.chunks))

        def has_exited():
            terminal.read_output(0.05)
            return terminal.process.poll() is not None

        ready_line = await wait_until(find_ready_line)
        if isinstance(key_or_signal, bytes):
            os.write(terminal.master, key_or_signal)
        else:
            terminal.process.send_signal(key_or_signal)
        await wait_until(has_exited)
    assert not psutil.pid_exists(int(ready_line["pid"]))
