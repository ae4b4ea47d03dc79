"""A session that has been running must reach the same verdict as one that has just started."""

import pytest

from raft_console.asks.matcher import find_asks
from raft_console.diagnosis.verdict import diagnose_agent
from raft_console.protocol import timestamps
from tests.support.polling import wait_until
from tests.support.stub_server import build_response


def get_verdict(session):
    return diagnose_agent(session.state, session.clock.now()).verdict


@pytest.mark.parametrize("ask_count", [1, 30])
async def test_an_agent_that_answers_its_backlog_with_reactions_is_healthy_within_300_seconds(
    sandbox, post_message, mark_read, start_unthrottled_session, simulate_time, ask_count
):
    asks = [
        post_message(f"#c{index}", "@scout?", at=sandbox.clock.now() - 4000) for index in range(ask_count)
    ]
    session = await start_unthrottled_session()
    await wait_until(lambda: get_verdict(session) == "unread_piling_up")
    started_at = sandbox.clock.now()
    for ask in asks:
        mark_read(ask)
        sandbox.add_reaction(ask, "👍")
    while get_verdict(session) != "healthy":
        assert sandbox.clock.now() - started_at < 300
        await simulate_time(4, real_seconds=0.05)


async def test_asks_behind_newer_chatter_are_found_after_a_suspend(
    sandbox, post_message, mark_read, start_unthrottled_session
):
    session = await start_unthrottled_session()
    await wait_until(lambda: get_verdict(session) == "healthy")
    sandbox.streams.silence_all()
    for sender in ("bo", "li"):
        mark_read(post_message(f"dm:@{sender}", "Help?", sender, at=sandbox.clock.now() + 60))
    chatter = [post_message("#busy", at=sandbox.clock.now() + 100 + index) for index in range(200)]
    mark_read(chatter[-1])
    sandbox.clock.shift(2000)
    await wait_until(lambda: get_verdict(session) == "not_answering")


async def test_a_mention_that_is_newer_than_the_mention_list_is_an_ask(sandbox, post_message, open_session):
    session = await open_session()
    search_messages = session.api.search_messages

    def post_mention_during_listing(call):
        if call.path == "/mentions":
            post_message(content="@scout now?")

    async def search_after_listing(*arguments, **filters):
        await wait_until(
            lambda: any(call.path == "/mentions" and call.exchange.status for call in sandbox.api.log)
        )
        return await search_messages(*arguments, **filters)

    sandbox.api.on_request.append(post_mention_during_listing)
    session.api.search_messages = search_after_listing
    await session.watcher.refresh_and_diagnose()
    assert len(find_asks(session.state.transcript)) == 1


async def test_old_chatter_in_an_unjoined_channel_is_not_unread_mail(sandbox, post_message, open_session):
    sandbox.agent.unjoined_channels.add("far")
    post_message("#far", at=sandbox.clock.now() - 7200)
    post_message("#far", "@scout?")
    session = await open_session()
    diagnosis = await session.watcher.refresh_and_diagnose()
    assert diagnosis.verdict == "healthy"


@pytest.mark.parametrize(
    ("last_text", "expected_severity"), [("@scout help", "broken"), ("more chatter", "warning")]
)
async def test_the_message_after_pages_of_old_chatter_determines_the_severity(
    sandbox, post_message, open_session, last_text, expected_severity
):
    for text in [*["chatter"] * 220, last_text]:
        post_message(content=text, at=sandbox.clock.now() - 3 * 86_400)
    session = await open_session()
    diagnosis = await session.watcher.refresh_and_diagnose()
    assert diagnosis.severity == expected_severity


async def test_a_task_without_a_message_is_overdue_from_its_last_update_until_it_is_removed(
    stub, stub_session
):
    now = stub_session.clock.now()

    def build_task(update_age_seconds):
        return {
            "id": "t",
            "taskNumber": 7,
            "title": "Rotate",
            "status": "todo",
            "channelRef": "#ops",
            "createdAt": timestamps.format_timestamp(now - 7200),
            "updatedAt": timestamps.format_timestamp(now - update_age_seconds),
        }

    async def diagnose_with_tasks(tasks):
        stub.routes["/tasks"] = [build_response({"tasks": tasks})]
        diagnosis = await stub_session.watcher.refresh_and_diagnose()
        return diagnosis.verdict

    assert await diagnose_with_tasks([build_task(update_age_seconds=5)]) == "healthy"
    assert await diagnose_with_tasks([build_task(update_age_seconds=7000)]) == "unanswered"
    assert await diagnose_with_tasks([]) == "healthy"
