"""Every use of Textual's private API.

pyproject.toml caps Textual's minor version because of this module. Each use has a test in
tests/ui/test_textual_patches.py, so run those after an upgrade.
"""

import importlib
import re
import sys
import traceback
from collections.abc import Buffer, Iterable
from contextlib import suppress
from encodings import utf_8
from functools import partial
from threading import Thread
from typing import IO, override

from rich.text import Text
from textual.app import App
from textual.binding import Binding, BindingsMap

from raft_console.text import sanitize_line, sanitize_lines

# How kitty's keyboard protocol sends multi-character IME text. Group 1 holds the code points.
_KITTY_TEXT_SEQUENCE = re.compile(r"\x1b\[\d*;[\d:]*;(\d{1,7}(?::\d{1,7})+)u")


class PatchedApp[ResultT](App[ResultT]):
    """An App with public methods for what Textual offers only privately."""

    def __init__(self) -> None:
        patch_terminal_driver()
        super().__init__()

    @property
    def has_notifications(self) -> bool:
        return bool(self._notifications)

    def replace_bindings(self, bindings: Iterable[Binding]) -> None:
        """Replace all of the app's bindings, including those that Textual defines."""
        self._bindings = BindingsMap(bindings)

    def set_terminal_title(self, title: str) -> None:
        """Set the app's title and, with OSC 2, that of the terminal window."""
        self.title = sanitize_line(title)
        if self._driver and not self.is_headless:
            self._driver.write(f"\x1b]2;{self.title}\x07")

    def report_crash(self, error: Exception) -> None:
        """Exit with code 1 and a traceback, for an `error` in a task that Textual does not supervise."""
        self._handle_exception(error)

    @override
    def _fatal_error(self) -> None:
        """Print a plain traceback. Textual's own prints local variables, which can hold a secret."""
        # A failed worker wraps the original exception in `error`.
        error = getattr(self._exception, "error", self._exception)
        report = "".join(traceback.format_exception(error))
        self.panic(Text("\n".join(sanitize_lines(report))))


class _InputDecoder(utf_8.IncrementalDecoder):
    """Decodes terminal input, replacing invalid UTF-8 and converting `_KITTY_TEXT_SEQUENCE` to plain text.

    With Textual's strict decoder, one invalid byte ends the input thread and the program. Its parser also
    abandons an escape sequence after 32 characters, and IME text can be longer.
    """

    def __init__(self) -> None:
        super().__init__("replace")

    @override
    def decode(self, data: Buffer, final: bool = False) -> str:
        return _KITTY_TEXT_SEQUENCE.sub(_decode_text_sequence, super().decode(data, final))


def _decode_text_sequence(match: re.Match[str]) -> str:
    code_points = (min(int(number), sys.maxunicode) for number in match[1].split(":"))
    return "".join(map(chr, code_points))


class _ErrorIgnoringFile:
    """Ignores OSError on output.

    Textual's writer thread would die when the terminal closes, and the program would then block on it.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


def patch_terminal_driver() -> None:
    """Replace globals of Textual's POSIX driver. Calling this again has no further effect."""
    if sys.platform == "win32":
        return
    writer_class = importlib.import_module("textual.drivers._writer_thread").WriterThread
    driver_globals = vars(importlib.import_module("textual.drivers.linux_driver"))
    driver_globals.update(
        # With these flags off, a terminal sends typed text as plain text.
        KITTY_REPORT_ALL_KEYS=0,
        KITTY_REPORT_ASSOCIATED_TEXT=0,
        getincrementaldecoder=lambda _encoding: _InputDecoder,
        WriterThread=lambda file: writer_class(_ErrorIgnoringFile(file)),
        # A closing terminal sends SIGCONT, on which Textual starts an input thread that is never stopped.
        Thread=partial(Thread, daemon=True),
    )
