"""`/search`, `/mentions` and `/messages/<id>/resolve`."""

import pytest

from tests.sandbox.driver import START_TIME, format_time, get_seqs, get_status_and_code, with_sockets

pytestmark = with_sockets
DAY_SECONDS = 86_400


async def search_rows(raft, **query):
    return (await raft.get_json("/search", **{"after": format_time(-DAY_SECONDS)} | query))["results"]


async def search_contents(raft, **query):
    return sorted(row["content"] for row in await search_rows(raft, **query))


async def test_a_result_in_a_thread_names_its_parent(raft):
    await raft.call_control("PUT", "/agent", {"displayName": "Scout the Builder"})
    root = await raft.post_message(content="@scout green?")
    await raft.advance_clock(1)
    send_reply = (await raft.send_message(f"#ops:{root['id'][:8]}", "Green.")).json()
    reply, root_row = await search_rows(raft)
    assert reply == {
        "id": send_reply["messageId"],
        "seq": send_reply["messageSeq"],
        "createdAt": format_time(1),
        "channelId": root_row["threadId"],
        "channelName": f"thread-{root['id'][:8]}",
        "channelType": "thread",
        "channelArchivedAt": None,
        "threadId": root_row["threadId"],
        "parentMessageId": root["id"],
        "parentMessageContent": "@scout green?",
        "parentChannelId": root_row["channelId"],
        "parentChannelName": "ops",
        "parentChannelType": "channel",
        "parentChannelArchivedAt": None,
        "senderId": (await raft.get_json("/"))["agentId"],
        "senderType": "agent",
        "senderName": "Scout the Builder",
        "senderAvatarUrl": None,
        "content": "Green.",
        "snippet": "Green.",
    }
    assert root_row["parentChannelId"] == root_row["channelId"]
    assert root_row["parentMessageId"] is None
    assert await raft.get_unread_seqs() == [root["seq"]]


async def test_search_does_not_name_a_dms_peer_but_resolve_does(raft):
    post = await raft.post_message("dm:@mei", "@scout hi", senderDisplayName="Mei Lin")
    [row] = await search_rows(raft)
    assert row["channelName"] == "scout"
    assert row["parentChannelName"] == "scout"
    assert row["senderName"] == "Mei Lin"
    assert (await raft.get_json(f"/messages/{post['id']}/resolve"))["message"] == {
        "message_id": post["id"],
        "seq": post["seq"],
        "channel_type": "dm",
        "channel_name": "mei",
        "timestamp": format_time(0),
        "sender_type": "human",
        "sender_name": "mei",
        "content": "@scout hi",
        "attachments": [],
        **dict.fromkeys(["sender_description", "sender_timezone", "task_status", "task_number"]),
        **dict.fromkeys(["task_assignee_type", "task_assignee_id", "task_assignee_name"]),
    }


async def test_resolve_accepts_a_short_id_and_names_a_thread_by_its_bare_id(raft):
    post = await raft.post_message("dm:@mei:0a1b2c3d")
    message = (await raft.get_json(f"/messages/{post['id'][:8]}/resolve"))["message"]
    assert message["channel_name"] == "0a1b2c3d"
    assert message["parent_channel_name"] == "mei"
    response = await raft.call_api("GET", f"/messages/{post['id'][:7]}/resolve")
    assert get_status_and_code(response) == (400, "INVALID_ARG")
    response = await raft.call_api("GET", f"/messages/{await raft.emit_app_event()}/resolve")
    assert get_status_and_code(response) == (404, "NOT_FOUND")


async def test_results_are_paged_by_time_and_both_bounds_are_inclusive_in_microseconds(raft):
    newest_post = raft.sandbox.post_message("#dev", "mei", "late", at=START_TIME - 1)
    older_posts = [
        raft.sandbox.post_message("#ops", "mei", "hi", at=START_TIME - 100 + number + 0.0004)
        for number in range(60)
    ]
    newest_first = [post.seq for post in [newest_post, *reversed(older_posts)]]
    pages = [
        await raft.get_json("/search", after=format_time(-DAY_SECONDS), limit=99, offset=offset)
        for offset in (0, 50)
    ]
    assert [(get_seqs(page["results"]), page["hasMore"]) for page in pages] == [
        (newest_first[:50], True),
        (newest_first[50:], False),
    ]
    assert len(await search_rows(raft, limit=0)) == 20
    assert get_seqs(await search_rows(raft, after=format_time(-99), before=format_time(-98))) == [
        older_posts[1].seq
    ]
    assert get_seqs(await search_rows(raft, after=format_time(-99), before=format_time(-97.999))) == [
        older_posts[2].seq,
        older_posts[1].seq,
    ]
    assert get_seqs(await search_rows(raft, after=format_time(-1), before=format_time(-1))) == [
        newest_post.seq
    ]


