"""The journal: one agent's history and saved state, in a private SQLite file that never holds a secret."""

import asyncio
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from raft_console import limits
from raft_console.journal import eviction, schema
from raft_console.journal.budgets import BUDGETS
from raft_console.journal.errors import JournalError, JournalLockedError, JournalOutdatedError
from raft_console.journal.feed import Feed
from raft_console.journal.key_value_table import KeyValueTable, decode_value, encode_changes
from raft_console.journal.transactions import is_lock_error, write_transaction
from raft_console.pubsub import Topic
from raft_console.system import files
from raft_console.system.locks import LOCK_TIMEOUT_SECONDS, retry_async_while_locked, retry_while_locked

# Enough to save one batch.
_MIN_FREE_DISK_BYTES = 8 * limits.MIB
_HISTORY_FLUSH_TIMEOUT_SECONDS = 1


def _is_corruption_error(error: Exception) -> bool:
    # The subclasses of DatabaseError report other problems, such as a lock or a full disk.
    return type(error) is sqlite3.DatabaseError


def _build_journal_error(path: Path | None, error: Exception) -> JournalError:
    if _is_corruption_error(error):
        advice = "It is kept as it is. Move it aside to start a new one."
        return JournalError(f"The journal {path} is damaged: {error}.", advice)
    reason = error.strerror if isinstance(error, OSError) and error.strerror else error
    message = f"The journal {path} cannot be written: {reason}."
    if is_lock_error(error):
        return JournalLockedError(message, "Another program has it open for writing.")
    return JournalError(message, "Free some disk space, or set RAFT_CONSOLE_HOME to a writable directory.")


