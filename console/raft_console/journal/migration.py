"""Merges the legacy journals of release 0.1, whose file names were derived from the server's URL."""

import asyncio
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from raft_console.journal import keys, schema
from raft_console.journal.database import Journal, require_supported_version, translate_errors
from raft_console.journal.errors import JournalError, JournalLockedError
from raft_console.journal.key_value_table import decode_value
from raft_console.journal.keys import DisplayRecord, PendingSend, ShellDisplayRecords
from raft_console.journal.transactions import is_lock_error, write_transaction
from raft_console.protocol import json_codec, messages
from raft_console.protocol.rules import API_PREFIX
from raft_console.state.snapshots import PendingBatch
from raft_console.system.locks import retry_while_locked
from raft_console.system.paths import AppPaths

# Followed by a target, a newline and an idempotency key.
_LEGACY_PENDING_SEND_PREFIX = "unconfirmed send:"
_LEGACY_DISPLAYED_BATCH_KEY = "printed batch"
# Release 0.1 did not record which shell printed a batch.
_LEGACY_SHELL_ID = "0.1"
# Followed by a legacy journal's import id and a table. The value is the id of the last row copied.
_IMPORT_PROGRESS_PREFIX = "imported through:"
_MAX_IMPORT_ID = 2**31 - 1
_KEY_VALUE_TABLE = "facts"
_ROWS_PER_STEP = 2_000
# Long enough for another process's retry to acquire the write lock.
_STEP_INTERVAL_SECONDS = 0.01


def record_server_url(journal: Journal, server: str) -> None:
    saved_urls = journal.get_value(keys.SERVER_URLS, list[str]) or []
    if server not in saved_urls:
        journal.commit({keys.SERVER_URLS: [*saved_urls, server]}, durable=False)


async def migrate_journals(path: Path, paths: AppPaths, server: str, agent_id: str, now: float) -> None:
    """Move the agent's legacy journals into the one at `path`. Safe to interrupt or run concurrently."""
    with closing(await retry_while_locked(partial(Journal, path), JournalLockedError)) as journal:
        saved_urls = journal.get_value(keys.SERVER_URLS, list[str]) or []
        urls = saved_urls
        if not urls:
            urls = await retry_while_locked(
                partial(_find_legacy_server_urls, paths, agent_id), JournalLockedError
            )
        urls = list(dict.fromkeys([*urls, server]))
        # The URLs are saved first, because they can no longer be read from a journal that has been emptied.
        if urls != saved_urls:
            journal.commit({keys.SERVER_URLS: urls})
        for url in urls:
            legacy_path = paths.get_legacy_journal_file(url, agent_id)
            if legacy_path.exists():
                await journal.wait_until_saved()
                await _merge_legacy_journal(journal, legacy_path, now)


