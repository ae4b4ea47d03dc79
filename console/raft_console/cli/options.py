"""The click options and parameter types that several commands use."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import click

lazy from raft_console.credentials import profiles

FILE_OR_DASH = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
PORT = click.IntRange(0, 65_535)


class NumberRange(click.FloatRange):
    """A `click.FloatRange` that also rejects NaN, which passes click's range check."""

    name = "number"

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("it is not a number.", param, ctx)
        return number


class SharedOptions:
    """The values of the options that are accepted both before and after the command's name."""

    def __init__(self) -> None:
        self.profile: str | None = None
        self.server: str | None = None
        self.debug = False

    @property
    def selects_agent(self) -> bool:
        return bool(self.profile or self.server)


def get_shared_options() -> SharedOptions:
    """Return the shared options of the running command."""
    return _ensure_shared_options(click.get_current_context())


def _ensure_shared_options(context: click.Context) -> SharedOptions:
    return context.find_root().ensure_object(SharedOptions)


# click calls each of these once for the group and once for the command, even if the option is absent there.
def _store_profile(context: click.Context, parameter: click.Parameter, profile: str | None) -> None:
    if profile is not None:
        _ensure_shared_options(context).profile = profile


def _store_server(context: click.Context, parameter: click.Parameter, server: str | None) -> None:
    if server is not None:
        _ensure_shared_options(context).server = server


def _store_debug(context: click.Context, parameter: click.Parameter, debug: bool) -> None:
    if debug:
        _ensure_shared_options(context).debug = True


def _complete_profile_name(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    names = profiles.get_user_profiles().list_names()
    return [name for name in names if name.startswith(prefix) and name.isprintable()]


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON on stdout, and all else on stderr."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
local_option = click.option("--local", is_flag=True, help="Make no calls to Raft; read only local files.")
port_option = click.option("--port", type=PORT, default=0, help="The port. By default, any free one.")
answer_within_option = click.option(
    "--answer-within",
    "answer_within_seconds",
    type=click.IntRange(1),
    metavar="SECONDS",
    help="A DM, mention or task is overdue after this long with no answer. [default: 600]",
)
only_option = click.option(
    "--only",
    "name_patterns",
    multiple=True,
    metavar="PATTERN",
    help="Only agents whose name matches, such as 'ops-*'. Can be repeated.",
)
rules_option = click.option(
    "--rules",
    "rules_preset",
    type=click.Choice(["published", "source"]),
    default="published",
    show_default=True,
    help="Where Raft's documentation and its source code differ, which to follow.",
)
debug_option = click.option(
    "--debug",
    is_flag=True,
    expose_value=False,
    callback=_store_debug,
    help="Log each request and its outcome on stderr, with secrets masked. The dashboard logs to a file.",
)
_profile_option = click.option(
    "--profile",
    metavar="NAME",
    expose_value=False,
    callback=_store_profile,
    shell_complete=_complete_profile_name,
    help="The agent to use. raft-console profiles lists the names.",
)
_server_option = click.option(
    "--server",
    metavar="URL",
    expose_value=False,
    callback=_store_server,
    help="The Raft server that the token is for.",
)


def add_credential_options[F: Callable[..., Any]](command: F) -> F:
    """Add `--profile` and `--server`. The command reads their values from `get_shared_options`."""
    return _profile_option(_server_option(command))
