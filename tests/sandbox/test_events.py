"""`GET /events`: batch selection, cursors, and the ways in which an ack can lose mail."""

import asyncio

import pytest

from tests.sandbox.driver import format_time, get_seqs, get_status_and_code
from tests.support.polling import wait_until


async def test_an_empty_inbox_returns_no_events_and_no_cursor(raft):
    assert await raft.pull_batch() == {
        "events": [],
        "last_seen_msgId": None,
        "last_seen_seq": None,
        "reply_target": None,
        "pending_notice_ids": [],
        "wake_reason": None,
        "has_more": False,
        "inbox_hint": None,
        "ack_mode": "cursor",
    }


async def test_a_message_event_has_rafts_fields(raft):
    post = await raft.post_message("#deploys", "@scout is staging green? \n", "mira")
    reply = await raft.pull_batch()
    (event,) = reply["events"]
    assert all([event.pop("channel_id"), event.pop("sender_id")])
    assert event == {
        "seq": post["seq"],
        "message_id": post["id"],
        "channel_type": "channel",
        "channel_name": "deploys",
        "sender_name": "mira",
        "sender_type": "human",
        "senderType": "human",
        "sender_description": None,
        "sender_timezone": None,
        "content": "@scout is staging green?",
        "timestamp": format_time(0),
        "mentioned": True,
    }
    assert reply["last_seen_seq"] == post["seq"]
    assert reply["reply_target"] == "#deploys"


async def test_events_describe_threads_tasks_and_attachments(raft):
    await raft.post_message("dm:@mei:0a1b2c3d", attachments=["notes.md"])
    await raft.post_message("#ops", task=True)
    await raft.post_message("#ops:#1")
    thread, task, task_reply = (await raft.pull_batch())["events"]
    assert thread["channel_type"] == "thread"
    assert thread["channel_name"] == "thread-0a1b2c3d"
    assert thread["parent_channel_type"] == "dm"
    assert thread["parent_channel_name"] == "mei"
    assert set(thread["attachments"][0]) == {"id", "filename", "mimeType", "sizeBytes"}
    assert task["task_number"] == 1
    assert task["task_status"] == "todo"
    assert "mentioned" not in task
    assert task_reply["channel_name"] == "#1"
    assert task_reply["task_conversation_number"] == 1
    assert task_reply["parent_channel_id"] == task["channel_id"]


@pytest.mark.parametrize(
    ("conversation_count", "messages_per_conversation", "batch_size", "remaining_count"),
    [(1, 9, 5, 1), (10, 1, 8, 2), (6, 4, 20, 1), (7, 3, 20, 1)],
)
async def test_a_large_limit_does_not_raise_the_batch_limits(
    raft, conversation_count, messages_per_conversation, batch_size, remaining_count
):
    posted_seqs = [
        await raft.post_messages(f"#c{number}", messages_per_conversation)
        for number in range(conversation_count)
    ]
    ranked_seqs = [seq for conversation_seqs in reversed(posted_seqs) for seq in conversation_seqs[:5]]
    reply = await raft.pull_batch(limit=200)
    assert get_seqs(reply["events"]) == sorted(ranked_seqs[:batch_size])
    assert reply["has_more"]
    assert reply["inbox_hint"] == {"unread_conversations": remaining_count, "command": "raft inbox check"}


async def test_dms_and_mentions_outrank_newer_mail_only_while_unread(raft):
    direct_message = await raft.post_message("dm:@mei")
    mention = await raft.post_message("#old", "@scout")
    await raft.post_message("#old")
    newer_seqs = [(await raft.post_message(f"#c{number}"))["seq"] for number in range(8)]
    assert await raft.pull_seqs() == [
        direct_message["seq"],
        mention["seq"],
        mention["seq"] + 1,
        *newer_seqs[2:],
    ]
    assert await raft.pull_seqs(mention["seq"]) == newer_seqs


@pytest.mark.parametrize(
    ("limit", "count"), [(2, 2), (-3, 1), (0, 4), ("invalid", 4), ("1_0", 4), ("0x3", 3)]
)
async def test_limit_is_clamped_and_never_an_error(raft, limit, count):
    posted_seqs = await raft.post_messages("#ops", 4)
    reply = await raft.pull_batch(limit=limit)
    assert get_seqs(reply["events"]) == posted_seqs[:count]
    assert reply["has_more"] == (count < 4)