def _open_existing_database(path: Path) -> sqlite3.Connection:
    """Open `path` without creating it: another process may have just merged and deleted it."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=0, uri=True)


def _find_legacy_server_urls(paths: AppPaths, agent_id: str) -> list[str]:
    """Return the server URLs of the agent's legacy journals.

    A file's name is a digest, so the URL is read from a request in the file, and checked against the name.
    """
    urls = []
    for path in paths.list_legacy_journal_files():
        with translate_errors(path):
            server, _, _ = _read_request_url(path).partition(API_PREFIX)
        if paths.get_legacy_journal_file(server, agent_id) == path:
            urls.append(server)
    return urls


def _read_request_url(path: Path) -> str:
    """Return one recorded request's URL, or "". An unreadable file is no error: it may be another agent's."""
    try:
        with closing(_open_existing_database(path)) as connection:
            row = connection.execute("SELECT json_extract(raw, '$.url') FROM exchanges LIMIT 1").fetchone()
    except sqlite3.Error as error:
        if is_lock_error(error):
            raise
        return ""
    return str(row[0]) if row else ""


async def _merge_legacy_journal(journal: Journal, path: Path, now: float) -> None:
    with (
        _suppress_error_if_deleted(path),
        translate_errors(path),
        closing(_open_existing_database(path)) as source,
    ):
        run_step = partial(_run_merge_step, journal, source, path, now)
        has_more = True
        while has_more:
            has_more = await retry_while_locked(run_step, JournalLockedError)
            await asyncio.sleep(_STEP_INTERVAL_SECONDS)
    _delete_if_closed(path)


@contextmanager
def _suppress_error_if_deleted(path: Path) -> Iterator[None]:
    """Suppress JournalError if `path` no longer exists, which means that another process has merged it."""
    try:
        yield
    except JournalError:
        if path.exists():
            raise


def _delete_if_closed(path: Path) -> None:
    # A write-ahead log means that another process has the file open. Its writes are merged on the next run.
    if not path.with_name(f"{path.name}-wal").exists():
        with translate_errors(path):
            path.unlink(missing_ok=True)


def _run_merge_step(journal: Journal, source: sqlite3.Connection, path: Path, now: float) -> bool:
    """Run one step under the write lock of `source`. Return False once `source` is empty.

    Rows are committed together with a record of the last id copied, so none is copied twice. Ids restart in
    an emptied table, so the record is keyed by a random import id, which `source` stores as its
    `application_id` from before the first copy until the transaction that empties it.
    """
    with translate_errors(path), write_transaction(source, durable=True):
        require_supported_version(path, schema.read_version(source))
        existing_tables = {name for (name,) in source.execute("SELECT name FROM sqlite_schema")}
        tables = [table for table in (*schema.FEED_TABLES, _KEY_VALUE_TABLE) if table in existing_tables]
        if not any(source.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall() for table in tables):
            return False
        import_id = schema.read_pragma(source, "application_id")
        if not import_id:
            source.execute(f"PRAGMA application_id = {secrets.randbelow(_MAX_IMPORT_ID) + 1}")
            return True
        for table in tables:
            if table != _KEY_VALUE_TABLE and _copy_rows(journal, source, table, import_id):
                return True
        _copy_values(journal, source, now)
        for table in tables:
            source.execute(f"DELETE FROM {table}")
        source.execute("PRAGMA application_id = 0")
        return False


def _copy_rows(journal: Journal, source: sqlite3.Connection, table: str, import_id: int) -> bool:
    """Copy the next _ROWS_PER_STEP rows of `table`. Return False if none was left."""
    progress_key = f"{_IMPORT_PROGRESS_PREFIX}{import_id}:{table}"
    last_id = journal.get_value(progress_key, int) or 0
    query = f"SELECT id, {', '.join(schema.FEED_COLUMNS)} FROM {table} WHERE id > ? ORDER BY id LIMIT ?"
    rows = source.execute(query, (last_id, _ROWS_PER_STEP)).fetchall()
    if not rows:
        return False
    last_id, *_ = rows[-1]
    journal.import_data({table: [columns for _, *columns in rows]}, {progress_key: last_id})
    return True


def _copy_values(journal: Journal, source: sqlite3.Connection, now: float) -> None:
    """Merge the key-value table of `source` into `journal`. This is idempotent."""
    changes: dict[str, object] = {}
    for legacy_key, text in source.execute("SELECT name, value FROM facts").fetchall():
        key, value = _convert_legacy_item(legacy_key, decode_value(text, object), now)
        changes[key] = _merge_values(key, journal.get_value(key, object), value)
    journal.import_data({}, changes)


def _convert_legacy_item(key: str, value: Any, now: float) -> tuple[str, Any]:
    """Return `key` and `value` in the current format."""
    if key.startswith(_LEGACY_PENDING_SEND_PREFIX):
        target, _, idempotency_key = key.removeprefix(_LEGACY_PENDING_SEND_PREFIX).partition("\n")
        return keys.PENDING_SEND_PREFIX + idempotency_key, PendingSend(idempotency_key, target, value, now)
    if key == _LEGACY_DISPLAYED_BATCH_KEY:
        record = DisplayRecord.from_mail([messages.parse_mail(event) for event in value], None)
        shell_records = ShellDisplayRecords({_LEGACY_SHELL_ID: record}, _LEGACY_SHELL_ID)
        return keys.DISPLAY_RECORDS_PREFIX + keys.BATCH_SUBJECT, shell_records
    return key, value


def _merge_values(key: str, current: Any, imported: Any) -> Any:
    """Combine two values of `key`. `current` wins, except for data that cannot be fetched again."""
    if current is None or current == imported:
        return imported
    if key.startswith(keys.DRAFT_PREFIX):
        return current if imported in current else f"{current}\n\n{imported}"
    if key.startswith(keys.SHOWN_THROUGH_PREFIX):
        return max(current, imported)
    if key == keys.APP_EVENTS_AT_RISK:
        return list({*current, *imported})
    if key == keys.PENDING_BATCH:
        current_batch = json_codec.convert_or_none(current, PendingBatch)
        imported_batch = json_codec.convert_or_none(imported, PendingBatch)
        if current_batch and imported_batch:
            once_only_mail = [mail for mail in imported_batch.mail if mail.id in imported_batch.once_only_ids]
            return current_batch.with_once_only(once_only_mail)
    return current
