"""Formatting and highlighting of JSON."""

import json

from hypothesis import given, strategies

from raft_console.protocol import activity
from raft_console.ui import json_view

# Mostly characters that have a meaning in JSON.
STRINGS = strategies.text('ab "\\:,{}[]1研', max_size=6)
JSON_VALUES = strategies.recursive(
    strategies.none() | strategies.booleans() | strategies.integers() | STRINGS,
    lambda values: (
        strategies.lists(values, max_size=3) | strategies.dictionaries(STRINGS, values, max_size=3)
    ),
    max_leaves=8,
)
EVENTS = strategies.dictionaries(STRINGS, JSON_VALUES, max_size=3)
ENVELOPES = strategies.lists(EVENTS, max_size=3).map(activity.build_envelope)


@given(JSON_VALUES | ENVELOPES)
def test_a_rendered_request_parses_to_its_body(body):
    rendered_text = "\n".join(line.plain for line in json_view.render_request(body))
    assert json.loads(rendered_text) == body


def test_json_syntax_inside_a_string_is_not_highlighted():
    line = json_view.highlight_line('"a": "b\\": 1, null", "c": -2.5')
    highlights = [
        (line.plain[span.start : span.end], span.style) for span in line.spans if span.style != "muted"
    ]
    assert highlights == [('"a"', "accent"), ('"c"', "accent"), ("-2.5", "warning")]
