"""The brain that is a chat model. It converts a run to a chat request, and the completion to tool calls."""

from itertools import takewhile

from raft_console.errors import ConsoleError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent import model_calls, model_text
from raft_console.sample_agent.brain import ToolCall
from raft_console.sample_agent.chat_completion import Completion
from raft_console.sample_agent.chat_endpoint import ChatEndpoint
from raft_console.sample_agent.chat_history import build_messages, is_accepted_reply, is_text_answer
from raft_console.sample_agent.model_text import UnusableResponseError
from raft_console.sample_agent.settings import Permission

_ROLE_TEMPLATE = (
    "You are @{agent}, an assistant in a team's chat. This conversation is {conversation}. It is now {now}.\n"
    "To answer, write the answer and nothing else: it is posted for you. Keep it short."
    " What you write straight after using the reply tool is not posted."
)
_CORRECTION_TEMPLATE = (
    "Your last response was discarded. {reason} Write a short answer in plain text, or call a tool."
)
_MAX_REFUSED_REPLY_COUNT = 2


class ModelBrain:
    """Asks `model` for each step. An unusable response is requested once more, with the reason."""

    def __init__(self, model: str, endpoint: ChatEndpoint) -> None:
        self.name = model
        self._endpoint = endpoint

    async def choose_calls(self, run: Json) -> list[ToolCall]:
        if not _should_ask_model(run):
            return []
        try:
            return await self._request_calls(run, correction="")
        except UnusableResponseError as error:
            correction = _CORRECTION_TEMPLATE.format(reason=error.message)
        try:
            return await self._request_calls(run, correction)
        except UnusableResponseError as error:
            raise ConsoleError(f"The model's response was unusable twice. {error.message}") from None

    async def _request_calls(self, run: Json, correction: str) -> list[ToolCall]:
        # `correction` is not a user message, which some chat templates reject after a tool result.
        messages = [_build_system_message(run, correction), *build_messages(run, self.name)]
        request = {"model": self.name, "messages": messages, "stream": False}
        allowed_tools = [tool for tool in run["tools"] if tool["permission"] != Permission.DENY]
        if allowed_tools:
            request["tools"] = [_build_tool_definition(tool) for tool in allowed_tools]
        return self._convert_completion(await self._endpoint.request_completion(request), run)

    def _convert_completion(self, completion: Completion, run: Json) -> list[ToolCall]:
        if completion.is_truncated:
            # Truncated text can be reasoning with neither tag, which is indistinguishable from an answer.
            raise UnusableResponseError("It reached the token limit.")
        entry_count = len(run["transcript"]) + len(run["entries"])
        if calls := model_calls.extract_tool_calls(completion, self.name, entry_count):
            return calls
        text = model_text.remove_reasoning(completion.text)
        if not text and _is_answer_required(run):
            raise UnusableResponseError("It has no answer.")
        if text and _should_post_text(run["entries"]):
            return [model_calls.create_text_reply(text, self.name)]
        model_text.check_answer(text)
        return []


def _is_ask(entry: Json) -> bool:
    """True for an event that expects an answer: a timer, or a message that is addressed to the agent."""
    if entry["type"] == "message":
        return bool(entry["addressed"]) and entry["senderType"] != "system"
    return bool(entry["type"] == "timer")


def _list_held_replies(run: Json) -> list[Json]:
    return [message for message in run["said"] if message["state"] == "held"]


def _is_refused_reply(entry: Json) -> bool:
    return entry.get("tool") == "reply" and not is_accepted_reply(entry)


def _should_ask_model(run: Json) -> bool:
    """False after a plain-text answer, after repeated refusals of a reply, and for a run of only chatter."""
    entries = run["entries"]
    if is_text_answer(entries[-1]) and is_accepted_reply(entries[-1]):
        return False
    trailing_refusals = list(takewhile(_is_refused_reply, reversed(entries)))
    if len(trailing_refusals) >= _MAX_REFUSED_REPLY_COUNT:
        return False
    is_only_chatter = all(entry["type"] == "message" and not _is_ask(entry) for entry in entries)
    return bool(_list_held_replies(run)) or not is_only_chatter


def _should_post_text(entries: list[Json]) -> bool:
    """True if the run has an ask, and an ask or a tool call follows the last accepted reply."""
    entries_since_reply = takewhile(lambda entry: not is_accepted_reply(entry), reversed(entries))
    has_new_activity = any(_is_ask(entry) or entry["type"] == "call" for entry in entries_since_reply)
    return has_new_activity and any(map(_is_ask, entries))


def _is_answer_required(run: Json) -> bool:
    """True if ending the run now would leave an ask unanswered, so that an empty response is an error."""
    if any(tool["name"] == "reply" and tool["permission"] == Permission.DENY for tool in run["tools"]):
        return False
    has_ask = False
    has_unanswered_message = False
    has_unreported_outcome = False
    for entry in run["entries"]:
        if _is_ask(entry):
            has_ask = True
            has_unanswered_message |= entry["type"] == "message"
            has_unreported_outcome = True
        elif entry.get("tool") == "reply":
            # A refused reply counts too: a permission or the loop guard has decided against an answer.
            has_unanswered_message = False
            has_unreported_outcome = False
        elif entry["type"] == "call":
            # A lookup or a failed call has an outcome to report, even after a reply such as "On it".
            has_unreported_outcome = entry["tool"] == "read_memory" or not entry["result"]["ok"]
    return has_unanswered_message or (has_ask and has_unreported_outcome)


def _build_tool_definition(tool: Json) -> Json:
    function = {"name": tool["name"], "description": tool["description"], "parameters": tool["parameters"]}
    return {"type": "function", "function": function}


def _build_system_message(run: Json, correction: str) -> Json:
    context_by_title = {
        "Your memory files": run["index"],
        "Your tasks in progress": run["progress"],
        "Your timers here": run["timers"],
        "Your replies that are held": _list_held_replies(run),
    }
    context_lines = [
        f"{title}: {json_codec.dumps(value)}" for title, value in context_by_title.items() if value
    ]
    lines = [_ROLE_TEMPLATE.format_map(run), run["instructions"], *context_lines, correction]
    return {"role": "system", "content": "\n".join(lines).strip()}
