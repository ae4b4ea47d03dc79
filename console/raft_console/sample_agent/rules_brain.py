"""The built-in brain, which uses regular expressions and no model. request_rules.py has the requests."""

import re

from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.brain import MAX_CALLS_PER_STEP, ToolCall
from raft_console.sample_agent.request_rules import (
    Plan,
    Request,
    format_local_time,
    get_note_path,
    plan_request,
)
from raft_console.system.clock import Clock
from raft_console.text import truncate_text

_HELP_TEXT = (
    "I am plain rules, not a model. Try “remind me in 2 minutes to …”, “remind me every day at 9:00 to …”,"
    " “what is scheduled?”, “cancel timer 2”, “remember that …”, “what do you remember?”,"
    " “from now on …” or “announce … in #general”."
)
_ECHO_PREFIX = "You said"
_MAX_ECHO_CHARACTERS = 200
_MAX_REQUEST_CHARACTERS = 2000
_MAX_SUMMARY_SENDER_COUNT = 50
# The lines of a reply share the budget equally, but each is allowed at least the minimum.
# Even then, the lines for the 50 events of one run fit in one message.
_REPLY_BUDGET_CHARACTERS = 8000
_MIN_LINE_BUDGET_CHARACTERS = 500


class RulesBrain:
    """Makes the calls that a run's events need in one step, and answers them in one reply in the next."""

    name = "plain rules"

    def __init__(self, clock: Clock, think_seconds: float = 0) -> None:
        self._clock = clock
        self._think_seconds = think_seconds

    async def choose_calls(self, run: Json) -> list[ToolCall]:
        await self._clock.sleep(self._think_seconds)
        if run["entries"][0]["type"] == "tidy":
            return _choose_cleanup_calls(run)
        entries = _list_unanswered_entries(run["entries"])
        events = [entry for entry in entries if entry["type"] != "call"]
        results = [entry["result"] for entry in entries if entry["type"] == "call"]
        plans = [_plan_event(event, run) for event in events]
        planned_calls = [plan.call for plan in plans if plan.call]
        if remaining_calls := planned_calls[len(results) :]:
            return remaining_calls
        lines = _list_reply_lines(events, plans, results)
        return [ToolCall("reply", {"text": _format_reply(lines)})] if lines else []


def _list_unanswered_entries(entries: list[Json]) -> list[Json]:
    """Return the entries after the last reply, because a reply answers everything before it."""
    reply_indexes = [index for index, entry in enumerate(entries) if entry.get("tool") == "reply"]
    return entries[reply_indexes[-1] + 1 :] if reply_indexes else entries


def _plan_event(event: Json, run: Json) -> Plan:
    if event["type"] == "timer":
        return Plan(reply=f"Reminder: {event['text']}")
    if event["type"] == "compact":
        return _plan_compaction(run)
    if event["type"] == "message" and event["addressed"] and event["senderType"] != "system":
        return _plan_message(event, run)
    return Plan()


def _plan_compaction(run: Json) -> Plan:
    """Save the names of the senders in the transcript, which is about to be truncated."""
    conversation = run["conversation"]
    senders = sorted({entry["sender"] for entry in run["transcript"] if "sender" in entry})
    sender_list = ", ".join(senders[:_MAX_SUMMARY_SENDER_COUNT])
    text = f"Until {format_local_time(run['now'])}, {conversation} had messages from {sender_list}."
    return Plan(ToolCall("write_memory", {"path": get_note_path(f"in {conversation}"), "text": text}))


def _plan_message(message: Json, run: Json) -> Plan:
    text = _remove_mentions(message["text"], run["agent"])
    if len(text) <= _MAX_REQUEST_CHARACTERS:
        plan = plan_request(Request(text, message["sender"], run["timers"]))
        if plan is not None:
            return plan
    # Two agents that always answer each other would never stop.
    if message["senderType"] == "agent" and any(_HELP_TEXT in reply["text"] for reply in run["said"]):
        return Plan()
    # Removing each "@" keeps the quotation from mentioning anyone.
    quotation = truncate_text(text.replace("@", ""), _MAX_ECHO_CHARACTERS)
    return Plan(reply=f"{_ECHO_PREFIX} “{quotation}”.")


def _remove_mentions(text: str, agent_name: str) -> str:
    """Remove the mentions of `agent_name`, and collapse whitespace."""
    return " ".join(re.sub(rf"(?i)@{re.escape(agent_name)}(?![\w-])[,:]?", "", text).split())


def _list_reply_lines(events: list[Json], plans: list[Plan], results: list[Json]) -> list[str]:
    """Return the distinct, non-empty answers to `events`. `results` has one item for each planned call."""
    remaining_results = iter(results)
    lines = []
    for event, plan in zip(events, plans, strict=True):
        result = next(remaining_results) if plan.call else {"ok": True}
        if result["ok"] or event["type"] != "message":
            lines.append(plan.format_reply(result))
        else:
            lines.append(f"I could not do that. {result['error']}")
    return [line for line in dict.fromkeys(lines) if line]


def _format_reply(lines: list[str]) -> str:
    if any(line.startswith(_ECHO_PREFIX) for line in lines):
        lines = [*lines, _HELP_TEXT]
    max_line_characters = max(_MIN_LINE_BUDGET_CHARACTERS, _REPLY_BUDGET_CHARACTERS // len(lines))
    return "\n".join(truncate_text(line, max_line_characters) for line in lines)


def _choose_cleanup_calls(run: Json) -> list[ToolCall]:
    """Read the newest files in the first step, and rewrite those with duplicate lines in the second."""
    executed_calls = [entry for entry in run["entries"] if entry["type"] == "call"]
    if not executed_calls:
        return [ToolCall("read_memory", {"path": path}) for path in run["index"]][:MAX_CALLS_PER_STEP]
    if executed_calls[-1]["tool"] == "write_memory":
        return []
    text_by_path = {call["arguments"]["path"]: call["result"].get("text", "") for call in executed_calls}
    write_calls = []
    for path, text in text_by_path.items():
        deduplicated_text = "\n".join(dict.fromkeys(text.split("\n")))
        if deduplicated_text != text:
            write_calls.append(ToolCall("write_memory", {"path": path, "text": deduplicated_text}))
    return write_calls
