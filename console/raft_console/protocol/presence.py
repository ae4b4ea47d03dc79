"""Computes the dot that teammates see, from the time of the agent's last call and its reported status."""

import math
import re
from typing import NamedTuple

from msgspec import Struct

from raft_console.protocol.activity import Activity
from raft_console.protocol.hooks import Status
from raft_console.protocol.rules import SEEN_TIMEOUT_SECONDS, Rules
from raft_console.protocol.timestamps import to_milliseconds
from raft_console.text import format_count

BUSY_STATES = ("thinking", "working")
# What Raft serves for an agent that has never reported, or whose status has expired.
NO_STATUS = Status("offline")
_GENERIC_ERROR_DETAIL = "Agent encountered an error"
_MINUTE_SECONDS = 60
_HOUR_SECONDS = 3600
_DAY_SECONDS = 86_400


class _ErrorCategory(NamedTuple):
    """The fixed texts that replace an error detail which matches `pattern`."""

    pattern: str
    # What the web client shows.
    title: str
    # What `GET /server` returns. The wording is this project's, so it must never be compared with Raft's.
    served_detail: str


_ERROR_CATEGORIES = (
    _ErrorCategory(
        "usage limit|quota exceeded",
        "Usage limit reached",
        "The agent has reached its provider's usage limit. Wait for it to reset, or use another account.",
    ),
    _ErrorCategory(
        "payment required|insufficient credits",
        "Provider balance exhausted",
        "The agent's provider account has no credit left. Ask its owner to add some.",
    ),
    _ErrorCategory(
        "(?m)^(?>.*?model).*not available",
        "Model not available",
        "The agent's provider does not offer it the configured model. Ask its owner to select another.",
    ),
    _ErrorCategory(
        "authentication failed|invalid api key|not signed in",
        "Sign-in required",
        "The agent's provider does not accept its credential. Ask its owner to renew it.",
    ),
    _ErrorCategory(
        "is too long for .{1,40} to take in one message",
        "Message too long",
        "A message exceeded what the agent's runtime accepts. Send it again in shorter parts.",
    ),
    _ErrorCategory(
        "input too large",
        "Input too large",
        "The agent's prompt exceeds its model's context. Ask its owner to start a new session.",
    ),
    _ErrorCategory(
        "timed out|etimedout|econnreset|econnrefused|enotfound",
        "Provider unreachable",
        "The agent's connection to its provider failed. Retry later, or ask its owner to check the network.",
    ),
)


class Dot(Struct, frozen=True):
    """The presence indicator beside an agent's name. `label` is the text that the web client shows."""

    seen: bool
    state: str
    detail: str
    label: str


def is_counted_as_seen(status: int | None, *, include_rejections: bool, include_redirects: bool) -> bool:
    """Whether an HTTP `status` shows that Raft recorded the call as "seen".

    Raft records it as soon as it has authenticated the token, so a 4xx other than 401 counts too. A proxy
    can also send a 4xx or a redirect, so the caller says whether it attributes those to Raft.
    """
    if status is None or status >= 500 or status == 401:
        return False
    if status >= 400:
        return include_rejections
    return 200 <= status < 300 or include_redirects


def update_last_seen(last_seen: float | None, now: float, rules: Rules) -> float:
    """Return the last-seen time after a call at `now`. A call within the throttle interval is ignored."""
    if last_seen is not None and to_milliseconds(now - last_seen) < to_milliseconds(
        rules.seen_throttle_seconds
    ):
        return last_seen
    return now


def is_seen(last_seen: float | None, now: float) -> bool:
    return last_seen is not None and to_milliseconds(now - last_seen) < to_milliseconds(SEEN_TIMEOUT_SECONDS)


def get_served_status(activity: Activity, now: float, rules: Rules) -> tuple[str, str]:
    """Return the state and detail that `GET /server` serves. They do not depend on the last-seen time."""
    if activity.state is None:
        return NO_STATUS
    if expiry := rules.status_expiry:
        if _has_elapsed(expiry.any_seconds, since=activity.applied_at, now=now):
            return NO_STATUS
        is_busy = activity.state in BUSY_STATES
        if is_busy and _has_elapsed(expiry.busy_seconds, since=activity.occurred_at, now=now):
            return Status("online")
    if activity.state != "error":
        return Status(activity.state, activity.detail)
    category = _classify_error(activity.detail)
    return Status("error", category.served_detail if category else _GENERIC_ERROR_DETAIL)


def _has_elapsed(seconds: float, *, since: float, now: float) -> bool:
    return to_milliseconds(now - since) > to_milliseconds(seconds)


def is_same_status(expected: tuple[str, str], actual: tuple[str, str]) -> bool:
    """Compare two pairs of state and detail. Raft replaces an error's detail, so that is not compared."""
    expected_state, _ = expected
    actual_state, _ = actual
    return expected == actual or expected_state == actual_state == "error"


def _classify_error(detail: str) -> _ErrorCategory | None:
    for category in _ERROR_CATEGORIES:
        if re.search(category.pattern, detail, re.IGNORECASE):
            return category
    return None


def compute_dot(activity: Activity, last_seen: float | None, now: float, rules: Rules) -> Dot:
    """Return the dot for the `activity` that the server stores."""
    # PUBLISHED shows a seen agent with no report as Online. SOURCE treats its status as expired.
    if activity.state is None and not rules.status_expiry:
        return build_dot("online", "", last_seen, now)
    state, detail = get_served_status(activity, now, rules)
    category = _classify_error(activity.detail) if state == "error" else None
    return build_dot(state, category.title if category else detail, last_seen, now)


def build_dot(state: str, detail: str, last_seen: float | None, now: float) -> Dot:
    """Return the dot for a served `state` and `detail`, which show only while the agent is seen."""
    if last_seen is None:
        return Dot(seen=False, state="offline", detail="", label="Offline")
    seen = is_seen(last_seen, now)
    if not seen or state == "offline":
        label = f"Last active {_format_relative_time(now - last_seen)}"
        return Dot(seen=seen, state="offline", detail=detail if seen else "", label=label)
    return Dot(seen=True, state=state, detail=detail, label=_get_active_label(state, detail))


def _get_active_label(state: str, detail: str) -> str:
    match state:
        case "thinking":
            return "Thinking…"
        case "working":
            return detail or "Working…"
        case "error":
            return f"Error: {detail}" if detail else "Error"
        case _:
            return "Online"


def _format_relative_time(age_seconds: float) -> str:
    """Format an age as the web client does."""
    if age_seconds < _HOUR_SECONDS:
        minutes = _round_to_unit(age_seconds, _MINUTE_SECONDS)
        return "this minute" if minutes == 0 else f"{format_count(minutes, 'minute')} ago"
    if age_seconds < _DAY_SECONDS:
        return f"{format_count(_round_to_unit(age_seconds, _HOUR_SECONDS), 'hour')} ago"
    days = _round_to_unit(age_seconds, _DAY_SECONDS)
    return "yesterday" if days == 1 else f"{format_count(days, 'day')} ago"


def _round_to_unit(seconds: float, unit_seconds: int) -> int:
    """Round to the nearest count of units, with halves going down and a minimum of 0."""
    return max(math.ceil(to_milliseconds(seconds) / to_milliseconds(unit_seconds) - 0.5), 0)
