"""A command that needs a terminal refuses to run without one."""

import subprocess

import pytest

from tests.support.isolation import COMMAND


@pytest.mark.parametrize(
    "command",
    [
        "inbox pull",
        "inbox ack",
        "inbox reply #ops hi",
        "inbox done #ops",
        "status send online",
        "webhook unregister",
        "webhook register https://a.invalid",
    ],
)
async def test_a_command_that_prompts_sends_no_request_without_yes(sandbox, run_cli, command):
    result = await run_cli(*command.split())
    assert result.exit_code == 2
    assert list(sandbox.api.log) == []
    assert "--yes" in result.stderr


@pytest.mark.parametrize("arguments", [(), ("demo",)])
async def test_the_dashboard_suggests_commands_for_scripts(run_cli, arguments):
    result = await run_cli(*arguments)
    assert result.exit_code == 2
    assert "raft-console doctor" in result.stderr


@pytest.mark.parametrize("command", ["status check -", "login", "inbox pull", "demo"])
def test_a_closed_stdin_is_refused_without_a_traceback(command):
    process = subprocess.run(f"{COMMAND} {command} <&-", shell=True, capture_output=True)
    assert process.returncode == 2
    assert b"Traceback" not in process.stderr
