"""`GET /history`: paging, its effect on the read position, and the plan's history limit."""

import pytest

from tests.sandbox.driver import format_time, get_seqs, get_status_and_code


@pytest.fixture
async def posted_seqs(raft):
    """Ten messages, of which the first two are read."""
    posted_seqs = await raft.post_messages("#ops", 10)
    await raft.get_json("/history", channel="#ops", unread="true", limit=2)
    return posted_seqs


async def test_a_page_is_camel_case_and_names_its_target_once(raft):
    post = await raft.post_message("dm:@mei", "hello ")
    page = await raft.get_json("/history", channel="dm:@mei~human", consume="false")
    expected = {"id": post["id"], "senderName": "mei", "content": "hello ", "createdAt": format_time(0)}
    assert expected.items() <= page["messages"][0].items()
    assert page["target"] == "dm:@mei"
    assert "unread_after_seq" not in page


@pytest.mark.parametrize(
    ("query", "expected_indexes", "read_count", "has_older", "has_newer"),
    [
        ({}, range(10), 10, False, False),
        ({"consume": "false"}, range(10), 2, False, False),
        ({"limit": 3}, range(7, 10), 2, True, False),
        ({"limit": 9}, range(1, 10), 10, True, False),
        ({"before": 5}, range(5), 5, False, True),
        ({"before": 8, "limit": 2}, range(6, 8), 2, True, True),
        ({"after": 1, "limit": 3}, range(2, 5), 5, False, True),
        ({"after": 4}, range(5, 10), 2, False, False),
        ({"unread": "true", "limit": 3}, range(2, 5), 5, False, True),
        ({"unread": "true", "consume": "false"}, range(2, 10), 2, False, False),
        ({"around": 2, "limit": 3}, range(1, 4), 2, True, True),
    ],
)
async def test_a_page_marks_read_only_if_it_leaves_no_gap(
    raft, posted_seqs, query, expected_indexes, read_count, has_older, has_newer
):
    query = query | {
        name: posted_seqs[query[name]] for name in ("before", "after", "around") if name in query
    }
    page = await raft.get_json("/history", channel="#ops", **query)
    assert get_seqs(page["messages"]) == [posted_seqs[index] for index in expected_indexes]
    assert page["has_older"] == has_older
    assert page["has_newer"] == has_newer
    assert page["has_more"] == (has_older or has_newer)
    assert page["last_read_seq"] == posted_seqs[1]
    assert page["model_seen_up_to_seq"] == (posted_seqs[read_count - 1] if read_count > 2 else None)
    assert await raft.get_unread_seqs() == posted_seqs[read_count:]
    assert await raft.pull_seqs() == posted_seqs[read_count:][:5]


async def test_an_unread_page_leaves_out_the_agents_own_messages(raft, posted_seqs):
    await raft.send_message()
    page = await raft.get_json("/history", channel="#ops", unread="true")
    assert get_seqs(page["messages"]) == posted_seqs[2:]
    assert page["unread_after_seq"] == posted_seqs[1]
    assert page["read_through_seq"] == posted_seqs[-1] + 1


async def test_the_read_position_never_decreases(raft, posted_seqs):
    await raft.get_json("/history", channel="#ops", before=posted_seqs[1])
    assert await raft.get_unread_seqs() == posted_seqs[2:]


async def test_a_page_holds_fifty_by_default_and_a_hundred_at_most(raft):
    await raft.post_messages("#ops", 101)
    pages = [await raft.get_json("/history", channel="#ops", **query) for query in ({}, {"limit": 500})]
    assert [len(page["messages"]) for page in pages] == [50, 100]


async def test_an_anchor_can_be_an_id(raft):
    first = await raft.post_message()
    later_seqs = await raft.post_messages("#ops", 1)
    assert (
        get_seqs((await raft.get_json("/history", channel="#ops", after=first["id"]))["messages"])
        == later_seqs
    )
    around_page = await raft.get_json("/history", channel="#ops", around=first["id"][:8], limit=1)
    assert get_seqs(around_page["messages"]) == [first["seq"]]


async def test_a_short_id_that_two_messages_share_is_rejected(raft):
    await raft.post_messages("#ops", 2)
    (channel,) = raft.sandbox.workspace.channels.values()
    for post in channel.posts:
        post.id = "abcdef01" + post.id[8:]
    response = await raft.call_api("GET", "/history", channel="#ops", after="abcdef01")
    assert get_status_and_code(response) == (400, "AMBIGUOUS_ID")


