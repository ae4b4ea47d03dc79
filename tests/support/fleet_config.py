"""Adds a sandbox's agents to config.toml, and polls them as a fleet."""

import os

import tomli_w

from raft_console.credentials.profiles import Profiles
from raft_console.fleet import profile_selection
from raft_console.fleet.poller import FleetPoller
from raft_console.protocol.activity import Activity
from raft_console.settings import Settings


def get_tokens(sandbox, prefix=""):
    return {prefix + mailbox.agent.name: mailbox.agent.key.token.reveal() for mailbox in sandbox.mailboxes}


def configure_agents(paths, url, tokens):
    """Add the agents, each with its token in a file."""
    paths.config_directory.mkdir(parents=True, exist_ok=True)
    for name, token in tokens.items():
        (paths.config_directory / f"{name}.token").write_text(token)
    add_agents(paths, {name: {"server": url, "token_file": f"{name}.token"} for name in tokens})


def add_agents(paths, agents):
    paths.config_directory.mkdir(parents=True, exist_ok=True)
    with paths.settings_file.open("a") as file:
        file.write(tomli_w.dumps({"agents": agents}))


def create_fleet_poller(paths, **options):
    sources = profile_selection.select_sources(Profiles(paths, os.environ), ())
    return FleetPoller(sources, paths, Settings(), **options)


def set_agent_status(sandbox, name, state):
    activity = Activity(state, applied_at=sandbox.clock.now(), reports_status=True)
    sandbox.workspace.mailboxes[name].agent.activity = activity
