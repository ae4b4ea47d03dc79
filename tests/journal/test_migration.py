"""The history of a legacy journal is copied exactly once, even if the migration is interrupted."""

import asyncio
import sqlite3
import time
from contextlib import closing, suppress

import pytest

from tests.support.isolation import COMMAND
from tests.support.journal_files import (
    create_version_1_journal,
    get_journal_path,
    hold_write_lock,
    insert_rows,
    query_rows,
)
from tests.support.polling import wait_until

ROW_COUNT = 20_000


@pytest.fixture
def legacy_path(sandbox, paths):
    """A journal of release 0.1, whose file name is derived from the server's URL."""
    path = paths.get_legacy_journal_file(sandbox.url, sandbox.agent.id)
    create_version_1_journal(path)
    insert_rows(path, "deliveries", "verified", ROW_COUNT, at=time.time())
    return path


def count_copied_rows(paths, sandbox):
    query = "SELECT count(*) FROM deliveries WHERE kind = 'verified'"
    return query_rows(get_journal_path(paths, sandbox), query)[0][0]


async def test_commands_that_start_together_copy_the_history_once(sandbox, paths, run_cli, legacy_path):
    # The lock stops both commands at the same point of the migration.
    with hold_write_lock(legacy_path):
        commands = [asyncio.create_task(run_cli("inbox", "list")) for _ in range(2)]
        await wait_until(lambda: sum(request.path == "/context" for request in sandbox.api.log) == 2)
        await asyncio.wait(commands, timeout=0.5)
    results = await asyncio.gather(*commands)
    assert ["journal" in result.stderr for result in results] == [False, False]
    assert count_copied_rows(paths, sandbox) == ROW_COUNT


async def test_a_failure_after_the_copy_does_not_repeat_it(sandbox, paths, run_cli, legacy_path):
    """The trigger simulates a crash after the copy, before the legacy rows are deleted."""
    with closing(sqlite3.connect(legacy_path)) as connection:
        connection.execute(
            "CREATE TRIGGER crash BEFORE DELETE ON deliveries BEGIN SELECT RAISE(ABORT, 'crash'); END"
        )
    await run_cli("inbox", "list")
    assert count_copied_rows(paths, sandbox) == ROW_COUNT
    with closing(sqlite3.connect(legacy_path)) as connection:
        connection.execute("DROP TRIGGER crash")

    await run_cli("inbox", "list")
    assert count_copied_rows(paths, sandbox) == ROW_COUNT
    assert not legacy_path.exists()


async def test_a_kill_during_the_copy_loses_and_repeats_nothing(sandbox, paths, run_cli, legacy_path):
    def has_copied_rows():
        with suppress(sqlite3.OperationalError):
            return get_journal_path(paths, sandbox).exists() and count_copied_rows(paths, sandbox)

    process = await asyncio.create_subprocess_exec(COMMAND, "inbox", "list")
    try:
        await wait_until(has_copied_rows)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    await run_cli("inbox", "list")
    assert count_copied_rows(paths, sandbox) == ROW_COUNT


async def test_rows_that_an_older_process_adds_later_are_copied_too(sandbox, paths, run_cli, legacy_path):
    with closing(sqlite3.connect(legacy_path)) as legacy_connection:
        legacy_connection.execute("SELECT * FROM facts").fetchall()
        await run_cli("inbox", "list")
        insert_rows(legacy_path, "deliveries", "verified", 3, at=time.time())
    await run_cli("inbox", "list")
    assert count_copied_rows(paths, sandbox) == ROW_COUNT + 3
