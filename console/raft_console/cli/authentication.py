"""Verifies and saves a token, for `login` and for the dashboard's welcome screen."""

import os

from raft_console.client.api import Api
from raft_console.client.connection import Connection
from raft_console.credentials.credential import (
    DEFAULT_SERVER,
    Credential,
    validate_server_url,
    validate_token,
)
from raft_console.credentials.profiles import Profile
from raft_console.system.clock import Clock
lazy from raft_console.credentials import profiles


def get_login_server(server_option: str | None) -> str:
    """Return the value of `--server`, else `RAFT_SERVER_URL`, else the default server."""
    return server_option or os.environ.get("RAFT_SERVER_URL", "").strip() or DEFAULT_SERVER


async def log_in(server: str, token: str, profile_name: str | None) -> Profile:
    """Verify `token` with `server` and save it. `profile_name` defaults to the agent's name."""
    credential = Credential(validate_token(token, "That"), validate_server_url(server), "login")
    connection = Connection(credential, Clock())
    try:
        identity = await Api(connection).confirm_identity()
    finally:
        await connection.close()
    user_profiles = profiles.get_user_profiles()
    return await user_profiles.save_profile(profile_name or identity.name, credential, identity)
