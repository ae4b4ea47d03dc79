"""Which signals terminate a command, and the cleanup of its descendants and directories."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.isolation import COMMAND
from tests.support.polling import wait_until
from tests.support.processes import is_running, read_lines
from tests.support.terminal import Terminal

# Lists four pids: its own, a plain child's, a child's with no environment, and a daemon's.
PROCESS_TREE = """
import os, shutil, subprocess, time
sleep = [shutil.which("sleep"), "300"]
daemon = subprocess.check_output(["sh", "-c", "sleep 300 >/dev/null & echo $!"], start_new_session=True)
children = [subprocess.Popen(sleep), subprocess.Popen(sleep, env={}, start_new_session=True)]
with open("data-directory", "w") as file:
    print(os.environ.get("RAFT_CHECK_DATA", "none"), file=file)
with open("pids", "w") as file:
    print(os.getpid(), int(daemon), *(child.pid for child in children), sep="\\n", file=file)
time.sleep(300)
"""


@pytest.mark.parametrize("command", ["tap", "check", "dev"])
async def test_sigkill_leaves_no_descendant_and_no_data_directory(stub, wait_for_processes, command):
    pid_file = Path("pids")
    with Terminal([COMMAND, command, "--", sys.executable, "-c", PROCESS_TREE], os.environ) as terminal:
        await wait_until(lambda: terminal.read_output(0.02) or read_lines(pid_file))
        descendants = await wait_for_processes(pid_file, count=4)
        terminal.process.kill()
        await wait_until(lambda: not any(map(is_running, descendants)))
    [data_directory] = read_lines(Path("data-directory"))
    await wait_until(lambda: not Path(data_directory).exists())


async def test_under_nohup_the_tap_keeps_relaying_after_sighup(sandbox, start_process):
    tap = await start_process("nohup", COMMAND, "tap", "--json", stdout=asyncio.subprocess.PIPE)
    url = json.loads(await tap.stdout.readline())["url"]
    tap.send_signal(signal.SIGHUP)
    # The first request can overtake a shutdown, but not all three.
    for _ in range(3):
        async with httpx.AsyncClient(verify=False) as client:
            assert (await client.get(f"{url}/internal/agent-api/server")).status_code == 401
    tap.terminate()
    assert await tap.wait() == 0


async def test_under_nohup_the_monitor_keeps_polling_after_sighup(sandbox, paths, start_process):
    paths.config_directory.mkdir(parents=True)
    agent_table = f'[agents.scout]\nserver = "{sandbox.url}"\ntoken_env = "RAFT_AGENT_CREDENTIAL"\n'
    (paths.config_directory / "config.toml").write_text(agent_table)
    monitor = await start_process("nohup", COMMAND, "monitor", "--every=0.1")
    await wait_until(lambda: sandbox.api.log)
    monitor.send_signal(signal.SIGHUP)
    # More requests than one poll makes.
    expected_count = len(sandbox.api.log) + 20
    await wait_until(lambda: len(sandbox.api.log) >= expected_count or monitor.returncode is not None)
    assert monitor.returncode is None
    monitor.terminate()
    assert await monitor.wait() == 0
