"""`hints`: prints the pending wake hints, or follows the hint stream."""

import click

from raft_console.cli import options, runner, streams
from raft_console.client.hint_stream import HintStream
from raft_console.protocol.hints import Hint
from raft_console.protocol.stream_state import StreamState
from raft_console.session import Session
from raft_console.text import sanitize_line
lazy from raft_console.cli import terminal

_MAX_INVALID_DATA_CHARACTERS = 200


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Keep the stream open, reconnecting as needed.")
@options.json_option
@runner.pass_session(confirm_identity=False)
async def hints(session: Session, follow: bool, as_json: bool) -> None:
    """Show pending hints: Raft's signals that mail is waiting for the agent. Marks nothing read."""
    hint_count = 0

    def print_event(hint: Hint | None, raw_data: str) -> None:
        """`hint` is None if `raw_data` could not be parsed as a hint."""
        nonlocal hint_count
        if hint is None:
            terminal.print_stderr(f"Not a hint: {sanitize_line(raw_data[:_MAX_INVALID_DATA_CHARACTERS])}")
            return
        hint_count += 1
        line = _format_json_line(raw_data) if as_json else _format_text_line(hint)
        streams.write_stdout(f"{line}\n".encode())

    stream = HintStream(
        session.api,
        session.clock,
        print_event,
        _print_stream_state,
        wait_for_consumer=streams.wait_for_stdout_capacity,
    )
    if follow:
        await stream.run()
    else:
        await stream.poll_hints()
    if not hint_count:
        terminal.print_stderr("No hints are pending.")


def _format_json_line(raw_data: str) -> str:
    """Return Raft's own JSON, on one line."""
    return terminal.sanitize_json_line(raw_data.replace("\n", " ").replace("\t", " "))


def _format_text_line(hint: Hint) -> str:
    short_id = (hint.message_id or "")[:8]
    return sanitize_line(f"{hint.seq or '-':>8}  {short_id:8}  {hint.reason:<13} {hint.address}")


def _print_stream_state(state: StreamState) -> None:
    terminal.print_stderr(f"stream {state.phase}. {state.problem}".strip())
