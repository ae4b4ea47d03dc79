"""The `raft-console` entry point: the table of commands, and the conversion of errors to exit codes."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

import click

from raft_console.cli import options
from raft_console.cli.lazy_group import LazyCommand, LazyGroup
from raft_console.errors import ConsoleError, RefusedError
from raft_console.system.environment_secrets import register_environment_secrets
from raft_console.text import sanitize_lines
lazy from raft_console.cli import dashboard, terminal
lazy from raft_console.cli.commands import (
    account,
    agent,
    answers,
    check,
    demo,
    dev,
    doctor,
    export,
    fleet,
    hints,
    inbox,
    monitor,
    presence,
    replay,
    sandbox,
    status,
    tap,
    trace,
    traffic,
    webhook,
)

# Imports and frames allocate many objects and few cycles. At the default of 2,000, collection takes a tenth
# of the time to the first frame.
_GC_THRESHOLD_ALLOCATIONS = 50_000

_COMMANDS = frozendict(
    agent=LazyCommand(lambda: agent.agent, "Run the sample always-on agent."),
    answers=LazyCommand(lambda: answers.answers, "List what the agent was asked, and whether it answered."),
    check=LazyCommand(
        lambda: check.check, "Run your agent through faults, and report mail that it mishandles."
    ),
    demo=LazyCommand(lambda: demo.demo, "Try the dashboard on a local stand-in for Raft. Needs no account."),
    dev=LazyCommand(lambda: dev.dev, "Run your agent on a local Raft, with a chat and every call explained."),
    doctor=LazyCommand(lambda: doctor.doctor, "Say why the agent is not answering."),
    export=LazyCommand(lambda: export.export, "Write the console's history as JSON Lines, with no secrets."),
    fleet=LazyCommand(lambda: fleet.fleet, "Show all of your agents in one table, worst first."),
    hints=LazyCommand(lambda: hints.hints, "Show the hints with which Raft announces unread mail."),
    inbox=LazyCommand(lambda: inbox.inbox, "Read, acknowledge and answer the agent's mail."),
    login=LazyCommand(lambda: account.login, "Verify an agent's token, and save it in the system keyring."),
    logout=LazyCommand(lambda: account.logout, "Remove an agent's saved token."),
    monitor=LazyCommand(
        lambda: monitor.monitor, "Watch all of your agents with no screen, and alert when one breaks."
    ),
    presence=LazyCommand(lambda: presence.presence, "Predict the online status that teammates would see."),
    profiles=LazyCommand(
        lambda: account.list_profiles, "List the agents that are set up here or in Raft's own CLI."
    ),
    replay=LazyCommand(lambda: replay.replay, "Play an export in the dashboard."),
    sandbox=LazyCommand(lambda: sandbox.sandbox, "Run a local stand-in for Raft, for any client."),
    status=LazyCommand(lambda: status.status, "Check or send reports of what the agent is doing."),
    tap=LazyCommand(lambda: tap.tap, "Relay an agent's calls to Raft, and record them."),
    trace=LazyCommand(lambda: trace.trace, "Follow one message from posted to answered."),
    traffic=LazyCommand(lambda: traffic.traffic, "Show the calls that the tap recorded, in plain words."),
    webhook=LazyCommand(lambda: webhook.webhook, "Manage the agent's webhook, and test a receiver."),
    whoami=LazyCommand(lambda: account.whoami, "Show which agent the token belongs to."),
)


@contextmanager
def _sanitize_usage_errors() -> Iterator[None]:
    """Mask secrets in usage errors: click quotes an invalid argument, which may be a token."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        raise click.UsageError("\n".join(sanitize_lines(error.format_message())), error.ctx) from None


class _RootGroup(LazyGroup):
    """The top-level group. It prints an expected error as a message, and exits with that error's code."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _sanitize_usage_errors():
            return super().parse_args(ctx, args)

    @override
    def invoke(self, ctx: click.Context) -> None:
        try:
            with _sanitize_usage_errors():
                super().invoke(ctx)
        except ConsoleError as error:
            terminal.print_stderr(str(error))
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            # click handles this by exiting with no message.
            raise
        except OSError as error:
            terminal.print_stderr(f"{error.strerror or error}: {error.filename or 'the output'}.")
            ctx.exit(RefusedError.exit_code)


@click.group(
    cls=_RootGroup,
    lazy_commands=_COMMANDS,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 fine, 1 problem found, 2 usage or refused, 3 token rejected, 4 unreachable.",
)
@options.add_credential_options
@options.local_option
@options.debug_option
@click.version_option(package_name="raft-console", prog_name="raft-console")
@click.pass_context
def root(context: click.Context, local: bool) -> None:
    """The operator's terminal for Raft external agents.

    With no command it opens the dashboard, which watches your agent and takes none of its mail. To try it
    with no account, run `raft-console demo`.
    """
    if context.invoked_subcommand is None:
        next_command_name = dashboard.open_dashboard(local)
        if next_command_name == "demo":
            context.invoke(demo.demo)
    elif local:
        raise click.UsageError("--local goes after the command, for those that take it.")


def _configure_output_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A pipe is always UTF-8. With UTF-8 mode off, Windows would use a code page, which cannot
            # encode most message text.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def main() -> None:
    gc.set_threshold(_GC_THRESHOLD_ALLOCATIONS)
    register_environment_secrets(os.environ)
    _configure_output_streams()
    root(prog_name="raft-console")