async def test_results_are_filtered_by_terms_channel_and_sender(raft):
    root = await raft.post_message("#ops", "Staging is green")
    await raft.post_message(f"#ops:{root['id'][:8]}", "green indeed", "bo")
    await raft.post_message("#dev", "red")
    await raft.post_message("#dev", "mei joined", "system")
    await raft.emit_app_event()
    assert await raft.get_json("/search") == {"hasMore": False, "results": []}
    assert len(await search_contents(raft)) == 3
    assert await search_contents(raft, q="GREEN staging") == ["Staging is green"]
    assert await search_contents(raft, channel="#ops") == ["Staging is green", "green indeed"]
    [row] = await search_rows(raft, sender="@bo")
    assert await search_contents(raft, senderId=row["senderId"]) == ["green indeed"]
    assert await search_contents(raft, senderId="nobody") == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"after": "yesterday"}, (400, "INVALID_DATE_FILTER")),
        ({"sender": "scout", "senderId": "x"}, (400, "invalid_member_ref")),
        ({"sender": "nobody"}, (404, "member_not_found")),
        ({"channel": "#nowhere"}, (404, "channel_not_found")),
        ({"cursor": "x"}, (400, "search_cursor_invalid")),
    ],
)
async def test_an_invalid_search_is_rejected(raft, query, expected):
    assert get_status_and_code(await raft.call_api("GET", "/search", **query)) == expected


@pytest.mark.parametrize("agents", [2])
async def test_another_agents_dm_cannot_be_found(raft):
    post = await raft.post_message("dm:@scout-2")
    assert await search_contents(raft) == []
    assert await search_contents(raft.create_agent_driver(1)) == ["hello"]
    response = await raft.call_api("GET", f"/messages/{post['id']}/resolve")
    assert get_status_and_code(response) == (404, "NOT_FOUND")


async def test_searching_past_the_history_limit_counts_a_hit_once_a_day(raft):
    async def get_hit_count():
        return (await raft.call_control("GET", "/workspace"))["historyLimitHits"]

    old_post = raft.sandbox.post_message("#ops", "mei", "hello", at=START_TIME - 31 * DAY_SECONDS)
    new_post = await raft.post_message()
    assert set(await raft.get_json("/search", q="hello")) == {"hasMore", "results"}
    await raft.call_control("PUT", "/workspace", {"historyLimited": True})
    assert set(await raft.get_json("/search", after=format_time(-DAY_SECONDS))) == {"hasMore", "results"}
    assert (await raft.get_json("/search", q="absent"))["olderHidden"] == {"count": 0, "capped": False}
    assert await get_hit_count() == 0
    for expected, advance_seconds in [(1, 0), (1, DAY_SECONDS), (2, 0)]:
        page = await raft.get_json("/search", q="hello")
        assert get_seqs(page["results"]) == [new_post["seq"]]
        assert page["olderHidden"]["count"] == 1
        assert page["historyLimited"] is True
        assert await get_hit_count() == expected
        await raft.advance_clock(advance_seconds)
    response = await raft.call_api("GET", f"/messages/{old_post.id}/resolve")
    assert get_status_and_code(response) == (404, "HISTORY_LIMITED")
    assert await get_hit_count() == 3


async def test_mentions_are_listed_read_or_not_and_the_second_page_is_broken(raft):
    posts = [await raft.post_message(content="@scout hi") for _ in range(5)]
    await raft.post_message("dm:@mei")
    await raft.get_json("/events")
    first_page = await raft.get_json("/mentions", limit=2)
    second_page = await raft.get_json(
        "/mentions", limit=2, before_seq=first_page["mentions"][-1]["messageSeq"]
    )
    assert [
        ([row["messageId"] for row in page["mentions"]], page["has_more"])
        for page in (first_page, second_page)
    ] == [
        ([posts[4]["id"], posts[3]["id"]], True),
        ([posts[2]["id"]], False),
    ]


async def test_an_unjoined_channel_is_searchable_and_delivers_only_mentions(raft):
    await raft.call_control("PUT", "/agent", {"unjoinedChannels": ["#ops"]})
    await raft.post_message()
    mention = await raft.post_message(content="@scout hi")
    assert await raft.pull_seqs() == [mention["seq"]]
    assert await search_contents(raft) == ["@scout hi", "hello"]
    assert [row["joined"] for row in (await raft.get_json("/server"))["channels"]] == [False]
    assert get_status_and_code(await raft.send_message()) == (403, "target_forbidden")
    reaction = await raft.call_api("POST", f"/messages/{mention['id']}/reactions", {"emoji": "👀"})
    assert get_status_and_code(reaction) == (403, "channel_membership_required")
