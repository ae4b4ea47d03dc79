"""Follows the files of the official bridge, read-only. It sends no request, so it marks nothing as seen."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

lazy from cachetools import FIFOCache

from raft_console.credentials import official_profiles
from raft_console.credentials.credential import Credential
from raft_console.errors import ConsoleError
from raft_console.journal import keys
from raft_console.journal.database import Journal
from raft_console.journal.feed import FeedEntry
from raft_console.protocol.bridge import BridgeLogEvent
from raft_console.state.store import StateStore
from raft_console.watch.bridge_files import BridgeFiles, has_bridge_files

# Yield to the event loop after this many lines.
_LINES_PER_YIELD = 500
# An event within this long of an equal one is counted as a repeat, and gets no row of its own.
_REPEAT_WINDOW_SECONDS = 600
_MAX_TRACKED_EVENT_COUNT = 1000

# Lists the directories in which the agent's bridges may write.
type BridgeLocator = Callable[[], Iterable[Path]]


class _ParsedLine(NamedTuple):
    """A log line, and the event that it holds."""

    event: BridgeLogEvent
    line: bytes


class _EventKey(NamedTuple):
    """The fields that are equal in an event and its repeats."""

    summary: str
    message_id: str


def create_bridge_locator(credential: Credential, environ: Mapping[str, str]) -> BridgeLocator | None:
    """Return None if neither the environment nor the credential's profile says where a bridge writes."""
    if state_directory := environ.get("RAFT_AGENT_BRIDGE_STATE_DIR"):
        return lambda: [Path(state_directory)]
    profile_directory = credential.profile_directory
    if not (profile_directory and credential.expected_agent_ids):
        return None
    relative_directory = official_profiles.get_bridge_state_directory(
        Path(), credential.expected_agent_ids[0]
    )
    pattern = f"{relative_directory.as_posix()}/*"
    if profile_directory.parent.name == "profiles":
        # A second profile for the same agent can run a second bridge, so every profile is searched.
        return lambda: sorted(profile_directory.parent.glob(f"*/{pattern}"))
    return lambda: sorted(profile_directory.glob(pattern))


class BridgeWatch:
    """Keeps `AgentState.bridges` current, and appends the bridges' log events to the hints feed."""

    def __init__(self, locate_bridges: BridgeLocator | None, journal: Journal, store: StateStore) -> None:
        self._locate_bridges = locate_bridges
        self._journal = journal
        self._store = store
        self._bridges: dict[Path, BridgeFiles] = {}

    @cached_property
    def _last_event_times(self) -> MutableMapping[_EventKey, float]:
        """Created on first use, which keeps the import of cachetools out of startup."""
        return FIFOCache(_MAX_TRACKED_EVENT_COUNT)

    async def read_files(self) -> None:
        """Read what each bridge has written since the previous call."""
        if self._locate_bridges is None:
            return
        with suppress(OSError):
            self._bridges = {
                directory: self._bridges.get(directory) or BridgeFiles(directory)
                for directory in self._locate_bridges()
                if has_bridge_files(directory)
            }
        for bridge in self._bridges.values():
            parsed_lines = await _apply_new_lines(bridge)
            if parsed_lines:
                with suppress(ConsoleError):
                    self._record_events(bridge, parsed_lines)
        statuses = [bridge.read_status() for bridge in self._bridges.values()]
        self._store.update(has_bridge_directory=True, bridges=statuses)

    def _record_events(self, bridge: BridgeFiles, parsed_lines: Sequence[_ParsedLine]) -> None:
        """Append the events that an earlier process has not recorded, and count the repeats."""
        position_key = keys.BRIDGE_LOG_POSITION_PREFIX + bridge.directory.name
        recorded_through = -1.0
        is_first_read = not self._last_event_times
        if is_first_read:
            recorded_through = self._journal.get_value(position_key, float) or -1
        feed = self._journal.hints
        # A repeat of a row from this same read is counted in memory, which saves a journal search for each.
        entries: list[FeedEntry] = []
        entry_indexes: dict[_EventKey, int] = {}
        for event, line in parsed_lines:
            key = _EventKey(event.summary, event.message_id)
            is_repeat = self._track_repeat(key, event.at)
            if event.at <= recorded_through:
                continue
            if not is_repeat:
                entry_indexes[key] = len(entries)
                entries.append(self._build_entry(event, line))
            elif key in entry_indexes:
                index = entry_indexes[key]
                entries[index] = entries[index]._replace(repeats=entries[index].repeats + 1)
            else:
                feed.increment_repeat_count(self._build_entry(event, line))
        feed.flush()
        for entry in entries:
            feed.append_entry(entry)
        self._journal.commit({position_key: parsed_lines[-1].event.at}, durable=False)

    def _build_entry(self, event: BridgeLogEvent, line: bytes) -> FeedEntry:
        at = event.at + self._store.state.clock_skew
        kind = "bridge-error" if event.is_error else "bridge"
        return FeedEntry(at, kind, "", event.summary, event.message_id, raw=line.decode(errors="replace"))

    def _track_repeat(self, key: _EventKey, at: float) -> bool:
        """Record an event, and return whether it repeats a recent one."""
        previous_at = self._last_event_times.get(key, -_REPEAT_WINDOW_SECONDS)
        self._last_event_times[key] = at
        return at - previous_at < _REPEAT_WINDOW_SECONDS


async def _apply_new_lines(bridge: BridgeFiles) -> list[_ParsedLine]:
    """Apply the new lines of the log to `bridge.log`, and return those that hold an event to display."""
    parsed_lines = []
    for line_count, line in enumerate(bridge.log_tail.read_new_lines(), 1):
        if event := bridge.log.apply_line(line):
            parsed_lines.append(_ParsedLine(event, line))
        if line_count % _LINES_PER_YIELD == 0:
            await asyncio.sleep(0)
    return parsed_lines
