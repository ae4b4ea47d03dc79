"""Selects the profiles that make up the fleet."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from raft_console.credentials.profiles import CredentialSource, NoCredentialError, Profiles
from raft_console.errors import RefusedError


def select_sources(profiles: Profiles, patterns: Sequence[str]) -> list[CredentialSource]:
    """Return the sources whose names match any of the glob `patterns`, or all if there is no pattern.

    If several sources have the same agent id, only the first is returned.
    """
    sources = profiles.list_sources()
    if not sources:
        raise NoCredentialError(
            "No agent is configured.",
            f"{profiles.setup_advice} To try it offline: raft-console demo --fleet.",
        )
    for pattern in patterns:
        if not any(fnmatchcase(source.name, pattern) for source in sources):
            raise RefusedError(f"No agent's name matches “{pattern}”.", "raft-console profiles lists them.")
    first_source_by_agent: dict[tuple[str, str], CredentialSource] = {}
    for source in sources:
        if not patterns or any(fnmatchcase(source.name, pattern) for pattern in patterns):
            agent_key = ("id", source.agent_id) if source.agent_id else ("name", source.name)
            first_source_by_agent.setdefault(agent_key, source)
    return list(first_source_by_agent.values())
