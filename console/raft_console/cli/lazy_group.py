"""A click group that imports a command's module only when that command is used."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, override

import click

from raft_console.cli import options


class LazyCommand(NamedTuple):
    """A command that a group can list without importing it."""

    # Returns the command from a module that was bound with `lazy import`, which triggers the import.
    load_command: Callable[[], click.Command]
    # The command's line in the group's help.
    summary: str


class LazyGroup(click.Group):
    """A group of `LazyCommand`s. It adds `--debug` to each command that it loads, and to its subcommands."""

    def __init__(self, *args: Any, lazy_commands: Mapping[str, LazyCommand], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lazy_commands = lazy_commands

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._lazy_commands)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self._lazy_commands and cmd_name not in self.commands:
            command = self._lazy_commands[cmd_name].load_command()
            _add_debug_option(command)
            self.add_command(command, cmd_name)
        return self.commands.get(cmd_name)

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(name, self._lazy_commands[name].summary) for name in self.list_commands(ctx)]
        with formatter.section("Commands"):
            formatter.write_dl(rows)


def _add_debug_option(command: click.Command) -> None:
    options.debug_option(command)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            options.debug_option(subcommand)
