"""`GET /inbox/conversations`, and the disabled inbox item routes."""

import pytest

from tests.sandbox.driver import format_time, get_status_and_code


async def list_conversations(raft, **query):
    return await raft.get_json("/inbox/conversations", **query)


async def test_rows_count_what_is_pulled_but_not_acknowledged(raft):
    read_post = await raft.post_message(content="@scout first")
    await raft.get_json("/events")
    await raft.post_message(content="@scout second")
    latest_post = await raft.post_message(sender="mira")
    await raft.pull_batch()
    reply = await list_conversations(raft, items="true")
    assert reply.pop("snapshotId")
    row = {"target": "#ops", "kind": "channel", "unread": 2, "mentions": 1, "lastReadSeq": read_post["seq"]}
    assert reply == {
        "view": "unread",
        "items": [
            row | {"activitySeq": latest_post["seq"], "latestSenderName": "mira", "latestAt": format_time(0)}
        ],
        "hasMore": False,
        "nextBeforeSeq": None,
        "totals": {"conversations": 1, "dms": 0, "mentions": 1},
    }
    await raft.pull_batch(latest_post["seq"])
    assert (await list_conversations(raft))["totals"] == {"conversations": 0, "dms": 0, "mentions": 0}


async def test_pages_are_ordered_newest_first_and_hold_fifty_at_most(raft):
    for number in [*range(60), 0]:
        await raft.post_message(f"#c{number}")
    first_page = await list_conversations(raft, limit=500)
    second_page = await list_conversations(raft, before_seq=first_page["nextBeforeSeq"])
    assert len(first_page["items"]) == 50
    assert first_page["hasMore"] is True
    assert second_page["hasMore"] is False
    targets = [row["target"] for row in first_page["items"] + second_page["items"]]
    assert targets == [f"#c{number}" for number in [0, *range(59, 0, -1)]]
    assert len((await list_conversations(raft))["items"]) == 20
    assert second_page["totals"]["conversations"] == 60


async def test_the_mentions_view_keeps_the_whole_inboxs_totals(raft):
    for target, content in [("dm:@mei", "hi"), ("#ops:#7", "@scout"), ("#general", "mail me@scout.example")]:
        await raft.post_message(target, content)
    reply = await list_conversations(raft, view="mentions")
    (row,) = reply["items"]
    assert row["kind"] == "thread"
    assert row["conversationKind"] == "task"
    assert row["taskNumber"] == 7
    assert reply["totals"] == {"conversations": 3, "dms": 1, "mentions": 1}


@pytest.mark.parametrize(
    "query", [{"view": "all"}, {"limit": 0}, {"limit": "x"}, {"before_seq": 0}, {"items": "false"}]
)
async def test_invalid_query_values_are_rejected(raft, query):
    reply = await raft.call_api("GET", "/inbox/conversations", **query)
    assert get_status_and_code(reply) == (400, "agent_api_contract_invalid")
    assert reply.json()["issues"][0]["path"] in query


@pytest.mark.parametrize("path", ["/inbox/read", "/inbox/dismiss"])
async def test_inbox_items_are_disabled(raft, path):
    posted_seqs = await raft.post_messages("#ops", 1)
    response = await raft.call_api("POST", path, {"target": "#ops"})
    assert get_status_and_code(response) == (404, "INBOX_ITEMS_DISABLED")
    assert "NOT MODELLED" in (await raft.get_request_log())[-1]["warning"]
    assert await raft.get_unread_seqs() == posted_seqs
