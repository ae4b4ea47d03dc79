"""How the installed command exits in a real pseudo-terminal."""

import os
import signal
import sys
import termios
import time
from pathlib import Path

import pytest

from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.terminal import Terminal
from tests.ui.terminal_steps import CONFIRM_KEYS, DEMO_READY_TEXT, send_and_wait, take_over

LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"
CTRL_C = "\x03"
# How long the dashboard writes to a closed terminal. By then a blocked writer would have a full queue.
HANGUP_DELAY_SECONDS = 2

SIGCONT_DURING_EXIT_SCRIPT = """
import signal
from raft_console.cli.main import main
from raft_console.ui.app import ConsoleApp

original_on_unmount = ConsoleApp.on_unmount

async def raise_sigcont_and_unmount(self):
    signal.raise_signal(signal.SIGCONT)
    await original_on_unmount(self)

ConsoleApp.on_unmount = raise_sigcont_and_unmount
main()
"""

# The marker is reversed at run time, so that a traceback's source lines cannot contain it.
CRASH_ON_ZOOM_SCRIPT = """
import os
from raft_console.cli.main import main
from raft_console.ui.commands import AppCommands

def raise_error(self):
    token = os.environ["RAFT_AGENT_CREDENTIAL"]
    unredacted = token[12:] + "-in-a-local"[::-1]
    raise RuntimeError(f"failed with {token}")

AppCommands.do_zoom = raise_error
main()
"""


def is_echo_enabled(terminal):
    _input_flags, _output_flags, _control_flags, local_flags, *_ = termios.tcgetattr(terminal.slave)
    return bool(local_flags & termios.ECHO)


@pytest.mark.parametrize("key_or_signal", ["q", CTRL_C, signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_every_exit_restores_the_terminal_and_leaves_no_files(tmp_path, key_or_signal):
    temporary_directory = tmp_path / "temp"
    temporary_directory.mkdir()
    with Terminal([COMMAND, "demo"], os.environ | {"TMPDIR": str(temporary_directory)}) as terminal:
        terminal.wait_for_text(DEMO_READY_TEXT)
        if isinstance(key_or_signal, signal.Signals):
            terminal.process.send_signal(key_or_signal)
        else:
            terminal.send_keys(key_or_signal)
        assert terminal.wait_for_exit() == 0
        assert is_echo_enabled(terminal)
    assert b"Traceback" not in terminal.output
    assert LEAVE_ALTERNATE_SCREEN in terminal.output
    assert list(temporary_directory.iterdir()) == []


def test_the_process_exits_after_its_terminal_closes():
    with Terminal([COMMAND, "demo"], os.environ) as terminal:
        terminal.wait_for_text(DEMO_READY_TEXT)
        # Each of these keys switches the pane, so frames are still being written when the terminal closes.
        terminal.send_keys("3451" * 20)
        terminal.read_output(0.2)
        # This closes the terminal, and leaves a descriptor for `Terminal.__exit__` to close.
        with Path(os.devnull).open() as null_device:
            os.dup2(null_device.fileno(), terminal.master)
        time.sleep(HANGUP_DELAY_SECONDS)
        terminal.process.send_signal(signal.SIGHUP)
        assert terminal.process.wait(timeout=20) is not None


def test_sigcont_from_a_closing_terminal_does_not_block_the_exit():
    with Terminal([sys.executable, "-c", SIGCONT_DURING_EXIT_SCRIPT, "demo"], os.environ) as terminal:
        terminal.wait_for_text(DEMO_READY_TEXT)
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0


def test_a_crash_prints_no_local_variable_and_exits_1():
    with (
        SandboxProcess(dict(os.environ)) as sandbox,
        Terminal([sys.executable, "-c", CRASH_ON_ZOOM_SCRIPT], sandbox.environment) as terminal,
    ):
        terminal.wait_for_text("nothing unread")
        terminal.send_keys("z")
        assert terminal.wait_for_exit() == 1
    assert b"RuntimeError: failed with [secret]" in terminal.output
    assert b"lacol-a-ni" not in terminal.output


def test_quitting_warns_of_a_pulled_app_event_that_the_agent_will_not_get(paths):
    with SandboxProcess(dict(os.environ)) as sandbox:
        sandbox.control.post("/app-events", json={"app": "ci", "summary": "failed"})
        with Terminal([COMMAND, "--debug"], sandbox.environment) as terminal:
            terminal.wait_for_text("1 unread")
            take_over(terminal)
            send_and_wait(terminal, "r", "Pull 1 app event")
            send_and_wait(terminal, CONFIRM_KEYS, "held by console", "1 pulled")
            terminal.send_keys("q")
            assert terminal.wait_for_exit() == 0
    _, _, output_after_exit = terminal.output.rpartition(LEAVE_ALTERNATE_SCREEN)
    assert b"Raft will not give to the agent" in output_after_exit
    assert "/events?ack=cursor" in paths.debug_log_file.read_text()
