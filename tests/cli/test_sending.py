"""A reply that is reported as sent was posted exactly once."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import pytest

from raft_console.errors import ConsoleError
from raft_console.protocol.send_rules import SendOutcome
from raft_console.sandbox.faults import Fault, FaultName
from tests.support.inbox_steps import PEEK, list_agent_messages
from tests.support.slow_sends import serve_with_slow_sends


@pytest.fixture
def send_reply(run_cli):
    """Runs `inbox reply`, and returns the state that it reports."""

    async def send_reply(text, **environment):
        result = await run_cli("inbox", "reply", "#ops", text, "--yes", "--json", **environment)
        return result.json["state"]

    return send_reply


@pytest.fixture
def send_with_lost_response(sandbox, send_reply):
    """Sends a reply that Raft posts, but whose response is lost on both attempts."""

    async def send_with_lost_response(text):
        sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "send", times=2))
        assert await send_reply(text) == "unknown"

    return send_with_lost_response


@pytest.mark.parametrize("second_text", ["second", "first"])
async def test_a_reply_that_overtakes_a_slow_reply_leaves_both_posted(
    sandbox, post_message, send_reply, second_text
):
    channel = post_message().channel
    first_send_blocked = asyncio.Event()
    first_send_released = asyncio.Event()

    async def block_first_send():
        if not first_send_blocked.is_set():
            first_send_blocked.set()
            await first_send_released.wait()

    async with serve_with_slow_sends(sandbox, block_first_send) as url:
        first_send = asyncio.create_task(send_reply("first", RAFT_SERVER_URL=url))
        await first_send_blocked.wait()
        assert await send_reply(second_text, RAFT_SERVER_URL=url) == "sent"
        first_send_released.set()
        assert await first_send == "sent"
    assert list_agent_messages(channel) == [second_text, "first"]


async def test_the_same_text_is_a_new_message_after_peek_has_reported_its_delivery(
    post_message, send_reply, send_with_lost_response, run_cli
):
    channel = post_message().channel
    await send_with_lost_response("Deploy done")
    post_message(content="and the second deploy?")
    assert "“Deploy done” arrived" in (await run_cli(*PEEK)).stderr
    assert await send_reply("Deploy done") == "sent"
    assert list_agent_messages(channel) == ["Deploy done"] * 2


async def test_a_retry_reports_that_nothing_new_was_posted(post_message, send_with_lost_response, run_cli):
    channel = post_message().channel
    await send_with_lost_response("Deploy done")
    retry = await run_cli("inbox", "reply", "#ops", "Deploy done", "--yes")
    assert "Nothing new was posted" in retry.stdout
    assert list_agent_messages(channel) == ["Deploy done"]


async def test_a_retry_after_another_reply_and_through_another_url_posts_nothing(
    sandbox, post_message, send_reply, send_with_lost_response
):
    channel = post_message().channel
    await send_with_lost_response("first")
    assert await send_reply("second") == "sent"
    alias_url = sandbox.url.replace("127.0.0.1", "localhost")
    assert await send_reply("first", RAFT_SERVER_URL=alias_url) == "committed"
    assert list_agent_messages(channel) == ["first", "second"]


async def test_neither_a_hold_nor_sending_anyway_writes_to_the_activity_log(
    sandbox, post_message, send_reply, run_cli
):
    post_message()
    assert await send_reply("never shown") == "sent"
    await run_cli(*PEEK)
    post_message()
    assert await send_reply("too late") == "held"
    assert (await run_cli("inbox", "reply", "#ops", "too late", "--yes", "--anyway")).exit_code == 0
    assert list(sandbox.agent.activity_log) == []


@pytest.mark.parametrize("seed", range(5))
async def test_each_sent_outcome_is_one_post_despite_races_lost_responses_and_cancellations(
    sandbox, post_message, open_session, seed
):
    rng = random.Random(seed)
    channel = post_message().channel
    sent_counts_by_text = Counter()
    sandbox.agent.has_rate_limits = False

    def lose_random_responses(request):
        if request.path == "/v2/send" and rng.random() < 0.4:
            request.fault = FaultName.LOSE_REPLY

    async def send_text(session, text):
        def count_outcome(result):
            if result.outcome is SendOutcome.SENT:
                sent_counts_by_text[text] += 1

        with suppress(ConsoleError):
            await session.replies.send_reply("#ops", text, force=True, on_result=count_outcome)

    async def send_and_cancel_randomly(session):
        for _ in range(12):
            # With only three texts, retries, edits and repeats all occur.
            send_task = asyncio.create_task(send_text(session, rng.choice(["at 5", "at 6", "done"])))
            await asyncio.wait([send_task], timeout=rng.choice([None, None, rng.random() / 50]))
            send_task.cancel()
            await asyncio.wait([send_task])

    sessions = [await open_session() for _ in range(3)]
    for session in sessions:
        session.mode_control.allow_writes()
    sandbox.api.on_request.append(lose_random_responses)
    await asyncio.gather(*map(send_and_cancel_randomly, sessions))

    sandbox.api.on_request.clear()
    retry_session = sessions[0]
    for pending_send in retry_session.replies.list_pending_sends():
        await send_text(retry_session, pending_send.texts[0])
    assert Counter(list_agent_messages(channel)) == sent_counts_by_text
    assert retry_session.replies.list_pending_sends() == []
    assert sent_counts_by_text.total() > 10
