"""The agents in config.toml, whose tokens come from an environment variable, a file or a command."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from raft_console import limits
from raft_console.credentials.credential import Credential, validate_server_url, validate_token
from raft_console.errors import ConsoleError, RefusedError
from raft_console.secret import Secret
from raft_console.settings import ConfiguredAgent
from raft_console.system import files
from raft_console.system.paths import AppPaths
from raft_console.system.process.captured import run_captured

_COMMAND_TIMEOUT_SECONDS = 20


async def load_credential(
    name: str, agent: ConfiguredAgent, paths: AppPaths, environ: Mapping[str, str]
) -> Credential:
    """Return the credential of the table `[agents.<name>]`. This runs its `token_command`, if it has one."""
    server = validate_server_url(agent.server)
    expected_agent_ids = (agent.agent_id,) if agent.agent_id else ()
    token = await _load_token(f"[agents.{name}]", agent, paths, environ)
    return Credential(token, server, f"config.toml agent {name}", expected_agent_ids, profile=name)


async def _load_token(
    table_name: str, agent: ConfiguredAgent, paths: AppPaths, environ: Mapping[str, str]
) -> Secret:
    source_count = sum(bool(source) for source in (agent.token_env, agent.token_file, agent.token_command))
    if source_count != 1:
        raise RefusedError(f"{table_name} needs exactly one of token_env, token_file and token_command.")
    if agent.token_env:
        return _read_token_variable(table_name, agent.token_env, environ)
    if agent.token_file:
        return _read_token_file(agent.token_file, paths)
    return await _run_token_command(table_name, agent, environ)


def _read_token_variable(table_name: str, variable: str, environ: Mapping[str, str]) -> Secret:
    text = environ.get(variable, "").strip()
    if not text:
        raise RefusedError(f"{variable} is not set.", f"Set it to the token of {table_name}.")
    return validate_token(text, variable)


def _read_token_file(token_file: str, paths: AppPaths) -> Secret:
    # A service's working directory is not the user's, so a relative path starts at the config directory.
    path = paths.config_directory / Path(os.path.expanduser(token_file))  # noqa: PTH111
    if path.exists() and not path.is_file():
        raise RefusedError(f"{path} is not a regular file.", "For a pipe, use token_command.")
    return validate_token(files.read_text(path, limits.MAX_TOKEN_FILE_BYTES), f"The text in {path}")


async def _run_token_command(table_name: str, agent: ConfiguredAgent, environ: Mapping[str, str]) -> Secret:
    description = f"The token_command of {table_name}"
    try:
        # Secrets are not filtered from `environ`, because the command may read the token from it.
        stdout = await run_captured(description, agent.token_command, environ, _COMMAND_TIMEOUT_SECONDS)
    except ConsoleError as error:
        raise RefusedError(error.message, error.advice) from None
    output = stdout.decode(json.detect_encoding(stdout), "replace")
    # Password managers print notes on the lines after the secret.
    first_line, _, _ = output.strip().partition("\n")
    return validate_token(first_line, f"The first line that the token_command of {table_name} printed")
