"""`trace` reports each step of a message's delivery, with its time if that is known."""

from unittest import mock

from tests.support.bridge_files import build_wake_event
from tests.support.polling import wait_until


async def test_trace_has_a_time_for_each_step_that_was_observed(
    post_message, bridge, open_session, start_watching, run_cli
):
    session = await open_session()
    agent_api = (await open_session()).api
    agent_api.access_policy.grant_writes(mock.Mock(is_held=True))
    session.mode_control.take_over()
    await session.registrar.register_receiver()
    session.mode_control.hand_back()
    start_watching(session)
    ask = post_message(content="@scout ping")
    await wait_until(lambda: session.state.unread and session.state.unread.conversations)
    bridge.log_event(build_wake_event(ask.id))
    await agent_api.mark_read("#ops", 0, ask.seq)
    await wait_until(lambda: session.state.last_read_at)
    session.journal.flush()
    unanswered_trace = (await run_cli("trace", ask.id[:8], "--json")).json
    assert [step["happened"] for step in unanswered_trace["hops"]] == [True] * 5 + [False]

    await agent_api.send_message("#ops", "pong", "key", None)
    answered_trace = (await run_cli("trace", ask.id, "--json")).json
    timed_steps = [step["name"] for step in answered_trace["hops"] if step["at"]]
    assert timed_steps == ["posted", "hinted", "pushed", "wake accepted", "read", "answered"]
    assert len(answered_trace["timeToRead"]["samples"]) == 1
    assert len(answered_trace["timeToAnswer"]["samples"]) == 1


async def test_trace_finds_a_read_message_that_is_not_in_the_journal(sandbox, post_message, run_cli):
    message = post_message()
    sandbox.mailbox.mark_read(message.channel, message.seq)
    trace = (await run_cli("trace", message.id, "--json")).json
    happened_by_step = {step["name"]: step["happened"] for step in trace["hops"]}
    assert happened_by_step["posted"] is True
    assert happened_by_step["hinted"] is None
    assert happened_by_step["read"] is True
    assert (await run_cli("trace", "0badc0de")).exit_code == 1
