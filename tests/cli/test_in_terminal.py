"""Commands that prompt or wrap their output, in a real pseudo-terminal."""

import os

import pytest

from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.terminal import Terminal

CTRL_D = "\x04"


@pytest.mark.parametrize(("answer", "exit_code"), [("\r", 2), (CTRL_D, 2), ("y\r", 2), ("scout\r", 0)])
def test_the_first_status_report_requires_the_agents_name(answer, exit_code):
    with SandboxProcess(dict(os.environ)) as sandbox:
        with Terminal([COMMAND, "status", "send", "online"], sandbox.environment) as terminal:
            terminal.wait_for_text("cannot be undone", "Type scout")
            terminal.send_keys(answer)
            assert terminal.wait_for_exit() == exit_code
        has_written = any(request["effect"] == "writes" for request in sandbox.list_requests())
        assert has_written == (exit_code == 0)


def test_login_does_not_prompt_for_a_token_that_it_cannot_store():
    with Terminal([COMMAND, "login", "--server", "http://127.0.0.1:9"], os.environ) as terminal:
        assert terminal.wait_for_exit() == 2
    assert b"No usable keyring" in terminal.output
    assert b"Agent token" not in terminal.output


def test_doctor_wraps_its_lines_with_a_hanging_indent():
    with (
        SandboxProcess(dict(os.environ)) as sandbox,
        Terminal([COMMAND, "doctor"], sandbox.environment, size=(80, 24)) as terminal,
    ):
        terminal.wait_for_exit()
    lines = terminal.output.decode().splitlines()
    assert max(map(len, lines)) <= 80
    assert any(line.startswith(" " * 20) for line in lines)
