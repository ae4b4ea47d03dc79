"""The draft of a status report, which is edited either as a form or as raw JSON."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from raft_console.errors import RefusedError
from raft_console.protocol import activity, event_files, json_codec
from raft_console.protocol.json_codec import Json

PRESETS: frozendict[str, list[Json]] = frozendict(
    {
        "Idle and ready": [{"status": "online"}],
        "Thinking": [{"status": "thinking"}],
        "Working, with a detail": [{"status": "working", "detail": "Reading deploy logs"}],
        "Needs attention": [{"status": "error", "detail": "The deploy key has expired"}],
        "Stopped": [{"status": "offline"}],
        "A whole turn": [
            {"status": "thinking"},
            {"status": "working", "detail": "Replying"},
            {"status": "online"},
        ],
        "A hook event (hooks still move the dot)": [{"hookEventName": "PreToolUse", "toolName": "Bash"}],
        "Mistake: a detail of 101 emoji": [{"status": "working", "detail": "🚀" * 101}],
        "Mistake: a hook with status ok": [{"hookEventName": "PostToolUse", "status": "ok"}],
        "Mistake: one id twice": [{"status": state, "eventId": "twice"} for state in ("working", "online")],
    }
)


class DraftSendResult(NamedTuple):
    """The outcome of the last attempt to send the draft."""

    # "sent", "not sent", "no reply" or "failed".
    label: str
    summary: str


class StatusDraft:
    """The events of one status report. A generated event id is only ever sent with one version of them.

    Resending an unchanged draft after a lost reply is therefore safe. After any edit every id is renewed:
    Raft would drop the unedited events as duplicates, and the batch would end on the wrong status.
    """

    def __init__(self, generate_timestamps: Callable[[int], list[str]]) -> None:
        self._generate_timestamps = generate_timestamps
        self.events: list[Json] = [{"status": "working"}]
        # The index of the event that the form shows.
        self.index = 0
        # Unless this is None, it is the request body, exactly as typed.
        self.raw: str | None = None
        self.result: DraftSendResult | None = None
        # The generated id of each event in the form.
        self._event_ids: list[str] = []
        # The generated ids and times in `raw`.
        self._raw_ids: list[str] = []
        self._raw_timestamps: list[str] = []
        # The last request that was sent, if the draft has not been edited since.
        self._sent_body: Any = None

    @property
    def event(self) -> Json:
        return self.events[self.index]

    def set_field(self, name: str, value: str) -> None:
        """Set a field of the selected event. An empty `value` removes the field."""
        if self.event.get(name) == (value or None):
            return
        if value:
            self.event[name] = value
        else:
            self.event.pop(name, None)
        self._start_new_version()

    def load_events(self, events: list[Json]) -> None:
        self.events = [dict(event) for event in events]
        self.index = 0
        self.raw = None
        self._start_new_version()

    def add_event(self) -> None:
        """Insert an event after the selected one, and select it."""
        self.index += 1
        self.events.insert(self.index, {"status": "online"})
        self._start_new_version()

    def remove_event(self) -> None:
        if len(self.events) == 1:
            raise RefusedError("A batch needs at least one event, so this one cannot be removed.")
        del self.events[self.index]
        self.index = min(self.index, len(self.events) - 1)
        self._start_new_version()

    def mark_sent(self, body: Any) -> None:
        """Call before `body` is sent. From then on Raft may have used its ids."""
        self._sent_body = body

    def record_response(self, summary: str) -> None:
        """Raft has replied, so sending the form again is a new report."""
        self._event_ids = []
        self.result = DraftSendResult("sent", summary)

    def build_request(self) -> Any:
        """Return the body as it would be sent now. Raises ValueError for raw text that is not JSON."""
        if self.raw is not None:
            return event_files.parse_activity_request(self.raw)
        self._event_ids += [_generate_event_id() for _ in range(len(self.events) - len(self._event_ids))]
        event_times = self._generate_timestamps(len(self.events))
        completed_events = [
            {"eventId": event_id, "occurredAt": occurred_at} | event
            for event_id, occurred_at, event in zip(self._event_ids, event_times, self.events, strict=False)
        ]
        return activity.build_envelope(completed_events)

    def switch_to_raw(self) -> str:
        """Switch from the form to raw JSON, and return that text."""
        body = self.build_request()
        self._raw_ids = list(self._event_ids)
        self._raw_timestamps = [
            completed_event["occurredAt"]
            for completed_event, event in zip(body["events"], self.events, strict=True)
            if "occurredAt" not in event
        ]
        if self._sent_body is not None:
            self._sent_body = body
        self.raw = json_codec.dumps(body, indent=2)
        return self.raw

    def set_raw(self, text: str) -> str:
        """Store an edit of the raw text, and return it with any sent ids and their times renewed."""
        if text == self.raw:
            return text
        self.result = None
        if self._sent_body is not None and not self._is_sent_body(text):
            self._start_new_version()
            text = self._renew_generated_values(text)
        self.raw = text
        return text

    def _renew_generated_values(self, text: str) -> str:
        """Return `text` with a new value in place of each generated id and timestamp."""
        old_values = [*self._raw_ids, *self._raw_timestamps]
        self._raw_ids = [_generate_event_id() for _ in self._raw_ids]
        self._raw_timestamps = self._generate_timestamps(len(self._raw_timestamps))
        new_values = [*self._raw_ids, *self._raw_timestamps]
        for old_value, new_value in zip(old_values, new_values, strict=True):
            text = text.replace(old_value, new_value)
        return text

    def switch_to_form(self) -> None:
        """Switch from raw JSON to the form. Raises `RefusedError` if the form cannot show the text."""
        try:
            body = event_files.parse_activity_request(self.raw or "")
        except ValueError as error:
            raise RefusedError(str(error), "The form can show only JSON that is valid.") from None
        raw_events = body.get("events") if isinstance(body, dict) else None
        events = json_codec.convert_or_none(raw_events, list[Json])
        if not events:
            raise RefusedError('The form needs "events" to be an array of one or more objects.')
        for event in events:
            if event.get("eventId") in self._raw_ids:
                del event["eventId"]
            if event.get("occurredAt") in self._raw_timestamps:
                del event["occurredAt"]
        if events == self.events:
            self.raw = None
        else:
            self.load_events(events)

    def _is_sent_body(self, text: str) -> bool:
        try:
            return bool(event_files.parse_activity_request(text) == self._sent_body)
        except ValueError:
            return False

    def _start_new_version(self) -> None:
        self.result = None
        if self._sent_body is not None:
            self._sent_body = None
            self._event_ids = []


def _generate_event_id() -> str:
    return f"console-{secrets.token_hex(10)}"