@contextmanager
def translate_errors(path: Path | None) -> Iterator[None]:
    """Re-raise SQLite and OS errors as a JournalError that names `path`."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise _build_journal_error(path, error) from None


def require_supported_version(path: Path | None, version: int) -> None:
    if version > schema.FORMAT_VERSION:
        raise JournalError(f"The journal {path} is from a newer release.", "Upgrade raft-console.")


def _open_connection(path: Path | None, *, allow_migration: bool = False) -> sqlite3.Connection:
    """Open or create the file at `path`, or an in-memory database if `path` is None."""
    with translate_errors(path), ExitStack() as cleanup_on_error:
        if path:
            files.make_private_directory(path.parent)
            if not path.exists():
                path.touch(mode=0o600)
        connection = sqlite3.connect(path or ":memory:", timeout=0)
        cleanup_on_error.callback(connection.close)
        version = schema.read_version(connection)
        require_supported_version(path, version)
        if 0 < version < schema.FORMAT_VERSION and not allow_migration:
            raise JournalOutdatedError(
                f"The journal {path} has format version {version}, and needs migration."
            )
        connection.execute("PRAGMA journal_mode = WAL")
        if version < schema.FORMAT_VERSION:
            schema.migrate_schema(connection)
        connection.create_function("casefold", 1, str.casefold, deterministic=True)
        cleanup_on_error.pop_all()
    return connection


async def migrate_file(path: Path) -> None:
    """Create the journal at `path` or update its format. That reads every row, so it runs in a thread."""

    def open_and_close() -> None:
        _open_connection(path, allow_migration=True).close()

    await retry_async_while_locked(lambda: asyncio.to_thread(open_and_close), JournalLockedError)


class Journal:
    """One agent's feeds, which are pruned, and key-value table (pending batch, drafts), which is not.

    No method blocks on another process's lock. A locked-out write is queued and retried. Await
    `wait_until_saved` before any action that must not precede the write.
    """

    def __init__(self, path: Path | None) -> None:
        """With `path` None the journal is in memory, as it is until the agent has been identified."""
        self.path = path
        self.opened: Topic[None] = Topic()
        # Publishes the keys that a commit changed.
        self.committed: Topic[Collection[str]] = Topic()
        # Publishes the name of a feed whose queued rows were written.
        self.appended: Topic[str] = Topic()
        # Publishes the error of a failed read or write, and None after a successful write.
        self.failures: Topic[JournalError | None] = Topic()
        self._is_damaged = False
        self._in_memory_error = JournalError("There is no journal on disk, so nothing could be saved.")
        self._locked_since: float | None = None
        self._connection = _open_connection(path)
        self._values = KeyValueTable(self.get_connection, self._report_write_result)
        self.feeds = {
            name: Feed(self.get_connection, name, self._on_feed_result, durable=name == "cleared")
            for name in schema.FEED_TABLES
        }
        self.hints = self.feeds["hints"]
        self.deliveries = self.feeds["deliveries"]
        self.exchanges = self.feeds["exchanges"]
        self.snapshots = self.feeds["moments"]
        self.cleared = self.feeds["cleared"]

    def get_connection(self) -> sqlite3.Connection:
        """Return the current connection. Do not store it, because `open` replaces it."""
        return self._connection

    def open(self, path: Path | None) -> None:
        """Switch to the file at `path`. Exchanges that were recorded in memory are copied to it."""
        connection = _open_connection(path)
        self.flush()
        in_memory_exchanges = [] if self.path else list(self.exchanges.iter_entries())
        self.close()
        self.path = path
        self._connection = connection
        self._locked_since = None
        for entry in in_memory_exchanges:
            self.exchanges.append_entry(entry)
        self.opened.publish(None)

    def fall_back_to_memory(self, failure: JournalError) -> None:
        """Switch to an in-memory database. From now on `require_disk_space` raises `failure`."""
        self._in_memory_error = failure
        if self.path:
            self.open(None)

    def flush(self) -> None:
        self._values.flush()
        for feed in self.feeds.values():
            feed.flush()

    def close(self) -> None:
        """Flush and close the connection. Queued writes that still fail are discarded."""
        self.flush()
        self._values.discard_queue()
        for feed in self.feeds.values():
            feed.discard_queue()
        self._connection.close()

    async def wait_until_saved(self) -> None:
        """Return once every value and all cleared mail is on disk, or raise JournalError."""

        def flush_durable_writes() -> None:
            with self._translate_errors():
                self.cleared.flush_or_raise()
                self._values.flush_or_raise()

        await retry_while_locked(flush_durable_writes, JournalLockedError)

    async def wait_until_flushed(self) -> None:
        """Await `wait_until_saved`, then flush the other feeds with a shorter timeout, ignoring errors."""

        def flush_feeds() -> None:
            with self._translate_errors():
                for feed in self.feeds.values():
                    feed.flush_or_raise()

        await self.wait_until_saved()
        with suppress(JournalError):
            await retry_while_locked(flush_feeds, JournalLockedError, _HISTORY_FLUSH_TIMEOUT_SECONDS)

    def get_value[T](self, key: str, value_type: type[T]) -> T | None:
        with self._translate_errors():
            text = self._values.get_json(key)
            return None if text is None else decode_value(text, value_type)

    def get_values[T](self, prefix: str, value_type: type[T]) -> dict[str, T]:
        """Return the values whose keys start with `prefix`, with `prefix` removed from each key."""
        with self._translate_errors():
            texts = self._values.get_json_by_prefix(prefix)
            return {key: decode_value(text, value_type) for key, text in texts.items()}

    def commit(self, changes: Mapping[str, object], *, durable: bool = True) -> None:
        """Set values atomically; None deletes a key. A `durable` commit survives a power failure.

        While another process holds the write lock the changes are queued, and reads here include them.
        """
        with self._translate_errors():
            self._values.write_or_enqueue(encode_changes(changes), durable=durable)
        self._values.flush()
        self.committed.publish(changes.keys())

    @asynccontextmanager
    async def edit_value[T](self, key: str, value_type: type[T]) -> AsyncIterator[T]:
        """Yield the value of `key`, or a new `value_type()`, to mutate under the write lock. Save it on exit.

        The body must not await, because all tasks share this connection and so its transaction.
        """
        await self.wait_until_saved()
        with self._translate_errors(), ExitStack() as transaction:

            def begin_transaction() -> None:
                with self._translate_errors():
                    transaction.enter_context(write_transaction(self._connection))

            await retry_while_locked(begin_transaction, JournalLockedError)
            value = self.get_value(key, value_type) or value_type()
            yield value
            self._values.write_rows(encode_changes({key: value}))

    def import_data(
        self, rows_by_feed: Mapping[str, Sequence[Sequence[object]]], changes: Mapping[str, object]
    ) -> None:
        """Append the rows and commit `changes` in one durable transaction, or raise immediately."""
        with self._translate_errors(), write_transaction(self._connection, durable=True):
            for feed_name, rows in rows_by_feed.items():
                self.feeds[feed_name].insert_rows(rows)
            self._values.write_rows(encode_changes(changes))

    def get_data_version(self) -> int:
        """Return a number that changes whenever another process has written to the file."""
        with self._translate_errors():
            return schema.read_pragma(self._connection, "data_version")

    @property
    def has_changed(self) -> bool:
        """Whether this connection has written any row. False once it is closed."""
        with suppress(sqlite3.ProgrammingError):
            return self._connection.total_changes > 0
        return False

    def require_disk_space(self) -> None:
        """Raise JournalError unless a batch could be saved. Call this before a pull or a send."""
        if self.path is None:
            raise self._in_memory_error
        with self._translate_errors():
            if shutil.disk_usage(self.path.parent).free < _MIN_FREE_DISK_BYTES:
                raise OSError("the disk is full")

    def prune_step(self, older_than: float, max_bytes: int) -> bool:
        """Delete a bounded number of expired or excess rows. Return False if there were none."""
        with self._translate_errors():
            deleted_counts = [
                eviction.delete_excess_rows(self._connection, budget, older_than, max_bytes)
                for budget in BUDGETS
            ]
        return any(deleted_counts)

    def get_size_bytes(self) -> int:
        """Return the size of the pages in use. SQLite reuses free pages, and does not shrink the file."""
        page_count = schema.read_pragma(self._connection, "page_count")
        free_page_count = schema.read_pragma(self._connection, "freelist_count")
        return (page_count - free_page_count) * schema.read_pragma(self._connection, "page_size")

    def _on_feed_result(self, feed_name: str, error: Exception | None) -> None:
        self._report_write_result(error)
        if error is None:
            self.appended.publish(feed_name)

    def _report_write_result(self, error: Exception | None) -> None:
        """Publish to `failures`. A lock is a failure only once it has lasted LOCK_TIMEOUT_SECONDS."""
        if error is None:
            self._locked_since = None
            if self.path and not self._is_damaged:
                self.failures.publish(None)
            return
        if is_lock_error(error):
            self._locked_since = self._locked_since or time.monotonic()
            if time.monotonic() - self._locked_since < LOCK_TIMEOUT_SECONDS:
                return
        self.failures.publish(self._record_error(error))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._record_error(error) from None

    def _record_error(self, error: Exception) -> JournalError:
        """Convert `error`, and mark the journal as damaged if it reports corruption."""
        self._is_damaged |= _is_corruption_error(error)
        return _build_journal_error(self.path, error)
