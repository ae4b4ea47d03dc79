"""`dev`: runs the user's agent against a sandbox, under the dashboard."""

import click

from raft_console.cli import options
from raft_console.dev.setup import DevSetup
from raft_console.system.paths import AppPaths
lazy from raft_console.cli import dashboard


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--reload", "should_reload", is_flag=True, help="Restart the agent when a source file changes.")
@options.rules_option
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
def dev(should_reload: bool, rules_preset: str, command: tuple[str, ...]) -> None:
    """Run your agent on a sandbox, with the dashboard, a chat and its output. Offline, with no account.

    COMMAND can be in any language. It finds the sandbox in RAFT_SERVER_URL and RAFT_AGENT_CREDENTIAL, and
    never sees your real credential. Press m to write to it.
    """
    if not command:
        raise click.UsageError("Name the agent's command, as in: raft-console dev -- python agent.py")
    dev_setup = DevSetup(AppPaths.for_user(), command, rules_preset, should_reload=should_reload)
    dashboard.run_dashboard(dev_setup.setup)
