"""The requests that the built-in brain recognizes. Each rule maps a request to a plan, or to None."""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

from raft_console.protocol import timestamps
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.brain import ToolCall
from raft_console.text import format_duration

_UNEVEN_INTERVAL_REPLY = (
    "I could not do that. Choose a gap that divides an hour or a day evenly, such as 15 minutes."
)
_SECONDS_BY_UNIT_PREFIX = frozendict({"sec": 1, "min": 60, "hou": 3600, "day": 86_400})
# Any other value is the name of a day, which cron abbreviates to three letters.
_CRON_WEEKDAYS = frozendict({"day": "*", "weekday": "1-5"})
_DELAY_PATTERN = r"in (?P<count>\d{1,6}|an?) (?P<unit>sec|min|hou|day)[a-z]*"
_RECURRENCE_PATTERN = (
    r"every (?:(?P<count>\d{1,2}) )?(?P<unit>minute|hour)s?"
    r"|every (?P<days>[a-z]{0,6}day) at (?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<meridiem>[ap]m)?"
)
_NOTE_PATTERN = r"(?:to |that |about )?(?P<note>.+?)"
_MAX_FILE_STEM_CHARACTERS = 80


class Request(NamedTuple):
    """A message that is addressed to the agent, without the mention, and its conversation's timers."""

    text: str
    sender: str
    timers: list[Json]


class Plan(NamedTuple):
    """The response to one event: at most one call, and a line for the reply."""

    call: ToolCall | None = None
    # The line, or a function that formats it from the result of `call`. An empty line is omitted.
    reply: str | Callable[[Json], str] = ""

    def format_reply(self, result: Json) -> str:
        return self.reply if isinstance(self.reply, str) else self.reply(result)


def plan_request(request: Request) -> Plan | None:
    """Return the plan of the first rule that matches `request`, or None."""
    for apply_rule in (
        _plan_schedule,
        _plan_follow_up,
        _plan_timer_list,
        _plan_timer_cancellation,
        _plan_note_read,
        _plan_note_append,
        _plan_instruction,
        _plan_announcement,
    ):
        plan = apply_rule(request)
        if plan is not None:
            return plan
    return None


def format_local_time(timestamp: str) -> str:
    """Format an ISO timestamp in the local time zone, which is the one that schedules use."""
    local_time = time.localtime(timestamps.parse_timestamp(timestamp))
    return time.strftime(f"%a {local_time.tm_mday} %b at %H:%M %Z", local_time)


def get_note_path(name: str) -> str:
    """Punctuation is escaped, because dropping it would give distinct names the same file."""
    escaped_name = re.sub(r"[\W_]", lambda match: f"_{ord(match[0]):x}_", name)
    return f"notes/{escaped_name[:_MAX_FILE_STEM_CHARACTERS]}.md"


def _plan_schedule(request: Request) -> Plan | None:
    match = _match_reminder(request, _RECURRENCE_PATTERN)
    if not match:
        return None
    cron = _build_interval_cron(match) if match["unit"] else _build_fixed_time_cron(match)
    if cron is None:
        return Plan(reply=_UNEVEN_INTERVAL_REPLY)
    note = match["note"]

    def format_confirmation(timer: Json) -> str:
        return f"Timer {timer['id']} starts on {format_local_time(timer['dueAt'])} (cron “{cron}”): {note}"

    return Plan(ToolCall("schedule", {"cron": cron, "note": note}), format_confirmation)


def _plan_follow_up(request: Request) -> Plan | None:
    match = _match_reminder(request, _DELAY_PATTERN)
    if not match:
        return None
    unit_count = int(match["count"]) if match["count"].isdigit() else 1
    delay_seconds = unit_count * _SECONDS_BY_UNIT_PREFIX[match["unit"].lower()]
    call = ToolCall("follow_up", {"seconds": delay_seconds, "note": match["note"]})
    return Plan(call, f"I will remind you in {format_duration(delay_seconds)}: {match['note']}")


