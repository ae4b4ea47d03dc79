"""The brain interface, and the brain that is an external command."""

from pathlib import Path
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from raft_console.errors import ConsoleError
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.json_command import JsonCommand

MAX_CALLS_PER_STEP = 100
MAX_TOOL_NAME_LENGTH = 80


class ToolCall(Struct, forbid_unknown_fields=True):
    """A brain's request to call a tool. Neither field has been checked against the tools yet."""

    tool: Annotated[str, Meta(max_length=MAX_TOOL_NAME_LENGTH)]
    arguments: Json = {}


class ModelCall(ToolCall):
    """A call that a chat model requested."""

    # Stored in the call's entry. chat_history.py describes its keys.
    origin: Json = {}


class BrainBusyError(ConsoleError):
    """The brain is rate limited or overloaded. `retry_after_seconds` is the delay that it requested."""

    def __init__(self, message: str, retry_after_seconds: float | None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Brain(Protocol):
    """Decides what the agent does. A brain keeps no state between steps."""

    name: str

    async def choose_calls(self, run: Json) -> list[ToolCall]:
        """Return the next step's calls, or [] to end the run. brain_input.py builds `run`."""


class _CommandOutput(Struct):
    """The JSON object that a brain command prints."""

    calls: Annotated[list[ToolCall], Meta(max_length=MAX_CALLS_PER_STEP)]


class CommandBrain:
    """A brain that starts `command_line` once for each step."""

    def __init__(self, command_line: str, timeout_seconds: float) -> None:
        self._command = JsonCommand("brain", command_line, timeout_seconds)
        # The name is stored and printed, so it omits the arguments, which may contain an API key.
        self.name = Path(self._command.argv[0]).name

    async def choose_calls(self, run: Json) -> list[ToolCall]:
        output = await self._command.run_with_input(run, _CommandOutput)
        return output.calls
