"""Write transactions on a SQLite connection that never waits for a lock."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

# The delay before a queued write is attempted again.
WRITE_RETRY_SECONDS = 0.05
# The low byte of an extended SQLite result code is its primary code.
_PRIMARY_CODE_MASK = 0xFF


def is_lock_error(error: Exception) -> bool:
    """Return whether SQLite raised `error` because another connection holds a lock."""
    # Only an error that comes from the SQLite library has this attribute.
    extended_code = getattr(error, "sqlite_errorcode", 0)
    return extended_code & _PRIMARY_CODE_MASK == sqlite3.SQLITE_BUSY


@contextmanager
def write_transaction(connection: sqlite3.Connection, *, durable: bool = False) -> Iterator[None]:
    """Acquire the write lock or raise immediately. A `durable` commit survives a power failure."""
    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
