"""Reads the lines of a file or a pipe in one pass, in bounded memory."""

import asyncio
import codecs
import json
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import BinaryIO, NamedTuple

from raft_console import limits
from raft_console.errors import RefusedError

_CHUNK_BYTES = 256 * limits.KIB
_ENCODING_PREFIX_BYTES = 4


class NumberedLine(NamedTuple):
    """A line without its newline. The first line of a file has number 1."""

    number: int
    text: str


class LineReader:
    """Reads non-blank lines. Raises RefusedError on a read error or a line over limits.MAX_LINE_BYTES."""

    def __init__(self, path: Path) -> None:
        self._batches = _read_batches(path)
        self._batch: list[NumberedLine] = []

    def read_first_line(self) -> NumberedLine:
        """Block until the first line has been read. Its text is empty if the file has no line."""
        self._batch = next(self._batches, [NumberedLine(1, "")])
        return self._batch.pop(0)

    async def read_remaining_lines(self) -> AsyncIterator[NumberedLine]:
        while True:
            for line in self._batch:
                yield line
            self._batch = await self._read_next_batch()
            if not self._batch:
                return

    async def _read_next_batch(self) -> list[NumberedLine]:
        future: Future[list[NumberedLine]] = Future()
        future.set_running_or_notify_cancel()

        def read_batch() -> None:
            try:
                future.set_result(next(self._batches, []))
            except Exception as error:
                future.set_exception(error)

        # A pipe can block indefinitely, and only a daemon thread lets the process exit meanwhile.
        threading.Thread(target=read_batch, daemon=True).start()
        return await asyncio.wrap_future(future)


def _read_batches(path: Path) -> Iterator[list[NumberedLine]]:
    """Yield the lines that each read completes. No batch is empty."""
    line_number = 1
    partial_line = ""
    for text in _read_text(path):
        lines = (partial_line + text).split("\n")
        # Only the first line can be longer than one chunk.
        if len(lines[0]) > limits.MAX_LINE_BYTES:
            limit = limits.format_byte_size(limits.MAX_LINE_BYTES)
            raise RefusedError(f"{path}, line {line_number}: over the limit of {limit}.")
        partial_line = lines.pop()
        batch = [NumberedLine(number, line) for number, line in enumerate(lines, line_number) if line.strip()]
        line_number += len(lines)
        if batch:
            yield batch


def _read_encoding_prefix(file: BinaryIO) -> bytes:
    """Read the bytes that identify the encoding. One read of a pipe can return fewer than requested."""
    prefix = b""
    while len(prefix) < _ENCODING_PREFIX_BYTES:
        byte = file.read(1)
        if not byte:
            break
        prefix += byte
    return prefix


def _read_text(path: Path) -> Iterator[str]:
    """Yield decoded chunks and a final newline. `path` is opened once, as a pipe cannot be read twice."""
    try:
        with path.open("rb", buffering=0) as file:
            prefix = _read_encoding_prefix(file)
            decoder = codecs.getincrementaldecoder(json.detect_encoding(prefix))(errors="replace")
            yield decoder.decode(prefix)
            while chunk := file.read(_CHUNK_BYTES):
                yield decoder.decode(chunk)
            yield decoder.decode(b"", final=True) + "\n"
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.") from None
