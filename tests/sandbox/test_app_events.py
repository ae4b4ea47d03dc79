"""App events, which have no seq and are delivered once."""

from tests.sandbox.driver import format_time, get_status_and_code


async def test_an_app_event_is_delivered_first_and_only_once(raft):
    posted_seqs = await raft.post_messages("#ops", 1)
    event_id = await raft.emit_app_event(payload={"build": 88})
    reply = await raft.pull_batch(limit=1)
    (event,) = reply["events"]
    channel = "third-party-agent-events:" + (await raft.get_json("/"))["agentId"]
    assert event["message_id"] == event_id
    assert event["channel_id"] == channel
    assert "seq" not in event
    assert event["third_party_event"]["payload"] == {}
    assert event["sender_type"] == "third_party_app"
    assert event["third_party_event"]["expires_at"] == format_time(86_400)
    assert reply["last_seen_seq"] is None
    assert reply["reply_target"] == f"dm:@{channel}"
    assert await raft.pull_seqs() == posted_seqs


async def test_history_consumes_an_app_event_despite_consume_false_and_can_read_it_again(raft):
    event_id = await raft.emit_app_event(payload={"build": 88})
    first_page = await raft.get_json("/history", channel=f"agent-event:{event_id[:8]}", consume="false")
    assert first_page["messages"][0]["content"].endswith('{"build":88}')
    assert await raft.pull_seqs() == []
    assert await raft.get_json("/history", channel=f"agent-event:{event_id}") == first_page


async def test_hints_show_an_app_event_without_consuming_it_and_the_unread_list_does_not(raft):
    await raft.emit_app_event()
    assert await raft.get_hint_seqs(since=99_999) == [None]
    assert (await raft.get_json("/inbox/conversations"))["items"] == []
    assert await raft.pull_seqs() == [None]


async def test_an_app_event_expires(raft):
    event_id = await raft.emit_app_event(lifetimeSeconds=60)
    await raft.advance_clock(60)
    assert await raft.get_hint_seqs() == await raft.pull_seqs() == []
    response = await raft.call_api("GET", "/history", channel=f"agent-event:{event_id}")
    assert get_status_and_code(response) == (410, "EXPIRED")


async def test_an_unknown_app_event_is_not_found(raft):
    await raft.emit_app_event()
    response = await raft.call_api("GET", "/history", channel="agent-event:")
    assert get_status_and_code(response) == (404, "channel_not_found")
