"""Builds the dashboard's setup and runs it. The network stack is imported only after the first frame."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import click

from raft_console.cli import options
from raft_console.errors import RefusedError
from raft_console.secret import WEBHOOK_SECRET_VARIABLE
from raft_console.settings import load_settings
from raft_console.system import files
from raft_console.system.paths import AppPaths
from raft_console.ui.app import ConsoleApp
from raft_console.ui.setup import DashboardSetup
lazy from raft_console.cli import authentication, terminal
lazy from raft_console.credentials.profiles import Profiles
lazy from raft_console.fleet import profile_selection
lazy from raft_console.fleet.poller import FleetPoller
lazy from raft_console.sample_agent import store_view
lazy from raft_console.session import Session
lazy from raft_console.system import debug_log

_FLEET_POLL_INTERVAL_SECONDS = 30
# These describe the agent that the console was started for, and must not be applied to another agent.
_AGENT_SPECIFIC_VARIABLES = (
    "RAFT_PROFILE_DIR",
    "SLOCK_PROFILE_DIR",
    WEBHOOK_SECRET_VARIABLE,
    "RAFT_AGENT_BRIDGE_STATE_DIR",
)


def open_dashboard(local: bool) -> str | None:
    """Run the dashboard for `raft-console` with no command. Return what `run_dashboard` returns.

    It starts on the fleet table if neither the options nor the environment select a single agent.
    """
    paths = AppPaths.for_user()
    shared_options = options.get_shared_options()
    if local or shared_options.selects_agent:
        setup = build_live_setup(paths, shared_options.profile, shared_options.server, local)
    else:
        setup = build_fleet_setup(paths)
        setup.should_open_fleet = lambda: Profiles(paths, os.environ).is_ambiguous()
    return run_dashboard(setup)


def run_dashboard(setup: DashboardSetup) -> str | None:
    """Run the dashboard until it exits. Return "demo" if the user chose the demo on the welcome screen."""
    if not (terminal.is_interactive() and terminal.is_stdout_terminal()):
        raise RefusedError(
            "The dashboard needs a terminal.",
            "In a script, use raft-console doctor, hints --follow, inbox list or sandbox, each with --json.",
        )
    app = ConsoleApp(setup)
    context = click.get_current_context()
    if options.get_shared_options().debug:
        _start_debug_log(context, setup.paths.debug_log_file)
    result = app.run()
    if app.exit_warning:
        terminal.print_stderr(app.exit_warning)
    if app.return_code:
        context.exit(app.return_code)
    return result


def _start_debug_log(context: click.Context, log_path: Path) -> None:
    """Log to `log_path` until `context` closes, because the dashboard occupies the terminal."""
    files.write_private_file(log_path, b"")
    log_file = context.with_resource(log_path.open("a", buffering=1))
    debug_log.configure_logging(log_file.write, debug=True)
    context.call_on_close(lambda: terminal.print_stderr(f"The log is in {log_path}."))


def build_live_setup(
    paths: AppPaths, profile: str | None, server: str | None, local: bool = False
) -> DashboardSetup:
    """Build a setup that connects to the agent that `profile`, `server` and the environment select."""
    settings = load_settings(paths)

    @asynccontextmanager
    async def open_session(switched_profile: str | None) -> AsyncIterator[Session]:
        nonlocal local
        if switched_profile:
            environ = _copy_agent_independent_environment()
            credential = await Profiles(paths, environ).load_credential(switched_profile)
        else:
            environ = dict(os.environ)
            credential = await Profiles(paths, environ).resolve_credential(profile, server)
        session = Session(credential, paths, settings, environ=environ, local=local)
        # --local applies to the first session, however its agent was chosen. Later ones start in Watch.
        local = False
        async with aclosing(session):
            yield session

    return DashboardSetup(
        paths,
        settings,
        open_session,
        list_profiles=lambda: Profiles(paths, os.environ).list_names(),
        log_in=_log_in,
        get_default_server=lambda: authentication.get_login_server(server),
        create_agent_view=lambda session: store_view.create_store_view(
            session.paths, session.state, session.clock
        ),
    )


def _copy_agent_independent_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _AGENT_SPECIFIC_VARIABLES}


async def _log_in(server: str, token: str, profile_name: str) -> str:
    """Verify and save `token`. Return the name of the saved profile."""
    profile = await authentication.log_in(server, token, profile_name.strip())
    return profile.name


def build_fleet_setup(paths: AppPaths, name_patterns: Sequence[str] = ()) -> DashboardSetup:
    """Build a live setup with a table of the agents that match `name_patterns`, or of all agents."""
    setup = build_live_setup(paths, None, None)

    @asynccontextmanager
    async def open_fleet_poller() -> AsyncIterator[FleetPoller]:
        sources = profile_selection.select_sources(Profiles(paths, os.environ), name_patterns)
        poller = FleetPoller(sources, paths, setup.settings, interval_seconds=_FLEET_POLL_INTERVAL_SECONDS)
        async with aclosing(poller):
            yield poller

    setup.open_fleet = open_fleet_poller
    return setup