async def test_a_batch_is_redelivered_until_its_cursor_is_sent(raft):
    posted_seqs = await raft.post_messages("#ops", 2)
    assert [await raft.pull_seqs(since) for since in ("latest", "", 0, posted_seqs[0] - 1)] == [
        posted_seqs
    ] * 4
    reply = await raft.pull_batch(posted_seqs[-1])
    assert reply["events"] == []
    assert reply["last_seen_seq"] == posted_seqs[-1]


async def test_a_cursor_inside_the_batch_acknowledges_a_prefix_across_conversations(raft):
    posted_seqs = [(await raft.post_message(target))["seq"] for target in ("#a", "#b", "#a", "#b")]
    await raft.pull_batch()
    assert await raft.pull_seqs(posted_seqs[1]) == posted_seqs[2:]


async def test_a_huge_cursor_is_echoed_and_acknowledges_only_the_pending_batch(raft):
    posted_seqs = await raft.post_messages("#ops", 7)
    assert await raft.pull_seqs(99_999_999) == posted_seqs[:5]
    reply = await raft.pull_batch(99_999_999)
    assert get_seqs(reply["events"]) == posted_seqs[5:]
    assert reply["last_seen_seq"] == 99_999_999


@pytest.mark.parametrize("retried_by_another_key", [False, True])
async def test_sending_a_cursor_twice_acknowledges_a_batch_unseen(raft, retried_by_another_key):
    token = (await raft.mint_key("read"))["credential"] if retried_by_another_key else None
    build_seqs = await raft.post_messages("#build", 10)
    (cursor,) = await raft.post_messages("dm:@mei", 1)
    replies = [
        await raft.pull_batch(),
        await raft.pull_batch(cursor),
        await raft.pull_batch(cursor, token=token),
    ]
    assert [get_seqs(reply["events"]) for reply in replies] == [[*build_seqs[:5], cursor], build_seqs[5:], []]
    assert [reply["last_seen_seq"] for reply in replies] == [cursor] * 3
    assert await raft.get_unread_seqs("#build") == []


async def test_another_clients_pull_makes_the_agent_acknowledge_mail_it_never_saw(raft):
    old_seqs = await raft.post_messages("#old", 2)
    other_seqs = [seq for name in "abcd" for seq in await raft.post_messages(f"#{name}", 5)]
    assert await raft.pull_seqs() == other_seqs
    mention = (await raft.post_message("#old", "@scout"))["seq"]
    assert await raft.pull_seqs() == [*old_seqs, *other_seqs[:2], *other_seqs[5:], mention]
    assert await raft.pull_seqs(other_seqs[-1]) == [*other_seqs[2:5], mention]


async def test_another_clients_smaller_pull_loses_the_agents_ack(raft):
    posted_seqs = await raft.post_messages("#ops", 3)
    await raft.pull_batch()
    await raft.pull_batch(limit=1)
    assert await raft.pull_seqs(posted_seqs[-1]) == posted_seqs[1:]


async def test_another_clients_pull_that_adds_only_newer_mail_loses_nothing(raft):
    posted_seqs = await raft.post_messages("#ops", 2)
    await raft.pull_batch()
    newer_seqs = await raft.post_messages("#ops", 1)
    await raft.pull_batch()
    assert await raft.pull_seqs(posted_seqs[-1]) == newer_seqs


async def test_without_ack_a_pull_acknowledges_at_once(raft):
    posted_seqs = await raft.post_messages("#ops", 2)
    reply = await raft.get_json("/events")
    assert get_seqs(reply["events"]) == posted_seqs
    assert reply["last_seen_seq"] == posted_seqs[1]
    assert reply["ack_mode"] == "immediate"
    assert await raft.get_unread_seqs() == []


async def test_an_immediate_since_filters_and_so_loses_the_lower_rows(raft):
    posted_seqs = await raft.post_messages("#ops", 3)
    assert get_seqs((await raft.get_json("/events", since=posted_seqs[1]))["events"]) == posted_seqs[2:]
    assert await raft.get_unread_seqs() == []


