"""The process's stdout and stderr. Text is written as given: `terminal` is what sanitizes it.

By default a write blocks until it is complete, so a caller may then record the text as shown. Inside
`queue_writes`, which long-running commands use, no write blocks.
"""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO
lazy import asyncio
lazy from concurrent import futures

from raft_console.limits import MIB
from raft_console.system.signals import raise_on_stop_signal
from raft_console.text import format_count
lazy from raft_console.system.output import OutputWriter

_HIGH_WATER_BYTES = 1 * MIB
_EXIT_TIMEOUT_SECONDS = 1
_DROP_REPORT_INTERVAL_SECONDS = 10

_is_queueing = False


@functools.cache
def _get_writers() -> tuple[OutputWriter, OutputWriter]:
    """Return the writers of stdout and stderr. One file gets one writer, which keeps its lines in order."""
    stdout_descriptor = _get_descriptor(sys.__stdout__)
    stderr_descriptor = _get_descriptor(sys.__stderr__)
    stdout_writer = OutputWriter(stdout_descriptor)
    # Windows gives all pipes and consoles the same inode number.
    if sys.platform != "win32" and os.path.sameopenfile(stdout_descriptor, stderr_descriptor):
        return stdout_writer, stdout_writer
    return stdout_writer, OutputWriter(stderr_descriptor)


def _get_descriptor(stream: TextIO | None) -> int:
    """`stream` is None if the process was started with it closed."""
    return stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY)


def _encode_text(text: str, stream: TextIO | None) -> bytes:
    return text.encode(stream.encoding if stream else "utf-8", errors="backslashreplace")


def _write_data(writer: OutputWriter, data: bytes) -> None:
    if _is_queueing:
        writer.enqueue_data(data)
    else:
        with raise_on_stop_signal():
            writer.write(data)


def write_stdout(content: str | bytes) -> None:
    stdout_writer, _ = _get_writers()
    data = _encode_text(content, sys.__stdout__) if isinstance(content, str) else content
    _write_data(stdout_writer, data)


def write_stderr(text: str) -> None:
    _, stderr_writer = _get_writers()
    _write_data(stderr_writer, _encode_text(text, sys.__stderr__))


def enqueue_stderr(text: str) -> None:
    """Write without blocking, in any command. It is for logs and progress, which nothing depends on."""
    _, stderr_writer = _get_writers()
    stderr_writer.enqueue_data(_encode_text(text, sys.__stderr__))


def flush_stderr() -> None:
    """Block until everything queued for stderr has been written."""
    _, stderr_writer = _get_writers()
    stderr_writer.flush().result()


async def wait_for_stdout_capacity() -> None:
    """Apply backpressure. A producer that awaits this between writes never has a line dropped."""
    stdout_writer, _ = _get_writers()
    if stdout_writer.queued_bytes > _HIGH_WATER_BYTES:
        await asyncio.wrap_future(stdout_writer.flush())


def get_stdout_error() -> futures.Future[OSError]:
    """Return a future that completes with the first error of a queued write to stdout."""
    stdout_writer, _ = _get_writers()
    return stdout_writer.first_error


@contextmanager
def queue_writes() -> Iterator[None]:
    global _is_queueing
    _is_queueing = True
    try:
        yield
    finally:
        _is_queueing = False


async def report_dropped_lines() -> None:
    """Until cancelled, report the total of dropped lines on stderr whenever it has grown."""
    reported_count = 0
    while True:
        await asyncio.sleep(_DROP_REPORT_INTERVAL_SECONDS)
        dropped_count = sum(writer.dropped_line_count for writer in set(_get_writers()))
        _, stderr_writer = _get_writers()
        # A report that could not be written would count as another dropped line.
        if dropped_count > reported_count and stderr_writer.queued_bytes < _HIGH_WATER_BYTES:
            reported_count = dropped_count
            _report_unwritten_lines(dropped_count)


def flush_at_exit(*, wait_for_reader: bool) -> None:
    """Write what is queued, and report what is lost. Without `wait_for_reader`, give up after a timeout."""
    stdout_writer, stderr_writer = _get_writers()
    writers = {stdout_writer, stderr_writer}
    timeout = None if wait_for_reader else _EXIT_TIMEOUT_SECONDS
    with suppress(KeyboardInterrupt):
        futures.wait([writer.flush() for writer in writers], timeout)
        # A reader that closed its pipe, as `head` does, expects no more lines.
        unwritten_count = sum(
            writer.unwritten_line_count for writer in writers if not _has_broken_pipe(writer)
        )
        if unwritten_count:
            _report_unwritten_lines(unwritten_count)
            futures.wait([stderr_writer.flush()], timeout)


def _has_broken_pipe(writer: OutputWriter) -> bool:
    return writer.first_error.done() and isinstance(writer.first_error.result(), BrokenPipeError)


def _report_unwritten_lines(line_count: int) -> None:
    enqueue_stderr(
        f"{format_count(line_count, 'line')} could not be printed. Check what reads this output.\n"
    )
