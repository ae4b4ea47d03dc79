"""Runs of different conversations are concurrent, and those of one conversation are sequential."""

import asyncio

from raft_console.sample_agent.limits import AgentLimits
from tests.sample_agent.brains import echo_events, list_event_texts, raise_error, wait_forever


async def test_a_hung_run_blocks_only_its_own_conversation(driver, sandbox, post_message):
    can_continue = asyncio.Event()

    async def choose_calls(run):
        if list_event_texts(run["entries"]) == ["first"]:
            await can_continue.wait()
        return echo_events(run)

    post_message("#ops", "first")
    await driver.start(choose_calls)
    await driver.wait_until(driver.list_outcomes)
    post_message("#ops", "second")
    assert await driver.send_and_get_reply("other") == "other"
    await driver.wait_until(lambda: driver.list_outcomes() == ["running", "done"])
    assert driver.view.get_snapshot().activity.startswith("answering #ops")
    await driver.wait_until(lambda: sandbox.agent.activity.state == "thinking")
    can_continue.set()
    await driver.wait_until_idle()
    assert driver.list_replies("#ops") == ["first", "second"]
    await driver.wait_until(lambda: sandbox.agent.activity.state == "online")


async def test_a_later_message_waits_for_one_that_is_being_retried(driver, post_message):
    await driver.start(
        lambda run: echo_events(run) if "failed" in driver.list_outcomes() else raise_error(run)
    )
    post_message("dm:@mei", "first")
    await driver.wait_until(lambda: driver.list_outcomes() == ["failed"])
    post_message("dm:@mei", "second")
    await driver.wait_until(lambda: len(driver.list_progress_texts("received", "dm:@mei")) == 2)
    await driver.fast_forward_until(lambda: len(driver.list_replies()) == 2)
    assert driver.list_replies() == ["first", "second"]


async def test_concurrent_runs_are_limited_and_retries_leave_capacity_for_new_mail(driver, post_message):
    attempted_conversations = set()
    should_time_out = asyncio.Event()

    async def choose_calls(run):
        if run["conversation"] == "dm:@mei":
            return echo_events(run)
        is_retry = run["conversation"] in attempted_conversations
        attempted_conversations.add(run["conversation"])
        if is_retry:
            await wait_forever()
        await should_time_out.wait()
        raise TimeoutError

    for number in range(6):
        post_message(f"#room-{number}")
    await driver.start(choose_calls, limits=AgentLimits(max_concurrent_runs=4, max_concurrent_retries=2))
    await driver.wait_until(lambda: driver.get_component("inbox").summary.startswith("2 waiting, 4 running"))
    should_time_out.set()
    await driver.wait_until(lambda: driver.list_outcomes().count("failed") == 6)
    await driver.advance_clock(10)
    assert await driver.send_and_get_reply("new") == "new"
    await driver.wait_until(lambda: driver.list_outcomes().count("running") == 2)


async def test_a_run_cannot_overwrite_what_another_wrote_since_it_read(driver, post_message):
    path = "notes/shared.md"
    results = []

    async def choose_calls(run):
        """In #slow: read, write after #fast has changed the file, then read and write again."""
        calls = [entry for entry in run["entries"] if entry["type"] == "call"]
        if run["conversation"] == "#fast":
            return [] if calls else [("write_memory", {"path": path, "text": "new", "append": True})]
        results[:] = [call["result"]["ok"] for call in calls]
        if len(calls) == 1:
            post_message("#fast")
            await driver.wait_until(lambda: driver.list_progress_texts("run", "#fast"))
        if len(calls) in (1, 3):
            return [("write_memory", {"path": path, "text": f"{calls[-1]['result']['text']} tidied"})]
        return [("read_memory", {"path": path})] if len(calls) < 4 else []

    post_message("#slow")
    await driver.start(choose_calls)
    await driver.wait_until_idle()
    assert results == [True, False, True, True]
    assert driver.query_rows("SELECT text FROM memory") == [("new tidied",)]
