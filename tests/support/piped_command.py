"""The installed command, with its stdout and stderr on pipes that are read only on request."""

import asyncio
import json
import os
import select
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.isolation import COMMAND
from tests.support.polling import wait_until


class Pipe:
    def __init__(self):
        self.read_descriptor, self.write_descriptor = os.pipe()
        os.set_blocking(self.read_descriptor, False)
        self._partial_line = b""
        self._lines = []

    @property
    def has_data(self):
        readable, _, _ = select.select([self.read_descriptor], [], [], 0)
        return bool(readable)

    def fill_pipe(self):
        """Write blank lines until the next write would block. Call it while the command is not writing."""
        os.set_blocking(self.write_descriptor, False)
        with suppress(BlockingIOError):
            while True:
                os.write(self.write_descriptor, b"\n" * 512)
        os.set_blocking(self.write_descriptor, True)

    def read_lines(self):
        """Empty the pipe, and return all complete, non-blank lines received so far."""
        with suppress(BlockingIOError):
            while chunk := os.read(self.read_descriptor, 65_536):
                *complete_lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
                self._lines += [line.decode() for line in complete_lines if line]
        return self._lines

    async def wait_for_lines(self, line_count):
        await wait_until(lambda: len(self.read_lines()) >= line_count)
        return self.read_lines()

    def close_reader(self):
        with Path(os.devnull).open() as null_device:
            os.dup2(null_device.fileno(), self.read_descriptor)

    def close(self):
        os.close(self.read_descriptor)
        os.close(self.write_descriptor)


class PipedCommand:
    def __init__(self, process, stdout, stderr):
        self.process = process
        self.stdout = stdout
        self.stderr = stderr

    async def read_ready_line(self):
        lines = await self.stdout.wait_for_lines(1)
        return json.loads(lines[0])

    async def wait_for_exit(self):
        return await asyncio.to_thread(self.process.wait, 20)

    async def terminate(self):
        self.process.terminate()
        return await self.wait_for_exit()


@contextmanager
def start_command(*arguments, full_pipes=(), open_file_limit=None):
    """`full_pipes` names the streams that start full. `open_file_limit` sets the soft and hard limits."""
    pipes = {"stdout": Pipe(), "stderr": Pipe()}
    for name in full_pipes:
        pipes[name].fill_pipe()
    command = [COMMAND, *arguments]
    if open_file_limit:
        command = ["sh", "-c", f'ulimit -n {open_file_limit} && exec "$@"', "sh", *command]
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=pipes["stdout"].write_descriptor,
        stderr=pipes["stderr"].write_descriptor,
    )
    try:
        yield PipedCommand(process, pipes["stdout"], pipes["stderr"])
    finally:
        process.kill()
        process.wait()
        for pipe in pipes.values():
            pipe.close()
