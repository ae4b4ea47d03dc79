"""`fleet`: opens the dashboard on the table of all agents."""

import click

from raft_console.cli import fleet_selection, options
from raft_console.settings import load_settings
from raft_console.system.paths import AppPaths
lazy from raft_console.cli import dashboard


@click.command()
@options.only_option
def fleet(name_patterns: tuple[str, ...]) -> None:
    """Show every configured agent in one table, worst first. Enter opens one. It takes no mail from them."""
    paths = AppPaths.for_user()
    # Validate the settings and the patterns before the dashboard starts, so that an error stays on screen.
    load_settings(paths)
    fleet_selection.select_credential_sources(paths, name_patterns)
    dashboard.run_dashboard(dashboard.build_fleet_setup(paths, name_patterns))