async def test_a_threads_parent_points_to_it(raft):
    parent = await raft.post_message()
    await raft.post_message(f"#ops:{parent['id'][:8]}")
    thread = await raft.get_json("/history", channel=f"#ops:{parent['id'][:8]}")
    (parent_row,) = (await raft.get_json("/history", channel="#ops"))["messages"]
    assert parent_row["threadId"] == thread["messages"][0]["channelId"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"channel": "", "target": "#ops"}, (400, "agent_api_contract_invalid")),
        ({"consume": "False"}, (400, "agent_api_contract_invalid")),
        ({"unread": "1"}, (400, "agent_api_contract_invalid")),
        ({"unread": "true", "after": "1"}, (400, "INVALID_ARG")),
        ({"unread": "true", "after": "abcdef01"}, (400, "INVALID_ARG")),
        ({"after": "yesterday"}, (400, "INVALID_ARG")),
        ({"after": "abcdef01"}, (404, "NOT_FOUND")),
        ({"channel": "#ops:abcdef01"}, (404, "NOT_FOUND")),
        ({"channel": "#nowhere"}, (404, "channel_not_found")),
    ],
)
async def test_a_rejected_read_marks_nothing(raft, posted_seqs, query, expected):
    response = await raft.call_api("GET", "/history", **{"channel": "#ops"} | query)
    assert get_status_and_code(response) == expected
    assert await raft.get_unread_seqs() == posted_seqs[2:]


async def test_the_agents_own_messages_count_towards_the_limit_of_an_unread_page(raft):
    [first] = await raft.post_messages("#ops", 1)
    own_seq = (await raft.send_message()).json()["messageSeq"]
    [last_seq] = await raft.post_messages("#ops", 1)
    await raft.get_json("/history", channel="#ops", unread="true", limit=1)
    page = await raft.get_json("/history", channel="#ops", unread="true", limit=1)
    assert page["messages"] == []
    assert page["has_newer"] is True
    assert page["last_read_seq"] == first
    assert page["read_through_seq"] == own_seq
    assert await raft.get_unread_seqs() == [last_seq]


async def test_a_page_anchored_at_both_ends_marks_nothing_past_its_end(raft):
    posted_seqs = await raft.post_messages("#ops", 4)
    for _ in range(2):
        page = await raft.get_json("/history", channel="#ops", after=0, before=posted_seqs[2])
        assert get_seqs(page["messages"]) == posted_seqs[:2]
    assert await raft.get_unread_seqs() == posted_seqs[2:]


async def test_the_free_plan_hides_old_messages_and_counts_attempts_to_reach_them(raft):
    async def read_page(**query):
        page = await raft.get_json("/history", channel="#ops", consume="false", **query)
        return get_seqs(page["messages"]), page["has_older"], page.get("historyLimited")

    [old_seq] = await raft.post_messages("#ops", 1)
    await raft.advance_clock(31 * 86_400)
    new_seqs = await raft.post_messages("#ops", 2)
    assert await read_page() == ([old_seq, *new_seqs], False, None)
    await raft.call_control("PUT", "/workspace", {"historyLimited": True})
    assert await read_page(limit=1) == (new_seqs[1:], True, None)
    assert await read_page() == await read_page(unread="true") == (new_seqs, False, True)
    assert await read_page(after=old_seq) == (new_seqs, False, None)
    assert (await raft.call_control("GET", "/workspace"))["historyLimitHits"] == 0
    assert await read_page(before=new_seqs[1]) == (new_seqs[:1], False, True)
    response = await raft.call_api("GET", "/history", channel="#ops", around=old_seq)
    assert get_status_and_code(response) == (404, "HISTORY_LIMITED")
    assert (await raft.call_control("GET", "/workspace"))["historyLimitHits"] == 2


async def test_an_app_event_has_no_target_and_an_unknown_one_is_a_missing_channel(raft):
    page = await raft.get_json("/history", channel=f"agent-event:{await raft.emit_app_event()}")
    assert set(page) == {"messages", "has_more", "has_older", "has_newer"}
    unknown_response = await raft.call_api("GET", "/history", channel="agent-event:00000000")
    assert get_status_and_code(unknown_response) == (404, "channel_not_found")
