"""How mail gets from Raft into the inbox, and from the inbox into runs."""

import asyncio
from contextlib import aclosing

import pytest

from raft_console.client.hint_stream import HintStream
from raft_console.errors import CredentialRejectedError, RefusedError
from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.mail_consumer import MailConsumer
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.webhooks.notice_sender import NoticeSender
from raft_console.webhooks.signing import generate_secret
from tests.sample_agent.brains import echo_events, ignore_events, list_event_texts, wait_forever


async def test_mail_is_in_the_store_when_it_is_acknowledged(driver, sandbox, post_message):
    stored_at_ack = []

    def record_whether_stored(request):
        for message_id in request.acknowledged_ids:
            rows = driver.query_rows("SELECT 1 FROM events WHERE source_id = ?", f"mail:{message_id}")
            stored_at_ack.append(bool(rows))

    sandbox.api.on_request.append(record_whether_stored)
    for number in range(30):
        post_message(f"#room-{number % 3}")
    await driver.start(ignore_events)
    await driver.wait_until_idle()
    assert stored_at_ack == [True] * 30


async def test_a_burst_is_one_run_and_the_next_run_receives_its_transcript(driver, sandbox, post_message):
    brain_inputs = []

    def record_and_echo(run):
        brain_inputs.append(run)
        return echo_events(run)

    for number in range(7):
        post_message("dm:@mei", str(number))
    await driver.start(record_and_echo, burst_seconds=600)
    await driver.wait_until(lambda: not sandbox.mailbox.list_hints(None))
    await driver.advance_clock(600)
    await driver.wait_until(driver.list_replies)
    post_message("dm:@mei", "more")
    post_message("dm:@sam", "elsewhere", "sam")
    await driver.wait_until(lambda: not sandbox.mailbox.list_hints(None))
    await driver.advance_clock(600)
    await driver.wait_until_idle()
    assert driver.list_replies() == ["0+1+2+3+4+5+6", "more"]
    transcript_by_conversation = {
        run["conversation"]: list_event_texts(run["transcript"]) for run in brain_inputs
    }
    assert transcript_by_conversation == {"dm:@mei": list("0123456"), "dm:@sam": []}


async def test_redelivered_mail_is_processed_once(driver, sandbox, post_message):
    message = post_message("dm:@mei", "once")
    await driver.start(echo_events)
    await driver.wait_until_idle()
    await driver.kill()
    message.channel.views["scout"].read_seq = 0
    post_message("dm:@mei", "twice")
    await driver.start(echo_events)
    await driver.wait_until_idle()
    assert driver.list_replies() == ["once", "twice"]


async def test_an_app_event_survives_a_lost_pull(driver, sandbox):
    brain_inputs = []
    sandbox.mailbox.emit_app_event("ci-bot", "build 88 failed", {})
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "/events"))
    await driver.start(brain_inputs.append)
    await driver.fast_forward_until(lambda: brain_inputs)
    assert brain_inputs[0]["conversation"] == "app:ci-bot"
    assert list_event_texts(brain_inputs[0]["entries"]) == ["Third-party event: build 88 failed"]


@pytest.mark.parametrize(
    ("mid_run", "expected_outcomes", "expected_replies"),
    [
        ("wait", ["done", "done"], ["first", "second"]),
        ("merge", ["done"], ["first", "first+second"]),
        ("restart", ["interrupted", "done"], ["first+second"]),
    ],
)
async def test_the_mid_run_setting_decides_how_new_events_join_a_run(
    driver, post_message, mid_run, expected_outcomes, expected_replies
):
    has_started = asyncio.Event()
    can_continue = asyncio.Event()

    async def echo_when_released(run):
        has_started.set()
        await can_continue.wait()
        return echo_events(run)

    await driver.start(echo_when_released, mid_run=mid_run)
    post_message("dm:@mei", "first")
    await driver.wait_until(has_started.is_set)
    post_message("dm:@mei", "second")
    await driver.wait_until(lambda: len(driver.query_rows("SELECT 1 FROM events")) == 2)
    can_continue.set()
    await driver.wait_until_idle()
    assert driver.list_outcomes() == expected_outcomes
    assert driver.list_replies() == expected_replies


