"""Runs the user's editor or pager in the terminal, with the dashboard suspended."""

import os
import shutil
from contextlib import suppress

import click
from click.shell_completion import split_arg_string
from textual.app import SuspendNotSupported

from raft_console.errors import RefusedError
from raft_console.text import replace_control_characters, sanitize_lines
from raft_console.ui.base import BaseConsole

_DEFAULT_PAGERS = ("less", "more")


def open_editor(console: BaseConsole, text: str, extension: str) -> str:
    """Return `text` as edited in a temporary file whose name ends in `extension`."""
    edited_text = None
    # An exception must not propagate through `suspend`, which would then not restore the terminal.
    with (
        suppress(SuspendNotSupported),
        console.suspend(),
        suppress(click.ClickException, UnicodeError, OSError),
    ):
        edited_text = click.edit(text, extension=extension, require_save=False)
    if edited_text is None:
        raise RefusedError("The editor failed, so the text is unchanged.", "Check $VISUAL and $EDITOR.")
    return replace_control_characters(edited_text).removesuffix("\n")


def open_pager(console: BaseConsole, text: str) -> None:
    pager_argv = split_arg_string(os.environ.get("PAGER", ""))
    programs = pager_argv[:1] or _DEFAULT_PAGERS
    # Without a pager, click would print the text behind the dashboard.
    if not any(shutil.which(program) for program in programs):
        raise RefusedError(f"There is no pager named {programs[0]}.", "Check $PAGER.")
    try:
        with console.suspend(), suppress(OSError):
            click.echo_via_pager("\n".join(sanitize_lines(text)))
    except SuspendNotSupported:
        raise RefusedError("A pager cannot be run from here.") from None
