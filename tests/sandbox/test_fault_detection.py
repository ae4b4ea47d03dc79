"""The call fault detector, run on the sandbox's log of real requests."""

from contextlib import suppress

import httpx
import pytest

from raft_console.traffic.fault_detector import detect_faults
from tests.sandbox.driver import with_sockets


def detect_logged_faults(raft):
    return detect_faults(log_entry.exchange for log_entry in raft.sandbox.api.log)


def detect_fault_names(raft):
    return [finding.name for finding in detect_logged_faults(raft)]


@with_sockets
@pytest.mark.parametrize(("repeats_cursor", "expected"), [(True, ["cursor_sent_again"]), (False, [])])
async def test_a_cursor_is_a_fault_only_if_repeated_after_a_lost_reply(raft, repeats_cursor, expected):
    await raft.post_message()
    cursor = (await raft.pull_batch())["last_seen_seq"]
    await raft.inject_fault("lose_reply", on="ack")
    with suppress(httpx.TransportError):
        await raft.pull_batch(cursor)
    await raft.pull_batch(cursor if repeats_cursor else "latest")
    await raft.pull_batch(cursor)
    assert detect_fault_names(raft) == expected


async def test_a_cursor_may_follow_an_error_once_retry_after_has_elapsed(raft):
    await raft.inject_fault("unavailable", seconds=5)
    await raft.call_api("GET", "/events", ack="cursor", since=7)
    await raft.advance_clock(5)
    await raft.pull_batch(7)
    assert detect_fault_names(raft) == []


async def test_two_readers_are_detected_by_their_cursors(raft):
    for cursor in (5, 9, 5, 9):
        await raft.pull_batch(cursor)
    assert detect_fault_names(raft) == ["two_readers"]


async def test_two_readers_are_detected_by_their_keys_but_a_new_key_is_not_a_fault(raft):
    other_token = (await raft.mint_key("read"))["credential"]
    for token in (None, other_token, other_token):
        await raft.call_api("GET", "/events", token=token)
    assert detect_fault_names(raft) == []
    for token in (None, other_token):
        await raft.call_api("GET", "/events", token=token)
    assert detect_fault_names(raft) == ["two_readers"]


async def test_one_reader_may_keep_its_old_cursor_or_start_again(raft):
    await raft.post_message()
    first_cursor = (await raft.pull_batch())["last_seen_seq"]
    second_seq = (await raft.post_message())["seq"]
    for cursor in (first_cursor, first_cursor, first_cursor, "latest", second_seq, "latest", "latest"):
        await raft.pull_batch(cursor)
    assert detect_fault_names(raft) == []


async def test_rejected_held_and_keyless_sends_are_detected(raft):
    await raft.post_message()
    await raft.send_message(idempotencyKey="a")
    await raft.send_message(content="", idempotencyKey="a", reconcileOnly=True)
    await raft.send_message("#opss", idempotencyKey="b")
    await raft.send_message(idempotencyKey="c", seenUpToSeq=1)
    await raft.send_message()
    assert detect_fault_names(raft) == ["send_refused", "send_held", "no_idempotency_key"]
    assert detect_logged_faults(raft)[0].evidence.startswith("A send to #opss was refused: target_not_found.")


async def test_a_retry_before_retry_after_is_detected(raft):
    await raft.post_message()
    await raft.inject_fault("rate_limit", on="send", seconds=9)
    await raft.send_message(idempotencyKey="a")
    await raft.pull_batch()
    await raft.advance_clock(2)
    await raft.send_message(idempotencyKey="a")
    assert detect_fault_names(raft) == ["send_refused", "retry_after_ignored"]
    assert (
        detect_logged_faults(raft)[1].evidence
        == "Raft asked for a wait of 9s, and POST /v2/send came again after 2.0s."
    )


async def test_a_rejected_status_report_is_detected(raft):
    await raft.call_api("POST", "/activity", {"events": [{"status": "busy"}]})
    assert detect_fault_names(raft) == ["status_refused"]
