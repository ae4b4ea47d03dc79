"""Follows a log file that another process appends to, and rotates by renaming it to NAME.1."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from raft_console import limits

# Larger than a whole log: the bridge and the tap both rotate at 5 MiB.
_MAX_READ_BYTES = 8 * limits.MIB


def get_rotated_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")


class LogTail:
    """A read position in a log, as an inode and a byte offset.

    No file stays open between reads, because on Windows that would prevent the writer from rotating it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode: int | None = None
        self._offset = 0

    def read_new_lines(self) -> Iterator[bytes]:
        """Yield the complete lines that were appended since the previous call. OSError is ignored."""
        with suppress(OSError):
            stat = self._path.stat()
            is_replaced = stat.st_ino != self._inode
            is_truncated = stat.st_size < self._offset
            if is_replaced or is_truncated:
                with suppress(OSError):
                    yield from self._read_rotated_lines(is_replaced=is_replaced)
                self._inode = stat.st_ino
                self._offset = 0
            if stat.st_size > self._offset:
                yield from self._read_from_offset(self._path)

    def _read_rotated_lines(self, *, is_replaced: bool) -> list[bytes]:
        """Return the rest of the rotated file if it is the file that was being read, or all of a new one."""
        rotated_path = get_rotated_path(self._path)
        if rotated_path.stat().st_ino != self._inode:
            if not is_replaced:
                return []
            self._offset = 0
        return self._read_from_offset(rotated_path)

    def _read_from_offset(self, path: Path) -> list[bytes]:
        """Return the complete lines after the offset, within the last _MAX_READ_BYTES, and advance it."""
        with path.open("rb") as file:
            start = file.seek(max(self._offset, path.stat().st_size - _MAX_READ_BYTES))
            complete_lines, newline, _ = file.read(_MAX_READ_BYTES).rpartition(b"\n")
        self._offset = start + len(complete_lines) + len(newline)
        return complete_lines.split(b"\n") if newline else []
