"""How Raft evaluates `POST /activity`. The status draft, the simulator and the sandbox share this model."""

import math
import re
from collections.abc import Container
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from raft_console.protocol import hooks, json_codec
from raft_console.protocol.hooks import Status
from raft_console.protocol.json_codec import Json
from raft_console.protocol.rules import MAX_REQUEST_BYTES
from raft_console.protocol.timestamps import parse_timestamp, to_milliseconds

SCHEMA = "raft-agent-activity-ingest.v1"
STATES = ("online", "thinking", "working", "error", "offline")
LEGACY_STATES = ("started", "succeeded", "failed", "completed")
MAX_EVENT_COUNT = 200
MAX_DETAIL_UTF16_UNITS = 200

_MAX_IGNORED_FIELD_COUNT = 20
_MAX_IGNORED_FIELD_LENGTH = 64
# Of two events in the same millisecond, the state with the higher index wins.
_STATE_PRECEDENCE = ("offline", "online", "working", "thinking", "error")
_EVENT_FIELDS = (
    *("schema", "eventId", "sessionId", "occurredAt", "status", "detail", "hookEventName", "subagent"),
    *("toolName", "toolUseId", "toolInput", "toolOutput", "toolInputTruncated", "toolOutputTruncated"),
    *("truncated", "errorClass", "durationMs", "exitCode", "ok"),
)
_SNAKE_CASE_NAMES = frozendict({name: re.sub("[A-Z]", r"_\g<0>", name).lower() for name in _EVENT_FIELDS})
_ACCEPTED_KEYS = frozenset({*_EVENT_FIELDS, *_SNAKE_CASE_NAMES.values()})
# JavaScript's \s, which differs from Python's.
_WHITESPACE = re.compile("[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+")


class Activity(Struct, frozen=True):
    """The status that the server stores for one agent."""

    state: str | None = None
    detail: str = ""
    occurred_at: float = 0
    applied_at: float = 0
    # Set by the first accepted status report and never cleared. Hook events then no longer change the status.
    reports_status: bool = False


class EventOutcome(StrEnum):
    """What Raft does with one event of a valid batch."""

    ACCEPTED = "accepted"
    TOO_OLD = "too_old"
    LOGGED = "logged"
    DUPLICATE = "duplicate"
    REJECTED = "rejected"


class EventResult(Struct, frozen=True):
    """The outcome of one event, with an explanation for display."""

    outcome: EventOutcome
    reason: str

    @property
    def accepted(self) -> bool:
        """Whether it counts towards `acceptedCount`, as it can without changing the status."""
        return self.outcome not in (EventOutcome.DUPLICATE, EventOutcome.REJECTED)


class BatchRejection(Struct, frozen=True):
    """A rejection of the whole request. None of its events is applied or stored."""

    code: str
    reason: str
    event_index: int | None = None
    http_status: int = 400


class BatchResult(Struct, frozen=True):
    """The effect of a valid batch."""

    event_results: list[EventResult]
    resulting_activity: Activity
    logged_ids: set[str]
    dropped_count: int
    ignored_fields: list[str]

    @property
    def accepted_count(self) -> int:
        return sum(result.accepted for result in self.event_results)

    @property
    def rejected_count(self) -> int:
        return len(self.event_results) - self.accepted_count

    def to_response_body(self) -> Json:
        body: Json = {
            "ok": True,
            "acceptedCount": self.accepted_count,
            "rejectedCount": self.rejected_count,
            "droppedCount": self.dropped_count,
        }
        if self.ignored_fields:
            body["ignoredFields"] = self.ignored_fields
        return body


def build_envelope(events: list[Any]) -> Json:
    return {"schema": SCHEMA, "events": events}


def check_body_size(byte_count: int) -> BatchRejection | None:
    """Reject an oversized body. Raft counts the bytes before parsing, so escapes and whitespace count."""
    if byte_count <= MAX_REQUEST_BYTES:
        return None
    reason = f"The body is {byte_count:,} bytes; the limit is {MAX_REQUEST_BYTES:,}."
    return BatchRejection("BODY_TOO_LARGE", reason, http_status=413)


