"""The `webhook` group. Its commands are in the `webhook_*` modules."""

import click

from raft_console.cli.commands.webhook_notices import listen, send, verify
from raft_console.cli.commands.webhook_registration import register, status, unregister


@click.group(commands=[status, register, unregister, listen, send, verify])
def webhook() -> None:
    """Manage the agent's webhook, and test a receiver.

    Raft POSTs a signed notice to the webhook when mail comes. The signing secret comes from
    RAFT_WEBHOOK_SECRET or the keyring, never from an argument.
    """
