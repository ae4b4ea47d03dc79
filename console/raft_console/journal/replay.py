"""Plays an export into an offline session's journal and store, with pause and speed control."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from raft_console import limits
from raft_console.errors import RefusedError
from raft_console.journal.database import Journal
from raft_console.journal.export import FORMAT_VERSION, ExportHeader, ExportRecord
from raft_console.journal.line_reader import LineReader
from raft_console.journal.recorder import SnapshotDecoder
from raft_console.protocol import json_codec
from raft_console.state.store import StateStore

SPEEDS = (0.5, 1, 2, 4, 16, 64, 1024, 65_536)
# A gap between records that would take longer than this to play is shortened to _SKIPPED_GAP_SECONDS.
_MAX_GAP_SECONDS = 3
_SKIPPED_GAP_SECONDS = 1
# How often a wait checks for a pause or a change of speed.
_POLL_INTERVAL_SECONDS = 0.1
# Playback yields to the event loop after this many records.
_RECORDS_PER_SLICE = 200
_RECORD_DECODER = msgspec.json.Decoder(ExportRecord)


class ReplayPlayer:
    """Streams the records of one export at their recorded pace. `now` is the replay's clock."""

    def __init__(self, path: Path, speed: float = 1) -> None:
        """Read the header. Raises RefusedError unless `path` is an export of a supported version."""
        self._path = path
        self._reader = LineReader(path)
        self.header = self._read_header()
        self.speed = speed
        self.is_paused = False
        self.has_ended = False
        # The recording's time at the monotonic time `_position_set_at`.
        self._position = 0.0
        self._position_set_at = time.monotonic()

    def _read_header(self) -> ExportHeader:
        line = self._reader.read_first_line()
        header = json_codec.parse_or_none(line.text, ExportHeader)
        if header is None:
            raise RefusedError(
                f"{self._path}, line {line.number}: this is not the start of an export.",
                "Give a file that raft-console export wrote.",
            )
        if header.version > FORMAT_VERSION:
            raise RefusedError(f"{self._path} is from a newer release.", "Upgrade raft-console.")
        return header

    def now(self) -> float:
        if self.is_paused or self.has_ended:
            return self._position
        return self._position + (time.monotonic() - self._position_set_at) * self.speed

    def _set_position(self, position: float) -> None:
        self._position = position
        self._position_set_at = time.monotonic()

    def toggle_pause(self) -> None:
        self._set_position(self.now())
        self.is_paused = not self.is_paused

    def change_speed(self, *, faster: bool) -> None:
        """Select the next higher or lower of SPEEDS, if there is one."""
        self._set_position(self.now())
        if faster:
            self.speed = min((speed for speed in SPEEDS if speed > self.speed), default=self.speed)
        else:
            self.speed = max((speed for speed in SPEEDS if speed < self.speed), default=self.speed)

    async def play_into(self, journal: Journal, store: StateStore) -> None:
        """Append each record to `journal` when it is due, and restore its snapshot into `store`."""
        decoder = SnapshotDecoder()
        last_record_time = 0.0
        record_count = 0
        try:
            async for record in self._read_records(journal, store):
                if record_count == 0:
                    self._set_position(record.at)
                elif record.at - self.now() > _MAX_GAP_SECONDS * self.speed:
                    self._set_position(record.at - _SKIPPED_GAP_SECONDS * self.speed)
                await self._wait_until_position(record.at)
                if record_count % _RECORDS_PER_SLICE == 0:
                    self._set_position(record.at)
                    await asyncio.sleep(0)
                journal.feeds[record.feed].append_entry(record.to_entry())
                if record.feed == journal.snapshots.name:
                    snapshot = decoder.decode_row(record.kind, record.raw)
                    if snapshot:
                        store.restore_snapshot(snapshot)
                last_record_time = record.at
                record_count += 1
        except RefusedError as error:
            store.warnings.publish(str(error))
        self.has_ended = True
        self._set_position(last_record_time)

    async def _wait_until_position(self, position: float) -> None:
        while self.is_paused or position > self.now():
            delay_seconds = _POLL_INTERVAL_SECONDS
            if not self.is_paused:
                delay_seconds = min(delay_seconds, (position - self.now()) / self.speed)
            await asyncio.sleep(delay_seconds)

    async def _read_records(self, journal: Journal, store: StateStore) -> AsyncIterator[ExportRecord]:
        """Yield the valid records, and publish a warning for the first invalid line."""
        has_warned = False
        async for line in self._reader.read_remaining_lines():
            record = _parse_record(line.text)
            if record and record.feed in journal.feeds:
                yield record
            elif not has_warned:
                warning = f"{self._path.name}, line {line.number} is broken. Broken lines are skipped."
                store.warnings.publish(warning)
                has_warned = True


def _parse_record(text: str) -> ExportRecord | None:
    try:
        record = _RECORD_DECODER.decode(text)
    except ValueError, RecursionError:
        return None
    return record if 0 <= record.at < limits.MAX_TIMESTAMP_SECONDS else None
