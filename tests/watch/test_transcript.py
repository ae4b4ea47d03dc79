"""Asks and their answers are found with few requests, none of which has an effect on the agent."""

import pytest

from raft_console.asks.matcher import find_asks
from raft_console.protocol import chat
from raft_console.sandbox.faults import Fault, FaultName
from tests.support.polling import wait_until


def count_listing_requests(sandbox):
    return sum(call.path == "/inbox/conversations" for call in sandbox.api.log)


def get_ask_states(session):
    """Return None before the first transcript."""
    transcript = session.state.transcript
    return [ask.state for ask in find_asks(transcript)] if transcript else None


async def test_answers_lists_each_ask_with_the_totals(sandbox, post_message, mark_read, run_cli):
    now = sandbox.clock.now()
    post_message("#old", "@scout from last week", at=now - 7 * 86_400)
    for index, seconds_to_answer in enumerate((4, 10, 60)):
        asked_at = now - 5000 + index * 100
        post_message(f"#c{index}", "@scout?", at=asked_at)
        post_message(f"#c{index}", "Yes.", "scout", at=asked_at + seconds_to_answer)
    post_message("#c0", "@scouting is someone else, and so is a@scout.example", at=now - 3000)
    mark_read(post_message("dm:@bo", "Are you there?", "bo", at=now - 900))
    post_message("dm:@li", "Hello?", "li")

    report = (await run_cli("answers", "--json")).json
    assert [
        (ask["target"], ask["state"], ask["overdue"], ask["secondsToAnswer"]) for ask in report["asks"]
    ] == [
        ("#c0", "answered", False, 4),
        ("#c1", "answered", False, 10),
        ("#c2", "answered", False, 60),
        ("dm:@bo", "read", True, None),
        ("dm:@li", "waiting", False, None),
    ]
    expected_summary = {"count": 5, "answered": 3, "medianSeconds": 10, "p95Seconds": 60}
    assert {key: report["summary"][key] for key in expected_summary} == expected_summary
    assert "3 of 6 answered" in (await run_cli("answers", "--since", "8d")).stdout
    assert (await run_cli("answers", "--since", "31d")).exit_code == 2
    assert {call.effect for call in sandbox.api.log} == {"reads"}
    assert count_listing_requests(sandbox) == 0
    assert sandbox.workspace.history_limit_hits == 0


async def test_beyond_1000_messages_mentions_are_still_found_and_the_dm_coverage_is_reported(
    sandbox, post_message, mark_read, run_cli
):
    now = sandbox.clock.now()
    for target in ("#a", "#b"):
        mark_read(post_message(target, "@scout?", at=now - 20_000))
    post_message("#a", "Yes.", "scout", at=now - 19_990)
    chatter = [post_message("#busy", f"line {index}", at=now - 7200 + index) for index in range(1100)]
    mark_read(chatter[-1])
    diagnosis = (await run_cli("doctor", "--json")).json
    assert diagnosis["verdict"] == "unanswered"
    assert "in #b 5 h" in diagnosis["evidence"]

    post_message("#b", "Sorry.", "scout")
    diagnosis = (await run_cli("doctor", "--json")).json
    assert diagnosis["verdict"] == "healthy"
    assert "of DMs were checked" in diagnosis["evidence"]


@pytest.mark.parametrize(
    ("failing_path", "expected_verdict"),
    [("/search", "unknown"), ("/wake-hints", "unknown"), ("/history", "unknown"), ("/tasks", "healthy")],
)
async def test_the_verdict_is_unknown_if_a_required_route_fails(
    sandbox, post_message, mark_read, run_cli, failing_path, expected_verdict
):
    ask = post_message(content="@scout?", at=sandbox.clock.now() - 900)
    mark_read(ask)
    sandbox.add_reaction(ask, "👍")
    sandbox.inject_fault(Fault(FaultName.RATE_LIMIT, failing_path, times=9))
    assert (await run_cli("doctor", "--json")).json["verdict"] == expected_verdict


async def test_old_unread_mail_is_found_after_a_full_page_of_the_agents_own_posts(
    sandbox, post_message, mark_read, run_cli
):
    three_days_ago = sandbox.clock.now() - 3 * 86_400 - 60
    mark_read(post_message(content="read", at=three_days_ago - 1))
    for _ in range(120):
        post_message(content="a report", sender="scout", at=three_days_ago)
    post_message(content="@scout?", at=three_days_ago)
    post_message(content="new")
    diagnosis = (await run_cli("doctor", "--json")).json
    assert diagnosis["verdict"] == "unread_piling_up"
    assert diagnosis["severity"] == "broken"
    assert "3 d" in diagnosis["evidence"]


async def test_the_unread_list_is_fetched_only_in_a_backlog_or_on_request(
    sandbox, post_message, open_session, start_watching, run_cli
):
    session = await open_session()
    start_watching(session)
    for index in range(7):
        post_message(f"#c{index}", "@scout?")
    await wait_until(lambda: get_ask_states(session) == ["waiting"] * 7 and session.state.unread.count == 7)
    await run_cli("doctor")
    assert count_listing_requests(sandbox) == 0

    session.watcher.request_refresh(fetch_listing=True)
    request_count = await wait_until(lambda: count_listing_requests(sandbox))
    post_message("#eighth")
    await wait_until(lambda: count_listing_requests(sandbox) > request_count)


async def test_without_hints_an_ask_appears_within_30_seconds_and_its_answer_within_5(
    sandbox, post_message, mark_read, start_unthrottled_session
):
    session = await start_unthrottled_session()
    await wait_until(lambda: get_ask_states(session) == [] and sandbox.streams.connections)
    sandbox.streams.silence_all()
    mark_read(post_message(content="@scout?"))
    await sandbox.scheduler.advance_clock(29)
    await wait_until(lambda: get_ask_states(session) == ["read"])
    await wait_until(lambda: session.watcher.conversations.poller.idle_seconds <= 3)
    post_message(content="Here.", sender="scout")
    await wait_until(lambda: get_ask_states(session) == ["answered"])


async def test_trace_counts_a_reaction_as_an_answer(sandbox, post_message, run_cli):
    ask = post_message("dm:@far", "Hello?", "far")
    sandbox.add_reaction(ask, "👍")
    answered_step = (await run_cli("trace", ask.id, "--json")).json["hops"][-1]
    assert answered_step["happened"] is True
    assert answered_step["note"] == "with a reaction"


async def test_trace_finds_a_read_message_by_its_short_id(post_message, mark_read, run_cli):
    ask = post_message("dm:@far", "Hello?", "far")
    mark_read(ask)
    assert (await run_cli("trace", ask.id[:8], "--json")).json["target"] == "dm:@far"


@pytest.mark.parametrize(
    "text", ["thanks!", "Thank you so much 🙏", "@scout ok", "Thanks, Scout!", "+1", "👍", "好的，谢谢"]
)
def test_a_message_that_only_acknowledges_is_bare_thanks(text):
    assert chat.is_courtesy_reply(text, "scout")


@pytest.mark.parametrize(
    "text", ["ok?", "thanks, now deploy it", "@scout", "", "okay but why", "@scout again"]
)
def test_any_other_message_is_not_bare_thanks(text):
    assert not chat.is_courtesy_reply(text, "scout")
