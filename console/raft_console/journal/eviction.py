"""Deletes the rows of one budget that have expired or exceed its limits."""

import sqlite3
from contextlib import closing

from raft_console.journal.budgets import Budget
from raft_console.journal.schema import build_row_size_sql
from raft_console.journal.transactions import write_transaction

_MAX_ROWS_PER_STEP = 1_000
_MAX_BYTES_PER_STEP = 4_000_000


def delete_excess_rows(
    connection: sqlite3.Connection, budget: Budget, older_than: float, max_journal_bytes: int
) -> int:
    """Delete up to _MAX_ROWS_PER_STEP of the oldest rows, and return their count.

    `max_journal_bytes` limits the whole journal. The write lock is acquired only if there is a row to delete.
    """
    if not _find_excess_rows(connection, budget, older_than, max_journal_bytes):
        return 0
    with write_transaction(connection):
        row_ids = _find_excess_rows(connection, budget, older_than, max_journal_bytes)
        connection.executemany(f"DELETE FROM {budget.table} WHERE id = ?", [(row_id,) for row_id in row_ids])
    return len(row_ids)


def _find_excess_rows(
    connection: sqlite3.Connection, budget: Budget, older_than: float, max_journal_bytes: int
) -> list[int]:
    """Return the ids of the oldest rows over the size or row limit or, if there are none, of expired rows."""
    return _find_rows_over_limit(connection, budget, max_journal_bytes) or _find_expired_rows(
        connection, budget, older_than
    )


def _build_oldest_rows_sql(budget: Budget) -> str:
    return f"FROM {budget.table} WHERE {budget.condition} ORDER BY id LIMIT {_MAX_ROWS_PER_STEP}"


def _find_rows_over_limit(
    connection: sqlite3.Connection, budget: Budget, max_journal_bytes: int
) -> list[int]:
    usage_query = "SELECT row_count, byte_count FROM usage WHERE budget = ?"
    row_count, byte_count = connection.execute(usage_query, (budget.name,)).fetchone()
    max_bytes = max_journal_bytes * budget.size_percent // 100
    size_query = f"SELECT id, {build_row_size_sql()} {_build_oldest_rows_sql(budget)}"
    row_ids: list[int] = []
    freed_bytes = 0
    with closing(connection.execute(size_query)) as cursor:
        for row_id, row_bytes in cursor:
            remaining_row_count = row_count - len(row_ids)
            # The newest row stays even if it alone is over the size limit.
            is_over_size = byte_count - freed_bytes > max_bytes and remaining_row_count > 1
            is_over_limit = is_over_size or remaining_row_count > budget.max_rows
            if not is_over_limit or freed_bytes >= _MAX_BYTES_PER_STEP:
                break
            row_ids.append(row_id)
            freed_bytes += row_bytes
    return row_ids


def _find_expired_rows(connection: sqlite3.Connection, budget: Budget, older_than: float) -> list[int]:
    query = f"SELECT id FROM (SELECT id, at {_build_oldest_rows_sql(budget)}) WHERE at < ?"
    return [row_id for (row_id,) in connection.execute(query, (older_than,))]
