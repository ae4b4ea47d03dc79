"""Renders JSON with syntax highlighting."""

import re
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from raft_console.protocol import json_codec
from raft_console.ui import styled_text

# Each group's name is its style name. A string value matches no group, and so stays unstyled.
_TOKEN = re.compile(
    r'(?P<accent>"(?:[^"\\]++|\\.)*+"(?=:))|"(?:[^"\\]++|\\.)*+"?'
    r"|(?P<muted>[\[\]{}:,]+)|(?P<warning>-?\b(?:\d[\d.eE+-]*|true|false|null)\b)"
)
_MAX_HIGHLIGHTED_CHARACTERS = 2000


def highlight_line(line: str) -> Text:
    text = styled_text.build_line(line)
    for token in _TOKEN.finditer(text.plain, 0, _MAX_HIGHLIGHTED_CHARACTERS):
        if token.lastgroup:
            text.stylize(token.lastgroup, token.start(), token.end())
    return text


def render_json(text: str) -> Iterator[Text]:
    """Yield the lines of `text`, highlighted only if it starts as an object or an array does."""
    render_line = highlight_line if text.startswith(("{", "[")) else styled_text.build_line
    return map(render_line, text.split("\n"))


def render_request(body: Any) -> Iterator[Text]:
    """Yield the `body` of a status report compactly: one field a line, and no line for a bracket alone."""
    events = _get_events(body)
    if not events:
        yield from render_json(json_codec.dumps(body, indent=2))
        return
    yield highlight_line(f'{{"schema": {json_codec.dumps(body["schema"])},')
    yield highlight_line(' "events": [')
    for number, event in enumerate(events, 1):
        fields = (f"{json_codec.dumps(name)}: {json_codec.dumps(value)}" for name, value in event.items())
        closing_brackets = "}," if number < len(events) else "}]}"
        event_text = "  {" + ",\n   ".join(fields) + closing_brackets
        yield from map(highlight_line, event_text.split("\n"))


def _get_events(body: object) -> list[dict[str, Any]]:
    """Return the events if `body` is exactly a schema and a list of non-empty objects, or else []."""
    if not isinstance(body, dict) or list(body) != ["schema", "events"]:
        return []
    events = json_codec.convert_or_none(body["events"], list[dict[str, Any]])
    return events if events and all(events) else []
