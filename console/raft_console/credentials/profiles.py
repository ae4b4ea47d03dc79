"""Resolving a credential from a keyring profile, an official CLI profile, config.toml or the environment."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from raft_console import settings
from raft_console.credentials import configured_agents, official_profiles, secret_store
from raft_console.credentials.credential import (
    DEFAULT_SERVER,
    Credential,
    validate_profile_name,
    validate_server_url,
    validate_token,
)
from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.identity import Identity
from raft_console.system import files
from raft_console.system.paths import AppPaths

_TOKEN_VARIABLE = "RAFT_AGENT_CREDENTIAL"
_SERVER_VARIABLE = "RAFT_SERVER_URL"
_CONFIG_SOURCE = "config.toml"


class NoCredentialError(RefusedError):
    """No agent was named, and there is not exactly one profile to default to."""


class Profile(Struct, rename="camel"):
    """A profile's metadata, without its token. A keyring profile is stored in this format."""

    name: str
    server: str
    agent_id: str
    agent_name: str
    source: str = "keyring"

    @property
    def keyring_entry(self) -> str:
        """Includes the server, so that editing the profile's file cannot send the token to another."""
        return f"{self.name} on {self.server}"


class CredentialSource(NamedTuple):
    """A profile's metadata, and a function that loads its credential."""

    name: str
    server: str
    agent_id: str
    load: Callable[[], Awaitable[Credential]]


