"""Runs a brain or reviewer command, which reads JSON on stdin and prints JSON on stdout."""

import os
import shlex
import shutil
import sys

import msgspec

from raft_console import limits
from raft_console.errors import ConsoleError, RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.secret import mask_secrets
from raft_console.system.process.captured import run_captured
from raft_console.system.process.environment import remove_secrets


class JsonCommand:
    """A command that receives no credential, and has a timeout and an output limit.

    `role`, such as "brain", names the command in error messages.
    """

    def __init__(self, role: str, command_line: str, timeout_seconds: float) -> None:
        self._role = role
        self._timeout_seconds = timeout_seconds
        try:
            self.argv = _split_command_line(command_line)
        except ValueError as error:
            raise RefusedError(f"The {role}'s command cannot be parsed: {error}.") from None
        if not (self.argv and shutil.which(self.argv[0])):
            raise RefusedError(f"The {role}'s command “{command_line}” does not start with an executable.")

    async def run_with_input[T](self, input_json: Json, output_type: type[T]) -> T:
        """Run the command once. Raise ConsoleError if it fails, or its output is not an `output_type`."""
        output = await run_captured(
            f"The {self._role}",
            self.argv,
            remove_secrets(os.environ),
            self._timeout_seconds,
            mask_secrets(json_codec.dumps(input_json)).encode(),
            max_output_bytes=limits.MIB,
            quote_stderr=True,
            kill_descendants=True,
        )
        try:
            return msgspec.convert(json_codec.loads(output), output_type)
        except ValueError as error:
            raise ConsoleError(f"The {self._role}'s answer is not the JSON expected: {error}.") from None


def _split_command_line(command_line: str) -> list[str]:
    if sys.platform == "win32":
        # Non-POSIX mode preserves the backslashes in paths, but also the quotes.
        return [argument.strip('"') for argument in shlex.split(command_line, posix=False)]
    return shlex.split(command_line)
