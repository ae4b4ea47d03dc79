"""The menu that replaces the dashboard when it has no usable credential."""

from collections.abc import Sequence

from raft_console.credentials.credential import validate_server_url, validate_token
from raft_console.credentials.profiles import NoCredentialError
from raft_console.errors import ConsoleError
from raft_console.ui import dialogs
from raft_console.ui.base import BaseConsole
from raft_console.ui.dialogs import FormField, Option

_GREETING = "Watch a Raft agent without harming it, find out why it is silent, and triage its inbox by hand."
_LOGIN_NOTE = (
    "The token is verified, then kept in the system keyring. An empty profile takes the agent's name."
)
# The key of a profile's option is this prefix and the profile's name.
_PROFILE_PREFIX = "profile "


async def show_welcome_screen(console: BaseConsole, connect_error: ConsoleError) -> None:
    """Connect to the profile that the user chooses or logs in to, or else exit with the chosen key."""
    dashboard = console.screen_stack[0]
    dashboard.add_class("-absent")
    note = _GREETING if isinstance(connect_error, NoCredentialError) else str(connect_error)
    key = await _pick_option(console, note)
    if key and key.startswith(_PROFILE_PREFIX):
        dashboard.remove_class("-absent")
        console.connect_profile(key.removeprefix(_PROFILE_PREFIX))
    else:
        console.exit(key)


async def _pick_option(console: BaseConsole, note: str) -> str | None:
    """Return the chosen key. A login returns the new profile's key, or shows the menu again if it fails."""
    options = {
        _PROFILE_PREFIX + name: Option(f"Watch profile {name}", "takes none of its mail")
        for name in console.setup.list_profiles()
    }
    options["demo"] = Option("Try the demo", "offline, with no account")
    options["login"] = Option("Log in to a real agent", "with its sk_agent_ token")
    options["quit"] = Option("Quit")
    while True:
        key = await dialogs.pick_option(console, "Welcome to raft-console", options, note=note)
        if key != "login":
            return key
        try:
            if profile := await _log_in(console):
                return _PROFILE_PREFIX + profile
        except ConsoleError as error:
            note = str(error)


async def _log_in(console: BaseConsole) -> str | None:
    """Return the name of the saved profile, or None if the form was cancelled."""
    fields = [
        FormField("server", console.setup.get_default_server()),
        FormField("token"),
        FormField("profile"),
    ]
    values = await dialogs.prompt_fields(console, "Log in", fields, _LOGIN_NOTE, _validate_login)
    if values is None or console.setup.log_in is None:
        return None
    server, token, profile = values
    return await console.setup.log_in(server, token, profile)


def _validate_login(values: Sequence[str]) -> str:
    server, token, _ = values
    validate_server_url(server)
    validate_token(token, "That")
    return ""
