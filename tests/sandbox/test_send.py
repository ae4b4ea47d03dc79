"""Sending: idempotency, reconciliation, freshness holds and rate limits."""

import pytest

from tests.sandbox.driver import get_seqs, get_status_and_code


async def get_agent_contents(raft, target="#ops"):
    messages = (await raft.call_control("GET", "/messages", target=target))["messages"]
    return [message["content"] for message in messages if message["senderType"] == "agent"]


async def reconcile_send(raft, key):
    return await raft.send_message(content="", idempotencyKey=key, reconcileOnly=True)


@pytest.mark.parametrize("path", ["/send", "/v2/send"])
async def test_replying_never_acknowledges(raft, path):
    posted_seqs = await raft.post_messages("#ops", 2)
    reply = (await raft.call_api("POST", path, {"target": "#ops", "content": "on it"})).json()
    assert reply["ok"] is True
    assert reply["state"] == "sent"
    assert await get_agent_contents(raft) == ["on it"]
    assert await raft.pull_seqs() == posted_seqs


async def test_a_send_moves_the_read_position_only_if_nothing_is_unread(raft):
    await raft.post_message()
    await raft.get_json("/events")
    send_reply = (await raft.send_message()).json()
    assert (await raft.call_control("GET", "/messages", target="#ops"))["lastReadSeq"] == send_reply[
        "messageSeq"
    ]


async def test_a_send_opens_threads_task_conversations_and_dms(raft):
    parent = await raft.post_message(task=True)
    for target in (f"#ops:{parent['id'][:8]}", "#ops:#1", "dm:@mei"):
        await raft.send_message(target)
        assert await get_agent_contents(raft, target) == ["on it"]


async def test_a_lone_surrogate_is_stored(raft):
    await raft.post_message()
    body = rb'{"target":"#ops","content":"cut \ud83d"}'
    await raft.call_api("POST", "/send", content=body, headers={"content-type": "application/json"})
    assert await get_agent_contents(raft) == ["cut \ud83d"]


async def test_a_key_replays_across_credentials_and_reconciles(raft):
    await raft.post_message()
    assert (await reconcile_send(raft, "k")).json() == {
        "ok": True,
        "state": "not_found",
        "reconciliation": True,
    }
    send_reply = (await raft.send_message(idempotencyKey="k")).json()
    raft.token = (await raft.mint_key("send"))["credential"]
    assert (await raft.send_message(idempotencyKey="k")).json() == send_reply
    reconciliation = (await reconcile_send(raft, "k")).json()
    assert reconciliation["state"] == "committed"
    assert reconciliation["messageId"] == send_reply["messageId"]
    assert await get_agent_contents(raft) == ["on it"]


async def test_without_a_key_a_retry_posts_twice(raft):
    await raft.post_message()
    await raft.send_message()
    await raft.send_message()
    assert await get_agent_contents(raft) == ["on it"] * 2


async def test_a_key_cannot_be_used_for_another_message(raft):
    thread_target = f"#ops:{(await raft.post_message())['id'][:8]}"
    await raft.send_message(idempotencyKey="k")
    for change in ({"content": "other"}, {"target": thread_target}):
        reply = await raft.send_message(idempotencyKey="k", **change)
        assert (*get_status_and_code(reply), reply.json()["mismatch"]) == (
            409,
            "idempotency_key_reused",
            *change,
        )
    response = await raft.call_api("GET", "/history", channel=thread_target)
    assert get_status_and_code(response) == (404, "NOT_FOUND")


async def test_a_hold_that_shows_everything_new_marks_it_read(raft):
    posted_seqs = await raft.post_messages("#ops", 4)
    held_reply = (await raft.send_message(seenUpToSeq=posted_seqs[0])).json()
    assert held_reply["state"] == "held"
    assert get_seqs(held_reply["heldMessages"]) == posted_seqs[1:]
    assert held_reply["seenUpToSeq"] == posted_seqs[-1]
    assert await get_agent_contents(raft) == await raft.get_unread_seqs() == []
    assert (await raft.send_message(seenUpToSeq=posted_seqs[0])).json()["state"] == "held"
    assert (await raft.send_message(seenUpToSeq=held_reply["seenUpToSeq"])).json()["state"] == "sent"


async def test_a_hold_that_omits_some_marks_nothing(raft):
    posted_seqs = await raft.post_messages("#ops", 5)
    held_reply = (await raft.send_message(seenUpToSeq=0)).json()
    assert held_reply["newMessageCount"] == 5
    assert held_reply["shownMessageCount"] == 3
    assert held_reply["omittedMessageCount"] == 2
    assert get_seqs(held_reply["heldMessages"]) == posted_seqs[2:]
    assert await raft.get_unread_seqs() == posted_seqs


