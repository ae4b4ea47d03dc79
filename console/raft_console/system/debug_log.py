"""Logging configuration. Every record is sanitized, and --debug lowers the level."""

import logging
from collections.abc import Callable
from typing import override

from raft_console.text import sanitize_lines

_PACKAGE_LOGGER = logging.getLogger("raft_console")


class SafeFormatter(logging.Formatter):
    """Masks secrets and control characters, in tracebacks too."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(sanitize_lines(super().format(record)))


class _CallbackHandler(logging.Handler):
    """Passes each formatted record to `write`."""

    def __init__(self, write: Callable[[str], object], level: int) -> None:
        super().__init__(level)
        self.setFormatter(SafeFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        self._write = write

    @override
    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._write(self.format(record) + "\n")
        except Exception:
            self.handleError(record)


def configure_logging(write: Callable[[str], object], *, debug: bool) -> None:
    """Pass each log line to `write`: our errors, libraries' warnings, and with `debug` all of our records."""
    _PACKAGE_LOGGER.handlers = [_CallbackHandler(write, logging.DEBUG)]
    _PACKAGE_LOGGER.propagate = False
    _PACKAGE_LOGGER.setLevel(logging.DEBUG if debug else logging.ERROR)
    # The default handler for libraries' records would block on stderr, and mask nothing.
    logging.lastResort = _CallbackHandler(write, logging.WARNING)
