"""Another process's write lock delays writes, and never the event loop."""

import asyncio
from contextlib import ExitStack
from functools import partial

import pytest

from raft_console.cli.dashboard import build_live_setup
from tests.support.dashboard_driver import run_dashboard
from tests.support.journal_files import (
    create_version_1_journal,
    get_journal_path,
    hold_write_lock,
    query_rows,
)
from tests.support.polling import wait_until


def list_changing_requests(sandbox):
    return [request for request in sandbox.api.log if request.effect != "reads"]


def count_hints(path):
    return query_rows(path, "SELECT count(*) FROM hints WHERE kind = 'hint'")[0][0]


async def make_round_trips(session):
    """Make several requests, so that a request that is not blocked has time to complete."""
    for _ in range(5):
        await session.watcher.webhook.fetch_registration()


async def test_the_dashboard_works_under_a_lock_and_saves_everything_afterwards(sandbox, post_message, paths):
    path = get_journal_path(paths, sandbox)
    async with run_dashboard(build_live_setup(paths, None, None)) as driver:
        with hold_write_lock(path):
            post_message("dm:@mei", "is staging green?")
            await driver.wait_for_text("is staging green?")
            driver.session.replies.save_draft("dm:@mei", "checking")
            assert driver.session.state.drafts == {"dm:@mei": "checking"}
            assert count_hints(path) == 0
        await wait_until(lambda: count_hints(path) == 1)
        await wait_until(lambda: query_rows(path, "SELECT 1 FROM facts WHERE name = 'draft:dm:@mei'"))


@pytest.mark.parametrize("action", ["reply", "pull"])
async def test_a_request_waits_until_its_record_is_saved(sandbox, post_message, paths, open_session, action):
    post_message("dm:@mei")
    session = await open_session()
    session.mode_control.take_over()
    actions = {
        "reply": partial(session.replies.send_reply, "dm:@mei", "yes"),
        "pull": session.batch_consumer.pull_batch,
    }
    with hold_write_lock(get_journal_path(paths, sandbox)):
        task = asyncio.create_task(actions[action]())
        await make_round_trips(session)
        assert not task.done()
        assert list_changing_requests(sandbox) == []
    await task
    assert len(list_changing_requests(sandbox)) == 1


async def test_mail_is_cleared_only_once_its_copy_is_saved(sandbox, post_message, paths, run_cli):
    post_message("dm:@mei", "the only copy")
    await run_cli("inbox", "peek", "dm:@mei")
    path = get_journal_path(paths, sandbox)
    copy_counts = []

    def on_request(request):
        if request.path == "/history" and request.effect == "reads" and not copy_counts:
            lock.close()
            lock.enter_context(hold_write_lock(path))
            asyncio.get_running_loop().call_later(0.3, lock.close)
        elif request.effect == "consumes":
            copy_counts.append(query_rows(path, "SELECT count(*) FROM cleared")[0][0])

    with ExitStack() as lock:
        sandbox.api.on_request.append(on_request)
        assert (await run_cli("inbox", "done", "dm:@mei", "--yes")).exit_code == 0
    assert copy_counts == [1]


async def test_mail_is_not_cleared_while_the_lock_is_never_released(sandbox, post_message, paths, run_cli):
    post_message("dm:@mei", "the only copy")
    await run_cli("inbox", "peek", "dm:@mei")
    with hold_write_lock(get_journal_path(paths, sandbox)):
        result = await run_cli("inbox", "done", "dm:@mei", "--yes")
    assert result.exit_code == 2
    assert "Another program has it open for writing" in result.stderr
    assert list_changing_requests(sandbox) == []


async def test_a_locked_journal_of_an_older_format_opens_once_it_is_released(sandbox, paths, open_session):
    path = get_journal_path(paths, sandbox)
    create_version_1_journal(path)
    with hold_write_lock(path):
        open_task = asyncio.create_task(open_session())
        await wait_until(lambda: paths.get_identity_file(sandbox.url, sandbox.key.token.reveal()).exists())
    session = await open_task
    session.mode_control.take_over()
    assert session.journal.path == path