def measure_compact_body(body: Any) -> int:
    """Return the byte count of `body` as the console and Raft's own clients serialize it."""
    return len(json_codec.dumps(body).encode())


def evaluate_batch(
    body: Any, current: Activity, used_ids: Container[str], now: float
) -> BatchRejection | BatchResult:
    """Validate `body` and apply its events to `current`. The caller has already run `check_body_size`."""
    if rejection := _validate_envelope(body):
        return rejection
    for index, event in enumerate(body["events"]):
        if rejection := validate_event(event):
            return replace(rejection, reason=f"Event {index + 1}: {rejection.reason}", event_index=index)
    return _apply_batch(body, current, used_ids, now)


def _validate_envelope(body: Any) -> BatchRejection | None:
    if not isinstance(body, dict | list):
        return BatchRejection("INVALID_JSON", "The body must be a JSON object.")
    if isinstance(body, list) or body.get("schema") != SCHEMA:
        return BatchRejection("schema_invalid", f'"schema" must be "{SCHEMA}".')
    events = body.get("events")
    if not isinstance(events, list):
        return BatchRejection("events_invalid", '"events" must be an array.')
    if len(events) > MAX_EVENT_COUNT:
        reason = f"There are {len(events)} events; the limit is {MAX_EVENT_COUNT}."
        return BatchRejection("events_too_many", reason)
    return None


def validate_event(event: Any) -> BatchRejection | None:
    """Return the rejection that `event` would cause for its whole batch, if any."""
    if not isinstance(event, dict):
        return BatchRejection("event_invalid", "it is not an object.")
    if "transcript_path" in event or "transcriptPath" in event:
        return BatchRejection("transcript_path_forbidden", "a transcript path may not be sent.")
    if "status" in event and event["status"] not in (*STATES, *LEGACY_STATES):
        status = json_codec.dumps(event["status"])[:40]
        return BatchRejection("status_invalid", f"status {status} is not one of {', '.join(STATES)}.")
    detail = event.get("detail", "")
    if not isinstance(detail, str):
        return BatchRejection("detail_invalid", "detail must be a string.")
    unit_count = json_codec.count_utf16_units(detail)
    if unit_count > MAX_DETAIL_UTF16_UNITS:
        reason = f"detail is {unit_count} UTF-16 units; the limit is {MAX_DETAIL_UTF16_UNITS}."
        return BatchRejection("detail_too_long", reason)
    return None


class _Event(Struct):
    """An event that has passed `validate_event`: a status report or a hook event."""

    id: str
    hook: str
    occurred_at: float | None
    is_from_subagent: bool
    is_report: bool
    fields: Json

    def get_status(self) -> Status:
        error_class = _get_normalized_field(self.fields, "errorClass", max_units=120)
        if not self.is_report:
            tool_name = _get_normalized_field(self.fields, "toolName", max_units=120)
            return hooks.get_hook_status(self.hook, tool_name, error_class)
        reported_status = Status(self.fields["status"], self.fields.get("detail", ""))
        return hooks.get_owner_stop_status(self.hook, error_class) or reported_status


def _get_field(fields: Json, name: str) -> Any:
    """Return the value under the camelCase `name`, falling back to its snake_case form."""
    value = fields.get(name)
    return fields.get(_SNAKE_CASE_NAMES[name]) if value is None else value


def _get_normalized_field(fields: Json, name: str, *, max_units: int) -> str:
    """Return a string field with its whitespace collapsed, truncated to `max_units` UTF-16 units."""
    value = _get_field(fields, name)
    if not isinstance(value, str):
        return ""
    return json_codec.truncate_utf16(_WHITESPACE.sub(" ", value).strip(" "), max_units)


def _parse_event(fields: Json) -> _Event:
    is_from_subagent = isinstance(fields.get("subagent"), dict)
    return _Event(
        id=_get_normalized_field(fields, "eventId", max_units=160),
        hook=_get_normalized_field(fields, "hookEventName", max_units=80),
        occurred_at=parse_timestamp(_get_field(fields, "occurredAt")),
        is_from_subagent=is_from_subagent,
        is_report=not is_from_subagent and fields.get("status") in STATES,
        fields=fields,
    )


