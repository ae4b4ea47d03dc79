"""The agent's store: its location, privacy and pruning, and the view that the Agent pane reads."""

import sys
from contextlib import closing

import pytest

from raft_console.errors import ConsoleError
from raft_console.sample_agent.inbox import Inbox
from raft_console.sample_agent.runs import RunOutcome, RunStore
from raft_console.sample_agent.store import FILE_NAME, AgentStore
from raft_console.sample_agent.store_location import get_store_directory
from raft_console.sample_agent.store_view import StoreView, create_store_view
from raft_console.system.clock import Clock


async def test_the_view_never_creates_a_store(driver):
    assert driver.view.get_snapshot() is None
    with pytest.raises(ConsoleError):
        await driver.view.resolve_call(1, approved=True)
    assert not driver.store_directory.exists()


async def test_the_view_follows_a_run_through_a_kill(driver, post_message):
    await driver.start(think_seconds=600)
    snapshot = driver.view.get_snapshot()
    assert snapshot.is_running
    assert snapshot.activity == "asleep · brain: plain rules"
    post_message("#ops", "@scout hello")
    await driver.wait_until(lambda: driver.view.get_snapshot().activity.startswith("answering #ops"))
    await driver.kill()
    snapshot = driver.view.get_snapshot()
    assert snapshot.is_running is False
    assert driver.list_outcomes() == ["interrupted"]
    assert [component.name for component in snapshot.components] == [
        "inbox",
        "timers",
        "memory",
        "permissions",
        "outbox",
    ]


async def test_the_store_is_private_and_holds_no_secret(driver, sandbox):
    token = sandbox.key.token.reveal()
    await driver.start()
    assert (
        await driver.send_and_get_reply(f"remember that the key is {token}")
        == "I will remember that the key is [secret]."
    )
    driver.view.get_snapshot()
    for path in driver.store_directory.iterdir():
        assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600
    await driver.kill()
    assert not any(token.encode() in path.read_bytes() for path in driver.store_directory.iterdir())


@pytest.mark.parametrize("is_damaged", [True, False])
async def test_a_corrupt_or_newer_store_is_refused_and_left_unchanged(driver, is_damaged):
    path = driver.store_directory / FILE_NAME
    driver.query_rows("PRAGMA user_version = 99")
    if is_damaged:
        path.write_bytes(b"not a database" * 100)
    original_bytes = path.read_bytes()
    await driver.start()
    with pytest.raises(ConsoleError, match="move its folder aside"):
        await driver.task
    with pytest.raises(ConsoleError, match="move its folder aside"):
        driver.view.get_snapshot()
    assert path.read_bytes() == original_bytes


async def test_every_url_of_a_server_maps_to_the_same_store(driver, paths):
    await driver.start()
    for url in ("http://localhost:1", "http://127.0.0.1:1"):
        assert get_store_directory(paths, url, driver.session.state.identity) == driver.store_directory


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_legacy_store_named_after_the_url_stays_in_use(driver, sandbox, paths, post_message, host):
    await driver.start()
    await driver.send_and_get_reply("remember that the canary is in eu-2")
    post_message("#ops", "@scout announce hello in #ops")
    (call,) = await driver.wait_until(driver.list_parked)
    await driver.wait_until_idle()
    await driver.kill()
    legacy_directory = paths.get_legacy_agent_directory(
        sandbox.url.replace("127.0.0.1", host), sandbox.agent.id
    )
    driver.store_directory.rename(legacy_directory)
    await driver.start()
    assert "eu-2" in await driver.send_and_get_reply("what do you remember?")
    view = create_store_view(driver.session.paths, driver.session.state, driver.session.clock)
    await view.resolve_call(call.id, approved=True)
    await driver.wait_until(lambda: "hello" in driver.list_replies("#ops"))
    assert get_store_directory(paths, "http://localhost:1", driver.session.state.identity) == legacy_directory


async def test_an_unused_legacy_store_is_reported(driver, sandbox, paths):
    legacy_directory = paths.get_legacy_agent_directory(sandbox.url, sandbox.agent.id)
    for directory in (driver.store_directory, legacy_directory):
        AgentStore(directory, Clock()).close()
    await driver.start()
    assert str(legacy_directory) in driver.list_progress_texts("trouble", "")[0]


async def test_pruning_deletes_history_and_never_unfinished_work(driver, sandbox):
    with closing(AgentStore(driver.store_directory, sandbox.clock)) as store:
        with store.write_transaction_nowait():
            for number in range(10_100):
                Inbox(store).add_event(str(number), "#ops", {})
                store.execute("INSERT INTO runs (outcome) VALUES ('done')")
                store.execute("INSERT INTO outbox (state) VALUES (?)", "sent" if number else "held")
            store.execute("UPDATE events SET state = 'done' WHERE id > 2")
            store.execute("UPDATE events SET state = 'parked', run = 1 WHERE id = 1")
        await store.prune_history()
    min_id_and_count_by_table = {
        table: driver.query_rows(f"SELECT min(id), count(*) FROM {table}")[0]
        for table in ("events", "runs", "outbox")
    }
    assert min_id_and_count_by_table == {"events": (1, 10_002), "runs": (1, 201), "outbox": (1, 1001)}


@pytest.mark.parametrize("table", ["events", "outbox"])
async def test_pruning_retains_every_dead_letter(tmp_path, table):
    with closing(AgentStore(tmp_path, Clock())) as store:
        with store.write_transaction_nowait():
            for _ in range(1100):
                store.execute(f"INSERT INTO {table} (state) VALUES ('set aside')")
        await store.prune_history()
        assert store.query_scalar(f"SELECT count(*) FROM {table}") == 1100


def test_a_retry_lists_every_event_that_denying_it_would_drop(tmp_path):
    with closing(AgentStore(tmp_path, Clock())) as store:
        inbox = Inbox(store)
        runs = RunStore(store, inbox)
        for number in range(15):
            inbox.add_event(
                str(number), "#ops", {"type": "message", "sender": "mei", "text": f"item {number}."}
            )
        run = runs.begin_run(inbox.get_next_batch())
        inbox.retry_run(run.id, 0, split_events=False)
        runs.finish_run(run, RunOutcome.FAILED, "Set aside.")
        (retry,) = StoreView(tmp_path, Clock()).get_snapshot().parked
    assert all(f"item {number}." in retry.arguments for number in range(15))
