"""Sending from the outbox: retries, pacing and held replies."""

import itertools

import pytest

from raft_console.sample_agent.outbox import HOLD_TIMEOUT_SECONDS
from raft_console.sandbox.faults import Fault, FaultName
from tests.sample_agent.brains import wait_forever


def list_send_requests(sandbox):
    return [request for request in sandbox.api.log if request.path == "/v2/send"]


@pytest.mark.parametrize("fault", [FaultName.LOSE_REPLY, FaultName.RATE_LIMIT, FaultName.UNAVAILABLE])
async def test_a_send_is_retried_with_the_same_idempotency_key(driver, sandbox, post_message, fault):
    sandbox.inject_fault(Fault(fault, "send", times=2))
    post_message("dm:@mei")
    await driver.start()
    await driver.fast_forward_until(lambda: driver.query_rows("SELECT state FROM outbox") == [("sent",)])
    assert len(driver.list_replies()) == 1
    send_requests = list_send_requests(sandbox)
    assert len(send_requests) > 1
    assert len({request.idempotency_key for request in send_requests} - {None}) == 1
    assert [(key,) for key in sandbox.mailbox.sent_by_key] == driver.query_rows("SELECT key FROM outbox")


async def test_retry_after_and_the_send_gap_delay_every_conversation(driver, sandbox, post_message):
    sandbox.inject_fault(Fault(FaultName.RATE_LIMIT, "send", seconds=20))
    for name in ("mei", "sam"):
        post_message(f"dm:@{name}", sender=name)
    await driver.start(send_gap_seconds=5)
    await driver.fast_forward_until(lambda: driver.list_replies() and driver.list_replies("dm:@sam"))
    attempts = [request for request in list_send_requests(sandbox) if request.posted_id or request.fault]
    retry_after_gap, send_gap = (
        later.exchange.at - earlier.exchange.at for earlier, later in itertools.pairwise(attempts)
    )
    assert retry_after_gap >= 19.9
    assert send_gap >= 4.9


async def test_a_message_that_raft_rejects_is_reported_and_blocks_no_other(driver):
    await driver.execute_calls(
        ("announce", {"target": "#nowhere", "text": "lost"}),
        ("reply", {"text": "fine"}),
        permissions={"announce": "allow"},
    )
    assert driver.list_replies() == ["fine"]
    assert driver.get_component("outbox").needs_attention
    assert "target_not_found" in driver.get_component("outbox").summary


@pytest.mark.parametrize(("should_withdraw", "expected_replies"), [(True, []), (False, ["stale"])])
async def test_the_brain_reads_newer_mail_before_a_held_reply_is_sent(
    driver, post_message, should_withdraw, expected_replies
):
    async def choose_calls(run):
        if run["entries"][-1]["type"] == "call":
            return []
        if not run["said"]:
            post_message("dm:@mei", "never mind")
            return [("reply", {"text": "stale"})]
        await driver.wait_until(lambda: driver.query_rows("SELECT state FROM outbox") == [("held",)])
        return [("withdraw", {"id": run["said"][0]["id"]})] if should_withdraw else []

    post_message("dm:@mei", "question")
    await driver.start(choose_calls)
    await driver.wait_until_idle()
    assert driver.list_replies() == expected_replies
    assert driver.list_outcomes() == ["done", "done"]


async def test_a_held_reply_is_sent_after_the_hold_timeout(driver, post_message):
    async def choose_calls(run):
        if run["said"]:
            await wait_forever()
        post_message("dm:@mei", "newer")
        return [("reply", {"text": "anyway"})]

    post_message("dm:@mei")
    await driver.start(choose_calls)
    await driver.wait_until(lambda: driver.query_rows("SELECT state FROM outbox") == [("held",)])
    await driver.advance_clock(HOLD_TIMEOUT_SECONDS)
    assert await driver.wait_until(driver.list_replies) == ["anyway"]


async def test_a_posted_message_whose_response_was_lost_is_not_treated_as_held(driver, sandbox, post_message):
    def post_after_the_reply(request):
        if request.posted_id:
            post_message("#ops", "thanks")

    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "send"))
    sandbox.api.on_request.append(post_after_the_reply)
    post_message("#ops", "@scout hello")
    await driver.start(burst_seconds=0, think_seconds=2)
    await driver.fast_forward_until(lambda: driver.query_rows("SELECT state FROM outbox") == [("sent",)])
    assert len(driver.list_replies("#ops")) == 1
    assert driver.query_rows("SELECT holds FROM outbox") == [(0,)]