class Profiles:
    """All the agents that `--profile` can name.

    If sources share a name, config.toml takes precedence, then the keyring, then the official CLI.
    """

    def __init__(self, paths: AppPaths, environ: Mapping[str, str]) -> None:
        self._paths = paths
        self._environ = environ
        self.setup_advice = f"Run raft-console login, or add [agents.NAME] to {paths.settings_file}."

    def list_profiles(self) -> list[Profile]:
        """Does not open the keyring. An unreadable profile is listed with its error in `source`."""
        return list(self._iterate_profiles())

    def _iterate_profiles(self) -> Iterator[Profile]:
        for name in self._list_keyring_names():
            yield _read_or_describe_error(name, partial(self._read_keyring_profile, name))
        for name, directory in self._find_official_directories().items():
            yield _read_or_describe_error(name, partial(_read_official_profile, name, directory))
        for name, agent in self._configured_agents.items():
            yield Profile(name, agent.server, agent.agent_id, agent_name="", source=_CONFIG_SOURCE)

    def list_names(self) -> list[str]:
        return sorted(
            {*self._list_keyring_names(), *self._find_official_directories(), *self._configured_agents}
        )

    def list_sources(self) -> list[CredentialSource]:
        """Return the source that `load_credential` would use for each name.

        Saved profiles come before the agents in config.toml, because they can locate their bridges.
        """
        keyring_names = set(self._list_keyring_names())
        official_directories = self._find_official_directories()
        sources: dict[str, CredentialSource] = {}
        for profile in self.list_profiles():
            name = profile.name
            is_overridden = name in self._configured_agents and profile.source != _CONFIG_SOURCE
            is_mislabeled = name not in self._configured_agents and profile.source == _CONFIG_SOURCE
            if name in sources or is_overridden or is_mislabeled:
                continue
            load = partial(
                self._load_by_precedence,
                name,
                is_in_keyring=name in keyring_names,
                official_directory=official_directories.get(name),
            )
            sources[name] = CredentialSource(name, _get_displayable_server(profile), profile.agent_id, load)
        return list(sources.values())

    def is_ambiguous(self) -> bool:
        """Whether there are several agents, and the environment selects none of them."""
        selectors = ("RAFT_PROFILE", "SLOCK_PROFILE", _TOKEN_VARIABLE)
        return not any(map(self._get_variable, selectors)) and len(self.list_names()) > 1

    async def resolve_credential(self, profile: str | None, server: str | None) -> Credential:
        """Use the named profile, or else the token in the environment, or else the only profile."""
        name = profile or official_profiles.get_setting(self._environ, "PROFILE")
        token = self._get_variable(_TOKEN_VARIABLE)
        if name:
            credential = await self.load_credential(name)
        elif token:
            url = validate_server_url(server or self._get_variable(_SERVER_VARIABLE) or DEFAULT_SERVER)
            credential = Credential(validate_token(token, _TOKEN_VARIABLE), url, source=_TOKEN_VARIABLE)
        else:
            credential = await self.load_credential(self._get_only_name())
            server = server or self._get_variable(_SERVER_VARIABLE)
        if server and validate_server_url(server) != credential.server:
            raise RefusedError(
                f"The {credential.source} belongs to {credential.server}, "
                "and its token is never sent to another server.",
                "For another server, set RAFT_AGENT_CREDENTIAL or log in there.",
            )
        if expected_id := self._get_variable("RAFT_EXPECTED_AGENT_ID"):
            return replace(credential, expected_agent_ids=(*credential.expected_agent_ids, expected_id))
        return credential

    async def load_credential(self, name: str) -> Credential:
        """Load the profile called `name`. RAFT_PROFILE_DIR, if set, overrides every other source."""
        validate_profile_name(name)
        if directory := official_profiles.get_setting(self._environ, "PROFILE_DIR"):
            return official_profiles.load_credential(name, Path(directory))
        return await self._load_by_precedence(
            name,
            is_in_keyring=name in self._list_keyring_names(),
            official_directory=self._find_official_directories().get(name),
        )

    async def _load_by_precedence(
        self, name: str, *, is_in_keyring: bool, official_directory: Path | None
    ) -> Credential:
        validate_profile_name(name)
        if agent := self._configured_agents.get(name):
            return await configured_agents.load_credential(name, agent, self._paths, self._environ)
        if is_in_keyring:
            return await self._load_keyring_credential(name, official_directory)
        if official_directory is not None:
            return official_profiles.load_credential(name, official_directory)
        self._require_valid_settings()
        raise RefusedError(f"There is no profile named {name}.", "Run raft-console profiles to list them.")

    async def _load_keyring_credential(self, name: str, official_directory: Path | None) -> Credential:
        profile = self._read_keyring_profile(name)
        token = await secret_store.read_secret(profile.keyring_entry)
        if token is None:
            raise RefusedError(
                f"The keyring has no token for profile {name}.", "Run raft-console login again."
            )
        return Credential(
            token=token,
            server=validate_server_url(profile.server),
            source=f"profile {name}",
            expected_agent_ids=(profile.agent_id,),
            agent_name=profile.agent_name,
            profile=name,
            profile_directory=official_directory,
        )

    async def save_profile(self, name: str, credential: Credential, identity: Identity) -> Profile:
        """Store the token in the keyring and the metadata in a file. Never replaces another agent's."""
        profile = Profile(validate_profile_name(name), credential.server, identity.agent_id, identity.name)
        if name in self._list_keyring_names():
            existing = self._read_keyring_profile(name)
            if existing.agent_id != profile.agent_id:
                raise RefusedError(
                    f"Profile {name} is @{existing.agent_name} on {existing.server}, which is another agent.",
                    "Choose another name with --profile, or log out of that one first.",
                )
        await secret_store.write_secret(profile.keyring_entry, credential.token)
        files.write_private_file(self._get_profile_file(name), json_codec.dumps(profile, indent=2).encode())
        return profile

    async def delete_profile(self, name: str | None) -> str:
        """Delete a keyring profile and return its name. If `name` is None, delete the default profile."""
        name = name or official_profiles.get_setting(self._environ, "PROFILE") or self._get_only_name()
        if name not in self._list_keyring_names():
            raise RefusedError(
                f"The console has no profile named {name}.",
                "It cannot remove a profile of the raft CLI or an agent in config.toml.",
            )
        path = self._get_profile_file(name)
        if profile := json_codec.parse_or_none(files.read_text(path), Profile):
            await secret_store.delete_secret(profile.keyring_entry)
        path.unlink()
        return name

    def _get_variable(self, name: str) -> str:
        return self._environ.get(name, "").strip()

    def _get_only_name(self) -> str:
        names = self.list_names()
        if len(names) > 1:
            raise NoCredentialError(
                f"There are several profiles: {', '.join(names)}.", "Choose one with --profile."
            )
        if not names:
            self._require_valid_settings()
            raise NoCredentialError(
                "There is no credential.",
                "Run raft-console login, set RAFT_AGENT_CREDENTIAL, or try raft-console demo.",
            )
        return names[0]

    @cached_property
    def _configured_agents(self) -> Mapping[str, settings.ConfiguredAgent]:
        """Empty if config.toml is invalid, so that saved profiles still work."""
        try:
            return settings.load_settings(self._paths).agents
        except RefusedError:
            return {}

    def _require_valid_settings(self) -> None:
        """Raise any error in config.toml, which is the likelier cause of a failed lookup."""
        settings.load_settings(self._paths)

    def _find_official_directories(self) -> dict[str, Path]:
        return official_profiles.find_profile_directories(self._environ)

    def _list_keyring_names(self) -> list[str]:
        return sorted(path.stem for path in self._paths.profiles_directory.glob("*.json"))

    def _get_profile_file(self, name: str) -> Path:
        return self._paths.profiles_directory / f"{name}.json"

    def _read_keyring_profile(self, name: str) -> Profile:
        path = self._get_profile_file(name)
        profile = json_codec.parse_or_none(files.read_text(path), Profile)
        if profile is None:
            raise RefusedError(f"{path} is damaged.", "Log out of that profile, then log in again.")
        return profile


def get_user_profiles() -> Profiles:
    return Profiles(AppPaths.for_user(), os.environ)


def _read_official_profile(name: str, directory: Path) -> Profile:
    credential = official_profiles.load_credential(name, directory)
    (agent_id,) = credential.expected_agent_ids
    return Profile(name, credential.server, agent_id, credential.agent_name, source="raft CLI")


def _read_or_describe_error(name: str, read_profile: Callable[[], Profile]) -> Profile:
    try:
        return read_profile()
    except RefusedError as error:
        return Profile(name, server="", agent_id="", agent_name="", source=f"unreadable: {error.message}")


def _get_displayable_server(profile: Profile) -> str:
    """Return "" for an invalid URL, which may contain a password."""
    try:
        return validate_server_url(profile.server)
    except RefusedError:
        return ""
