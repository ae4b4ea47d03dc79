"""Messages that Raft withholds when the agent lacks the `inbox:receive` grant."""

import pytest

from tests.sandbox.driver import get_seqs, with_sockets

pytestmark = with_sockets


@pytest.fixture(autouse=True)
async def deny_receive_grant(raft):
    await raft.call_control("PUT", "/agent", {"deniedGrants": ["inbox:receive"]})


async def test_five_withheld_rows_block_a_conversation_until_their_cursor_is_sent(raft):
    withheld_seqs = await raft.post_messages("#ops", 5)
    owner_post = await raft.post_message(sender="owner")
    for _ in range(2):
        reply = await raft.pull_batch()
        assert reply["events"] == []
        assert reply["last_seen_seq"] == withheld_seqs[-1]
        assert reply["has_more"] is True
    assert await raft.get_hint_seqs() == []
    assert await raft.pull_seqs(withheld_seqs[-1]) == [owner_post["seq"]]


async def test_withheld_rows_do_not_count_when_the_limit_truncates_the_batch(raft):
    first_post, _ = [await raft.post_message(sender="owner") for _ in range(2)]
    [withheld_seqs] = await raft.post_messages("#dev", 1)
    assert (await raft.pull_batch(limit=1))["last_seen_seq"] == first_post["seq"]
    assert (await raft.pull_batch(limit=2))["last_seen_seq"] == withheld_seqs


async def test_an_immediate_pull_clears_withheld_rows_without_counting_them(raft):
    owner_post = await raft.post_message(sender="owner")
    await raft.post_messages("#dev", 1)
    reply = await raft.get_json("/events")
    assert get_seqs(reply["events"]) == [owner_post["seq"]]
    assert reply["last_seen_seq"] == owner_post["seq"]
    assert await raft.get_unread_seqs("#dev") == []


async def test_the_rows_are_delivered_once_the_grant_is_restored(raft):
    withheld_seqs = await raft.post_messages("#ops", 2)
    assert await raft.pull_seqs() == []
    await raft.call_control("PUT", "/agent", {})
    assert await raft.pull_seqs() == withheld_seqs


async def test_the_person_named_owner_owns_the_workspace(raft):
    await raft.post_message(sender="owner")
    await raft.post_message()
    humans = (await raft.get_json("/server"))["humans"]
    assert {human["name"]: human["role"] for human in humans} == {"mei": "member", "owner": "owner"}
