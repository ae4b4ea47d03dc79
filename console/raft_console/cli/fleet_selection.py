"""Selects the agents that `fleet`, `monitor` and `doctor --all` cover, and creates their poller."""

import os
from collections.abc import Sequence

import click

from raft_console.cli import options
from raft_console.settings import Settings
from raft_console.system.paths import AppPaths
lazy from raft_console.cli import terminal
lazy from raft_console.credentials.profiles import CredentialSource, Profiles
lazy from raft_console.fleet import profile_selection
lazy from raft_console.fleet.poller import FleetPoller

DEFAULT_POLL_INTERVAL_SECONDS = 60


def select_credential_sources(paths: AppPaths, name_patterns: Sequence[str]) -> list[CredentialSource]:
    """Return the source of each agent that matches `name_patterns`, or of all agents if it is empty."""
    if options.get_shared_options().selects_agent:
        raise click.UsageError("--profile and --server name one agent. To choose among all, use --only.")
    return profile_selection.select_sources(Profiles(paths, os.environ), name_patterns)


def create_fleet_poller(
    name_patterns: Sequence[str],
    settings: Settings,
    *,
    interval_seconds: float = DEFAULT_POLL_INTERVAL_SECONDS,
    local: bool = False,
    prefers_tap: bool = False,
) -> FleetPoller:
    """Create a poller that reports on stderr when two profiles belong to the same agent."""
    paths = AppPaths.for_user()
    sources = select_credential_sources(paths, name_patterns)
    poller = FleetPoller(
        sources, paths, settings, interval_seconds=interval_seconds, local=local, prefers_tap=prefers_tap
    )
    poller.merged.subscribe(_print_duplicate_profile)
    return poller


def _print_duplicate_profile(profile_names: tuple[str, str]) -> None:
    duplicate_name, retained_name = profile_names
    terminal.print_stderr(f"{duplicate_name} is the same agent as {retained_name}.")
