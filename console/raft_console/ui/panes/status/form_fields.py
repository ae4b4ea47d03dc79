"""The fields of the form that edits one event of a status report."""

from collections.abc import Iterable
from typing import NamedTuple

from rich.text import Text

from raft_console.protocol import activity, hooks, json_codec
from raft_console.protocol.json_codec import Json
from raft_console.ui import styled_text


class EventField(NamedTuple):
    """One row of the form."""

    json_key: str
    label: str
    # Describes what is sent if the field is left empty.
    placeholder: str
    # A field with choices is edited in a picker, and any other in a text input.
    choices: Iterable[str] = ()
    max_utf16_units: int | None = None

    def get_value(self, event: Json) -> str:
        """Return this field of `event` as text. A value that is not a string is returned as JSON."""
        value = event.get(self.json_key, "")
        return value if isinstance(value, str) else json_codec.dumps(value)

    def render_row(self, event: Json, width: int) -> Text:
        value = self.get_value(event)
        row = styled_text.build_line(
            (f"{self.label:<8}", "muted"), value[:width] or (self.placeholder, "muted")
        )
        if self.max_utf16_units is None:
            return row
        unit_count = json_codec.count_utf16_units(value)
        style_name = "error" if unit_count > self.max_utf16_units else "muted"
        counter = styled_text.build_line((f"{unit_count}/{self.max_utf16_units}", style_name))
        return styled_text.justify_line(row, counter, width)


STATUS_FIELD = EventField("status", "status", "none: a hook event", choices=activity.STATES)
EVENT_FIELDS = (
    STATUS_FIELD,
    EventField("detail", "detail", "none", max_utf16_units=activity.MAX_DETAIL_UTF16_UNITS),
    EventField("hookEventName", "hook", "none", choices=hooks.HOOKS),
    EventField("toolName", "tool", "none"),
    EventField("eventId", "id", "random"),
    EventField("occurredAt", "time", "now"),
)
