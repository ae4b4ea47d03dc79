"""All the agent's persistent state, in one private SQLite file, so that one commit can span components."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from raft_console.errors import ConsoleError
from raft_console.journal.feed import sanitize_for_storage
from raft_console.journal.transactions import is_lock_error
from raft_console.system import files
from raft_console.system.clock import Clock
from raft_console.system.locks import retry_while_locked

FORMAT_VERSION = 1
FILE_NAME = "agent.sqlite"

_SCHEMA = f"""BEGIN IMMEDIATE;
CREATE TABLE events (  -- waiting, running, parked, done or set aside
    id INTEGER PRIMARY KEY, source_id TEXT UNIQUE, conversation TEXT, entry TEXT, ready_at REAL, seq INTEGER,
    state TEXT DEFAULT 'waiting', attempts INTEGER DEFAULT 0, run INTEGER);
CREATE INDEX events_by_state ON events (state);
CREATE INDEX events_by_run ON events (run);
CREATE INDEX events_by_seq ON events (conversation, seq);
CREATE TABLE runs (  -- running, done, parked, failed or interrupted
    id INTEGER PRIMARY KEY AUTOINCREMENT, started_at REAL, conversation TEXT, entries TEXT,
    outcome TEXT DEFAULT 'running', problem TEXT DEFAULT '');
CREATE TABLE timers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT, note TEXT, due_at REAL, cron TEXT);
CREATE TABLE memory (path TEXT PRIMARY KEY, text TEXT, changed_at REAL);
CREATE TABLE transcripts (conversation TEXT PRIMARY KEY, entries TEXT, changed_at REAL);
CREATE TABLE parked (run INTEGER PRIMARY KEY, parked_at REAL, conversation TEXT, tool TEXT, arguments TEXT);
CREATE TABLE outbox (  -- waiting, held, set aside, sent, withdrawn or failed
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT, target TEXT, text TEXT, seen_seq INTEGER,
    state TEXT DEFAULT 'waiting', due_at REAL DEFAULT 0, attempts INTEGER DEFAULT 0,
    holds INTEGER DEFAULT 0, held_seq INTEGER DEFAULT 0, problem TEXT DEFAULT '');
