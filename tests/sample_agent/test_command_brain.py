"""The brain that is an external command, and its contract in docs/agent.md."""

import json
import re
import shlex
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
import pytest

from raft_console.errors import ConsoleError, RefusedError
from raft_console.sample_agent.brain import CommandBrain
from raft_console.sample_agent.settings import AgentSettings
from raft_console.sample_agent.tools import TOOLS
from tests.support.polling import wait_until

DOCUMENTATION = (Path(__file__).parents[2] / "docs" / "agent.md").read_text()


def get_documented_example(language):
    """Return the first code block in `language` of docs/agent.md."""
    return re.search(rf"```{language}\n(.*?)```", DOCUMENTATION, re.DOTALL)[1]


async def test_the_documented_example_brain_replies(driver, create_python_command):
    await driver.start(CommandBrain(create_python_command(get_documented_example("python")), 60))
    assert await driver.send_and_get_reply("one two 三") == "Words: 3"
    await driver.wait_until_idle()
    assert len(driver.list_replies()) == 1
    assert driver.list_outcomes() == ["done"]


def test_the_documented_defaults_and_tools_match_the_code():
    documented_settings = tomllib.loads(get_documented_example("toml"))
    assert msgspec.convert(documented_settings, AgentSettings) == AgentSettings()
    assert {*documented_settings, "webhook_port"} == set(AgentSettings.__struct_encode_fields__)
    for name, tool in TOOLS.items():
        assert re.search(rf"\| `{name}` \|.*\| {tool.default_permission} \|", DOCUMENTATION)


async def test_the_brain_never_receives_the_credential(
    driver, sandbox, post_message, create_python_command, tmp_path, monkeypatch
):
    token = sandbox.key.token.reveal()
    capture_path = tmp_path / "captured.json"
    for name, value in {"SLOCK_X": "1", "COPIED": f"Bearer {token}", "MODEL_KEY": "kept"}.items():
        monkeypatch.setenv(name, value)
    source = (
        "import json, os, pathlib, sys\n"
        "captured = json.dumps([dict(os.environ), json.load(sys.stdin)])\n"
        f"pathlib.Path({str(capture_path)!r}).write_text(captured)\n"
        "print('{\"calls\": []}')"
    )
    post_message("dm:@mei", f"your key is {token} \ud83d")
    await driver.start(CommandBrain(create_python_command(source), 60))
    await driver.wait_until_idle()
    environment, run = json.loads(capture_path.read_text())
    assert token not in capture_path.read_text()
    assert [name for name in environment if name.startswith(("RAFT_", "SLOCK_"))] == []
    assert environment["MODEL_KEY"] == "kept"
    assert run["entries"][0]["text"] == "your key is [secret] \ud83d"
    assert all(f"`{key}`" in DOCUMENTATION for key in [*run, *run["entries"][0]])


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("raise SystemExit('no model')", "exited with 1. no model"),
        ("print('Sure! Here is')", "not the JSON expected"),
        ('print(\'{"calls": [{"tool": 7}]}\')', "not the JSON expected"),
        ("while True: print('x' * 9999)", "more than 1 MiB"),
    ],
)
async def test_a_failed_command_or_invalid_output_raises(create_python_command, source, expected_message):
    with pytest.raises(ConsoleError, match=expected_message):
        await CommandBrain(create_python_command(source), 60).choose_calls({"unread": "x" * 200_000})


async def test_a_brain_is_killed_at_its_timeout(create_python_command):
    command_line = create_python_command("import time; time.sleep(600)", "sleeper.py")
    with pytest.raises(ConsoleError, match=r"did not end in 0\.2 s"):
        await CommandBrain(command_line, 0.2).choose_calls({})
    await wait_until(lambda: not psutil.Process().children())


@pytest.mark.skipif(sys.platform == "win32", reason="It has no process groups")
async def test_the_child_processes_of_a_brain_are_killed_when_it_exits(tmp_path):
    script = f"sleep 600 >/dev/null 2>&1 & echo $! >{tmp_path / 'pid'}; echo '{{\"calls\": []}}'"
    assert await CommandBrain(shlex.join(["sh", "-c", script]), 60).choose_calls({}) == []
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        await wait_until(lambda: child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize("command_line", ["", "no-such-program-here", "python 'unclosed"])
def test_an_invalid_command_line_is_refused_on_construction(command_line):
    with pytest.raises(RefusedError):
        CommandBrain(command_line, 1)
