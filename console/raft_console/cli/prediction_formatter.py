"""Formats Raft's predicted response to a batch of status events, for `status check` and `status send`."""

from typing import Any, NamedTuple

from raft_console.protocol import activity
from raft_console.protocol.activity import BatchRejection, BatchResult
from raft_console.protocol.json_codec import Json


class FormattedPrediction(NamedTuple):
    """A predicted response in both output formats."""

    json_value: Json
    lines: list[str]


class _EventRow(NamedTuple):
    """What would happen to one event of the batch."""

    outcome: str
    reason: str


def format_prediction(response: BatchRejection | BatchResult, request_body: Any) -> FormattedPrediction:
    """Format `response`. `request_body` is the parsed JSON of the request, which may be invalid."""
    if isinstance(response, BatchResult):
        json_value = {"httpStatus": 200, **response.to_response_body()}
        lines = [f"200: {response.accepted_count} accepted, {response.rejected_count} rejected"]
        if response.ignored_fields:
            lines.append(f"  ignored fields: {', '.join(response.ignored_fields)}")
        rows = [_EventRow(result.outcome, result.reason) for result in response.event_results]
    else:
        json_value = {"httpStatus": response.http_status, "code": response.code, "reason": response.reason}
        lines = [f"{response.http_status} {response.code}: the whole batch is refused. {response.reason}"]
        # Raft stops at the first invalid event. Listing them all lets the user fix them in one pass.
        events = [] if response.event_index is None else request_body["events"]
        rows = [_describe_rejected_batch_event(event) for event in events]
    json_value["events"] = [
        {"index": index, "outcome": row.outcome, "reason": row.reason} for index, row in enumerate(rows)
    ]
    lines += [f"  event {number}: {row.outcome}: {row.reason}" for number, row in enumerate(rows, start=1)]
    return FormattedPrediction(json_value, lines)


def _describe_rejected_batch_event(event: object) -> _EventRow:
    if rejection := activity.validate_event(event):
        return _EventRow(rejection.code, rejection.reason)
    return _EventRow("not_applied", "its batch is refused")
