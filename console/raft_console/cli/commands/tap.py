"""`tap`: relays an agent's calls to Raft and records them, optionally starting the agent too."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import click

from raft_console.cli import options, runner, streams
from raft_console.cli.call_formatter import CallFormatter
from raft_console.cli.tap_secrets import KeyringSecretLoader
from raft_console.credentials.credential import Credential
from raft_console.errors import RefusedError
from raft_console.protocol import json_codec, urls
from raft_console.protocol.exchanges import Exchange
from raft_console.settings import load_settings
from raft_console.system.clock import Clock
from raft_console.system.paths import AppPaths
from raft_console.system.process.transparent import run_transparent
from raft_console.system.process.watchdog import open_guarded_tree
from raft_console.tap import child_environment
from raft_console.tap.recorder import TapRecorder
from raft_console.tap.relay import serve_relay
from raft_console.tap.upstream import Upstream
from raft_console.text import format_count
lazy from raft_console.cli import terminal

_DROP_REPORT_INTERVAL_SECONDS = 10


@click.command(context_settings={"allow_interspersed_args": False})
@options.port_option
@click.option("--quiet", "-q", is_flag=True, help="Record the calls without printing them.")
@options.json_option
@options.add_credential_options
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def tap(port: int, quiet: bool, as_json: bool, command: tuple[str, ...]) -> None:
    """Relay an agent's calls to Raft, unchanged, and record them.

    With a COMMAND, it starts that agent with its calls sent through the relay, passes signals on, and
    exits with the agent's code. Without one, it prints how to point an agent at the relay. The dashboard,
    doctor and traffic all read the recorded calls.
    """
    runner.run_command(_run_tap(port, quiet, as_json, command), until_stopped=not command, queue_output=True)


async def _run_tap(port: int, quiet: bool, as_json: bool, command: tuple[str, ...]) -> int:
    paths = AppPaths.for_user()
    shared_options = options.get_shared_options()
    server, credential = await child_environment.resolve_upstream(
        paths, os.environ, shared_options.profile, shared_options.server, command
    )
    upstream = Upstream(server)
    retention_days = load_settings(paths).journal_days
    child_environment.remove_stale_profile_copies(paths)

    formatter = CallFormatter(as_json)
    # Without --json, stdout belongs to the agent's process.
    write_output = streams.write_stderr if command and not as_json else streams.write_stdout

    def print_exchange(exchange: Exchange, record_name: str) -> None:
        if not quiet:
            for line in formatter.format_exchange(exchange, record_name):
                write_output(f"{line}\n")

    secret_loader = KeyringSecretLoader(paths, server)
    recorder = TapRecorder(
        paths, upstream.origin, credential, retention_days, print_exchange, secret_loader.load_secrets
    )
    with _supervise_recorder(recorder):
        async with serve_relay(upstream, recorder.record_call, Clock(), port) as relay_url:
            _require_distinct_addresses(relay_url, server)
            terminal.print_stderr(f"The tap at {relay_url} relays to {server}.")
            if as_json:
                terminal.print_lines(json_codec.dumps({"url": relay_url, "upstream": server}))
            if command:
                # The relay must outlive the agent, which still makes calls while it shuts down.
                return await _run_agent(command, relay_url, credential, paths, as_json)
            if not as_json:
                terminal.print_lines(*child_environment.format_setup_instructions(relay_url, credential))
            if not port:
                terminal.print_stderr(
                    f"To have this address again next time, pass --port {urlsplit(relay_url).port}."
                )
            # Nothing completes this future: a stop signal cancels the wait.
            return await asyncio.Future[int]()


def _require_distinct_addresses(relay_url: str, server: str) -> None:
    if urls.is_loopback(server) and urlsplit(server).port == urlsplit(relay_url).port:
        raise RefusedError(f"{server} is the tap's own address.", "Give Raft's URL with --server.")


async def _run_agent(
    command: tuple[str, ...], relay_url: str, credential: Credential | None, paths: AppPaths, as_json: bool
) -> int:
    """Run `command` with its calls directed to `relay_url`, and return its exit code."""
    async with open_guarded_tree() as process_tree:
        profile_copy_directory = child_environment.get_profile_copy_directory(paths)
        process_tree.delete_on_exit(profile_copy_directory)
        environ = child_environment.prepare_child_environment(
            relay_url, profile_copy_directory, os.environ, credential, command
        )
        return await run_transparent(process_tree, command, environ, stdout=sys.stderr if as_json else None)


@contextmanager
def _supervise_recorder(recorder: TapRecorder) -> Iterator[None]:
    """Periodically report the calls that `recorder` dropped. On exit, close it and report once more."""
    reporter = _DroppedCallReporter(recorder)
    with ExitStack() as stack:
        stack.callback(reporter.report_dropped_calls)
        stack.callback(recorder.close)
        report_task = asyncio.create_task(reporter.run())
        stack.callback(report_task.cancel)
        yield


class _DroppedCallReporter:
    """Reports the number of calls that were relayed but not recorded, whenever it has grown."""

    def __init__(self, recorder: TapRecorder) -> None:
        self._recorder = recorder
        self._reported_count = 0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_DROP_REPORT_INTERVAL_SECONDS)
            self.report_dropped_calls()

    def report_dropped_calls(self) -> None:
        dropped_count = self._recorder.dropped_count
        if dropped_count != self._reported_count:
            self._reported_count = dropped_count
            terminal.print_stderr(
                f"So far {format_count(dropped_count, 'call')} could not be recorded. "
                "Relaying was not affected. Check the disk."
            )
