"""Wake hints, by polling and over the stream."""

import pytest

from tests.sandbox.driver import get_status_and_code, with_sockets

HEARTBEAT = ": ka"


def format_id_lines(*values):
    return [f"id: {value}" for value in values]


async def test_an_empty_inbox_has_no_hints(raft):
    assert await raft.get_json("/wake-hints") == {"wake_hints": [], "last_hint_seq": None, "has_more": False}


async def test_since_cannot_page_through_a_backlog(raft):
    posted_seqs = await raft.post_messages("#ops", 9)
    assert await raft.get_hint_seqs() == posted_seqs[:5]
    assert (await raft.get_json("/wake-hints"))["has_more"] is False
    assert (await raft.get_json("/wake-hints", limit=2))["has_more"] is True
    assert await raft.get_hint_seqs(since=posted_seqs[2] + 0.5) == posted_seqs[3:5]
    reply = await raft.get_json("/wake-hints", since=posted_seqs[4])
    assert reply["wake_hints"] == []
    assert reply["last_hint_seq"] == posted_seqs[4]
    assert await raft.get_unread_seqs() == posted_seqs


async def test_a_hint_has_a_wake_reason(raft):
    await raft.post_message(task=True)
    await raft.post_message(sender="system")
    await raft.post_message()
    reasons = [hint["wake_reason"] for hint in (await raft.get_json("/wake-hints"))["wake_hints"]]
    assert reasons == ["task_pending", "system_notice_pending", "message_pending"]


@pytest.mark.parametrize("request_options", [{"since": "-1"}, {"headers": {"last-event-id": "null"}}])
async def test_an_invalid_position_is_rejected_before_the_stream_opens(raft, request_options):
    response = await raft.call_api("GET", "/wake-hints/stream", **request_options)
    assert get_status_and_code(response) == (400, "since_invalid")


@with_sockets
class TestStream:
    """The hint stream, over a real socket."""

    async def test_every_frame_has_the_exact_bytes(self, raft):
        post = await raft.post_message("#研发")
        channel_id = (await raft.pull_batch())["events"][0]["channel_id"]
        data = (
            f'{{"event_id":"wake-hint:{post["id"]}","seq":{post["seq"]},"message_id":"{post["id"]}",'
            f'"target":"#研发","channel_id":"{channel_id}","channel_name":"研发","channel_type":"channel",'
            '"wake_reason":"message_pending"}'
        )
        async with raft.open_stream() as stream:
            assert (
                await stream.read_frame() == f"event: wake-hint\nid: {post['seq']}\ndata: {data}\n\n".encode()
            )
            await raft.advance_clock(25)
            assert await stream.read_frame() == b": ka\n\n"
            await raft.inject_fault("revoke")
            assert (
                await stream.read_frame()
                == b'event: credential-revoked\ndata: {"code":"credential_revoked"}\n\n'
            )
            assert await stream.read_frame() is None
        assert stream.headers["content-type"] == "text/event-stream"
        assert stream.headers["cache-control"] == "no-cache, no-transform"
        assert stream.headers["x-accel-buffering"] == "no"

    async def test_the_query_overrides_last_event_id_even_when_it_is_latest(self, raft):
        first_seq, second_seq = await raft.post_messages("#ops", 2)
        resume_headers = {"last-event-id": str(first_seq)}
        async with (
            raft.open_stream(headers=resume_headers) as resumed_stream,
            raft.open_stream(headers=resume_headers, since="latest") as latest_stream,
        ):
            assert await resumed_stream.read_summaries(1) == format_id_lines(second_seq)
            assert await latest_stream.read_summaries(2) == format_id_lines(first_seq, second_seq)

    async def test_a_hint_with_a_seq_is_sent_once_and_an_app_event_at_every_flush(self, raft):
        (seq,) = await raft.post_messages("#ops", 1)
        async with raft.open_stream() as stream:
            await raft.emit_app_event()
            await raft.advance_clock(25)
            assert await stream.read_summaries(6) == [
                *format_id_lines(seq, "null", "null", "null"),
                HEARTBEAT,
                *format_id_lines("null"),
            ]

    async def test_mail_that_enters_the_window_below_the_last_sent_seq_is_never_streamed(self, raft):
        backlog_seqs = await raft.post_messages("#a", 7)
        async with raft.open_stream() as stream:
            other_seqs = await raft.post_messages("#b", 1)
            assert await stream.read_summaries(6) == format_id_lines(*backlog_seqs[:5], *other_seqs)
            await raft.get_json("/history", channel="#a", unread="true", limit=5)
            await raft.advance_clock(50)
            assert await stream.read_summaries(2) == [HEARTBEAT] * 2
        assert await raft.get_hint_seqs() == backlog_seqs[5:] + other_seqs

    async def test_revoking_a_key_closes_only_its_own_streams(self, raft):
        other_key = await raft.mint_key("read")
        async with (
            raft.open_stream() as open_stream,
            raft.open_stream(token=other_key["credential"]) as revoked_stream,
        ):
            await raft.call_control("POST", "/revoke", {"credentialId": other_key["credentialId"]})
            assert b"credential-revoked" in await revoked_stream.read_frame()
            posted_seqs = await raft.post_messages("#ops", 1)
            assert await open_stream.read_summaries(1) == format_id_lines(*posted_seqs)

    async def test_a_lagging_hint_arrives_with_a_later_flush(self, raft):
        await raft.inject_fault("lag_index", seconds=30)
        async with raft.open_stream() as stream:
            posted_seqs = await raft.post_messages("#ops", 1)
            await raft.advance_clock(50)
            assert await stream.read_summaries(3) == [HEARTBEAT, HEARTBEAT, *format_id_lines(*posted_seqs)]

    async def test_the_duplicate_hint_fault_repeats_one_frame(self, raft):
        await raft.inject_fault("duplicate_hint")
        first_seq, second_seq = await raft.post_messages("#ops", 2)
        async with raft.open_stream() as stream:
            assert await stream.read_summaries(3) == format_id_lines(first_seq, first_seq, second_seq)

    async def test_a_silenced_stream_sends_nothing_and_a_cut_stream_ends_without_a_frame(self, raft):
        async with raft.open_stream() as stream:
            await raft.inject_fault("silence_stream")
            posted_seqs = await raft.post_messages("#ops", 1)
            await raft.advance_clock(120)
            assert not (await raft.get_presence())["seen"]
            await raft.inject_fault("cut_stream")
            assert await stream.read_frame() is None
        async with raft.open_stream() as stream:
            assert await stream.read_summaries(1) == format_id_lines(*posted_seqs)
