"""The child of `tap -- COMMAND` has the same signals and descriptors as it would without the tap."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.isolation import COMMAND
from tests.support.polling import wait_until
from tests.support.processes import is_running, read_lines
from tests.support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("stub")

SIGNAL_LOGGER = [sys.executable, Path(__file__).with_name("signal_logger.py"), "signals"]
SIGNAL_LOG = Path("signals")
# A session leader acquires the first terminal that it opens.
WITH_CONTROLLING_TERMINAL = ["sh", "-c", 'exec "$@" <>"$(tty)"', "sh"]


async def get_logged_signals(tap_pid):
    """The tap forwards in order, so every earlier signal has been logged once this SIGUSR1 has."""
    os.kill(tap_pid, signal.SIGUSR1)
    await wait_until(lambda: "SIGUSR1" in read_lines(SIGNAL_LOG))
    return [name for name in read_lines(SIGNAL_LOG)[1:] if name != "SIGUSR1"]


async def send_and_wait(send_signal, *arguments):
    line_count = len(read_lines(SIGNAL_LOG))
    send_signal(*arguments)
    await wait_until(lambda: len(read_lines(SIGNAL_LOG)) > line_count)


async def test_each_signal_arrives_once(start_process, wait_for_processes):
    tap = await start_process(COMMAND, "tap", "--", *SIGNAL_LOGGER)
    await wait_for_processes(SIGNAL_LOG)
    # While the tap is stopped the child handles its own copy, so a duplicate cannot be merged with it.
    tap.send_signal(signal.SIGSTOP)
    await send_and_wait(os.killpg, tap.pid, signal.SIGTERM)
    tap.send_signal(signal.SIGCONT)
    await send_and_wait(os.kill, tap.pid, signal.SIGHUP)
    await send_and_wait(os.killpg, tap.pid, signal.SIGINT)
    await send_and_wait(os.kill, tap.pid, signal.SIGTERM)
    assert await get_logged_signals(tap.pid) == ["SIGTERM", "SIGHUP", "SIGINT", "SIGTERM"]


async def test_a_child_that_left_the_process_group_gets_the_groups_signal(start_process, wait_for_processes):
    leave_group = "import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])"
    tap = await start_process(COMMAND, "tap", "--", sys.executable, "-c", leave_group, *SIGNAL_LOGGER)
    await wait_for_processes(SIGNAL_LOG)
    await send_and_wait(os.killpg, tap.pid, signal.SIGTERM)
    assert await get_logged_signals(tap.pid) == ["SIGTERM"]


async def test_in_a_terminal_kill_and_ctrl_c_each_arrive_once(wait_for_processes):
    with Terminal([*WITH_CONTROLLING_TERMINAL, COMMAND, "tap", "--", *SIGNAL_LOGGER], os.environ) as terminal:
        await wait_for_processes(SIGNAL_LOG)
        await send_and_wait(terminal.process.send_signal, signal.SIGINT)
        await send_and_wait(terminal.send_keys, "\x03")
        assert await get_logged_signals(terminal.process.pid) == ["SIGINT", "SIGINT"]


async def test_under_nohup_the_child_survives_sighup(start_process, wait_for_processes):
    child_script = "trap 'exit 7' USR1; echo $$ >pid; while :; do sleep 0.05; done"
    tap = await start_process("nohup", COMMAND, "tap", "--", "sh", "-c", child_script)
    await wait_for_processes(Path("pid"))
    os.killpg(tap.pid, signal.SIGHUP)
    tap.send_signal(signal.SIGHUP)
    tap.send_signal(signal.SIGUSR1)
    assert await tap.wait() == 7


async def test_under_nohup_a_child_that_handles_sighup_gets_it(start_process, wait_for_processes):
    tap = await start_process("nohup", COMMAND, "tap", "--", *SIGNAL_LOGGER)
    await wait_for_processes(SIGNAL_LOG)
    await send_and_wait(tap.send_signal, signal.SIGHUP)
    assert await get_logged_signals(tap.pid) == ["SIGHUP"]


async def test_the_child_inherits_open_descriptors(start_process):
    tap = await start_process("bash", "-c", f"{COMMAND} tap -- cat <(echo x) >output")
    assert await tap.wait() == 0
    assert read_lines(Path("output")) == ["x"]


async def test_an_agent_whose_wrapper_dies_is_terminated_gracefully(start_process, wait_for_processes):
    agent_script = "trap 'echo SIGTERM >>log; exit' TERM; echo $$ >log; while :; do sleep 0.05; done"
    tap = await start_process(COMMAND, "tap", "--", "sh", "-c", 'sh -c "$0"; true', agent_script)
    [agent] = await wait_for_processes(Path("log"))
    tap.terminate()
    assert await tap.wait() == 128 + signal.SIGTERM
    assert not is_running(agent)
    assert read_lines(Path("log"))[1:] == ["SIGTERM"]
