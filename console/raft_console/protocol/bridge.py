"""Parses the log of `raft agent bridge` line by line. Unknown event types are tolerated."""

from codecs import BOM_UTF8
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple

lazy from cachetools import FIFOCache

from raft_console.protocol import json_codec, timestamps
from raft_console.protocol.json_codec import Json

# An idle bridge logs a line at each heartbeat, and backs off for a minute at most.
MAX_LOG_SILENCE_SECONDS = 90
# The bridge wakes the runtime again every two minutes for mail that is still pending.
MAX_REWAKE_INTERVAL_SECONDS = 180
WAKE_SCHEMA = "slock-external-agent-wake-event.v1"

_ROUTINE_TYPE_PREFIXES = (
    "agent_comms.",
    "reconcile_peek",
    "fast_reconcile_peek",
    "bridge_fatal_activity_forwarded",
)
_MAX_TRACKED_MESSAGE_COUNT = 1000
_MAX_FATAL_SUMMARY_LENGTH = 300
_MAX_EVENT_TYPE_LENGTH = 80


class BridgeLogEvent(NamedTuple):
    """A log line to display. Events with equal `summary` and `message_id` are repeats."""

    at: float
    summary: str
    is_error: bool = False
    message_id: str = ""


class WakeAttempts(NamedTuple):
    """How often, and when, the runtime accepted a wake for one message."""

    attempts: int
    first_at: float
    last_at: float


def _create_wake_cache() -> MutableMapping[str, WakeAttempts]:
    return FIFOCache(_MAX_TRACKED_MESSAGE_COUNT)


@dataclass
class BridgeLog:
    """The bridge's state, as accumulated from the log lines applied so far."""

    last_line_at: float | None = None
    # Each of these three is the latest such event, until a later line resolves it.
    fatal: BridgeLogEvent | None = None
    retrying: BridgeLogEvent | None = None
    failed_wake: BridgeLogEvent | None = None
    failure_class: str = ""
    # The wakes that the runtime accepted, by message id, least recently woken first.
    accepted: MutableMapping[str, WakeAttempts] = field(default_factory=_create_wake_cache)

    def apply_line(self, line: bytes) -> BridgeLogEvent | None:
        """Update the state from `line`. Return the event to display, or None for a routine or blank line."""
        try:
            event = json_codec.loads(line.removeprefix(BOM_UTF8))
        except ValueError:
            event = None
        if not isinstance(event, dict):
            return BridgeLogEvent(self.last_line_at or 0, "unreadable log line") if line.strip() else None
        timestamp = event.get("ts") or event.get("timestamp") or event.get("occurredAt")
        self.last_line_at = timestamps.parse_timestamp(timestamp) or self.last_line_at
        at = self.last_line_at or 0
        if event.get("schema") == WAKE_SCHEMA:
            return self._apply_wake_event(event, at)
        return self._apply_process_event(event, at)

    def _apply_wake_event(self, event: Json, at: float) -> BridgeLogEvent:
        message_id = str(event.get("messageId") or "")
        if event.get("outcome") != "ok":
            failure_metadata = json_codec.dict_or_empty(event.get("failureMeta"))
            self.failure_class = str(failure_metadata.get("failureClass") or "unknown")
            summary = f"wake failed: {self.failure_class}"
            self.failed_wake = BridgeLogEvent(at, summary, is_error=True, message_id=message_id)
            return self.failed_wake
        self.failed_wake = None
        previous = self.accepted.pop(message_id, WakeAttempts(attempts=0, first_at=at, last_at=at))
        self.accepted[message_id] = WakeAttempts(previous.attempts + 1, previous.first_at, at)
        return BridgeLogEvent(at, "wake accepted", message_id=message_id)

    def _apply_process_event(self, event: Json, at: float) -> BridgeLogEvent | None:
        event_type = str(event.get("type"))
        error_code = event.get("errorCode") or "no code"
        match event_type:
            case "bridge_process_started":
                self.fatal = None
                self.retrying = None
                return BridgeLogEvent(at, f"started, pid {event.get('pid')}")
            case "bridge_fatal":
                summary = f"fatal: {error_code} {event.get('message') or ''}".strip()
                self.fatal = BridgeLogEvent(at, summary[:_MAX_FATAL_SUMMARY_LENGTH], is_error=True)
                return self.fatal
            case "bridge_retry":
                self.retrying = BridgeLogEvent(at, f"retrying: {error_code}", is_error=True)
                return self.retrying
            case "bridge_recovered":
                self.retrying = None
                return BridgeLogEvent(at, "recovered")
            case "bridge_stream_unavailable":
                return BridgeLogEvent(at, "no stream, polling")
            case "agent_comms.activity_drain" if event.get("outcome") == "failed":
                summary = f"activity drain failed: {event.get('errorClass') or 'unknown'}"
                return BridgeLogEvent(at, summary, is_error=True)
        if event_type.startswith(_ROUTINE_TYPE_PREFIXES):
            return None
        return BridgeLogEvent(at, event_type[:_MAX_EVENT_TYPE_LENGTH], is_error=event_type.endswith("failed"))
