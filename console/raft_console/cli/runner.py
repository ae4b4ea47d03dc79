"""Runs a command's coroutine to an exit code, and opens the session that its options select."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager, nullcontext
from typing import Any, Concatenate

import click
from msgspec.structs import replace

from raft_console.cli import options, streams
from raft_console.credentials.profiles import Profiles
from raft_console.session import Session
from raft_console.settings import Settings, load_settings
from raft_console.system import signals
from raft_console.system.paths import AppPaths
lazy from raft_console.cli import terminal
lazy from raft_console.system import debug_log

# Both produce the command's exit code. None means 0.
type CommandCoroutine = Coroutine[Any, Any, int | None]
type SessionCommand = Callable[Concatenate[Session, ...], Awaitable[int | None]]

_INTERRUPTED_EXIT_CODE = 130
_FIRST_PRUNE_DELAY_SECONDS = 60


def run_command(
    coroutine: CommandCoroutine,
    *,
    until_stopped: bool = False,
    queue_output: bool = False,
    stop_on_stdout_error: bool = False,
) -> None:
    """Run `coroutine`, and exit with the code that it returns. A stop signal cancels it, so it can clean up.

    With `until_stopped`, a signal is the normal way to end, and the exit code is 0. With `until_stopped`
    or `queue_output`, writes to stdout and stderr are queued, so they never block or raise.
    `stop_on_stdout_error` cancels `coroutine` when a queued write to stdout fails, and raises that error.
    """
    is_queueing = until_stopped or queue_output
    stdout_error = streams.get_stdout_error()
    debug_log.configure_logging(streams.enqueue_stderr, debug=options.get_shared_options().debug)
    is_interrupted = False
    try:
        with streams.queue_writes() if is_queueing else nullcontext():
            exit_code = asyncio.run(_run_cancellable(coroutine, stop_on_stdout_error))
    except KeyboardInterrupt, asyncio.CancelledError:
        is_interrupted = True
        exit_code = 0 if until_stopped else _INTERRUPTED_EXIT_CODE
    finally:
        streams.flush_at_exit(wait_for_reader=not (is_queueing or is_interrupted))
    if stop_on_stdout_error and stdout_error.done():
        raise stdout_error.result()
    click.get_current_context().exit(exit_code or 0)


async def _run_cancellable(coroutine: CommandCoroutine, stop_on_stdout_error: bool) -> int | None:
    command_task = asyncio.current_task()
    assert command_task
    signals.add_stop_handler(command_task.cancel)
    background_tasks = [asyncio.create_task(streams.report_dropped_lines())]
    if stop_on_stdout_error:
        background_tasks.append(asyncio.create_task(_cancel_on_stdout_error(command_task)))
    try:
        return await coroutine
    finally:
        for background_task in background_tasks:
            background_task.cancel()


async def _cancel_on_stdout_error(task: asyncio.Task[Any]) -> None:
    await asyncio.wrap_future(streams.get_stdout_error())
    task.cancel()


def load_settings_with_overrides(
    *, old_unread_seconds: int | None = None, answer_within_seconds: int | None = None
) -> Settings:
    """Load the user's settings. Each argument that is not None replaces the setting of the same name."""
    settings = load_settings(AppPaths.for_user())
    return replace(
        settings,
        old_unread_seconds=old_unread_seconds or settings.old_unread_seconds,
        answer_within_seconds=answer_within_seconds or settings.answer_within_seconds,
    )


async def open_session(*, local: bool = False) -> Session:
    """Open a session for the agent that the options select. It sends no request. The caller closes it."""
    paths = AppPaths.for_user()
    shared_options = options.get_shared_options()
    profiles = Profiles(paths, os.environ)
    credential = await profiles.resolve_credential(shared_options.profile, shared_options.server)
    actor = click.get_current_context().command_path.removeprefix("raft-console ")
    session = Session(credential, paths, load_settings(paths), environ=os.environ, local=local, actor=actor)
    session.store.warnings.subscribe(terminal.print_stderr)
    if local:
        await session.watcher.load_secrets()
    return session


@asynccontextmanager
async def start_session(*, local: bool, confirm_identity: bool) -> AsyncIterator[Session]:
    """Provide a session in Watch, or in Local if `local`, and prune its journal in the background.

    With `confirm_identity`, a session in Watch first asks Raft which agent the token belongs to.
    """
    async with aclosing(await open_session(local=local)) as session:
        if not local:
            if confirm_identity:
                await session.watcher.confirm_identity()
            else:
                await session.watcher.load_secrets()
        prune_task = asyncio.create_task(session.pruner.run(_FIRST_PRUNE_DELAY_SECONDS))
        try:
            yield session
        finally:
            prune_task.cancel()


def pass_session(*, confirm_identity: bool = True) -> Callable[[SessionCommand], Callable[..., None]]:
    """Turn a coroutine function whose first parameter is a session into a click callback.

    This adds `--profile` and `--server`. It also acts on these options, if the command declares them:

    - `--local` opens the session in Local. It is not passed on to the function.
    - `--yes` is required before any request if stdin is not a terminal, except with `--dry-run`.
    - `--follow` runs the function until a stop signal, or until a write to stdout fails.
    """

    def decorate_command(function: SessionCommand) -> Callable[..., None]:
        async def run_in_session(local: bool, arguments: dict[str, Any]) -> int | None:
            async with start_session(local=local, confirm_identity=confirm_identity) as session:
                return await function(session, **arguments)

        @functools.wraps(function)
        def invoke_command(local: bool = False, **arguments: Any) -> None:
            if "yes" in arguments and not arguments.get("dry_run"):
                terminal.require_interactive_or_yes(arguments["yes"])
            follow = arguments.get("follow", False)
            run_command(run_in_session(local, arguments), until_stopped=follow, stop_on_stdout_error=follow)

        return options.add_credential_options(invoke_command)

    return decorate_command