async def test_a_full_inbox_leaves_mail_at_raft(driver, sandbox, post_message):
    for _ in range(15):
        post_message()
    await driver.start(ignore_events, limits=AgentLimits(max_unfinished_count=5), burst_seconds=600)
    await driver.wait_until(lambda: any(request.acknowledged_ids for request in sandbox.api.log))
    await driver.wait_until(driver.has_reported_backpressure)
    assert driver.query_rows("SELECT count(*) FROM events") == [(5,)]
    await driver.fast_forward_until(
        lambda: driver.get_component("inbox").summary.endswith("15 done"), step_seconds=30
    )


async def test_the_poll_finds_mail_that_no_hint_announced(driver, sandbox, post_message):
    await driver.start(echo_events, poll_seconds=3)
    await driver.wait_until(lambda: sandbox.streams.connections)
    sandbox.streams.silence_all()
    assert await driver.send_and_get_reply("unannounced") == "unannounced"


async def test_only_a_verified_notice_requests_a_pull(driver, monkeypatch):
    pull_requested = asyncio.Event()
    request_pull = MailConsumer.request_pull

    def record_pull_request(consumer):
        pull_requested.set()
        request_pull(consumer)

    monkeypatch.setattr(MailConsumer, "request_pull", record_pull_request)
    # Without hints, only a notice can request a pull after the first.
    monkeypatch.setattr(HintStream, "run", lambda _stream: wait_forever())
    secret = generate_secret()
    await driver.start(echo_events, webhook_secret=secret, webhook_port=0)
    (url,) = await driver.wait_until(lambda: driver.list_progress_texts("listening", ""))
    await driver.wait_until(pull_requested.is_set)
    pull_requested.clear()

    async with aclosing(NoticeSender(url)) as sender:
        result = await sender.post_notice(b"{}", {"x-raft-signature-256": "sha256=" + "0" * 64})
    assert result.status == 401
    assert not pull_requested.is_set()

    await driver.session.registrar.register_webhook(url, secret)
    assert await driver.send_and_get_reply("pushed") == "pushed"
    await driver.wait_until(pull_requested.is_set)


async def test_a_webhook_port_needs_a_secret(driver):
    await driver.start(webhook_port=0)
    with pytest.raises(RefusedError, match="no webhook secret"):
        await driver.task


async def test_a_second_consumer_is_refused_with_the_name_of_the_lock_holder(driver, open_session):
    await driver.start()
    with pytest.raises(RefusedError, match="consumed by the sample agent"):
        (await open_session()).mode_control.take_over()


async def test_a_revoked_credential_stops_the_agent(driver, sandbox):
    await driver.start()
    await driver.wait_until(lambda: sandbox.streams.connections)
    sandbox.revoke_key(sandbox.key)
    with pytest.raises(CredentialRejectedError):
        await driver.task


async def test_an_agent_without_cursor_acks_is_refused_before_any_side_effect(driver, sandbox):
    sandbox.agent.external = False
    await driver.start()
    with pytest.raises(RefusedError, match="ack=cursor"):
        await driver.task
    assert {request.effect for request in sandbox.api.log} == {"reads"}


async def test_withheld_rows_are_skipped_and_reported_and_later_mail_is_answered(
    driver, sandbox, post_message
):
    sandbox.agent.denied_grants = {"inbox:receive"}
    for _ in range(12):
        post_message()
    post_message(content="behind them", sender="owner")
    post_message("dm:@owner", "a higher seq", "owner")
    await driver.start(echo_events)
    await driver.wait_until(lambda: driver.list_replies("#ops"))
    assert driver.list_replies("#ops") == ["behind them"]
    assert any("inbox:receive" in event.text for event in driver.progress_events)
