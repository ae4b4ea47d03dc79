"""The journal's tables, and the migration from each earlier format version."""

import sqlite3
from collections.abc import Iterator

from raft_console.journal.budgets import BUDGETS, Budget
from raft_console.journal.transactions import write_transaction
from raft_console.state.snapshots import CLEARED_KIND

FORMAT_VERSION = 2
# The table "moments" holds the snapshots.
FEED_TABLES = ("hints", "deliveries", "exchanges", "moments", "cleared")
FEED_COLUMNS = ("at", "kind", "target", "summary", "ref", "seq", "raw", "repeats")

_TEXT_COLUMNS = ("kind", "target", "summary", "ref", "raw")
_ROW_OVERHEAD_BYTES = 64
_PAGE_BYTES = 4096


def read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def read_version(connection: sqlite3.Connection) -> int:
    """Return the file's format version, which is 0 for a new file."""
    return read_pragma(connection, "user_version")


def migrate_schema(connection: sqlite3.Connection) -> None:
    """Bring a new or older journal to FORMAT_VERSION in one transaction."""
    with write_transaction(connection, durable=True):
        # Another process may have migrated it before this one got the write lock.
        version = read_version(connection)
        for new_version, build_statements in enumerate(_MIGRATIONS[version:], version + 1):
            for statement in build_statements():
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {new_version}")


def build_row_size_sql(prefix: str = "") -> str:
    """Return an SQL expression for a row's size on disk, including its share of unused page space.

    `prefix` qualifies the column names, as in "NEW." inside a trigger.
    """
    lengths = " + ".join(f"length(CAST({prefix}{column} AS BLOB))" for column in _TEXT_COLUMNS)
    size = f"({lengths} + {_ROW_OVERHEAD_BYTES})"
    return (
        f"iif({size} < {_PAGE_BYTES}, {_PAGE_BYTES} / ({_PAGE_BYTES} / {size}), {size} + {_PAGE_BYTES} / 2)"
    )


def _build_feed_table(name: str) -> str:
    return f"""CREATE TABLE {name} (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, kind TEXT NOT NULL, target TEXT NOT NULL,
        summary TEXT NOT NULL, ref TEXT NOT NULL, seq INTEGER NOT NULL, raw TEXT NOT NULL,
        repeats INTEGER NOT NULL)"""


def _build_version_1() -> Iterator[str]:
    yield from map(_build_feed_table, ("hints", "deliveries", "exchanges", "moments"))
    # Seqs mostly increase, so inserts append to this index and are cheap.
    yield "CREATE UNIQUE INDEX each_hint_once ON hints (seq, ref) WHERE kind = 'hint'"
    yield "CREATE UNIQUE INDEX each_message_once ON moments (ref) WHERE kind = 'message'"
    yield "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)"


def _build_version_2() -> Iterator[str]:
    """Move cleared mail from the snapshots to its own table, and add a usage counter for each budget."""
    columns = ", ".join(FEED_COLUMNS)
    new_values = ", ".join(f"NEW.{column}" for column in FEED_COLUMNS)
    yield _build_feed_table("cleared")
    yield f"INSERT INTO cleared SELECT NULL, {columns} FROM moments WHERE kind = '{CLEARED_KIND}' ORDER BY id"
    yield f"DELETE FROM moments WHERE kind = '{CLEARED_KIND}'"
    # Exports, version 1 journals and running processes of an older release store it among the snapshots.
    yield f"""CREATE TRIGGER redirect_cleared BEFORE INSERT ON moments WHEN NEW.kind = '{CLEARED_KIND}' BEGIN
        INSERT INTO cleared VALUES (NULL, {new_values}); SELECT RAISE(IGNORE); END"""
    yield "CREATE TABLE usage (budget TEXT PRIMARY KEY, row_count INTEGER, byte_count INTEGER) WITHOUT ROWID"
    for budget in BUDGETS:
        yield from _build_usage_counter(budget)


def _build_usage_counter(budget: Budget) -> Iterator[str]:
    """Yield the statements that create the row of `budget` in `usage`, and the triggers that update it."""
    name = budget.name
    table = budget.table
    is_partial = budget.condition != "true"
    if is_partial:
        yield f"CREATE INDEX {name} ON {table} (id) WHERE {budget.condition}"
    yield f"""INSERT INTO usage SELECT '{name}', count(*), coalesce(sum({build_row_size_sql()}), 0)
        FROM {table} WHERE {budget.condition}"""
    for event, row_prefix, sign in (("insert", "NEW.", "+"), ("delete", "OLD.", "-")):
        when_clause = f"WHEN {row_prefix}{budget.condition}" if is_partial else ""
        yield f"""CREATE TRIGGER count_{name}_{event} AFTER {event} ON {table} {when_clause} BEGIN
            UPDATE usage SET row_count = row_count {sign} 1,
                byte_count = byte_count {sign} {build_row_size_sql(row_prefix)}
            WHERE budget = '{name}'; END"""


# The function at index N migrates version N to version N + 1.
_MIGRATIONS = (_build_version_1, _build_version_2)
