"""The `turnEnded` report, which marks listed conversations read."""

from tests.sandbox.driver import with_sockets

pytestmark = with_sockets


async def get_snapshot_id(raft):
    return (await raft.get_json("/inbox/conversations")).get("snapshotId")


async def post_turn_ended(raft, turn_ended):
    body = {"schema": "raft-agent-activity-ingest.v1", "events": [], "turnEnded": turn_ended}
    return (await raft.call_api("POST", "/activity", body)).json()


async def end_turn(raft, snapshot_id, *shown_targets, outcome="completed"):
    turn_ended = {"snapshotId": snapshot_id, "outcome": outcome, "shownUnreadTargets": shown_targets}
    return (await post_turn_ended(raft, turn_ended))["turnEnded"]


async def test_a_turn_settles_only_up_to_the_first_listing_by_any_client(raft):
    first_post = await raft.post_message()
    snapshot_id = await get_snapshot_id(raft)
    mention = await raft.post_message(content="@scout later")
    await raft.post_message("#dev")
    assert await get_snapshot_id(raft) == snapshot_id
    assert await end_turn(raft, snapshot_id, "#ops", "#dev") == {"outcome": "settled", "conversationCount": 2}
    log_entry = (await raft.get_request_log())[-1]
    assert log_entry["effect"] == "consumes"
    assert log_entry["acknowledged"][0] == first_post["id"]
    assert await raft.pull_seqs() == [mention["seq"]]


async def test_dms_mentions_assigned_tasks_and_what_was_not_shown_stay_unread(raft):
    posts = [
        await raft.post_message("dm:@mei"),
        await raft.post_message("dm:@mei:0a1b2c3d"),
        await raft.post_message("#a", "@scout hi"),
        await raft.post_message("#b", assignee="scout"),
        await raft.post_message("#unshown"),
    ]
    turn_ended = await end_turn(
        raft, await get_snapshot_id(raft), "dm:@mei", "dm:@mei:0a1b2c3d", "#a", "#b", "#unlisted"
    )
    assert turn_ended["conversationCount"] == 0
    assert await raft.pull_seqs() == [post["seq"] for post in posts]


async def test_only_a_completed_report_on_the_current_snapshot_settles(raft):
    posted_seqs = await raft.post_messages("#ops", 1)
    snapshot_id = await get_snapshot_id(raft)
    assert (await end_turn(raft, "another", "#ops"))["reason"] == "stale_snapshot"
    assert (await post_turn_ended(raft, {"snapshotId": snapshot_id}))["ignoredFields"] == ["turnEnded"]
    assert (await end_turn(raft, snapshot_id, "#ops", outcome="interrupted"))["reason"] == "not_completed"
    assert (await end_turn(raft, snapshot_id, "#ops"))["reason"] == "no_snapshot"
    assert await raft.get_unread_seqs() == posted_seqs


async def test_a_snapshot_lasts_six_hours_from_the_last_listing(raft):
    await raft.post_message()
    snapshot_id = await get_snapshot_id(raft)
    for _ in range(2):
        await raft.advance_clock(6 * 3600 - 1)
        assert await get_snapshot_id(raft) == snapshot_id
    await raft.advance_clock(6 * 3600)
    assert await get_snapshot_id(raft) != snapshot_id


async def test_an_agent_that_is_not_external_has_no_snapshot(raft):
    await raft.call_control("PUT", "/agent", {"external": False})
    await raft.post_message()
    assert await get_snapshot_id(raft) is None
