"""The tools that a brain can call. Each writes only to the store, so a call and its record are one commit.

The class name, docstring and fields of each tool are sent to the brain as a JSON Schema.
"""

from typing import Annotated, ClassVar, NamedTuple, override

import msgspec
from msgspec import Meta, Struct

from raft_console.errors import RefusedError
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.memory import INSTRUCTIONS_PATH, Memory, validate_path
from raft_console.sample_agent.outbox import Outbox
from raft_console.sample_agent.settings import Permission
from raft_console.sample_agent.timers import Timers

type _Id = Annotated[int, Meta(ge=1, le=2**53)]
type _Note = Annotated[str, Meta(min_length=1, max_length=1000)]


class ToolContext(NamedTuple):
    """The state that a call may read and write."""

    conversation: str
    # Raft holds a reply if the conversation has a message after this seq. It is 0 if the run has no message.
    seen_seq: int
    memory: Memory
    timers: Timers
    outbox: Outbox
    # The run's `seen_files`, which the tools update.
    seen_files: dict[str, str]

    def write_file(self, path: str, text: str, *, append: bool) -> None:
        """Write a memory file. Refuse to replace one that a concurrent run changed after this run read it."""
        current_text = self.memory.read_file(path)
        is_current = self.seen_files.get(path, current_text) == current_text
        if not (is_current or append):
            raise RefusedError("Another run has changed this file since you saw it.", "Read it again.")
        self.memory.write_file(path, text, append=append)
        if is_current and path in self.seen_files:
            self.seen_files[path] = self.memory.read_file(path)


class Tool(Struct, forbid_unknown_fields=True):
    """The base class of tools. An instance is one call, and its fields are the call's arguments."""

    default_permission: ClassVar[Permission] = Permission.ALLOW

    def execute_call(self, context: ToolContext) -> Json | None:
        """Return any fields to add to the call's result. Raise RefusedError to refuse the call."""
        raise NotImplementedError


class Reply(Tool):
    """Send a message to this run's conversation."""

    text: str

    @override
    def execute_call(self, context: ToolContext) -> Json:
        return {"id": context.outbox.enqueue_message(context.conversation, self.text, context.seen_seq)}


class Announce(Tool):
    """Send a message to any conversation, such as #general or dm:@mei."""

    default_permission = Permission.ASK
    target: str
    text: str

    @override
    def execute_call(self, context: ToolContext) -> Json:
        return {"id": context.outbox.enqueue_message(self.target, self.text)}


class Withdraw(Tool):
    """Drop a reply that is held because newer messages came first. Otherwise it is sent after this run."""

    id: _Id

    @override
    def execute_call(self, context: ToolContext) -> None:
        context.outbox.withdraw_message(context.conversation, self.id)


class ReadMemory(Tool):
    """Read a file that the index lists."""

    path: str

    @override
    def execute_call(self, context: ToolContext) -> Json:
        text = context.memory.read_file(validate_path(self.path))
        context.seen_files[self.path] = text
        return {"text": text}


class WriteMemory(Tool):
    """Write notes/NAME.md, or a task's progress in tasks/NAME.md. No text deletes the file."""

    path: str
    text: str
    append: bool = False

    @override
    def execute_call(self, context: ToolContext) -> None:
        context.write_file(validate_path(self.path), self.text, append=self.append)


class WriteInstructions(Tool):
    """Change the standing instructions, which every later run is given."""

    default_permission = Permission.ASK
    text: str
    append: bool = False

    @override
    def execute_call(self, context: ToolContext) -> None:
        context.write_file(INSTRUCTIONS_PATH, self.text, append=self.append)


class FollowUp(Tool):
    """Be woken once in this conversation, with a note."""

    seconds: Annotated[float, Meta(ge=1, le=366 * 86_400)]
    note: _Note

    @override
    def execute_call(self, context: ToolContext) -> Json:
        return context.timers.add_follow_up(context.conversation, self.note, self.seconds)


class Schedule(Tool):
    """Be woken in this conversation on a five-field cron schedule, with a note."""

    cron: Annotated[str, Meta(min_length=1, max_length=200)]
    note: _Note

    @override
    def execute_call(self, context: ToolContext) -> Json:
        return context.timers.add_schedule(context.conversation, self.note, self.cron)


class CancelTimer(Tool):
    """Cancel a follow-up or a schedule of this conversation."""

    id: _Id

    @override
    def execute_call(self, context: ToolContext) -> None:
        context.timers.cancel_timer(context.conversation, self.id)


TOOLS: frozendict[str, type[Tool]] = frozendict(
    {
        "reply": Reply,
        "announce": Announce,
        "withdraw": Withdraw,
        "read_memory": ReadMemory,
        "write_memory": WriteMemory,
        "write_instructions": WriteInstructions,
        "follow_up": FollowUp,
        "schedule": Schedule,
        "cancel_timer": CancelTimer,
    }
)


def parse_call(call: Json) -> Tool:
    """Validate a call entry. Raise RefusedError for an unknown tool or invalid arguments."""
    if call["tool"] not in TOOLS:
        raise RefusedError(f"There is no such tool. The tools are {', '.join(TOOLS)}.")
    try:
        return msgspec.convert(call["arguments"], TOOLS[call["tool"]])
    except ValueError as error:
        raise RefusedError(f"The arguments do not fit: {error}.") from None


def describe_tool(name: str) -> Json:
    """Return the tool's name and description, and the JSON Schema of its arguments."""
    tool_class = TOOLS[name]
    schema = msgspec.json.schema(tool_class)["$defs"][tool_class.__name__]
    return {"name": name, "description": schema.pop("description"), "parameters": schema}