def _find_rejection(
    event: _Event, used_ids: Container[str], batch_report_ids: set[str]
) -> EventResult | None:
    if not event.id:
        return EventResult(EventOutcome.REJECTED, "eventId is missing, blank or not a string")
    if not event.is_report:
        valid_hooks = hooks.SUBAGENT_HOOKS if event.is_from_subagent else hooks.HOOKS
        if event.hook in valid_hooks:
            return None
        reason = f"it has no status, and hookEventName is not {', '.join(valid_hooks)}"
        return EventResult(EventOutcome.REJECTED, reason)
    if event.occurred_at is None:
        return EventResult(EventOutcome.REJECTED, "occurredAt is missing or not a date string")
    if event.id in batch_report_ids or event.id in used_ids:
        return EventResult(EventOutcome.DUPLICATE, "this eventId has been used")
    return None


def _apply_event(event: _Event, current: Activity, now: float) -> tuple[EventResult, Activity]:
    if event.is_from_subagent:
        return EventResult(EventOutcome.LOGGED, "a subagent's event is only logged"), current
    if current.reports_status and not event.is_report:
        reason = "hooks no longer move the dot once a status is reported"
        return EventResult(EventOutcome.LOGGED, reason), current
    state, detail = event.get_status()
    occurred_at = now if event.occurred_at is None else min(event.occurred_at, now)
    if stale_reason := _get_stale_reason(state, occurred_at, current):
        return EventResult(EventOutcome.TOO_OLD, stale_reason), current
    reason = f"the dot becomes {state}"
    if to_milliseconds(event.occurred_at or 0) > to_milliseconds(now):
        reason += "; its future time counts as now"
    updated = replace(current, state=state, detail=detail, occurred_at=occurred_at, applied_at=now)
    return EventResult(EventOutcome.ACCEPTED, reason), updated


def _get_stale_reason(state: str, occurred_at: float, current: Activity) -> str | None:
    """Return why `state` at `occurred_at` does not replace `current`, or None if it does."""
    if current.state is None:
        return None
    difference_ms = to_milliseconds(occurred_at) - to_milliseconds(current.occurred_at)
    if difference_ms < 0:
        return f"older than the current {current.state}, which stays"
    if difference_ms == 0 and _STATE_PRECEDENCE.index(state) < _STATE_PRECEDENCE.index(current.state):
        return f"{current.state} has the same millisecond and outranks it"
    return None


def _apply_batch(body: Json, current: Activity, used_ids: Container[str], now: float) -> BatchResult:
    events = [_parse_event(fields) for fields in body["events"]]
    batch_report_ids: set[str] = set()
    rejections = []
    for event in events:
        rejection = _find_rejection(event, used_ids, batch_report_ids)
        rejections.append(rejection)
        if rejection is None and event.is_report:
            batch_report_ids.add(event.id)
    # Raft sets this before it applies the batch, so it also disables earlier hook events of the same batch.
    if batch_report_ids:
        current = replace(current, reports_status=True)

    results = []
    logged_ids = set()
    for event, result in zip(events, rejections, strict=True):
        if result is None:
            result, current = _apply_event(event, current, now)
            logged_ids.add(event.id)
        results.append(result)
    dropped_count = _parse_dropped_count(body.get("dropped"))
    return BatchResult(results, current, logged_ids, dropped_count, _list_ignored_fields(events))


def _parse_dropped_count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 < value < math.inf else 0


def _list_ignored_fields(events: list[_Event]) -> list[str]:
    unknown_keys = (key for event in events for key in event.fields if key not in _ACCEPTED_KEYS)
    unique_keys = dict.fromkeys(key[:_MAX_IGNORED_FIELD_LENGTH] for key in unknown_keys)
    return list(unique_keys)[:_MAX_IGNORED_FIELD_COUNT]
