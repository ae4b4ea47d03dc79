"""The tap's records: one JSON Lines file per token. They have no lock, so no reader can block the tap."""

import heapq
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from raft_console import limits
from raft_console.journal.tail import LogTail, get_rotated_path
from raft_console.protocol import json_codec
from raft_console.protocol.exchanges import Exchange
from raft_console.state.traffic import RetainedCall
from raft_console.system import files
from raft_console.system.paths import AppPaths

_ROTATE_AT_BYTES = 5 * limits.MIB
_CHUNK_BYTES = limits.MIB
_DAY_SECONDS = 86_400


def append_exchanges(
    record_path: Path, exchanges: Sequence[Exchange], before_discard: Callable[[Path], None] | None = None
) -> None:
    """Append `exchanges` to the file at `record_path`. Raises OSError.

    A file that exceeds _ROTATE_AT_BYTES or was last written on an earlier day is rotated first.
    `before_discard` is called with `record_path` while the file that rotation will replace is readable.
    """
    files.make_private_directory(record_path.parent)
    for lines in _split_into_chunks(map(_encode_line, exchanges)):
        with suppress(OSError):
            _rotate_if_due(record_path, before_discard)
        with open(record_path, "ab", opener=_open_private_file) as file:
            # The leading newline terminates a partial line that a full disk may have left.
            file.write(b"\n".join([b"", *lines, b""]))


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _split_into_chunks(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Group `lines` into writes of about _CHUNK_BYTES, so that no file exceeds LogTail's read limit."""
    chunk: list[bytes] = []
    chunk_bytes = 0
    for line in lines:
        chunk.append(line)
        chunk_bytes += len(line)
        if chunk_bytes >= _CHUNK_BYTES:
            yield chunk
            chunk = []
            chunk_bytes = 0
    if chunk:
        yield chunk


def _rotate_if_due(record_path: Path, before_discard: Callable[[Path], None] | None) -> None:
    stat = record_path.stat()
    is_from_earlier_day = stat.st_mtime // _DAY_SECONDS < time.time() // _DAY_SECONDS
    if stat.st_size <= _ROTATE_AT_BYTES and not is_from_earlier_day:
        return
    try:
        if before_discard and get_rotated_path(record_path).exists():
            before_discard(record_path)
    finally:
        # On a full disk `before_discard` fails, and only rotation frees space.
        record_path.replace(get_rotated_path(record_path))


def write_retained_calls(record_path: Path, calls: Sequence[RetainedCall]) -> None:
    """Replace the file of the calls that are retained after `record_path` is rotated. Raises OSError."""
    files.write_private_file(_get_retained_path(record_path), b"\n".join(map(_encode_line, calls)))


def _get_retained_path(record_path: Path) -> Path:
    return record_path.with_name(f"{record_path.name}.retained")


def _encode_line(value: Exchange | RetainedCall) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeError:
        # msgspec rejects lone surrogates, which the slower encoder escapes.
        return json_codec.dumps(value).encode()


def index_by_agent(paths: AppPaths, record_path: Path, agent_id: str) -> None:
    """Add the record to the agent's index, so that a console with another of its tokens finds it."""
    index_directory = paths.get_tap_index_directory(agent_id)
    files.make_private_directory(index_directory)
    (index_directory / record_path.name).touch(mode=0o600)


def prune_records(paths: AppPaths, retention_days: int) -> None:
    """Delete the record files that have not been written for `retention_days`."""
    for path in paths.taps_directory.glob("*.jsonl*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - retention_days * _DAY_SECONDS:
                path.unlink()


class TapRecordReader:
    """Follows the record of one token, and the records that are indexed under the same agent."""

    def __init__(self, paths: AppPaths, token: str) -> None:
        self._paths = paths
        record_path = paths.get_tap_record_file(token)
        self._tails = {record_path.name: LogTail(record_path)}
        # The inode and modification time of each file of retained calls, when it was last read.
        self._retained_versions: dict[str, tuple[int, int]] = {}
        # The time of the newest exchange read, after and before the last `read_new_exchanges`.
        self._newest_time = 0.0
        self._previous_newest_time = 0.0

    def read_new_exchanges(self, agent_id: str) -> list[Exchange]:
        """Return the exchanges that were recorded since the previous call, in order of completion."""
        if agent_id:
            self._follow_index(self._paths.get_tap_index_directory(agent_id))
        exchanges_by_record = [_read_exchanges(tail) for tail in self._tails.values()]
        exchanges = list(heapq.merge(*exchanges_by_record, key=lambda exchange: exchange.at))
        self._previous_newest_time = self._newest_time
        for exchange in exchanges:
            self._newest_time = max(self._newest_time, exchange.at)
        return exchanges

    def follow_related_records(self) -> None:
        """Follow the records that share an index with this token's, if the agent's id is unknown."""
        for name in list(self._tails):
            for entry in self._paths.taps_directory.glob(f"*/{name}"):
                self._follow_index(entry.parent)

    def read_retained_calls(self) -> list[RetainedCall]:
        """Return the retained calls from the period that the last `read_new_exchanges` covered."""
        calls: list[RetainedCall] = []
        for name in self._tails:
            path = _get_retained_path(self._paths.taps_directory / name)
            with suppress(OSError):
                stat = path.stat()
                version = (stat.st_ino, stat.st_mtime_ns)
                if version == self._retained_versions.get(name):
                    continue
                for line in path.read_bytes().split(b"\n"):
                    call = _decode_line(line, RetainedCall)
                    if call and self._previous_newest_time < call.exchange.at <= self._newest_time:
                        calls.append(call)
                self._retained_versions[name] = version
        return calls

    def _follow_index(self, index_directory: Path) -> None:
        with suppress(OSError):
            for entry in index_directory.iterdir():
                self._tails.setdefault(entry.name, LogTail(self._paths.taps_directory / entry.name))


def _read_exchanges(tail: LogTail) -> list[Exchange]:
    """Return the new exchanges of `tail`, skipping invalid lines."""
    exchanges = (_decode_line(line, Exchange) for line in tail.read_new_lines())
    return [exchange for exchange in exchanges if exchange and 0 < exchange.at < limits.MAX_TIMESTAMP_SECONDS]


def _decode_line[T](line: bytes, value_type: type[T]) -> T | None:
    try:
        return msgspec.json.decode(line, type=value_type) if line else None
    except ValueError, RecursionError:
        # The slower parser accepts lone surrogates.
        return json_codec.parse_or_none(line, value_type)
