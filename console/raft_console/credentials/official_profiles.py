"""The profiles of Raft's own CLI.

Never write into its home: a new directory there can make that CLI switch to another home.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from raft_console.credentials.credential import Credential, validate_server_url, validate_token
from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.system import files

_CREDENTIAL_FILE_NAME = "credential.json"
# If the legacy home contains any of these, the official CLI uses it instead of the current one.
_LEGACY_HOME_MARKERS = ("agents", "computer", "machines", "profiles", "agent-state")
_MAX_DIRECTORY_NAME_LENGTH = 120


class _CredentialFile(Struct, rename="camel"):
    """The fields of credential.json that the console reads."""

    api_key: str
    agent_id: str
    server_url: str
    agent_name: str | None = None


def get_setting(environ: Mapping[str, str], name: str) -> str | None:
    """Return the variable `RAFT_<name>`, or its legacy spelling `SLOCK_<name>`. Raises if they differ."""
    values = {environ.get(f"{prefix}_{name}", "").strip() for prefix in ("RAFT", "SLOCK")} - {""}
    if len(values) > 1:
        raise RefusedError(f"RAFT_{name} and SLOCK_{name} differ.", "Unset one of them.")
    return values.pop() if values else None


def find_profile_directories(environ: Mapping[str, str]) -> dict[str, Path]:
    """Return each profile's directory by name. A duplicate name resolves as in the official CLI."""
    return {
        credential_file.parent.name: credential_file.parent
        for home_directory in _list_home_directories(environ)
        for credential_file in sorted(home_directory.glob(f"profiles/*/{_CREDENTIAL_FILE_NAME}"))
    }


def _list_home_directories(environ: Mapping[str, str]) -> list[Path]:
    """Return the official CLI's home directories, in order of increasing precedence."""
    explicit_home = environ.get("RAFT_HOME", "").strip() or environ.get("SLOCK_HOME", "").strip()
    if explicit_home:
        return [Path(explicit_home)]
    user_home = Path(environ.get("HOME") or Path.home())
    legacy_home = user_home / ".slock"
    current_home = user_home / ".raft"
    if any((legacy_home / marker).exists() for marker in _LEGACY_HOME_MARKERS):
        return [current_home, legacy_home]
    return [legacy_home, current_home]


def load_credential(name: str, profile_directory: Path) -> Credential:
    path = profile_directory / _CREDENTIAL_FILE_NAME
    fields = json_codec.parse_or_none(files.read_text(path), _CredentialFile)
    if fields is None:
        raise RefusedError(
            f"{path} is not JSON with apiKey, agentId and serverUrl.", "Run raft agent login again."
        )
    return Credential(
        token=validate_token(fields.api_key, f"The apiKey in {path}"),
        server=validate_server_url(fields.server_url),
        source=f"raft CLI profile {name}",
        expected_agent_ids=(fields.agent_id,),
        agent_name=fields.agent_name or "",
        profile=name,
        profile_directory=profile_directory,
    )


def copy_profile(source_directory: Path, server: str, destination_directory: Path) -> None:
    """Copy a profile's credential file, with `server` as its `serverUrl`."""
    fields = json_codec.parse_or_none(files.read_text(source_directory / _CREDENTIAL_FILE_NAME), dict) or {}
    text = json_codec.dumps(fields | {"serverUrl": server}, indent=2)
    files.write_private_file(destination_directory / _CREDENTIAL_FILE_NAME, text.encode())


def get_bridge_state_directory(profile_directory: Path, agent_id: str) -> Path:
    """Return the directory that has one subdirectory of state for each bridge, named after its adapter."""
    return profile_directory / "agent-comms-core" / sanitize_directory_name(agent_id)


def sanitize_directory_name(text: str) -> str:
    """Sanitize `text` in the same way as the official CLI."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", text)[:_MAX_DIRECTORY_NAME_LENGTH]
