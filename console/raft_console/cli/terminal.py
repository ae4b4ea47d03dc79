"""Sanitized output and confirmation prompts. Results go to stdout, and everything else to stderr."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len

from raft_console.cli import streams
from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.secret import mask_secrets
from raft_console.system.signals import raise_on_stop_signal
from raft_console.text import escape_unsafe_json, sanitize_line, sanitize_lines

_MIN_WRAPPED_TEXT_COLUMNS = 24
_COLUMN_SEPARATOR = "  "


def is_interactive() -> bool:
    """Return whether stdin is a terminal, so that a prompt can be answered."""
    return sys.stdin is not None and sys.stdin.isatty()


def is_stdout_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def print_lines(*lines: str) -> None:
    """Print each argument on stdout as exactly one line, even if it contains a line break."""
    if lines:
        streams.write_stdout("\n".join(map(sanitize_line, lines)) + "\n")


def print_stderr(text: str) -> None:
    streams.write_stderr(_sanitize_text(text))


def print_progress(text: str) -> None:
    """Like `print_stderr`, but it never blocks, even in a command whose other writes do."""
    streams.enqueue_stderr(_sanitize_text(text))


def _sanitize_text(text: str) -> str:
    return "\n".join(sanitize_lines(text)) + "\n"


def sanitize_json_line(text: str) -> str:
    return escape_unsafe_json(mask_secrets(text))


def print_json(value: object) -> None:
    """Print `value` as one line of JSON. It is UTF-8 whatever the encoding of stdout."""
    streams.write_stdout(f"{sanitize_json_line(json_codec.dumps(value))}\n".encode())


def print_result(as_json: bool, json_value: object, lines: Iterable[str]) -> None:
    """Print `json_value` if `as_json`, and otherwise `lines`."""
    if as_json:
        print_json(json_value)
    else:
        print_lines(*lines)


def wrap_line(line: str, indent: int = 0) -> list[str]:
    """Wrap `line` to the terminal's width, with a hanging `indent`. In a pipe, return it unwrapped."""
    width = shutil.get_terminal_size().columns
    if not is_stdout_terminal() or len(line) <= width or width - indent < _MIN_WRAPPED_TEXT_COLUMNS:
        return [line]
    return textwrap.wrap(
        line, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Align `rows` in columns, by display width. A row that is too long wraps under its last column."""
    sanitized_rows = [[sanitize_line(cell) for cell in row] for row in rows]
    column_widths = [max(map(cell_len, column)) for column in zip(*sanitized_rows, strict=True)]
    last_column_offset = sum(width + len(_COLUMN_SEPARATOR) for width in column_widths[:-1])
    lines = []
    for row in sanitized_rows:
        padded_cells = map(_pad_cell, row, column_widths, strict=True)
        lines += wrap_line(_COLUMN_SEPARATOR.join(padded_cells).rstrip(), last_column_offset)
    return lines


def _pad_cell(cell: str, width: int) -> str:
    return cell + " " * (width - cell_len(cell))


def require_interactive_or_yes(yes: bool) -> None:
    if not (yes or is_interactive()):
        raise RefusedError(
            "This changes the agent, and there is no terminal to ask on.", "Pass --yes to go ahead."
        )


def confirm_action(yes: bool, agent_label: str, consequence: str, name_to_type: str = "") -> None:
    """Unless `yes`, print `consequence` and raise `RefusedError` if the user does not confirm.

    With `name_to_type`, the user confirms by typing that name and not by answering yes.
    """
    if yes:
        return
    require_interactive_or_yes(yes)
    print_stderr(f"{agent_label}: {consequence}")
    try:
        with raise_on_stop_signal():
            streams.flush_stderr()
            is_confirmed = _prompt_for_confirmation(name_to_type)
    except click.Abort:
        is_confirmed = False
    if not is_confirmed:
        raise RefusedError("Cancelled. Nothing was changed.")


def _prompt_for_confirmation(name_to_type: str) -> bool:
    if not name_to_type:
        return click.confirm("Go ahead?", default=False, err=True)
    question = f"Type {sanitize_line(name_to_type)} to go ahead"
    answer: str = click.prompt(question, "", show_default=False, err=True)
    return answer.strip().removeprefix("@") == name_to_type