async def test_an_immediate_pull_leaves_the_pending_batch_alone(raft):
    pending_seqs = await raft.post_messages("#a", 1)
    await raft.pull_batch()
    await raft.post_messages("#b", 1)
    await raft.get_json("/events", ack="immediate", since=pending_seqs[0])
    assert await raft.pull_seqs(pending_seqs[0]) == []


async def test_a_managed_agents_cursor_pull_is_immediate(raft):
    await raft.call_control("PUT", "/agent", {"external": False})
    await raft.post_message()
    assert (await raft.pull_batch())["ack_mode"] == "immediate"
    assert await raft.get_unread_seqs() == []


CHANNEL_ID = "e2d94c17-6b3a-4f85-a0d2-71c8b5f3e9a4"


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({"ack": "later"}, "agent_api_contract_invalid"),
        *(
            ({"since": invalid_since}, "since_invalid")
            for invalid_since in ("-1", "null", "Infinity", "1e999", "9_999", "９９９９")
        ),
        ({"wait_for": "ops:1"}, "wait_for_invalid"),
        ({"wait_for": "-" * 36 + ":1"}, "wait_for_invalid"),
        ({"wait_for": ",".join([f"{CHANNEL_ID}:1"] * 21)}, "wait_for_invalid"),
        ({"wait_attempt": "-1"}, "wait_attempt_invalid"),
    ],
)
async def test_an_invalid_query_acknowledges_nothing(raft, query, code):
    posted_seqs = await raft.post_messages("#ops", 1)
    await raft.pull_batch()
    reply = await raft.call_api("GET", "/events", **{"ack": "cursor", "since": posted_seqs[0]} | query)
    assert get_status_and_code(reply) == (400, code)
    assert await raft.get_unread_seqs() == posted_seqs


async def pull_and_advance_past_timeout(raft, seq, **query):
    request_count = len(raft.sandbox.api.log)
    pull_task = asyncio.create_task(raft.pull_batch(wait_for=f"{CHANNEL_ID}:{seq}", **query))
    await wait_until(lambda: len(raft.sandbox.api.log) > request_count)
    await raft.advance_clock(6)
    return await pull_task


async def test_wait_for_blocks_a_pull_until_the_index_catches_up(raft):
    await raft.inject_fault("lag_index", seconds=4)
    posted_seqs = await raft.post_messages("#ops", 1)
    reply = await pull_and_advance_past_timeout(raft, posted_seqs[0])
    assert get_seqs(reply["events"]) == posted_seqs
    assert reply["has_more"] is False
    assert "retry_after_ms" not in reply


@pytest.mark.parametrize(("attempt", "expected_retry_ms"), [(0, 1000), (2, 4000), (9, 8000)])
async def test_wait_for_times_out_after_six_seconds(raft, attempt, expected_retry_ms):
    await raft.inject_fault("lag_index", seconds=60)
    reply = await pull_and_advance_past_timeout(
        raft, (await raft.post_message())["seq"], wait_attempt=attempt
    )
    assert reply["events"] == []
    assert reply["has_more"] is True
    assert reply["retry_after_ms"] == expected_retry_ms


async def test_wait_for_skips_a_seq_at_or_below_since(raft):
    await raft.inject_fault("lag_index", seconds=60)
    seq = (await raft.post_message())["seq"]
    assert "retry_after_ms" not in await raft.pull_batch(seq, wait_for=f"{CHANNEL_ID}:{seq}")


async def test_a_system_notice_has_no_id_and_a_numeric_since_filters_it_out(raft):
    [seq] = await raft.post_messages("#ops", 1)
    await raft.call_control("POST", "/notices", {"target": "#ops", "content": "Welcome."})
    assert await raft.get_hint_seqs(since=0) == await raft.pull_seqs(0) == [seq]
    assert await raft.get_hint_seqs() == [None, seq]
    notice, _ = (await raft.pull_batch())["events"]
    assert notice["sender_type"] == "system"
    assert notice["content"] == "Welcome."
    assert not {"seq", "message_id"} & set(notice)
    assert await raft.pull_seqs() == [seq]