async def test_a_withheld_hold_shows_and_marks_nothing(raft):
    posted_seqs = await raft.post_messages("#ops", 2)
    held_reply = (await raft.send_message(seenUpToSeq=posted_seqs[0], freshnessContextMode="withheld")).json()
    assert held_reply == {"state": "held", "freshnessContextMode": "withheld", "withheldMessageCount": 1}
    assert await raft.get_unread_seqs() == posted_seqs


async def test_exact_seqs_or_force_bypass_a_hold(raft):
    posted_seqs = await raft.post_messages("#ops", 2)
    await raft.send_message(content="held", seenExactSeqs=posted_seqs[1:], freshnessContextMode="withheld")
    await raft.send_message(content="exact", seenExactSeqs=posted_seqs)
    await raft.send_message(content="forced", seenUpToSeq=0, sendDraft=True, continueAnyway=True)
    assert await get_agent_contents(raft) == ["exact", "forced"]


async def test_the_retry_of_a_committed_send_can_be_held(raft):
    fields = {"idempotencyKey": "k", "seenUpToSeq": (await raft.post_message())["seq"]}
    assert (await raft.send_message(**fields)).json()["state"] == "sent"
    await raft.post_message()
    assert (await raft.send_message(**fields)).json()["state"] == "held"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"target": ""}, (400, "target_required")),
        ({"content": ""}, (400, "content_required")),
        ({"content": 7}, (400, "agent_api_contract_invalid")),
        ({"seenExactSeqs": [1] * 2501}, (400, "agent_api_contract_invalid")),
        ({"continueAnyway": True}, (400, "send_draft_required")),
        ({"reconcileOnly": True, "content": ""}, (400, "idempotency_key_required")),
        ({"reconcileOnly": True, "idempotencyKey": "k"}, (400, "reconcile_with_content")),
        ({"target": "dm:@scout"}, (400, "self_dm")),
        ({"target": "dm:@mei~robot"}, (400, "DM_TARGET_INVALID_PEER_KIND")),
        ({"target": "dm:@third-party-agent-events:5b0c"}, (403, "DM_TARGET_NOT_SENDABLE")),
        ({"target": "dm:@nobody"}, (404, "peer_not_found")),
        *(
            ({"target": invalid_target}, (404, "target_not_found"))
            for invalid_target in ("#new", "#ops:abcdef01", "#ops:#9", "ops")
        ),
    ],
)
async def test_an_invalid_send_is_rejected_and_posts_nothing(raft, fields, expected):
    await raft.post_message()
    assert get_status_and_code(await raft.send_message(**fields)) == expected
    assert await get_agent_contents(raft) == []


async def test_held_invalid_and_replayed_sends_all_count_towards_the_rate_limit(raft):
    await raft.post_message()
    for fields in [{"seenUpToSeq": 0}, {"content": ""}, {"idempotencyKey": "k"}] * 40:
        assert (await raft.send_message(**fields)).status_code != 429
    await raft.advance_clock(37)
    raft.token = (await raft.mint_key("read", "send"))["credential"]
    reply = await raft.send_message(content="")
    assert get_status_and_code(reply) == (429, "RATE_LIMITED")
    assert reply.headers["retry-after"] == "23"
    details = {"operation": "messageSendV2", "limit": 120, "windowSeconds": 60, "retryAfterSeconds": 23}
    assert reply.json()["details"] == details
    assert (
        (await reconcile_send(raft, "k")).status_code
        == (await raft.call_api("GET", "/events")).status_code
        == 200
    )
    await raft.advance_clock(23)
    assert (await raft.send_message()).status_code == 200


async def test_reconciling_has_its_own_rate_limit(raft):
    assert [(await reconcile_send(raft, "k")).status_code for _ in range(61)] == [200] * 60 + [429]


async def test_holds_and_drafts_write_to_the_activity_log(raft):
    [seq] = await raft.post_messages("#ops", 1)
    for mode in ("withheld", "inline"):
        await raft.send_message(seenUpToSeq=seq, freshnessContextMode=mode)
        await raft.send_message(seenUpToSeq=0, freshnessContextMode=mode)
        await raft.send_message(seenUpToSeq=seq, freshnessContextMode=mode, sendDraft=True)
    assert raft.sandbox.agent.activity_log == [
        "Reviewer-isolation freshness hold",
        "Reviewer-isolation draft sent",
        "Freshness hold",
        "Draft sent",
    ]
