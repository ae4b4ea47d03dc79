"""What the agents of one workspace share, and what each has separately."""

import pytest

from tests.sandbox.driver import get_status_and_code, with_sockets
from tests.sandbox.receiver import SECRET

pytestmark = with_sockets


@pytest.fixture
def agents():
    return 3


@pytest.fixture
def second_agent(raft):
    return raft.create_agent_driver(1)


async def test_each_key_names_its_own_agent_in_one_workspace(raft, second_agent):
    first_identity = await raft.get_json("/")
    second_identity = await second_agent.get_json("/")
    assert first_identity["agentName"] == "scout"
    assert second_identity["agentName"] == "scout-2"
    assert first_identity["serverId"] == second_identity["serverId"]
    assert first_identity["agentId"] != second_identity["agentId"]
    assert [row["name"] for row in (await raft.get_json("/server"))["agents"]] == [
        "scout",
        "scout-2",
        "scout-3",
    ]


async def test_read_positions_batches_and_mentions_are_per_agent(raft, second_agent):
    seq = (await raft.post_message(content="@scout-2 hello"))["seq"]
    assert "mentioned" not in (await raft.pull_batch())["events"][0]
    assert await second_agent.pull_seqs(seq) == [seq]
    assert await raft.pull_seqs(seq) == []
    assert (await second_agent.pull_batch())["events"][0]["mentioned"] is True


async def test_one_agents_post_is_mail_for_the_others(raft, second_agent):
    await raft.post_message()
    async with second_agent.open_stream(since=1001) as stream:
        seq = (await raft.send_message(content="@scout-2 yours")).json()["messageSeq"]
        assert await stream.read_summaries(1) == [f"id: {seq}"]
    event = (await second_agent.pull_batch())["events"][-1]
    assert event["sender_name"] == "scout"
    assert event["sender_type"] == "agent"
    assert event["mentioned"] is True
    assert seq not in await raft.pull_seqs()


async def test_two_agents_share_a_dm_that_nobody_else_sees(raft, second_agent):
    send_reply = (await second_agent.send_message("dm:@scout")).json()
    assert (await raft.pull_batch())["reply_target"] == "dm:@scout-2"
    await raft.send_message(f"dm:@scout-2:{send_reply['messageId'][:8]}")
    assert (await second_agent.pull_batch())["reply_target"] == f"dm:@scout:{send_reply['messageId'][:8]}"
    third_agent = raft.create_agent_driver(2)
    assert await third_agent.pull_seqs() == []
    response = await third_agent.call_api("GET", "/history", channel="dm:@scout")
    assert get_status_and_code(response) == (404, "channel_not_found")


async def test_a_person_has_a_dm_with_each_agent(raft, second_agent):
    first_post = await raft.post_message("dm:@mei")
    second_post = await raft.post_message("dm:@scout-2")
    assert await raft.get_unread_seqs("dm:@mei") == [first_post["seq"]]
    assert await second_agent.get_unread_seqs("dm:@mei") == [second_post["seq"]]


async def test_app_events_keys_webhooks_and_presence_are_not_shared(raft, second_agent):
    await raft.emit_app_event()
    assert await second_agent.pull_seqs() == []
    await second_agent.call_api(
        "PUT", "/push-webhook", {"url": "https://hooks.example.com/in", "secret": SECRET}
    )
    assert (await raft.get_presence())["seen"] is False
    assert (await raft.get_json("/push-webhook"))["registered"] is False
    await raft.post_message()
    message_ids = [
        (await agent.send_message(idempotencyKey="k")).json()["messageId"] for agent in (raft, second_agent)
    ]
    assert len(set(message_ids)) == 2
