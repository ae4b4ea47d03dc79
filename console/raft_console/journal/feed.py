"""An append-only table of the journal. Writes are batched per flush interval, and reads are paged by id."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from raft_console import limits
from raft_console.journal import filters
from raft_console.journal.transactions import WRITE_RETRY_SECONDS, is_lock_error, write_transaction
from raft_console.secret import mask_secrets

# The column that each filter key searches.
FILTER_COLUMNS = frozendict(kind="kind", target="target", text="summary", id="ref")
_MIN_FLUSH_INTERVAL_SECONDS = 1 / 50
# A search yields to the event loop after this many ids. Handling a key press takes several iterations of the
# loop, and each of them waits for one slice.
_ROWS_PER_SEARCH_SLICE = 2000
_ROWS_PER_PAGE = 200
_MAX_ID = 2**62
# While writes fail, a feed that is not durable drops new rows once its queue exceeds this size.
_MAX_QUEUED_BYTES = 16 * limits.MIB
_QUEUED_ROW_OVERHEAD_BYTES = 400


class FeedEntry(NamedTuple):
    """One row of a feed. The field names are the SQL column names."""

    at: float
    kind: str
    target: str = ""
    summary: str = ""
    # The ids of the related messages or, for an exchange, the actor that made the request.
    ref: str = ""
    seq: int = 0
    raw: str = ""
    repeats: int = 1
    # SQLite assigns this when the row is written.
    id: int = 0


def sanitize_for_storage(text: str) -> str:
    """Mask secrets, and escape lone surrogates, which SQLite rejects."""
    return mask_secrets(text if text.isascii() else text.encode(errors="backslashreplace").decode())


class Feed:
    """One feed table and its write queue. Reads do not include queued rows."""

    def __init__(
        self,
        get_connection: Callable[[], sqlite3.Connection],
        name: str,
        on_result: Callable[[str, Exception | None], None],
        *,
        durable: bool = False,
    ) -> None:
        """A `durable` feed syncs each write to disk, and keeps a row queued until it has been written.

        `on_result` receives `name`, and None after a write or the error of a failed read or write.
        """
        self.name = name
        self._get_connection = get_connection
        self._on_result = on_result
        self._is_durable = durable
        self._select_sql = f"SELECT {', '.join(FeedEntry._fields)} FROM {name}"
        self._queued_rows: list[tuple[object, ...]] = []
        self._queued_repeats: list[tuple[str, str, str]] = []
        self._queued_bytes = 0
        self._write_error: sqlite3.Error | None = None
        # Set exactly while the queue is not empty.
        self._flush_timer: asyncio.TimerHandle | None = None
        self._last_flush_at = 0.0

    def append_entry(self, entry: FeedEntry) -> None:
        """Queue `entry` for the next flush. Its `id` is ignored."""
        at, kind, target, summary, ref, seq, raw, repeats, _ = entry
        if not self._reserve_queue_space(len(raw) + len(summary)):
            return
        self._queued_rows.append(
            (
                at,
                kind,
                sanitize_for_storage(target),
                sanitize_for_storage(summary),
                sanitize_for_storage(ref),
                seq,
                sanitize_for_storage(raw),
                repeats,
            )
        )
        self._schedule_flush()

    def increment_repeat_count(self, entry: FeedEntry) -> None:
        """Increment `repeats` of the newest row that has the same kind, summary and ref as `entry`."""
        if not self._reserve_queue_space(len(entry.summary)):
            return
        self._queued_repeats.append(
            (entry.kind, sanitize_for_storage(entry.summary), sanitize_for_storage(entry.ref))
        )
        self._schedule_flush()

    def _reserve_queue_space(self, text_length: int) -> bool:
        """Add one row to the queue's size, or return False if the row must be dropped."""
        if self._write_error and not self._is_durable and self._queued_bytes > _MAX_QUEUED_BYTES:
            return False
        self._queued_bytes += text_length + _QUEUED_ROW_OVERHEAD_BYTES
        return True

    def _schedule_flush(self) -> None:
        if self._flush_timer is None:
            delay_seconds = self._last_flush_at + _MIN_FLUSH_INTERVAL_SECONDS - time.monotonic()
            self._flush_timer = asyncio.get_running_loop().call_later(max(delay_seconds, 0), self.flush)

    def flush(self) -> None:
        """Write the queued rows. While another process holds the write lock they stay queued for a retry."""
        if self._flush_timer is None:
            return
        self._last_flush_at = time.monotonic()
        try:
            self._write_queue()
        except sqlite3.Error as error:
            if self._is_durable or is_lock_error(error):
                self._write_error = error
                self._flush_timer.cancel()
                self._flush_timer = asyncio.get_running_loop().call_later(WRITE_RETRY_SECONDS, self.flush)
            else:
                self.discard_queue()
            self._on_result(self.name, error)
        else:
            self.discard_queue()
            self._on_result(self.name, None)

    def flush_or_raise(self) -> None:
        """Flush, and raise the sqlite3.Error that keeps rows queued, if there is one."""
        self.flush()
        if self._write_error:
            raise self._write_error.with_traceback(None)

    def discard_queue(self) -> None:
        if self._flush_timer:
            self._flush_timer.cancel()
        self._flush_timer = None
        self._queued_rows = []
        self._queued_repeats = []
        self._queued_bytes = 0
        self._write_error = None

    def _write_queue(self) -> None:
        connection = self._get_connection()
        with write_transaction(connection, durable=self._is_durable):
            self.insert_rows(self._queued_rows)
            connection.executemany(
                f"UPDATE {self.name} SET repeats = repeats + 1 WHERE id = (SELECT id FROM {self.name}"
                " WHERE kind = ? AND summary = ? AND ref = ? ORDER BY id DESC LIMIT 1)",
                self._queued_repeats,
            )

    def insert_rows(self, rows: Sequence[Sequence[object]]) -> None:
        """Insert rows of FeedEntry's fields without `id`, inside the caller's transaction."""
        statement = f"INSERT OR IGNORE INTO {self.name} VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._get_connection().executemany(statement, rows)

    def _fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        """Run `query`. On an error, such as a damaged page, report it and return no rows."""
        try:
            return self._get_connection().execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            self._on_result(self.name, error)
            return []

    def get_id_range(self) -> tuple[int, int]:
        """Return the lowest and the highest id, or (1, 0) if the feed is empty."""
        query = f"SELECT (SELECT min(id) FROM {self.name}), (SELECT max(id) FROM {self.name})"
        for lowest_id, highest_id in self._fetch_rows(query):
            if highest_id:
                return lowest_id, highest_id
        return 1, 0

    def get_oldest(self) -> FeedEntry | None:
        entries = self._select_entries((), 1, forwards=True)
        return entries[0] if entries else None

    def get_newest(self) -> FeedEntry | None:
        entries = self._select_entries((), 1, forwards=False)
        return entries[0] if entries else None

    async def search_entries(
        self,
        terms: Sequence[filters.FilterTerm],
        count: int,
        *,
        before: int = _MAX_ID,
        after: int = 0,
        forwards: bool = False,
    ) -> list[FeedEntry]:
        """Return the last `count` matches, or with `forwards` the first, in ascending order of id.

        `after` and `before` are exclusive bounds on the id.
        """
        lowest_id, highest_id = self.get_id_range()
        after = max(after, lowest_id - 1)
        before = min(before, highest_id + 1)
        matches: list[FeedEntry] = []
        while before - after > 1:
            limit = count - len(matches)
            if forwards:
                slice_end = min(after + _ROWS_PER_SEARCH_SLICE, before)
                matches += self._select_entries(terms, limit, after=after, before=slice_end, forwards=True)
                after = slice_end - 1
            else:
                slice_start = max(before - _ROWS_PER_SEARCH_SLICE, after)
                older = self._select_entries(terms, limit, after=slice_start, before=before, forwards=False)
                matches[:0] = older
                before = slice_start + 1
            if len(matches) >= count or before - after <= 1:
                break
            await asyncio.sleep(0)
        return matches

    def _select_entries(
        self,
        terms: Sequence[filters.FilterTerm],
        limit: int,
        *,
        after: int = 0,
        before: int = _MAX_ID,
        forwards: bool,
    ) -> list[FeedEntry]:
        """Like `search_entries`, but in one query that blocks the event loop."""
        condition, parameters = filters.build_sql_condition(terms, FILTER_COLUMNS)
        if forwards:
            order = "id"
        elif terms:
            # The unary plus makes SQLite scan forwards and then sort. Disk read-ahead works only forwards.
            order = "+id DESC"
        else:
            order = "id DESC"
        query = f"{self._select_sql} WHERE id > ? AND id < ? AND {condition} ORDER BY {order} LIMIT ?"
        rows = self._fetch_rows(query, after, before, *parameters, limit)
        return list(map(FeedEntry._make, rows if forwards else reversed(rows)))

    def iter_entries(self) -> Iterator[FeedEntry]:
        """Yield every entry, oldest first, reading one page at a time."""
        last_id = 0
        while page := self._select_entries((), _ROWS_PER_PAGE, after=last_id, forwards=True):
            yield from page
            last_id = page[-1].id

    def delete_oldest(self, max_count: int, *, older_than: float, keep_count: int) -> int:
        """Delete up to `max_count` rows, and return their count.

        A row is deleted if its time is before `older_than`, or it is not among the newest `keep_count`.
        """
        lowest_id, highest_id = self.get_id_range()
        statement = f"DELETE FROM {self.name} WHERE id < ? AND (at < ? OR id <= ?)"
        with self._get_connection() as connection:
            cursor = connection.execute(
                statement, (lowest_id + max_count, older_than, highest_id - keep_count)
            )
            return cursor.rowcount
