"""The `inbox` group. Its commands are in the `inbox_*` modules."""

import click

from raft_console.cli.commands.inbox_batch import acknowledge, pull
from raft_console.cli.commands.inbox_done import done
from raft_console.cli.commands.inbox_listing import list_cleared, list_unread, peek
from raft_console.cli.commands.inbox_reply import reply


@click.group(commands=[list_unread, peek, pull, acknowledge, done, list_cleared, reply])
def inbox() -> None:
    """Read, acknowledge and answer the agent's mail."""