def _plan_timer_list(request: Request) -> Plan | None:
    if not _match_request(request, r"what(?:['’]s| is) scheduled|list (?:the |my )?(?:timers|reminders)"):
        return None
    lines = [
        f"Timer {timer['id']}, next on {format_local_time(timer['dueAt'])}: {timer['note']}"
        for timer in request.timers
    ]
    return Plan(reply="\n".join(lines) or "Nothing is scheduled here.")


def _plan_timer_cancellation(request: Request) -> Plan | None:
    match = _match_request(request, r"cancel (?:timer|reminder) (?P<id>\d{1,9})")
    if not match:
        return None
    return Plan(ToolCall("cancel_timer", {"id": int(match["id"])}), "That timer is cancelled.")


def _plan_note_read(request: Request) -> Plan | None:
    """Each sender has a file of their own, so that nobody can read what another wrote in private."""
    if not _match_request(request, r"what (?:do|did|can) you (?:remember|know)\b.*?"):
        return None
    return Plan(ToolCall("read_memory", {"path": get_note_path(request.sender)}), _format_note)


def _format_note(result: Json) -> str:
    return f"You told me:\n{result['text']}" if result["text"] else "You have told me nothing."


def _plan_note_append(request: Request) -> Plan | None:
    match = _match_request(request, r"remember:? (?:that )?(?P<text>.+?)")
    if not match:
        return None
    arguments = {"path": get_note_path(request.sender), "text": f"- {match['text']}", "append": True}
    return Plan(ToolCall("write_memory", arguments), f"I will remember that {match['text']}.")


def _plan_instruction(request: Request) -> Plan | None:
    match = _match_request(request, r"from now on,? (?P<text>.+?)")
    if not match:
        return None
    call = ToolCall("write_instructions", {"text": match["text"], "append": True})
    return Plan(call, "That is now in my instructions, though plain rules cannot follow them.")


def _plan_announcement(request: Request) -> Plan | None:
    match = _match_request(request, r"announce (?P<text>.+) in (?P<target>#\S+?)")
    if not match:
        return None
    call = ToolCall("announce", {"target": match["target"], "text": match["text"]})
    return Plan(call, f"I am announcing that in {match['target']}.")


def _match_request(request: Request, pattern: str) -> re.Match[str] | None:
    """Match the whole request, ignoring case, a leading greeting and final punctuation."""
    # A pattern for the final punctuation would take quadratic time after a lazy group.
    text = request.text.rstrip(".!?")
    return re.fullmatch(rf"(?ai)(?:(?:hi|hey|please),? )*(?:{pattern})", text)


def _match_reminder(request: Request, time_pattern: str) -> re.Match[str] | None:
    """Match a request for a reminder, with `time_pattern` before or after the `note` group."""
    if "remind" not in request.text.lower():
        return None
    return (
        _match_request(request, f"remind me (?:{time_pattern}),? {_NOTE_PATTERN}")
        or _match_request(request, f"remind me {_NOTE_PATTERN} (?:{time_pattern})")
        or _match_request(request, f"(?:{time_pattern}),? (?:remind me )?{_NOTE_PATTERN}")
    )


def _build_interval_cron(match: re.Match[str]) -> str | None:
    """Convert "every 5 minutes" to cron. Return None unless the interval divides an hour or a day evenly."""
    unit_count = int(match["count"] or 1)
    is_minutes = match["unit"].lower() == "minute"
    units_per_cycle = 60 if is_minutes else 24
    # Cron restarts its count each hour and each day, so */45 would fire 45 and then 15 minutes apart.
    if unit_count == 0 or units_per_cycle % unit_count:
        return None
    step_field = f"*/{unit_count}" if unit_count > 1 else "*"
    return f"{step_field} * * * *" if is_minutes else f"0 {step_field} * * *"


def _build_fixed_time_cron(match: re.Match[str]) -> str:
    """Convert "every Friday at 5pm" to cron."""
    minute = int(match["minute"] or 0)
    hour = int(match["hour"])
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"].lower() == "pm" else 0)
    days = match["days"].lower()
    return f"{minute} {hour} * * {_CRON_WEEKDAYS.get(days, days[:3])}"
