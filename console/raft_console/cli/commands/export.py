"""`export`: writes the journal to a file or to stdout, as JSON Lines."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import aclosing
from pathlib import Path

import click

from raft_console.cli import options, runner, streams
from raft_console.errors import RefusedError
from raft_console.journal.export import export_lines
from raft_console.system import files
from raft_console.system.signals import raise_on_stop_signal
lazy from raft_console.cli import terminal

_LINES_PER_WRITE = 100


@click.command()
@click.argument("file", type=options.FILE_OR_DASH, default="-")
@click.option(
    "--bodies",
    "include_bodies",
    is_flag=True,
    help="Include what people wrote, and request and reply bodies.",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@options.add_credential_options
@options.json_option
def export(file: Path, include_bodies: bool, force: bool, as_json: bool) -> None:
    """Write what the console has recorded to FILE (or stdout) as JSON Lines, with no secrets. Offline."""
    is_stdout = str(file) == "-"
    if not is_stdout and file.exists() and not (force and file.is_file()):
        raise RefusedError(f"{file} exists.", "Pass --force to replace it.")

    async def write_export() -> None:
        async with aclosing(await runner.open_session(local=True)) as session:
            lines = export_lines(session.journal, session.store, include_bodies=include_bodies)
            # Nothing in this block awaits, so the event loop could not handle a signal.
            with raise_on_stop_signal():
                if is_stdout:
                    _write_lines(lines, streams.write_stdout)
                    return
                with files.open_atomic_writer(file) as output_file:
                    line_count = _write_lines(lines, output_file.write)
        # The first line is the header.
        _print_summary(file, line_count - 1, include_bodies, as_json)

    runner.run_command(write_export())


def _write_lines(lines: Iterable[str], write_bytes: Callable[[bytes], object]) -> int:
    """Sanitize and write `lines`. Return how many there were."""
    line_count = 0
    for batch in itertools.batched(lines, _LINES_PER_WRITE, strict=False):
        write_bytes("".join(f"{terminal.sanitize_json_line(line)}\n" for line in batch).encode())
        line_count += len(batch)
    return line_count


def _print_summary(file: Path, record_count: int, include_bodies: bool, as_json: bool) -> None:
    preposition = "with" if include_bodies else "without"
    terminal.print_result(
        as_json,
        {"file": str(file), "records": record_count, "bodies": include_bodies},
        [f"Wrote {record_count:,} records to {file}, {preposition} message bodies."],
    )