CREATE INDEX outbox_by_state ON outbox (state);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"""

# Keys in `facts`, the key-value table.
BRAIN_NAME_KEY = "brain"
# Followed by an outbox message's id, this is the key of the number of times that it was rejected.
REJECTION_COUNT_PREFIX = "refusals:"

_IS_OBSOLETE_REJECTION_COUNT = f"""name GLOB '{REJECTION_COUNT_PREFIX}*' AND name NOT IN
    (SELECT '{REJECTION_COUNT_PREFIX}' || id FROM outbox WHERE state IN ('waiting', 'held'))"""


class _RetentionRule(NamedTuple):
    """Of the rows of `table` that match `condition`, only the last `retained_count` are retained."""

    table: str
    condition: str
    order_column: str
    retained_count: int


# No condition matches unfinished work.
_RETENTION_RULES = (
    _RetentionRule("events", "state = 'done'", "id", 10_000),
    _RetentionRule("runs", "id NOT IN (SELECT run FROM events WHERE run NOT NULL)", "id", 200),
    _RetentionRule("outbox", "state IN ('sent', 'withdrawn', 'failed')", "id", 1000),
    _RetentionRule("facts", _IS_OBSOLETE_REJECTION_COUNT, "name", 0),
    _RetentionRule("transcripts", "true", "changed_at", 500),
)


class AgentStoreError(ConsoleError):
    """The store cannot be located, read or written."""

    exit_code = 2


class StoreLockedError(AgentStoreError):
    """Another process holds a lock on the store. A later attempt may succeed."""


def has_store(directory: Path) -> bool:
    return (directory / FILE_NAME).exists()


class AgentStore:
    """A connection to the store in `directory`, which is created if it does not exist."""

    def __init__(self, directory: Path, clock: Clock) -> None:
        self.clock = clock
        self._path = directory / FILE_NAME
        with self._translate_errors():
            if not self._path.exists():
                _create_database(self._path)
            self._connection = sqlite3.connect(self._path, timeout=0, isolation_level=None)
            self._connection.row_factory = sqlite3.Row
        try:
            self._check_format_version()
            self.execute("PRAGMA synchronous = FULL")
        except AgentStoreError:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def execute(self, query: str, *parameters: object) -> list[sqlite3.Row]:
        """Return all the result rows. Every stored string passes through here, and has its secrets masked."""
        with self._translate_errors():
            sanitized_parameters = [
                sanitize_for_storage(parameter) if isinstance(parameter, str) else parameter
                for parameter in parameters
            ]
            return self._connection.execute(query, sanitized_parameters).fetchall()

    def query_scalar(self, query: str, *parameters: object) -> Any:
        """Return the first column of the first result row, or None if there is no row."""
        rows = self.execute(query, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def write_transaction_nowait(self) -> Iterator[None]:
        """Like `write_transaction`, but raise StoreLockedError at once if another process has the lock."""
        self.execute("BEGIN IMMEDIATE")
        with self._translate_errors(), self._connection:
            yield

    @asynccontextmanager
    async def write_transaction(self) -> AsyncIterator[None]:
        """Wait for the write lock. The body must not await, because all tasks share this connection."""
        await retry_while_locked(partial(self.execute, "BEGIN IMMEDIATE"), StoreLockedError)
        with self._translate_errors(), self._connection:
            yield

    def set_value(self, key: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", key, value)

    def get_value(self, key: str) -> str:
        """Return the value of `key`, or "" if it has none."""
        return str(self.query_scalar("SELECT value FROM facts WHERE name = ?", key) or "")

    def get_values(self, prefix: str) -> dict[str, str]:
        """Return the values whose keys start with `prefix`, by the rest of the key."""
        rows = self.execute("SELECT name, value FROM facts WHERE instr(name, ?) = 1 ORDER BY name", prefix)
        return {key.removeprefix(prefix): value for key, value in rows}

    def delete_value(self, key: str) -> None:
        self.execute("DELETE FROM facts WHERE name = ?", key)

    async def prune_history(self) -> None:
        """Delete the rows that `_RETENTION_RULES` do not retain."""
        async with self.write_transaction():
            for rule in _RETENTION_RULES:
                self.execute(
                    f"DELETE FROM {rule.table} WHERE rowid IN (SELECT rowid FROM {rule.table}"
                    f" WHERE {rule.condition} ORDER BY {rule.order_column} DESC LIMIT -1 OFFSET ?)",
                    rule.retained_count,
                )

    def _check_format_version(self) -> None:
        version = self.query_scalar("PRAGMA user_version")
        if version != FORMAT_VERSION:
            raise AgentStoreError(
                f"The agent's store {self._path} has format version {version},"
                f" but this release reads version {FORMAT_VERSION}.",
                "Upgrade raft-console, or move its folder aside.",
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise SQLite and file system errors as StoreLockedError or AgentStoreError."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            message = f"The agent's store {self._path} cannot be used: {error}."
            if is_lock_error(error):
                raise StoreLockedError(message, "Another program has it open for writing.") from None
            advice = "Free some space, or if it is damaged, move its folder aside."
            raise AgentStoreError(message, advice) from None


def _create_database(path: Path) -> None:
    """Build the database under a temporary name, so that the dashboard never opens one without tables."""
    temporary_path = path.with_suffix(".new")
    files.write_private_file(temporary_path, b"")
    with closing(sqlite3.connect(temporary_path)) as connection:
        connection.executescript(f"PRAGMA journal_mode = MEMORY; {_SCHEMA} PRAGMA journal_mode = WAL;")
    temporary_path.replace(path)
