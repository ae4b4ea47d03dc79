"""Parsing user-supplied activity events and simulator scripts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol import activity, event_files
from tests.protocol.strategies import corrupted_objects, quick_settings, short_texts

EVENT = {"eventId": "a", "occurredAt": "2027-01-05T10:00:00Z", "status": "working", "detail": "a\u2028b"}
ENVELOPE = {"schema": "raft-agent-activity-ingest.v1", "events": [EVENT]}


def evaluate_text(text):
    return activity.evaluate_batch(event_files.parse_activity_request(text), activity.Activity(), (), 0)


@quick_settings
@given(st.lists(corrupted_objects(EVENT), min_size=1, max_size=3), st.sampled_from([None, 2]))
def test_every_format_gives_the_same_request_with_no_event_altered(events, indent):
    request = ENVELOPE | {"events": events}
    single_documents = [request, request | {"schema": "raft-activity-drain.v1"}, events]
    file_formats = [[document] for document in single_documents] + [events]
    for documents in file_formats:
        serialized = (json.dumps(document, indent=indent, ensure_ascii=False) for document in documents)
        text = "\ufeff" + "\r\n\r\n".join(serialized)
        assert event_files.parse_activity_request(text) == request


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (ENVELOPE | {"schema": "raft-agent-status.v1"}, "schema_invalid"),
        ({"events": [EVENT]}, "schema_invalid"),
        ([ENVELOPE], "schema_invalid"),
        ({"schema": ENVELOPE["schema"]}, "events_invalid"),
        (None, "INVALID_JSON"),
    ],
)
def test_an_invalid_envelope_is_rejected_and_not_repaired(value, code):
    assert evaluate_text(json.dumps(value)).code == code


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "no JSON"),
        ('{}\n{"a":1,}', "Line 2"),
        ('{}\n\n{"a":NaN}', "line 3"),
        ("[" * 5000, "nested more than"),
        (json.dumps(ENVELOPE) * 2, "several batches"),
        (json.dumps([ENVELOPE] * 2), "several batches"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_file_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        event_files.parse_activity_request(text)


@quick_settings
@given(corrupted_objects(EVENT | {"hookEventName": "Stop", "toolName": "Read", "subagent": None}))
def test_any_event_rejects_its_batch_or_gets_a_result(event):
    result = evaluate_text(json.dumps([event, event]))
    if isinstance(result, activity.BatchRejection):
        assert result.event_index == 0
    else:
        assert len(result.event_results) == 2


def test_a_script_is_sorted_by_time_and_keeps_the_order_of_ties():
    steps = [{"at": 9, "do": "open"}, {"at": 9, "do": "close"}, {"at": 0.5, "do": "call"}]
    for text in (json.dumps(steps), "\n".join(map(json.dumps, steps))):
        assert [step.do for step in event_files.parse_simulator_script(text)] == ["call", "open", "close"]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"do": "call", "status": "working"}, "takes only"),
        ({"do": "report"}, "needs a .status"),
        ({"do": "hook", "toolName": "Read"}, "needs a .hookEventName"),
        ({"do": "report", "state": "working"}, "unknown field"),
        ({"do": "call", "at": -1}, "at"),
        ({"do": "dance"}, "dance"),
    ],
)
def test_an_invalid_step_is_rejected_with_its_number(step, cause):
    with pytest.raises(ValueError, match=f"Step 2: .*{cause}"):
        event_files.parse_simulator_script(json.dumps([{"at": 0, "do": "call"}, {"at": 1} | step]))


def test_a_script_needs_a_step():
    with pytest.raises(ValueError, match="no steps"):
        event_files.parse_simulator_script("[]")


@quick_settings
@given(
    short_texts
    | corrupted_objects({"at": 1, "do": "report", "status": "working", "occurredAt": 0}).map(json.dumps)
)
def test_any_text_is_a_script_or_a_value_error(text):
    try:
        steps = event_files.parse_simulator_script(text)
    except ValueError:
        return
    assert all(0 <= step.at <= 31 * 86_400 for step in steps)
