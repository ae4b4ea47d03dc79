"""`status check`: predicts Raft's response to a file of status events, offline."""

import time
from pathlib import Path

import click
from msgspec.structs import replace

from raft_console.cli import options
from raft_console.cli.prediction_formatter import format_prediction
from raft_console.protocol import activity, event_files
from raft_console.protocol.activity import BatchRejection, BatchResult
from raft_console.protocol.prediction import KnownServerState, predict_report
from raft_console.system import files
lazy from raft_console.cli import terminal


@click.command()
@click.argument("file", type=options.FILE_OR_DASH)
@options.json_option
def check(file: Path, as_json: bool) -> None:
    """Say what Raft would answer to the events in FILE (- is stdin). Offline.

    FILE holds the body of a POST /activity, an array of events, one event, or one event a line. It can also
    be the reply of an agent runtime's /activity/drain.
    """
    text = files.read_text(file)
    body = None
    response: BatchRejection | BatchResult
    try:
        body = event_files.parse_activity_request(text)
    except ValueError as error:
        response = BatchRejection("INVALID_JSON", str(error))
    else:
        response = (
            _check_body_size(text, body)
            or predict_report(body, KnownServerState(), time.time()).batch_outcome
        )
    prediction = format_prediction(response, body)
    terminal.print_result(as_json, prediction.json_value, prediction.lines)
    if isinstance(response, BatchRejection) or response.rejected_count:
        click.get_current_context().exit(1)


def _check_body_size(text: str, body: object) -> BatchRejection | None:
    """Return a rejection if `text` is too large as written, with advice if `body` would fit once compact."""
    rejection = activity.check_body_size(event_files.measure_request_bytes(text))
    compact_byte_count = activity.measure_compact_body(body)
    if rejection is None or activity.check_body_size(compact_byte_count):
        return rejection
    advice = (
        f"As compact UTF-8, with no \\u escapes or indentation, it would fit: {compact_byte_count:,} bytes."
    )
    return replace(rejection, reason=f"{rejection.reason} {advice}")
