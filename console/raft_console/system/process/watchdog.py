"""Ensuring that a child and its descendants never outlive this process, even after SIGKILL."""

import asyncio
import json
import os
import secrets
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from raft_console.system.process.environment import remove_secrets
from raft_console.system.process.spawn import spawn_process
from raft_console.system.process.tree import ProcessTree, is_running

_WATCHDOG_MODULE = "raft_console.system.process.watchdog_main"
_POLL_INTERVAL_SECONDS = 0.02


class GuardedTree:
    """A process tree that a watchdog process kills when its pipe from this process closes."""

    def __init__(self, tree: ProcessTree, watchdog_stdin: asyncio.StreamWriter) -> None:
        self._tree = tree
        self._watchdog_stdin = watchdog_stdin

    async def spawn_root(
        self, command: Sequence[str], environment: Mapping[str, str], **popen_options: Any
    ) -> Process:
        marked_environment = {**environment, self._tree.marker_variable: "1"}
        process = await spawn_process(command, marked_environment, **popen_options)
        self._set_root(process.pid)
        return process

    def delete_on_exit(self, directory: Path) -> None:
        self._send_message({"directory": str(directory.absolute())})

    async def terminate(self, grace_seconds: float, *, already_signalled: bool = False) -> bool:
        """Send SIGTERM to every member, unless `already_signalled`. Return whether all exited in time."""
        members = await asyncio.to_thread(self._tree.find_members)
        if not already_signalled:
            for member in members:
                with suppress(psutil.Error):
                    member.terminate()
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                while members:
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                    if not any(map(is_running, members)):
                        # The exited members may have spawned cleanup processes.
                        members = await asyncio.to_thread(self._tree.find_members)
        return not members

    async def kill(self) -> None:
        await asyncio.to_thread(self._tree.kill)
        # The pid may now be reused by an unrelated session leader.
        self._set_root(None)

    def _set_root(self, pid: int | None) -> None:
        self._tree.set_root(pid)
        self._send_message({"root_pid": pid})

    def _send_message(self, message: Mapping[str, object]) -> None:
        self._watchdog_stdin.write(f"{json.dumps(message)}\n".encode())


@asynccontextmanager
async def open_guarded_tree() -> AsyncIterator[GuardedTree]:
    """Start a watchdog. Whatever is still running at the end of the block is killed."""
    # The name is unique, so that a tree inside another one carries both markers.
    tree = ProcessTree(f"RAFT_CONSOLE_TREE_{secrets.token_hex(8).upper()}")
    watchdog = await spawn_process(
        [sys.executable, "-P", "-m", _WATCHDOG_MODULE, tree.marker_variable],
        remove_secrets(os.environ),
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        # SIGKILL to this process's group must not reach it.
        start_new_session=True,
    )
    assert watchdog.stdin
    guarded_tree = GuardedTree(tree, watchdog.stdin)
    try:
        yield guarded_tree
    finally:
        try:
            await guarded_tree.kill()
        finally:
            watchdog.stdin.close()
            await watchdog.wait()
