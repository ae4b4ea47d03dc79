"""Parses the body of a chat completion, in the variants that OpenAI-compatible servers return."""

from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json

_FAILED_FINISH_REASONS = ("content_filter", "error", "abort")
_CALL_FINISH_REASONS = ("tool_calls", "function_call")
_TEXT_PART_TYPES = ("text", "output_text")
_CALL_PART_TYPES = ("tool_use", "tool_call", "function_call")


class CompletionError(Exception):
    """The body of a 200 response reports an error. The argument is the server's description."""


class Completion(NamedTuple):
    """The first choice of a chat completion, in a form that does not depend on the server."""

    # The assistant message as received, with any provider-specific fields.
    message: Json
    # The content or refusal. It excludes reasoning fields and parts, and may still contain reasoning tags.
    text: str
    tool_calls: list[Json]
    is_truncated: bool
    # The response indicates a tool call, whether or not `tool_calls` has one.
    has_call_indicator: bool


class _Function(Struct):
    """The function of a tool call. model_calls.py parses its arguments, which may have any type."""

    name: str


class _ToolCall(Struct):
    """An item of `tool_calls`."""

    function: _Function
    id: str | None = None


class _ContentPart(Struct):
    """An item of `content`, where that is a list. A truthy `thought` marks the text as reasoning."""

    type: str = "text"
    text: Any = None
    refusal: str | None = None
    thought: Any = None


class _Message(Struct):
    """An assistant message. `function_call` is the legacy form of `tool_calls`."""

    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None


class _Choice(Struct):
    """An item of `choices`. `message` stays untyped, so that provider-specific fields are preserved."""

    message: Json = {}
    finish_reason: str | None = None
    error: Any = None


class _Body(Struct):
    """The response body."""

    choices: Annotated[list[_Choice], Meta(min_length=1)]


def parse_completion(data: bytes) -> Completion:
    """Raise CompletionError for a reported error, and ValueError if `data` is not a chat completion."""
    body = json_codec.loads(data)
    if isinstance(body, dict):
        _check_error(body.get("error"))
    choice = msgspec.convert(body, _Body).choices[0]
    _check_error(choice.error)
    message = msgspec.convert(choice.message, _Message)
    if choice.finish_reason in _FAILED_FINISH_REASONS and not message.refusal:
        raise CompletionError(f"finish_reason is {choice.finish_reason}")
    tool_calls = choice.message.get("tool_calls") or []
    if message.function_call and not tool_calls:
        tool_calls = [{"function": choice.message["function_call"]}]
    parts = message.content if isinstance(message.content, list) else [_ContentPart(text=message.content)]
    has_call_part = any(part.type in _CALL_PART_TYPES for part in parts)
    return Completion(
        message=choice.message,
        text=message.refusal or "".join(map(_get_part_text, parts)),
        tool_calls=tool_calls,
        is_truncated=choice.finish_reason == "length",
        has_call_indicator=has_call_part or choice.finish_reason in _CALL_FINISH_REASONS,
    )


def _check_error(error: object) -> None:
    """Raise CompletionError if `error`, the value of an "error" field, is not empty."""
    if not error:
        return
    description = error
    if isinstance(error, dict) and error.get("message"):
        description = error["message"]
    raise CompletionError(description if isinstance(description, str) else json_codec.dumps(description))


def _get_part_text(part: _ContentPart) -> str:
    if part.type in _TEXT_PART_TYPES and isinstance(part.text, str) and not part.thought:
        return part.text
    return part.refusal or ""
