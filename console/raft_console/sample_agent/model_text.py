"""Separates a model's answer from the reasoning and tool calls that a server left in its text.

Every function is linear in the length of the text: no pattern can rescan what a failed match has consumed.
"""

import re

from raft_console.errors import ConsoleError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.tools import TOOLS

# Reasoning blocks, Markdown code, and the control tokens of chat templates.
_TAG_NAME = r"(?:\w{1,12}:)?(?:think|thinking|thought|reasoning)"
_REASONING_START = (
    rf"<{_TAG_NAME}>|\[THINK\]|◁think▷|<\|channel>|<\|channel\|>analysis"
    r"|<\|begin_of_thought\|>|<\|START_THINKING\|>"
)
_REASONING_END = (
    rf"</{_TAG_NAME}>|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>"
    r"|<\|end_of_thought\|>|<\|END_THINKING\|>"
)
# A code fence cannot span a line that starts with `_REASONING_END`. Otherwise an unclosed fence inside a
# reasoning block would hide the end tag.
_CODE = rf"^```[^\n`]*+\n(?:(?!```|{_REASONING_END})[^\n]*+\n)*+```|`[^`\n]++`"
_FLAGS = re.IGNORECASE | re.MULTILINE
_CODE_PATTERN = re.compile(_CODE, _FLAGS)
_REASONING_END_PATTERN = re.compile(_REASONING_END, _FLAGS)
_REASONING_TOKEN = re.compile(rf"{_CODE}|(?P<start>{_REASONING_START})|(?P<end>{_REASONING_END})", _FLAGS)
_END_OF_TURN = re.compile(r"(?:<\|(?:im_end|eot_id|eom_id|end|return|endoftext)\|>|<end_of_turn>)\Z")
_CONTROL_TOKEN = re.compile(r"<[|｜][\w▁]{1,40}[|｜]?>|<\w{1,40}\|>")

# Tool calls that a model wrote as text.
_TOOL_NAME = rf"(?:functions\.)?(?:{'|'.join(TOOLS)})"
_CALL_SEPARATOR = re.compile(
    r"(?:[\s;,]|```\w*+|</?(?:tools?|tool_calls?|function_call)>|\[TOOL_CALLS\]|<\|(?:python_tag|tool_call)\|>)*+"
)
_ARGUMENT_KEYS = ("arguments", "parameters")
_CALL_KEYS = frozenset({"id", "type", "name", *_ARGUMENT_KEYS})
_FUNCTION_SYNTAX = rf"""\b{_TOOL_NAME}(?:\(\s*+(?:\w++\s*+=|["'{{])|["']?:?\s*+\{{\s*+["'])"""
# Matched only outside Markdown code, because an answer may quote this syntax inside code.
_CALL_IN_PROSE = re.compile(
    r"</?(?:\w{1,12}:)?(?:tool_?calls?|tool_use|function_?calls?)\b|<function=|<(?:invoke|function) name="
    r"|\[TOOL_(?:CALLS|REQUEST)\]|\bto=functions\."
    r"""|["']name["']\s*+:\s*+["'][\w.-]++["']\s*+,\s*+["'](?:arguments|parameters)["']"""
    rf"""|"tool_calls"\s*+:|<{_TOOL_NAME}>|^Action: {_TOOL_NAME}$|{_FUNCTION_SYNTAX}""",
    re.MULTILINE,
)
_CALL_AS_CODE = re.compile(rf"```tool_(?:code|call)|\A`++(?:\w*+\n)?\[?(?:<tool_call>|{_FUNCTION_SYNTAX})")
_AGENT_TOOL_FIELD = re.compile(
    rf"""["'](?:name|tool|tool_name|function|action)["']\s*+:\s*+["']{_TOOL_NAME}["']"""
)
_ARGUMENT_FIELD = re.compile(r"""["'](?:arguments|parameters|args|input|action_input|text)["']\s*+:""")

UNPARSED_CALL_MESSAGE = "It has a tool call that is not in the tool call format."


class UnusableResponseError(ConsoleError):
    """The response is neither an answer nor valid tool calls. Its message is also sent to the model."""


def remove_reasoning(text: str) -> str:
    """Return `text` without reasoning blocks. Tags inside Markdown code are kept."""
    segments: list[str] = []
    segment_start = 0
    position = 0
    while token := _REASONING_TOKEN.search(text, position):
        position = token.end()
        if token["start"]:
            end_tag = _REASONING_END_PATTERN.search(text, position)
            if end_tag is None:
                raise UnusableResponseError("It has a reasoning block that does not end.")
            segments.append(text[segment_start : token.start()])
            position = end_tag.end()
            segment_start = position
        elif token["end"]:
            # The chat template put the start tag in the prompt, so all earlier text is reasoning.
            segments.clear()
            segment_start = position
    segments.append(text[segment_start:])
    return _END_OF_TURN.sub("", "".join(segments).strip()).strip()


def parse_tool_calls(text: str) -> list[Json]:
    """Return the `function` object of each call if `text` consists only of JSON tool calls, else []."""
    values = []
    try:
        json_codec.check_depth(text)
        position = _skip_separators(text, 0)
        while position < len(text):
            value, position = json_codec.DECODER.raw_decode(text, position)
            values.extend(value if isinstance(value, list) else [value])
            position = _skip_separators(text, position)
    except ValueError:
        return []
    functions = [function for function in map(_convert_call, values) if function]
    return functions if len(functions) == len(values) else []


def check_answer(text: str) -> None:
    """Raise UnusableResponseError if `text` contains a tool call or a control token of a chat template."""
    prose = _CODE_PATTERN.sub(" ", text)
    has_agent_tool_call = _AGENT_TOOL_FIELD.search(text) and _ARGUMENT_FIELD.search(text)
    if has_agent_tool_call or _CALL_IN_PROSE.search(prose) or _CALL_AS_CODE.search(text):
        raise UnusableResponseError(UNPARSED_CALL_MESSAGE)
    if _CONTROL_TOKEN.search(prose):
        raise UnusableResponseError("It has a control token of the chat template.")


def _skip_separators(text: str, position: int) -> int:
    separators = _CALL_SEPARATOR.match(text, position)
    return separators.end() if separators else position


def _convert_call(value: object) -> Json | None:
    """Return `value` as {"name": ..., "arguments": ...}, or None if it is not a tool call."""
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not (isinstance(value, dict) and isinstance(value.get("name"), str) and value.keys() <= _CALL_KEYS):
        return None
    for key in _ARGUMENT_KEYS:
        if key in value:
            return {"name": value["name"], "arguments": value[key]}
    return None
