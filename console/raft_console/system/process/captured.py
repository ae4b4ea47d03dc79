"""Running a short command for its output, within limits of time and size."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import cast, override

from raft_console import limits
from raft_console.errors import ConsoleError
from raft_console.secret import mask_secrets
from raft_console.system.open_files import get_limit_restorer

_STDOUT_DESCRIPTOR = 1
_STDERR_TAIL_BYTES = 4 * limits.KIB
_MAX_QUOTED_CHARACTERS = 300
_EXIT_TIMEOUT_SECONDS = 1


class _OutputCollector(asyncio.SubprocessProtocol):
    """Keeps stdout until it exceeds `max_output_bytes`, and the tail of stderr."""

    def __init__(self, max_output_bytes: int) -> None:
        self._max_output_bytes = max_output_bytes
        self.stdout = bytearray()
        self.stderr = b""
        # Set once the process has exited and closed its pipes, or stdout has exceeded the limit.
        self.finished = asyncio.Event()
        self.exited = asyncio.Event()

    @override
    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != _STDOUT_DESCRIPTOR:
            self.stderr = (self.stderr + data)[-_STDERR_TAIL_BYTES:]
        elif not self.finished.is_set():
            self.stdout += data
            if len(self.stdout) > self._max_output_bytes:
                self.finished.set()

    @override
    def process_exited(self) -> None:
        self.exited.set()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set()


async def run_captured(
    description: str,
    command: str | Sequence[str],
    environment: Mapping[str, str],
    timeout_seconds: float,
    stdin: bytes = b"",
    *,
    max_output_bytes: int = 64 * limits.KIB,
    quote_stderr: bool = False,
    kill_descendants: bool = False,
) -> bytes:
    """Return the command's stdout, or raise a `ConsoleError` whose message starts with `description`.

    A string is run by the shell. With `max_output_bytes=0`, stdout is discarded. The command's process group
    is killed if it exceeds a limit or is cancelled, and with `kill_descendants` also after a normal exit.
    """
    loop = asyncio.get_running_loop()
    collector = _OutputCollector(max_output_bytes)
    if isinstance(command, str):
        start_process = partial(loop.subprocess_shell, lambda: collector, command)
    else:
        start_process = partial(loop.subprocess_exec, lambda: collector, *command)
    try:
        transport, _ = await start_process(
            stdin=PIPE if stdin else DEVNULL,
            stdout=PIPE if max_output_bytes else DEVNULL,
            stderr=PIPE if quote_stderr else DEVNULL,
            env=environment,
            start_new_session=True,
            preexec_fn=get_limit_restorer(),
        )
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ConsoleError(f"{description} cannot be started: {reason}.") from None

    exit_code = None
    try:
        if stdin:
            stdin_pipe = cast("asyncio.WriteTransport", transport.get_pipe_transport(0))
            stdin_pipe.write(stdin)
            stdin_pipe.close()
        async with asyncio.timeout(timeout_seconds):
            await collector.finished.wait()
        if len(collector.stdout) > max_output_bytes:
            raise ConsoleError(
                f"{description} printed more than {limits.format_byte_size(max_output_bytes)}."
            )
        exit_code = transport.get_returncode()
    except TimeoutError:
        raise ConsoleError(f"{description} did not end in {timeout_seconds:g} s.") from None
    finally:
        if sys.platform != "win32" and (exit_code is None or kill_descendants):
            with suppress(OSError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
        # A process that has changed its user, as under sudo, cannot be killed from here.
        with suppress(PermissionError, TimeoutError):
            transport.close()
            await asyncio.wait_for(collector.exited.wait(), _EXIT_TIMEOUT_SECONDS)

    if exit_code:
        last_line = collector.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        advice = mask_secrets(last_line)[:_MAX_QUOTED_CHARACTERS] or "Run it by hand to see why."
        raise ConsoleError(f"{description} exited with {exit_code}.", advice)
    return bytes(collector.stdout)
