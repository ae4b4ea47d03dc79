"""`webhook status`, `register` and `unregister`: read and change the agent's registration with Raft."""

import click

from raft_console.cli import options, runner, streams
from raft_console.diagnosis import push
from raft_console.protocol.json_codec import Json
from raft_console.secret import Secret
from raft_console.session import Session
lazy from raft_console.cli import terminal


@click.command()
@options.json_option
@runner.pass_session(confirm_identity=False)
async def status(session: Session, as_json: bool) -> None:
    """Show the registration, and what Raft will do next."""
    reply = await session.watcher.webhook.fetch_registration()
    _print_registration(session, reply, as_json)


@click.command()
@click.argument("url")
@options.yes_option
@options.json_option
@runner.pass_session()
async def register(session: Session, url: str, yes: bool, as_json: bool) -> None:
    """Register URL, replacing the agent's one webhook.

    Without RAFT_WEBHOOK_SECRET or a secret in the keyring, one is generated. It goes into the keyring,
    or where there is none, is shown once on stderr.
    """
    url = session.registrar.validate_url(url)
    session.mode_control.allow_writes()
    await session.watcher.webhook.fetch_registration()
    consequence = push.describe_registration_change(session.state.registration, url)
    terminal.confirm_action(yes, session.state.agent_label, consequence)
    secret = await _load_or_generate_secret(session)
    reply = await session.registrar.register_webhook(url, secret)
    _print_registration(session, reply, as_json)


@click.command()
@options.yes_option
@options.json_option
@runner.pass_session()
async def unregister(session: Session, yes: bool, as_json: bool) -> None:
    """Remove the agent's webhook."""
    session.mode_control.allow_writes()
    reply = await session.watcher.webhook.fetch_registration()
    if reply["registered"]:
        consequence = push.describe_registration_change(session.state.registration, None)
        terminal.confirm_action(yes, session.state.agent_label, consequence)
        reply = await session.registrar.unregister_webhook()
    _print_registration(session, reply, as_json)


async def _load_or_generate_secret(session: Session) -> Secret:
    current_secret = await session.signing_secret.load_current_secret()
    if current_secret is not None:
        return current_secret
    secret, is_in_keyring = await session.registrar.generate_secret(_print_unsaved_secret)
    if is_in_keyring:
        terminal.print_stderr("A secret was generated, and is in the keyring under the service raft-console.")
    return secret


async def _print_unsaved_secret(secret: Secret) -> None:
    # Write to `streams` directly, because `terminal` would mask the secret.
    streams.write_stderr(f"There is no keyring, so here is the generated secret, once: {secret.reveal()}\n")


def _print_registration(session: Session, reply: Json, as_json: bool) -> None:
    """Print `reply` if `as_json`, and otherwise `session.state.registration` as a table."""
    registration = session.state.registration
    assert registration
    now = session.clock.now()
    rows = [
        ("push", push.describe_state(registration)),
        *push.describe_fields(registration, now),
        ("next", push.describe_next_step(registration, now, session.state.rules)),
    ]
    terminal.print_result(as_json, reply, terminal.format_table(rows))
