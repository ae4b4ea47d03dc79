"""Finding the server that an agent uses, and redirecting the agent's calls to the tap."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import psutil

from raft_console.credentials import official_profiles
from raft_console.credentials.credential import DEFAULT_SERVER, Credential, validate_server_url
from raft_console.credentials.profiles import Profiles
from raft_console.errors import RefusedError
from raft_console.system.http_server import LOOPBACK, build_no_proxy_environment
from raft_console.system.paths import AppPaths

_BRIDGE_STATE_VARIABLE = "RAFT_AGENT_BRIDGE_STATE_DIR"
_PROFILE_COPY_PREFIX = "profile-of-"
_DEFAULT_BRIDGE_INSTANCE = "default"


async def resolve_upstream(
    paths: AppPaths,
    environ: Mapping[str, str],
    profile: str | None,
    server: str | None,
    command: Sequence[str],
) -> tuple[str, Credential | None]:
    """Return the URL of the server to relay to, and the credential that names it, if any.

    The tap needs no token. It resolves a credential only to find the server that the agent uses.
    """
    profiles = Profiles(paths, environ)
    if command and Path(command[0]).stem in ("raft", "slock"):
        profile = profile or _find_option_value(command, "--profile")
    is_credential_specified = bool(
        profile or official_profiles.get_setting(environ, "PROFILE") or environ.get("RAFT_AGENT_CREDENTIAL")
    )
    explicit_server = server or environ.get("RAFT_SERVER_URL", "").strip()
    if is_credential_specified or (profiles.list_names() and not explicit_server):
        credential = await profiles.resolve_credential(profile, server)
        return credential.server, credential
    return validate_server_url(explicit_server or DEFAULT_SERVER), None


def format_setup_instructions(url: str, credential: Credential | None) -> list[str]:
    """Return the shell commands that redirect an agent to the tap at `url`.

    The user's own profile is never edited, so the commands create a second one for the raft CLI.
    """
    profile = credential.profile if credential else None
    agent_id = next(iter(credential.expected_agent_ids), "") if credential else ""
    profile_argument = shlex.quote(f"{profile or 'agent'}-tap")
    agent_argument = shlex.quote(agent_id or "AGENT_ID")
    lines = [
        "# Run these in the shell that starts the agent. First, for every kind of agent:",
        f'export NO_PROXY="{LOOPBACK},$NO_PROXY" no_proxy="{LOOPBACK},$no_proxy"',
        "# For your own code. It must use this URL as its server (in Raft's SDK, serverUrl):",
        f"export RAFT_SERVER_URL={url}",
        "# For the raft CLI. Make a second profile, and paste the agent's token when asked:",
        f"raft agent login --server {url} --agent {agent_argument} --profile-slug {profile_argument}",
        f"export RAFT_PROFILE={profile_argument}",
        "# For raft agent bridge. Stop the one that is running, and start this with the same options:",
    ]
    if credential and credential.profile_directory:
        state_directory = official_profiles.get_bridge_state_directory(credential.profile_directory, agent_id)
        instance_directory = state_directory / _DEFAULT_BRIDGE_INSTANCE
        lines.append(f"export {_BRIDGE_STATE_VARIABLE}={shlex.quote(str(instance_directory))}")
    lines.append(f"raft --profile {profile_argument} agent bridge --expected-agent {agent_argument}")
    return lines


def get_profile_copy_directory(paths: AppPaths) -> Path:
    """Return the directory for this process's copy of a profile. Its name ends with the pid."""
    return (paths.taps_directory / f"{_PROFILE_COPY_PREFIX}{os.getpid()}").absolute()


def prepare_child_environment(
    url: str,
    copy_directory: Path,
    environ: Mapping[str, str],
    credential: Credential | None,
    command: Sequence[str],
) -> dict[str, str]:
    """Return an environment that sends a child's calls to `url`.

    If `credential` has a raft CLI profile, it is copied to `copy_directory` with `url` as its server.
    """
    environment = {**environ, **build_no_proxy_environment(environ), "RAFT_SERVER_URL": url}
    if not (credential and credential.profile and credential.profile_directory):
        return environment
    profile_directory = credential.profile_directory
    cli_credential = official_profiles.load_credential(credential.profile, profile_directory)
    if cli_credential.server != credential.server:
        raise RefusedError(
            f"The {cli_credential.source} belongs to {cli_credential.server}, not to {credential.server}.",
            "Give one of the two profiles another name.",
        )
    bridge_directory = _get_bridge_directory(profile_directory, cli_credential.expected_agent_ids[0], command)
    environment = {name: value for name, value in environment.items() if not name.startswith("SLOCK_PROFILE")}
    environment["RAFT_PROFILE"] = credential.profile
    environment["RAFT_PROFILE_DIR"] = str(copy_directory)
    # The bridge's lock is in this directory, so bridges on the copy and on the original cannot both run.
    environment[_BRIDGE_STATE_VARIABLE] = environ.get(_BRIDGE_STATE_VARIABLE) or str(bridge_directory)
    official_profiles.copy_profile(profile_directory, url, copy_directory)
    return environment


def remove_stale_profile_copies(paths: AppPaths) -> None:
    """Delete the profile copies of exited taps. One remains if the watchdog was killed or power failed."""
    for copy_directory in paths.taps_directory.glob(f"{_PROFILE_COPY_PREFIX}*"):
        with suppress(ValueError):
            pid = int(copy_directory.name.removeprefix(_PROFILE_COPY_PREFIX))
            if not psutil.pid_exists(pid):
                shutil.rmtree(copy_directory, ignore_errors=True)


def _get_bridge_directory(profile_directory: Path, agent_id: str, command: Sequence[str]) -> Path:
    """Return the state directory that a bridge started by `command` would use without the tap."""
    instance = _find_option_value(command, "--adapter-instance") or _DEFAULT_BRIDGE_INSTANCE
    state_directory = official_profiles.get_bridge_state_directory(profile_directory.absolute(), agent_id)
    return state_directory / official_profiles.sanitize_directory_name(instance)


def _find_option_value(command: Sequence[str], option: str) -> str | None:
    """Return the value of the first `option` in `command`, written as `--name=value` or `--name value`."""
    for argument, next_argument in zip_longest(command, command[1:]):
        name, _, inline_value = argument.partition("=")
        if name == option:
            return inline_value or next_argument
    return None
