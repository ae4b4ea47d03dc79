"""`login`, `logout`, `profiles` and `whoami`: manage saved tokens, and identify the agent of a token."""

import asyncio
import os
from pathlib import Path

import click

from raft_console.cli import options, runner
from raft_console.cli.authentication import get_login_server, log_in
from raft_console.credentials import secret_store
from raft_console.credentials.credential import validate_server_url
from raft_console.session import Session
from raft_console.system import files
lazy from raft_console.cli import terminal
lazy from raft_console.credentials.profiles import get_user_profiles


@click.command()
@options.add_credential_options
@options.json_option
def login(as_json: bool) -> None:
    """Verify a token and keep it in the keyring.

    The token is read from a hidden prompt or from stdin, never from an argument. The profile is named after
    the agent unless --profile names it.
    """
    shared_options = options.get_shared_options()
    server = validate_server_url(get_login_server(shared_options.server))
    profile_name = shared_options.profile or os.environ.get("RAFT_PROFILE", "").strip()
    token = _read_token(server)

    async def save_profile() -> None:
        profile = await log_in(server, token, profile_name)
        line = f"Saved profile {profile.name}: @{profile.agent_name} on {profile.server}."
        terminal.print_result(as_json, profile, [line])

    runner.run_command(save_profile())


def _read_token(server: str) -> str:
    if not terminal.is_interactive():
        return files.read_text(Path("-"))
    # Fail before the prompt, so that the user does not fetch a token that cannot be saved.
    asyncio.run(secret_store.require_keyring())
    token: str = click.prompt(f"Agent token for {server}", hide_input=True, err=True)
    return token


@click.command()
@options.add_credential_options
@options.json_option
def logout(as_json: bool) -> None:
    """Remove a profile from the keyring. The token is not revoked."""

    async def delete_profile() -> None:
        profile_name = await get_user_profiles().delete_profile(options.get_shared_options().profile)
        line = f"Removed profile {profile_name}. Its token is not revoked."
        terminal.print_result(as_json, {"removed": profile_name}, [line])

    runner.run_command(delete_profile())


@click.command("profiles")
@options.json_option
def list_profiles(as_json: bool) -> None:
    """List the agents that --profile can name: saved here, in config.toml or by the raft CLI."""
    user_profiles = get_user_profiles()
    profiles = user_profiles.list_profiles()
    rows = [
        (profile.name, f"@{profile.agent_name}" if profile.agent_name else "", profile.server, profile.source)
        for profile in profiles
    ]
    lines = terminal.format_table(rows) or [f"No profiles. {user_profiles.setup_advice}"]
    terminal.print_result(as_json, {"profiles": profiles}, lines)


@click.command()
@options.json_option
@runner.pass_session(confirm_identity=False)
async def whoami(session: Session, as_json: bool) -> None:
    """Show which agent the token belongs to."""
    reply = await session.api.get_whoami()
    identity = reply.value
    rows = [
        ("agent", f"@{identity.agent_name} ({identity.agent_id})"),
        ("server", session.state.server),
        ("scopes", " ".join(identity.scopes)),
        ("from", session.state.credential_source),
    ]
    terminal.print_result(as_json, reply.raw, terminal.format_table(rows))
