"""Converts a chat completion to the tool calls that the agent executes."""

from contextlib import suppress

from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.protocol.send_rules import validate_message_text
from raft_console.sample_agent import model_text, tools
from raft_console.sample_agent.brain import MAX_CALLS_PER_STEP, MAX_TOOL_NAME_LENGTH, ModelCall, ToolCall
from raft_console.sample_agent.chat_completion import Completion
from raft_console.sample_agent.chat_history import create_call_id
from raft_console.sample_agent.model_text import UnusableResponseError

_POSTING_TOOLS = ("reply", "announce")


def extract_tool_calls(completion: Completion, model: str, first_index: int) -> list[ToolCall]:
    """Return the calls in `tool_calls` or in the text. Missing ids are numbered from `first_index`."""
    message: Json = completion.message | {"role": "assistant"}
    tool_calls = completion.tool_calls
    if not tool_calls:
        functions = model_text.parse_tool_calls(model_text.remove_reasoning(completion.text))
        tool_calls = [{"function": function} for function in functions]
        message["content"] = ""
    if completion.has_call_indicator and not tool_calls:
        raise UnusableResponseError(model_text.UNPARSED_CALL_MESSAGE)
    if len(tool_calls) > MAX_CALLS_PER_STEP:
        raise UnusableResponseError(f"It has more than {MAX_CALLS_PER_STEP} tool calls.")
    if message.get("function_call"):
        del message["function_call"]
    message["tool_calls"] = [
        _normalize_tool_call(tool_call, index) for index, tool_call in enumerate(tool_calls, first_index)
    ]
    return _create_calls(message, model)


def create_text_reply(text: str, model: str) -> ToolCall:
    """Return the `reply` call that posts a plain-text answer of `model`."""
    return _create_call("reply", {"text": text}, {"model": model})


def _create_calls(message: Json, model: str) -> list[ToolCall]:
    """Convert the normalized `tool_calls` of `message`. The origin of the first call stores `message`."""
    calls = []
    for index, tool_call in enumerate(message["tool_calls"]):
        origin = {"model": model, "id": tool_call["id"]}
        if index == 0:
            origin["message"] = message
        function = tool_call["function"]
        calls.append(_create_call(function["name"], _parse_arguments(function["arguments"]), origin))
    return calls


def _create_call(tool: str, arguments: Json, origin: Json) -> ToolCall:
    """Raise UnusableResponseError for a message that must not or cannot be posted."""
    if tool in _POSTING_TOOLS:
        try:
            tools.parse_call({"tool": tool, "arguments": arguments})
            text = model_text.remove_reasoning(arguments["text"])
            validate_message_text(text)
        except RefusedError as error:
            raise UnusableResponseError(error.message) from None
        model_text.check_answer(text)
        arguments = arguments | {"text": text}
    return ModelCall(tool[:MAX_TOOL_NAME_LENGTH], arguments, origin)


def _normalize_tool_call(tool_call: Json, index: int) -> Json:
    """Change only what a server would reject in the next request: a missing id or type, or bad arguments."""
    function = tool_call["function"]
    arguments = function.get("arguments")
    if not (isinstance(arguments, str) and json_codec.parse_or_none(arguments, dict) is not None):
        arguments = json_codec.dumps(_parse_arguments(arguments))
    return tool_call | {
        "id": tool_call.get("id") or create_call_id(index),
        "type": "function",
        "function": function | {"arguments": arguments},
    }


def _parse_arguments(arguments: object) -> Json:
    """Return a JSON object. Any other value is wrapped in one, so that the tool reports it to the model."""
    if not arguments:
        return {}
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json_codec.loads(arguments)
    return arguments if isinstance(arguments, dict) else {"not an object": arguments}
