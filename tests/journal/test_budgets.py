"""Only age, or newer rows of the same kind, may evict a row of the journal."""

import time
from collections import Counter
from contextlib import aclosing

import httpx
import pytest

from raft_console.cli.dashboard import build_live_setup
from raft_console.credentials.credential import Credential
from raft_console.session import Session
from raft_console.settings import Settings
from raft_console.system.clock import Clock
from tests.support.dashboard_driver import run_dashboard
from tests.support.journal_files import get_journal_path, insert_rows, query_rows, write_config
from tests.support.polling import wait_until

DAY_SECONDS = 86_400
MESSAGE_TEXT = "the only copy"


@pytest.fixture
async def cleared_mail(post_message, run_cli):
    post_message("dm:@mei", MESSAGE_TEXT)
    await run_cli("inbox", "peek", "dm:@mei")
    assert (await run_cli("inbox", "done", "dm:@mei", "--yes")).exit_code == 0


async def count_exported_kinds(run_cli):
    records = (await run_cli("export")).json_lines[1:]
    return Counter((record["feed"], record["kind"]) for record in records)


async def test_unsigned_posts_evict_only_each_other(sandbox, paths, run_cli, cleared_mail):
    write_config(paths, "journal_megabytes = 2\nreceiver_port = 0")
    path = get_journal_path(paths, sandbox)
    insert_rows(path, "deliveries", "verified", 5, at=time.time())
    insert_rows(path, "hints", "hint", 5, at=time.time())
    counts_before = await count_exported_kinds(run_cli)
    async with run_dashboard(build_live_setup(paths, None, None)) as driver, httpx.AsyncClient() as client:
        await driver.press_keys("3", "l")
        url = await wait_until(lambda: driver.session.state.receiver_url)
        for _ in range(50):
            assert (await client.post(url, content=b"x" * 65_536)).status_code == 401

    counts_after = await count_exported_kinds(run_cli)
    assert counts_before - counts_after == Counter()
    assert 0 < counts_after["deliveries", "missing_signature"] < 5
    assert MESSAGE_TEXT in (await run_cli("inbox", "cleared")).stdout


async def test_no_feed_evicts_cleared_mail(sandbox, paths, run_cli, cleared_mail):
    write_config(paths, "journal_megabytes = 1")
    path = get_journal_path(paths, sandbox)
    tables = ("hints", "deliveries", "exchanges", "moments")
    for table in tables:
        insert_rows(path, table, "verified", 150, at=time.time() + 1, raw="x" * 8000)

    assert (await run_cli("inbox", "peek", "dm:@mei")).exit_code == 0
    assert MESSAGE_TEXT in (await run_cli("inbox", "cleared")).stdout
    for table in tables:
        seqs = [seq for (seq,) in query_rows(path, f"SELECT seq FROM {table} WHERE kind = 'verified'")]
        assert len(seqs) < 50
        assert seqs[-1] == 150


async def run_session(sandbox, paths, clock_error_days, *, local=False):
    """Open a session whose local clock is wrong by `clock_error_days`, write to its journal and close it."""
    clock = Clock(lambda: time.time() + clock_error_days * DAY_SECONDS)
    credential = Credential(sandbox.key.token, sandbox.url, "a test")
    async with aclosing(Session(credential, paths, Settings(), clock=clock, local=local)) as session:
        if not local:
            await session.watcher.confirm_identity()
        session.replies.save_draft("#ops", "a draft")


@pytest.mark.parametrize("local", [False, True])
async def test_a_fast_local_clock_does_not_expire_cleared_mail(sandbox, paths, run_cli, cleared_mail, local):
    await run_session(sandbox, paths, 8, local=local)
    assert MESSAGE_TEXT in (await run_cli("inbox", "cleared")).stdout


@pytest.mark.parametrize(("clock_error_days", "expected_count"), [(0, 0), (8, 0), (-8, 3)])
async def test_a_row_expires_when_it_is_old_by_both_clocks(sandbox, paths, clock_error_days, expected_count):
    await run_session(sandbox, paths, 0)
    path = get_journal_path(paths, sandbox)
    insert_rows(path, "hints", "gap", 3, at=time.time() - 8 * DAY_SECONDS)
    await run_session(sandbox, paths, clock_error_days)
    assert query_rows(path, "SELECT count(*) FROM hints") == [(expected_count,)]
