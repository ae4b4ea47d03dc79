"""The agent's memory: files and transcripts. A file is a row in the store, so no path reaches the disk."""

import re

from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.store import AgentStore

INSTRUCTIONS_PATH = "instructions.md"
_NOTE_OR_TASK_PATH = re.compile(r"(?:notes|tasks)/\w[\w-]{0,79}\.md")
_MAX_FILE_CHARACTERS = 16_000
_MAX_INDEX_LINE_CHARACTERS = 120
_MAX_LOADED_TASK_COUNT = 10
# A `compact` run shrinks a transcript to its limit divided by this.
_COMPACTION_DIVISOR = 4
# If every `compact` run fails, a transcript is truncated anyway at its limit multiplied by this.
_HARD_LIMIT_MULTIPLIER = 10


def validate_path(path: str) -> str:
    """Return `path` if it names a note or a task. Otherwise raise RefusedError."""
    if not _NOTE_OR_TASK_PATH.fullmatch(path):
        raise RefusedError(
            "A path is notes/NAME.md or tasks/NAME.md, with only letters, digits, - and _ in NAME."
        )
    return path


class Memory:
    """Reads and writes the instructions, notes and tasks, and each conversation's transcript."""

    def __init__(self, store: AgentStore, max_transcript_characters: int, max_file_count: int) -> None:
        self._store = store
        self._max_transcript_characters = max_transcript_characters
        self._max_file_count = max_file_count

    def read_file(self, path: str) -> str:
        """Return the file's text, or "" if it does not exist."""
        return str(self._store.query_scalar("SELECT text FROM memory WHERE path = ?", path) or "")

    def write_file(self, path: str, text: str, *, append: bool) -> None:
        """Replace the file or append a line to it. If the result is empty, the file is deleted."""
        store = self._store
        old_text = self.read_file(path)
        new_text = (f"{old_text}\n{text}" if append else text).strip()
        if len(new_text) > _MAX_FILE_CHARACTERS:
            raise RefusedError(
                f"A file holds at most {_MAX_FILE_CHARACTERS:,} characters.", "Shorten or split it."
            )
        is_new_file = bool(new_text) and not old_text
        if is_new_file and store.query_scalar("SELECT count(*) FROM memory") >= self._max_file_count:
            raise RefusedError(f"The memory holds at most {self._max_file_count} files.", "Empty one first.")
        store.execute("DELETE FROM memory WHERE path = ?", path)
        if new_text:
            store.execute("INSERT INTO memory VALUES (?, ?, ?)", path, new_text, store.clock.now())

    def get_index(self) -> dict[str, str]:
        """Return the first line of each note and task by path, newest first."""
        rows = self._store.execute(
            "SELECT path, substr(text, 1, ?) FROM memory WHERE path != ? ORDER BY changed_at DESC",
            _MAX_INDEX_LINE_CHARACTERS,
            INSTRUCTIONS_PATH,
        )
        return {path: prefix.partition("\n")[0] for path, prefix in rows}

    def get_task_progress(self) -> dict[str, str]:
        """Return the text of the newest task files by path."""
        query = "SELECT path, text FROM memory WHERE path LIKE 'tasks/%' ORDER BY changed_at DESC LIMIT ?"
        return {row["path"]: row["text"] for row in self._store.execute(query, _MAX_LOADED_TASK_COUNT)}

    def get_transcript(self, conversation: str) -> list[Json]:
        query = "SELECT entries FROM transcripts WHERE conversation = ?"
        entries_json = self._store.query_scalar(query, conversation)
        return list(json_codec.loads(entries_json or "[]"))

    def extend_transcript(self, conversation: str, entries: list[Json]) -> bool:
        """Append a finished run's `entries`, and return whether the transcript now needs a `compact` run.

        Older entries are dropped only after a `compact` run, in which the brain can save them to files.
        """
        is_compaction = any(entry["type"] == "compact" for entry in entries)
        if is_compaction:
            max_retained_characters = self._max_transcript_characters // _COMPACTION_DIVISOR
        else:
            max_retained_characters = self._max_transcript_characters * _HARD_LIMIT_MULTIPLIER
        retained_entries = _select_newest_entries(self.get_transcript(conversation), max_retained_characters)
        new_entries = [entry for entry in entries if entry["type"] != "compact"]
        entries_json = json_codec.dumps(retained_entries + new_entries)
        query = "INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?)"
        self._store.execute(query, conversation, entries_json, self._store.clock.now())
        return len(entries_json) > self._max_transcript_characters and not is_compaction


def _select_newest_entries(entries: list[Json], max_characters: int) -> list[Json]:
    """Return the longest suffix of `entries` whose JSON fits in `max_characters`."""
    character_count = 0
    for index in reversed(range(len(entries))):
        character_count += len(json_codec.dumps(entries[index]))
        if character_count > max_characters:
            return entries[index + 1 :]
    return entries
