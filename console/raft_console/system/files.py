"""Reading user-supplied files within a size limit, and writing files that only their owner can read."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from raft_console import limits
from raft_console.errors import RefusedError


def read_bytes(path: Path, max_bytes: int = limits.MAX_FILE_BYTES) -> bytes:
    """Read all of a file, or of stdin if `path` is `-`. Raise `RefusedError` if it exceeds `max_bytes`."""
    is_stdin = str(path) == "-"
    if is_stdin and sys.stdin is None:
        raise RefusedError("Cannot read standard input: it is closed.")
    try:
        with nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise RefusedError(f"{path} is over the limit of {limits.format_byte_size(max_bytes)}.")
    return data


def read_text(path: Path, max_bytes: int = limits.MAX_FILE_BYTES) -> str:
    """Read as `read_bytes` does, and decode as UTF-8, or as UTF-16 or UTF-32 if that is detected."""
    data = read_bytes(path, max_bytes)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise RefusedError(
            f"{path}, line {line_number}: this is not UTF-8 text.", "Save the file as UTF-8."
        ) from None


def make_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents, each with mode 0o700."""
    if not directory.is_dir():
        make_private_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def open_atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file with mode 0o600, which replaces `path` if the block ends without an exception."""
    make_private_directory(path.parent)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        temporary_path.touch(mode=0o600)
        with temporary_path.open("wb") as file:
            yield file
        temporary_path.replace(path)


def write_private_file(path: Path, data: bytes) -> None:
    """Atomically replace `path` with a file of mode 0o600 that contains `data`."""
    with open_atomic_writer(path) as file:
        file.write(data)
