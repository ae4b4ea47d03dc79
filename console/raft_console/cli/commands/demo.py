"""`demo`: opens the dashboard on a sandbox with one sample agent, or with a fleet of them."""

import click

from raft_console.cli import options
from raft_console.system.paths import AppPaths
lazy from raft_console.cli import dashboard
lazy from raft_console.demo.fleet_demo import DemoFleet
lazy from raft_console.demo.setup import DemoSetup


@click.command()
@click.option(
    "--tour", is_flag=True, help="Step through how Raft and an agent work together, in about four minutes."
)
@click.option("--fleet", is_flag=True, help="Show a team of agents, with a few things wrong.")
@options.rules_option
def demo(tour: bool, fleet: bool, rules_preset: str) -> None:
    """Open the dashboard on a local stand-in for Raft, with a sample agent. Offline, with no account."""
    if tour and fleet:
        raise click.UsageError("The tour is of one agent. Pass --tour or --fleet.")
    paths = AppPaths.for_user()
    if fleet:
        dashboard.run_dashboard(DemoFleet(paths, rules_preset).setup)
    else:
        dashboard.run_dashboard(DemoSetup(paths, rules_preset, with_tour=tour).setup)
