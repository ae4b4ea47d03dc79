"""Watches the agent's source files for `dev --reload`."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from raft_console.dev.generated_files import GeneratedFileDetector

# Any other file may be the agent's own log or state.
_SOURCE_SUFFIXES = (
    *(".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".go", ".rs", ".rb", ".sh"),
    *(".java", ".kt", ".cs", ".php", ".ex", ".exs", ".swift", ".lua"),
)
# Quitting waits for one poll of the watcher's thread.
_POLL_INTERVAL_MILLISECONDS = 200
# A startup ends this long after the agent's first request or its exit, or at `_MAX_STARTUP_SECONDS`.
_STARTUP_MARGIN_SECONDS = 3
_MAX_STARTUP_SECONDS = 60


@dataclass(frozen=True)
class SourceChanges:
    """One batch of changed files, divided into a person's edits and the command's own output."""

    edited_files: set[Path]
    generated_files: set[Path]


class SourceWatcher:
    """Watches the working directory, and the directory of each source file that `command` names."""

    def __init__(self, command: Sequence[str]) -> None:
        paths = [Path(argument).absolute() for argument in command]
        self._named_files = [path for path in paths if path.suffix in _SOURCE_SUFFIXES and path.is_file()]
        self._detector = GeneratedFileDetector(self._named_files)
        self._startup_deadline = -math.inf

    def begin_startup(self) -> None:
        """Call when the agent starts. Until the startup ends, a changed file may be a generated one."""
        self._detector.record_startup()
        self._startup_deadline = time.monotonic() + _MAX_STARTUP_SECONDS

    def end_startup(self) -> None:
        self._startup_deadline = min(self._startup_deadline, time.monotonic() + _STARTUP_MARGIN_SECONDS)

    async def watch_changes(self) -> AsyncIterator[SourceChanges]:
        directories = {Path.cwd(), *(file.parent for file in self._named_files)}
        default_filter = watchfiles.DefaultFilter()

        def is_source(change: watchfiles.Change, path: str) -> bool:
            return Path(path).suffix in _SOURCE_SUFFIXES and default_filter(change, path)

        async for events in watchfiles.awatch(
            *directories,
            watch_filter=is_source,
            ignore_permission_denied=True,
            rust_timeout=_POLL_INTERVAL_MILLISECONDS,
        ):
            yield await self._classify_changes({Path(path) for _, path in events})

    async def _classify_changes(self, files: set[Path]) -> SourceChanges:
        if time.monotonic() > self._startup_deadline:
            self._detector.record_edits(files)
            return SourceChanges(files, set())
        deleted_files = await asyncio.to_thread(lambda: {file for file in files if not file.is_file()})
        generated_files = self._detector.classify_startup_changes(files, deleted_files)
        return SourceChanges(files - generated_files, generated_files)
