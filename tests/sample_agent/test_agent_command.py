"""The `agent run` command: confirmation, settings, signals and recovery from kills."""

import asyncio
import json
import signal
import sys

import pytest

from tests.soak.agent_kills import run_soak
from tests.support import isolation


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals.")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGINT", "SIGKILL"])
async def test_the_agent_starts_without_confirmation_on_a_sandbox_and_stops_on_a_signal(
    driver, sandbox, signal_name
):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(isolation.COMMAND, "agent", "run", "--json", **pipes)
    try:
        await driver.send_and_get_reply("hello")
        await driver.wait_until_idle()
        assert driver.view.get_snapshot().is_running
        process.send_signal(signal.Signals[signal_name])
        stdout, stderr = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    assert not driver.view.get_snapshot().is_running
    assert (sandbox.agent.activity.state == "offline") is (signal_name != "SIGKILL")
    assert process.returncode == (-9 if signal_name == "SIGKILL" else 0)
    assert stderr == b""
    assert [json.loads(line)["kind"] for line in stdout.splitlines()][:2] == ["started", "received"]


async def test_any_other_server_requires_confirmation_even_on_loopback(stub, run_cli):
    result = await run_cli("agent", "run")
    assert result.exit_code == 2
    assert "--yes" in result.stderr
    assert len(stub.requests) == len(stub.get_requests("/") + stub.get_requests("/context"))


@pytest.mark.parametrize("line", ["mid_rum = 'wait'", "tidy_cron = 'nightly'"])
async def test_invalid_settings_are_refused_before_mail_is_consumed(sandbox, paths, run_cli, line):
    paths.config_directory.mkdir(parents=True)
    (paths.config_directory / "agent.toml").write_text(line)
    result = await run_cli("agent", "run")
    assert result.exit_code == 2
    assert "mid_rum" in result.stderr or "nightly" in result.stderr
    assert all(request.effect == "reads" for request in sandbox.api.log)


async def test_a_settings_file_over_the_size_limit_is_refused(sandbox, paths, run_cli):
    paths.config_directory.mkdir(parents=True)
    (paths.config_directory / "agent.toml").write_text("#" * (8 * 2**20 + 1))
    result = await run_cli("agent", "run")
    assert result.exit_code == 2
    assert "limit of 8 MiB" in result.stderr


async def test_random_kills_neither_lose_nor_duplicate_an_effect():
    result = await run_soak(kills=10, seed=1)
    assert result["lost"] == []
    assert result["twice"] == []
    assert result["effects"] >= 10
