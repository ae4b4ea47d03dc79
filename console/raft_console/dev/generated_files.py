"""Distinguishes the source files that the command writes as it starts from those that a person edits.

File events do not name the writer. A file counts as generated once it has changed during several
consecutive startups. Until then each change restarts the agent, so that no edit is missed.
"""

from collections import deque
from collections.abc import Iterable, Set
from pathlib import Path

# A file counts as generated if it also changed during this many consecutive earlier startups.
_MIN_STARTUP_COUNT = 2
# The threshold for a file in `edited_files`. It is higher because autosaves can coincide with startups.
_MIN_STARTUP_COUNT_IF_EDITED = 6


class GeneratedFileDetector:
    """Records which files changed during recent startups. `edited_files` are known to be hand-written."""

    def __init__(self, edited_files: Iterable[Path]) -> None:
        self._edited_files = set(edited_files)
        # The files that changed during each recent startup. The current one is last.
        self._files_by_startup: deque[set[Path]] = deque([set()], maxlen=_MIN_STARTUP_COUNT_IF_EDITED + 1)
        # For each startup, the directories in which a file changed that no recent startup had changed.
        self._directories_by_startup: deque[set[Path]] = deque([set()], maxlen=_MIN_STARTUP_COUNT + 1)

    def record_startup(self) -> None:
        self._files_by_startup.append(set())
        self._directories_by_startup.append(set())

    def record_edits(self, files: Set[Path]) -> None:
        """Record changes from outside a startup."""
        self._edited_files |= files

    def classify_startup_changes(self, files: Set[Path], deleted_files: Set[Path]) -> set[Path]:
        """Record changes from the current startup, and return those that are generated."""
        earlier_files = list(self._files_by_startup)[:-1]
        earlier_directories = list(self._directories_by_startup)[:-1]
        generated_files = set()
        for file in files:
            if file in self._edited_files:
                is_generated = _has_changed_in_last_startups(
                    file, earlier_files, _MIN_STARTUP_COUNT_IF_EDITED
                )
            elif file in deleted_files or not _has_changed_in_last_startups(file, earlier_files, 1):
                # Classify by directory, because a bundler may put a new hash in the file name on each build.
                self._directories_by_startup[-1].add(file.parent)
                is_generated = _has_changed_in_last_startups(
                    file.parent, earlier_directories, _MIN_STARTUP_COUNT
                )
            else:
                is_generated = _has_changed_in_last_startups(file, earlier_files, _MIN_STARTUP_COUNT)
            if is_generated:
                generated_files.add(file)
        self._files_by_startup[-1] |= files
        return generated_files


def _has_changed_in_last_startups(path: Path, paths_by_startup: list[set[Path]], count: int) -> bool:
    return len(paths_by_startup) >= count and all(path in paths for paths in paths_by_startup[-count:])
