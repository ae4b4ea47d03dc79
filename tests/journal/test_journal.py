"""The journal's privacy, pruning and search, and its handling of a file that cannot be used."""

import os
import sqlite3
from contextlib import closing

import pytest

from raft_console.errors import RefusedError
from raft_console.journal import filters
from raft_console.journal.database import Journal
from raft_console.journal.feed import FILTER_COLUMNS, FeedEntry
from raft_console.secret import Secret


@pytest.fixture
async def journal(tmp_path):
    with closing(Journal(tmp_path / "journals" / "agent.sqlite")) as journal:
        yield journal


def append_hints(journal, count, at=0):
    """Write hints with the seqs 1 to `count`."""
    for seq in range(1, count + 1):
        journal.hints.append_entry(
            FeedEntry(at, "hint", f"#c{seq}", "message", f"{at}-{seq}", seq, "x" * 300)
        )
    journal.flush()


def list_seqs(entries):
    return [entry.seq for entry in entries]


def prune_fully(journal, *, older_than, max_bytes):
    while journal.prune_step(older_than, max_bytes):
        pass


def list_changing_requests(sandbox):
    return [request for request in sandbox.api.log if request.effect != "reads"]


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX file modes")
async def test_only_the_owner_can_access_the_files(journal):
    journal.commit({"a": 1})
    directory = journal.path.parent
    modes = {path.name: path.stat().st_mode & 0o777 for path in [directory, *directory.iterdir()]}
    assert modes == {
        "journals": 0o700,
        "agent.sqlite": 0o600,
        "agent.sqlite-wal": 0o600,
        "agent.sqlite-shm": 0o600,
    }


async def test_no_secret_is_stored(sandbox, post_message, open_session, paths):
    token = sandbox.key.token.reveal()
    secret = Secret("0123456789abcdef" * 4)
    post_message(content=f"the key is {token}")
    session = await open_session()
    session.mode_control.take_over()
    await session.batch_consumer.pull_batch()
    await session.registrar.register_webhook("http://127.0.0.1:9/", secret)
    session.replies.save_draft("#ops", token)
    await session.aclose()
    stored_bytes = b"".join(path.read_bytes() for path in paths.data_directory.rglob("*") if path.is_file())
    assert b"the key is [secret]" in stored_bytes
    assert token.encode() not in stored_bytes
    assert secret.reveal().encode() not in stored_bytes


async def test_a_hint_is_stored_once_even_by_two_consoles(journal):
    append_hints(journal, 3)
    with closing(Journal(journal.path)) as second_journal:
        append_hints(second_journal, 4)
    assert list_seqs(journal.hints.iter_entries()) == [1, 2, 3, 4]


async def test_pruning_deletes_expired_and_excess_rows_but_no_value(journal):
    journal.commit({"held batch": ["m1"], "draft:#ops": "half a thought"})
    append_hints(journal, 3000, at=1)
    append_hints(journal, 9000, at=100)
    prune_fully(journal, older_than=50, max_bytes=10**9)
    assert journal.hints.get_id_range() == (3001, 12_000)

    prune_fully(journal, older_than=50, max_bytes=1_000_000)
    assert journal.get_size_bytes() <= 1_000_000
    _, highest_id = journal.hints.get_id_range()
    assert highest_id == 12_000
    assert journal.get_value("held batch", list) == ["m1"]
    assert journal.get_values("draft:", str) == {"#ops": "half a thought"}


async def test_a_search_finds_rows_at_slice_boundaries(journal):
    append_hints(journal, 25_000)
    all_seqs = list(range(1, 25_001))
    assert list_seqs(await journal.hints.search_entries([], 30_000)) == all_seqs
    assert list_seqs(await journal.hints.search_entries([], 30_000, forwards=True)) == all_seqs
    terms = filters.parse_filter("target:#c2499 !8", tuple(FILTER_COLUMNS))
    assert list_seqs(await journal.hints.search_entries(terms, 2)) == [24_997, 24_999]


def test_a_newer_format_is_refused_and_not_modified(tmp_path):
    path = tmp_path / "journal.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    original_bytes = path.read_bytes()
    with pytest.raises(RefusedError, match="newer release"):
        Journal(path)
    assert path.read_bytes() == original_bytes


async def test_a_damaged_journal_is_not_modified_and_prevents_a_pull(sandbox, paths, run_cli):
    original_bytes = b"not a database" * 100
    path = paths.get_legacy_journal_file(sandbox.url, sandbox.agent.id)
    path.parent.mkdir(parents=True)
    path.write_bytes(original_bytes)
    result = await run_cli("inbox", "pull", "--yes")
    assert result.exit_code == 2
    assert "is damaged" in result.stderr
    assert list_changing_requests(sandbox) == []
    assert path.read_bytes() == original_bytes
    assert (await run_cli("doctor")).exit_code == 0


async def test_an_unwritable_data_directory_prevents_a_pull(sandbox, run_cli, tmp_path):
    regular_file = tmp_path / "a file"
    regular_file.touch()
    result = await run_cli("inbox", "pull", "--yes", RAFT_CONSOLE_HOME=str(regular_file))
    assert result.exit_code == 2
    assert "RAFT_CONSOLE_HOME" in result.stderr
    assert list_changing_requests(sandbox) == []


async def test_a_disk_that_fills_during_a_pull_loses_no_app_event(sandbox, post_message, open_session):
    session = await open_session()
    session.mode_control.take_over()
    post_message(content="x" * 30_000)
    event = sandbox.mailbox.emit_app_event("ci", "failed", {})
    connection = session.journal.get_connection()
    connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(RefusedError, match="disk is full"):
        await session.batch_consumer.pull_batch()
    connection.execute("PRAGMA max_page_count = 100000")
    batch = await session.batch_consumer.pull_batch()
    assert event.id in {mail.id for mail in batch.mail}
