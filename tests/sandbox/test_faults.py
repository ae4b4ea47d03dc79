"""The injectable faults, and the routes that arm, list and clear them."""

import httpx
import pytest

from raft_console.sandbox.faults import Fault, FaultName
from tests.sandbox.driver import get_status_and_code, with_sockets


@with_sockets
async def test_a_lost_reply_to_an_ack_was_still_applied(raft):
    posted_seqs = await raft.post_messages("#ops", 7)
    await raft.inject_fault("lose_reply", on="ack")
    assert await raft.pull_seqs() == posted_seqs[:5]
    with pytest.raises(httpx.TransportError):
        await raft.pull_batch(posted_seqs[4])
    log_entry = (await raft.get_request_log())[-1]
    assert log_entry["fault"] == "lose_reply"
    assert len(log_entry["acknowledged"]) == 5
    assert len(log_entry["delivered"]) == 2
    assert await raft.pull_seqs() == posted_seqs[5:]


@with_sockets
async def test_a_lost_reply_to_a_send_was_still_posted(raft):
    await raft.post_message()
    await raft.inject_fault("lose_reply", on="send")
    assert (await raft.send_message("#nowhere")).status_code == 404
    with pytest.raises(httpx.TransportError):
        await raft.send_message(idempotencyKey="k")
    assert (await raft.send_message(content="", idempotencyKey="k", reconcileOnly=True)).json()[
        "state"
    ] == "committed"


@pytest.mark.parametrize(("name", "status"), [("rate_limit", 429), ("unavailable", 503)])
async def test_a_rejecting_fault_applies_to_its_route_for_its_count_with_no_side_effect(raft, name, status):
    posted_seqs = await raft.post_messages("#ops", 1)
    await raft.inject_fault(name, on="/events", times=2, seconds=7)
    for _ in range(2):
        reply = await raft.call_api("GET", "/events")
        assert reply.status_code == status
        assert reply.headers["retry-after"] == "7"
        assert await raft.get_hint_seqs() == posted_seqs
    assert await raft.pull_seqs() == posted_seqs


async def test_a_lagging_index_hides_mail_from_all_but_history(raft):
    indexed_seqs = await raft.post_messages("#ops", 1)
    await raft.inject_fault("lag_index", seconds=10)
    lagging_seqs = await raft.post_messages("#ops", 2)
    await raft.advance_clock(9.9)
    assert await raft.get_hint_seqs() == await raft.pull_seqs() == indexed_seqs
    assert (await raft.get_json("/inbox/conversations"))["items"][0]["unread"] == 1
    assert await raft.get_unread_seqs() == indexed_seqs + lagging_seqs
    await raft.advance_clock(0.1)
    assert await raft.pull_seqs() == indexed_seqs + lagging_seqs


async def test_mail_that_is_read_while_the_index_lags_stays_read(raft):
    await raft.inject_fault("lag_index")
    await raft.post_message("dm:@mei", "@scout")
    await raft.get_json("/history", channel="dm:@mei")
    await raft.advance_clock(5)
    assert (await raft.get_json("/inbox/conversations"))["totals"] == {
        "conversations": 0,
        "dms": 0,
        "mentions": 0,
    }


async def test_the_revoke_fault_revokes_the_first_key(raft):
    await raft.inject_fault("revoke")
    assert get_status_and_code(await raft.call_api("GET", "/")) == (401, None)


async def test_armed_faults_are_listed_and_cleared(raft):
    await raft.inject_fault("unavailable", times=3)
    await raft.call_api("GET", "/")
    (armed_fault,) = (await raft.call_control("GET", "/faults"))["armed"]
    assert armed_fault["name"] == "unavailable"
    assert armed_fault["times"] == 2
    assert await raft.call_control("DELETE", "/faults") == {"armed": []}
    assert (await raft.call_api("GET", "/")).status_code == 200


async def test_one_fault_can_be_injected_again(raft):
    fault = Fault(FaultName.UNAVAILABLE)
    for _ in range(2):
        raft.sandbox.inject_fault(fault)
        assert [(await raft.call_api("GET", "/")).status_code for _ in range(2)] == [503, 200]


@pytest.mark.parametrize(
    "fault",
    [
        {"name": "explode"},
        {"name": "unavailable", "on": "events"},
        {"name": "unavailable", "times": 0},
        {"name": "lag_index", "on": "/events"},
    ],
)
async def test_a_fault_that_could_never_apply_is_rejected(raft, fault):
    assert get_status_and_code(await raft.request_control("POST", "/faults", fault)) == (400, "invalid_body")


@with_sockets
async def test_a_draining_server_rejects_the_stream_but_not_the_poll(raft):
    await raft.inject_fault("server_draining")
    assert await raft.get_hint_seqs() == []
    reply = await raft.call_api("GET", "/wake-hints/stream")
    assert get_status_and_code(reply) == (503, "server_draining")
    assert reply.headers["retry-after"] == "1"
    async with raft.open_stream():
        pass
