"""Parses user-supplied activity events and simulator scripts.

Events may be an envelope, an array, a single event, JSON Lines, or the reply of `/activity/drain`.
"""

import json
import re
from typing import Any

import msgspec

from raft_console.protocol import activity, json_codec
from raft_console.protocol.simulator import Step

_DRAIN_SCHEMA = "raft-activity-drain.v1"
_VALUE_START = re.compile(r"[^\s\ufeff]")


def parse_activity_request(text: str) -> Any:
    """Return the request body for `text`. An envelope is returned as it is, and no event is ever altered."""
    documents = _parse_documents(text)
    first_document = documents[0]
    items = _unwrap_single_array(documents)
    if any(map(_is_envelope, items)):
        if len(items) > 1:
            raise ValueError("There are several batches here. Raft takes one at a time.")
        if _is_drain_reply(first_document):
            return first_document | {"schema": activity.SCHEMA}
        # An envelope inside an array is not unwrapped, so that it is rejected as Raft would reject it.
        return first_document
    is_scalar = len(documents) == 1 and not isinstance(first_document, dict | list)
    return first_document if is_scalar else activity.build_envelope(items)


def measure_request_bytes(text: str) -> int:
    """Return the byte count of the request for `text`, which `parse_activity_request` must accept.

    A whole body is sent as written, and so are events, inside an envelope. The bridge serializes a drain
    reply again.
    """
    documents = _parse_documents(text)
    first_document = documents[0]
    body = parse_activity_request(text)
    if _is_drain_reply(first_document):
        return activity.measure_compact_body(body)
    if body == first_document:
        return len(text.encode())
    # Between events, a comma replaces the line ending.
    byte_count = activity.measure_compact_body(activity.build_envelope([])) + len(text.strip().encode())
    if _is_single_array(documents):
        # Both the empty envelope and the array include the brackets.
        byte_count -= len("[]")
    return byte_count


def parse_simulator_script(text: str) -> list[Step]:
    """Return the steps in `text`, sorted by time. Raise ValueError with the number of an invalid step."""
    steps = []
    for step_number, item in enumerate(_unwrap_single_array(_parse_documents(text)), 1):
        try:
            step = msgspec.convert(item, Step)
            _validate_step(step)
        except ValueError as error:
            raise ValueError(f"Step {step_number}: {error}.") from None
        steps.append(step)
    if not steps:
        raise ValueError("There are no steps here.")
    return sorted(steps, key=lambda step: step.at)


def _validate_step(step: Step) -> None:
    """Reject a step that lacks a field which its action needs, or has one that it would ignore."""
    if step.do == "report" and step.status is None:
        raise ValueError('a report needs a "status"')
    if step.do == "hook" and step.hook_event_name is None:
        raise ValueError('a hook needs a "hookEventName"')
    if step.do not in ("report", "hook") and step != Step(step.at, step.do):
        raise ValueError(f'"{step.do}" takes only "at"; an event goes with "report" or "hook"')


def _parse_documents(text: str) -> list[Any]:
    """Return every top-level JSON value in `text`. Raise ValueError with the line of an invalid value."""
    documents = []
    position = 0
    try:
        json_codec.check_depth(text)
        while value_start := _VALUE_START.search(text, position):
            position = value_start.start()
            document, position = json_codec.DECODER.raw_decode(text, position)
            documents.append(document)
    except json.JSONDecodeError as error:
        raise ValueError(f"Line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except ValueError as error:
        line_number = text.count("\n", 0, position) + 1
        raise ValueError(f"In the value that starts on line {line_number}: {error}.") from None
    if not documents:
        raise ValueError("There is no JSON here, only blank space.")
    return documents


def _is_single_array(documents: list[Any]) -> bool:
    return len(documents) == 1 and isinstance(documents[0], list)


def _unwrap_single_array(documents: list[Any]) -> list[Any]:
    """Return the same items for one JSON array as for JSON Lines."""
    return documents[0] if _is_single_array(documents) else documents


def _is_envelope(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    return "events" in document or document.get("schema") in (activity.SCHEMA, _DRAIN_SCHEMA)


def _is_drain_reply(document: Any) -> bool:
    return isinstance(document, dict) and document.get("schema") == _DRAIN_SCHEMA
