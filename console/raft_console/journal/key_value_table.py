"""The journal's key-value table, whose SQL name is `facts`. Its rows are never pruned."""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping

from raft_console.journal.feed import sanitize_for_storage
from raft_console.journal.transactions import WRITE_RETRY_SECONDS, is_lock_error, write_transaction
from raft_console.protocol import json_codec

# The new JSON text of each key. None deletes the key.
type EncodedChanges = dict[str, str | None]

# char(1114111) is the highest code point, so the range covers the keys that start with the parameter.
_PREFIX_QUERY = "SELECT name, value FROM facts WHERE name >= ?1 AND name < ?1 || char(1114111)"


def encode_changes(changes: Mapping[str, object]) -> EncodedChanges:
    """Encode each value as JSON, and mask secrets in keys and values. None stays None."""
    return {
        sanitize_for_storage(key): None if value is None else sanitize_for_storage(json_codec.dumps(value))
        for key, value in changes.items()
    }


def decode_value[T](text: str, value_type: type[T]) -> T:
    """Parse a stored value. Invalid text means that the file is damaged, so it raises DatabaseError."""
    value = json_codec.parse_or_none(text, value_type)
    if value is None:
        raise sqlite3.DatabaseError("a stored value is unreadable")
    return value


class KeyValueTable:
    """JSON texts by key. Changes are queued while another process holds the write lock.

    Reads include the queued changes. Every method except `flush` can raise sqlite3.Error.
    """

    def __init__(
        self, get_connection: Callable[[], sqlite3.Connection], on_flush: Callable[[Exception | None], None]
    ) -> None:
        """`on_flush` receives None when the queue has been written, or the error that prevented it."""
        self._get_connection = get_connection
        self._on_flush = on_flush
        self._queued_changes: EncodedChanges = {}
        self._retry_timer: asyncio.TimerHandle | None = None

    def get_json(self, key: str) -> str | None:
        key = sanitize_for_storage(key)
        if key in self._queued_changes:
            return self._queued_changes[key]
        row = self._get_connection().execute("SELECT value FROM facts WHERE name = ?", (key,)).fetchone()
        return row[0] if row else None

    def get_json_by_prefix(self, prefix: str) -> dict[str, str]:
        """Return the texts whose keys start with `prefix`, with `prefix` removed from each key."""
        prefix = sanitize_for_storage(prefix)
        stored_texts = dict(self._get_connection().execute(_PREFIX_QUERY, (prefix,)).fetchall())
        return {
            key.removeprefix(prefix): text
            for key, text in (stored_texts | self._queued_changes).items()
            if text is not None and key.startswith(prefix)
        }

    def write_or_enqueue(self, changes: EncodedChanges, *, durable: bool) -> None:
        """Write `changes` in one transaction, or queue them behind a lock or earlier queued changes."""
        if self._queued_changes:
            self._queued_changes |= changes
            return
        try:
            with write_transaction(self._get_connection(), durable=durable):
                self.write_rows(changes)
        except sqlite3.Error as error:
            if not is_lock_error(error):
                raise
            self._queued_changes = changes

    def write_rows(self, changes: EncodedChanges) -> None:
        """Apply `changes` inside the caller's transaction."""
        connection = self._get_connection()
        for key, text in changes.items():
            if text is None:
                connection.execute("DELETE FROM facts WHERE name = ?", (key,))
            else:
                connection.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (key, text))

    def flush(self) -> None:
        """Write the queued changes, or schedule a retry."""
        try:
            self.flush_or_raise()
        except sqlite3.Error as error:
            self._cancel_retry()
            self._retry_timer = asyncio.get_running_loop().call_later(WRITE_RETRY_SECONDS, self.flush)
            self._on_flush(error)

    def flush_or_raise(self) -> None:
        if not self._queued_changes:
            return
        with write_transaction(self._get_connection(), durable=True):
            self.write_rows(self._queued_changes)
        self.discard_queue()
        self._on_flush(None)

    def discard_queue(self) -> None:
        self._cancel_retry()
        self._queued_changes = {}

    def _cancel_retry(self) -> None:
        if self._retry_timer:
            self._retry_timer.cancel()
        self._retry_timer = None
