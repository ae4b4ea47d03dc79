"""Simulates presence on a virtual clock, for the what-if view and `presence simulate`. It sends nothing."""

from collections import deque
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from raft_console.protocol import activity, presence, timestamps
from raft_console.protocol.activity import Activity, BatchRejection, EventOutcome
from raft_console.protocol.json_codec import Json
from raft_console.protocol.presence import Dot
from raft_console.protocol.rules import HEARTBEAT_SECONDS, SEEN_TIMEOUT_SECONDS, Rules
from raft_console.text import format_duration

MAX_RUN_SECONDS = 31 * 86_400
# The epoch time of simulated second 0.
_START_EPOCH_SECONDS = 1_800_000_000
# Raft compares times in milliseconds, so this is the smallest step past a deadline.
_MILLISECOND = 0.001

type _OffsetSeconds = Annotated[float, Meta(ge=-MAX_RUN_SECONDS, le=MAX_RUN_SECONDS)]


class Step(Struct, rename="camel", forbid_unknown_fields=True):
    """One line of a script. Times are seconds from the start."""

    at: Annotated[float, Meta(ge=0, le=MAX_RUN_SECONDS)]
    do: Literal["call", "open", "close", "report", "hook", "wait"]
    status: str | None = None
    detail: str | None = None
    hook_event_name: str | None = None
    tool_name: str | None = None
    event_id: str | None = None
    occurred_at: _OffsetSeconds | None = None


class DotChange(Struct, frozen=True):
    """An entry of the timeline. `changed` is False for a step that left the dot as it was."""

    at: float
    dot: Dot
    reason: str
    changed: bool
    was_rejected: bool = False


class _Deadline(NamedTuple):
    """A time at which the dot can change without any step."""

    at: float
    reason: str


class Simulator:
    """Runs steps under `rules`, and records the dot after each in `changes`.

    If `max_change_count` is set, only that many of the newest changes are retained.
    """

    def __init__(self, rules: Rules, max_change_count: int | None = None) -> None:
        self.rules = rules
        self.now = 0.0
        self.last_seen: float | None = None
        self.activity = Activity()
        self.next_heartbeat: float | None = None
        self.changes = deque([DotChange(0, self.dot, "never seen", changed=False)], maxlen=max_change_count)
        self._used_ids: set[str] = set()
        self._event_count = 0

    @property
    def dot(self) -> Dot:
        last_seen = None if self.last_seen is None else _START_EPOCH_SECONDS + self.last_seen
        return presence.compute_dot(self.activity, last_seen, _START_EPOCH_SECONDS + self.now, self.rules)

    def run_step(self, step: Step) -> None:
        self.advance_time(step.at - self.now)
        match step.do:
            case "call":
                self._update_last_seen()
                self._record_change(f"call: {self._describe_last_seen()}")
            case "open":
                self.next_heartbeat = self.now + HEARTBEAT_SECONDS
                self._update_last_seen()
                self._record_change(f"stream opened: {self._describe_last_seen()}")
            case "close":
                self.next_heartbeat = None
                self._record_change("stream closed, which changes nothing by itself")
            case "report" | "hook":
                self._send_event(step)

    def advance_time(self, seconds: float) -> None:
        """Advance the clock by `seconds`, and record each deadline on the way that changes the dot."""
        end = self.now + seconds
        while deadline := self._find_next_deadline(end):
            self.now = deadline.at
            if self.now == self.next_heartbeat:
                self.next_heartbeat += HEARTBEAT_SECONDS
                self._update_last_seen()
            if self._has_dot_changed():
                self._record_change(deadline.reason)
        self.now = end

    def run_until_idle(self) -> None:
        """Advance the clock to just after the last deadline that is pending now."""
        last_deadline_at = max((deadline.at for deadline in self._list_deadlines()), default=self.now)
        self.advance_time(last_deadline_at - self.now + _MILLISECOND)

    def _find_next_deadline(self, end: float) -> _Deadline | None:
        due_deadlines = (deadline for deadline in self._list_deadlines() if self.now < deadline.at <= end)
        return min(due_deadlines, default=None)

    def _list_deadlines(self) -> list[_Deadline]:
        deadlines = []
        if self.next_heartbeat is not None:
            deadlines.append(_Deadline(self.next_heartbeat, "heartbeat"))
        if self.last_seen is not None:
            reason = "two minutes since Raft last recorded a call"
            deadlines.append(_Deadline(self.last_seen + SEEN_TIMEOUT_SECONDS, reason))
        expiry = self.rules.status_expiry
        if expiry and self.activity.state:
            deadlines.append(_build_expiry_deadline(self.activity.occurred_at, expiry.busy_seconds))
            deadlines.append(_build_expiry_deadline(self.activity.applied_at, expiry.any_seconds))
        return deadlines

    def _update_last_seen(self) -> None:
        self.last_seen = presence.update_last_seen(self.last_seen, self.now, self.rules)

    def _describe_last_seen(self) -> str:
        """Describe whether the call just made was recorded or throttled."""
        age_seconds = self.now - (self.last_seen or 0)
        if age_seconds == 0:
            return "seen"
        return f"not recorded, as Raft recorded one {format_duration(age_seconds)} ago"

    def _send_event(self, step: Step) -> None:
        self._update_last_seen()
        self._event_count += 1
        body = activity.build_envelope([self._build_event(step)])
        result = activity.evaluate_batch(body, self.activity, self._used_ids, _START_EPOCH_SECONDS + self.now)
        step_label = f"{step.do} {step.status or step.hook_event_name or ''}".strip()
        if isinstance(result, BatchRejection):
            self._record_change(f"{step_label}: refused, {result.code}", was_rejected=True)
            return
        (event_result,) = result.event_results
        reason = f"{step_label}: {event_result.reason}"
        if result.resulting_activity.reports_status and not self.activity.reports_status:
            reason += "; hooks will never move the dot again"
        self.activity = result.resulting_activity
        self._used_ids |= result.logged_ids
        self._record_change(reason, was_rejected=event_result.outcome is not EventOutcome.ACCEPTED)

    def _build_event(self, step: Step) -> Json:
        occurred_at = self.now if step.occurred_at is None else step.occurred_at
        event = {
            "eventId": step.event_id or f"simulated-{self._event_count}",
            "occurredAt": timestamps.format_timestamp(_START_EPOCH_SECONDS + occurred_at),
            "status": step.status,
            "detail": step.detail,
            "hookEventName": step.hook_event_name,
            "toolName": step.tool_name,
        }
        return {key: value for key, value in event.items() if value is not None}

    def _has_dot_changed(self) -> bool:
        """Compare with the last recorded dot. The label is ignored, as it contains an age."""
        previous = self.changes[-1].dot
        current = self.dot
        return (previous.seen, previous.state, previous.detail) != (
            current.seen,
            current.state,
            current.detail,
        )

    def _record_change(self, reason: str, *, was_rejected: bool = False) -> None:
        self.changes.append(DotChange(self.now, self.dot, reason, self._has_dot_changed(), was_rejected))


def _build_expiry_deadline(start_epoch_seconds: float, lifetime_seconds: float) -> _Deadline:
    at = round(start_epoch_seconds - _START_EPOCH_SECONDS + lifetime_seconds + _MILLISECOND, 3)
    return _Deadline(at, f"status lapsed after {lifetime_seconds:g}s")
