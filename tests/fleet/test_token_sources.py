"""How the token of an agent in config.toml is loaded."""

import os
import shlex
import sys

import pytest

from raft_console import settings
from raft_console.credentials.profiles import Profiles
from raft_console.errors import RefusedError
from tests.support import fleet_config

TOKEN = "sk_agent_" + "a1" * 32


async def test_a_token_is_loaded_from_a_variable_a_file_or_a_command(paths):
    command = shlex.join([sys.executable, "-S", "-c", "print('sk_agent_' + 'a1' * 32); print('notes')"])
    agents = {
        "env": {"server": "https://a.test", "token_env": "T"},
        "file": {"server": "https://a.test", "token_file": "token.txt"},
        "command": {"server": "https://a.test", "token_command": command},
    }
    fleet_config.add_agents(paths, agents)
    (paths.config_directory / "token.txt").write_text(f"{TOKEN}\r\n", "utf-16")
    for profile in agents:
        credential = await Profiles(paths, {"T": TOKEN}).load_credential(profile)
        assert credential.token.reveal() == TOKEN


@pytest.mark.parametrize(
    ("token_settings", "expected_message"),
    [
        ({}, "exactly one of"),
        ({"token_env": "A", "token_file": "b"}, "exactly one of"),
        ({"token_file": "nowhere"}, "Cannot read"),
        ({"token_command": "exit 3"}, "exited with 3"),
        ({"token_command": "echo hunter2"}, "is not an agent token"),
        ({"token_command": "yes"}, "printed more than"),
    ],
)
async def test_a_failure_to_load_a_token_gives_the_reason(paths, token_settings, expected_message):
    fleet_config.add_agents(paths, {"a": {"server": "https://a.test", **token_settings}})
    with pytest.raises(RefusedError, match=expected_message) as error_info:
        await Profiles(paths, os.environ).load_credential("a")
    assert "hunter2" not in str(error_info.value)


@pytest.mark.parametrize("line", ['token = "hunter2"', f'token_env = "{TOKEN}"', f"api_key = {TOKEN}"])
async def test_a_token_in_the_config_is_refused_and_not_quoted(paths, line):
    paths.config_directory.mkdir(parents=True)
    paths.settings_file.write_text(f'[agents.a]\nserver = "https://a.test"\n{line}\n')
    with pytest.raises(RefusedError, match=r"line 3.*token_env.*token_file.*token_command") as error_info:
        settings.load_settings(paths)
    assert "hunter2" not in str(error_info.value)
    assert "sk_agent" not in str(error_info.value)
