"""An agent's process that can be stopped and started again, with its output read line by line."""

import asyncio
import os
import signal
import sys
import threading
from asyncio.subprocess import DEVNULL, Process
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from raft_console.limits import KIB
from raft_console.system.process.watchdog import GuardedTree, open_guarded_tree

_DATA_DIRECTORY_VARIABLE = "RAFT_CHECK_DATA"
_MAX_LINE_BYTES = 2 * KIB
_EXIT_TIMEOUT_SECONDS = 1


class SupervisedProcess:
    """Runs `command` in a session of its own, and keeps the last `max_lines` of its stdout and stderr."""

    def __init__(
        self, tree: GuardedTree, command: Sequence[str], environment: Mapping[str, str], max_lines: int
    ) -> None:
        self.command = command
        self.max_lines = max_lines
        self._tree = tree
        self._environment = environment
        self._lines: deque[str] = deque(maxlen=max_lines)
        self._process: Process | None = None
        self._reader: threading.Thread | None = None
        self._kill_task: asyncio.Task[None] | None = None

    @property
    def exit_code(self) -> int | None:
        """None unless the process has exited by itself. `kill` and `stop` reset it."""
        return self._process.returncode if self._process else None

    def pop_output_lines(self) -> list[str]:
        """Return the last lines that were printed since the previous call."""
        return [self._lines.popleft() for _ in range(len(self._lines))]

    async def start(self) -> None:
        """Start the command, after killing the previous run."""
        await self.kill()
        read_descriptor, write_descriptor = os.pipe()
        # Splitting a flood of output into lines would stall the event loop, so a thread does it.
        pipe = os.fdopen(read_descriptor, "rb")
        self._reader = threading.Thread(target=self._read_lines, args=[pipe], daemon=True)
        self._reader.start()
        try:
            self._process = await self._tree.spawn_root(
                self.command,
                self._environment,
                stdin=DEVNULL,
                stdout=write_descriptor,
                stderr=write_descriptor,
                start_new_session=True,
            )
        finally:
            os.close(write_descriptor)

    async def stop(self, grace_seconds: float) -> bool:
        """Send SIGTERM, and kill what remains after `grace_seconds`. Return whether all exited in time."""
        has_exited = self._process is None or await self._tree.terminate(grace_seconds)
        await self.kill()
        return has_exited

    async def kill(self) -> None:
        """Kill the process and its descendants with no warning."""
        self.begin_kill()
        await self.wait_for_kill()

    def begin_kill(self) -> None:
        """Suspend the process group at once, and kill the whole tree in the background."""
        process = self._process
        if process is None:
            return
        self._process = None
        if sys.platform != "win32":
            # SIGKILL here would orphan the descendants before they are listed.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGSTOP)
        self._kill_task = asyncio.create_task(self._finish_kill(process))

    async def wait_for_kill(self) -> None:
        """Wait until the kill that `begin_kill` started, if any, is complete."""
        if self._kill_task:
            await asyncio.shield(self._kill_task)

    async def _finish_kill(self, process: Process) -> None:
        await self._tree.kill()
        # A process of another user, as under sudo, survives and keeps the pipe open.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _EXIT_TIMEOUT_SECONDS)
        if self._reader:
            await asyncio.to_thread(self._reader.join, _EXIT_TIMEOUT_SECONDS)

    def _read_lines(self, pipe: BinaryIO) -> None:
        is_line_start = True
        with pipe:
            while chunk := pipe.readline(_MAX_LINE_BYTES):
                if is_line_start:
                    self._lines.append(_decode_line(chunk))
                is_line_start = chunk.endswith(b"\n")


def _decode_line(chunk: bytes) -> str:
    if len(chunk) == _MAX_LINE_BYTES and not chunk.endswith(b"\n"):
        # Truncate between words, since half of a secret would not be masked.
        chunk = chunk.rpartition(b" ")[0] + " …".encode()
    return chunk.decode(errors="replace").rstrip()


@asynccontextmanager
async def open_supervised_process(
    command: Sequence[str], environment: Mapping[str, str], scratch_directory: Path, *, max_lines: int
) -> AsyncIterator[SupervisedProcess]:
    """Yield a process that is not yet started, and whose data directory is in `scratch_directory`.

    At the end of the block, or when this process dies, it is killed and `scratch_directory` is deleted.
    """
    data_directory = scratch_directory / "data"
    await asyncio.to_thread(data_directory.mkdir)
    child_environment = {
        "PYTHONUNBUFFERED": "1",
        **environment,
        _DATA_DIRECTORY_VARIABLE: str(data_directory),
    }
    async with open_guarded_tree() as tree:
        tree.delete_on_exit(scratch_directory)
        process = SupervisedProcess(tree, command, child_environment, max_lines)
        try:
            yield process
        finally:
            await process.kill()
