"""Journal files as other processes and earlier releases see them."""

import sqlite3
from contextlib import closing, contextmanager

_VERSION_1_FEED = """CREATE TABLE {} (
    id INTEGER PRIMARY KEY, at REAL NOT NULL, kind TEXT NOT NULL, target TEXT NOT NULL, summary TEXT NOT NULL,
    ref TEXT NOT NULL, seq INTEGER NOT NULL, raw TEXT NOT NULL, repeats INTEGER NOT NULL)"""


def get_journal_path(paths, sandbox):
    return paths.get_journal_file(sandbox.workspace.id, sandbox.agent.id)


def write_config(paths, text):
    paths.config_directory.mkdir(parents=True, exist_ok=True)
    paths.settings_file.write_text(text)


def query_rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def create_version_1_journal(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        for table in ("hints", "deliveries", "exchanges", "moments"):
            db.execute(_VERSION_1_FEED.format(table))
        db.execute("CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        db.execute("PRAGMA user_version = 1")


def insert_rows(path, table, kind, row_count, *, at, raw="{}"):
    """The `seq` of the new rows counts from 1."""
    rows = [(at, kind, seq, raw) for seq in range(1, row_count + 1)]
    with closing(sqlite3.connect(path)) as db, db:
        db.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?, '', '', '', ?, ?, 1)", rows)


@contextmanager
def hold_write_lock(path):
    """The lock is released from the event loop, so code that blocks the loop waiting for it always fails."""
    with closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield db
