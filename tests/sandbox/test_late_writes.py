"""Writes that Raft completes after its reply: messages that commit late, and the read position."""

from tests.sandbox.driver import get_seqs


async def post_uncommitted(raft, target="#ops"):
    await raft.inject_fault("commit_late", seconds=5)
    return (await raft.post_message(target))["seq"]


async def create_late_row(raft):
    """Return the late row's seq, and the cursor whose ack passed it."""
    late_seq = await post_uncommitted(raft)
    cursor = (await raft.post_message())["seq"]
    assert await raft.pull_seqs() == [cursor]
    assert await raft.pull_seqs(cursor) == []
    await raft.advance_clock(5)
    return late_seq, cursor


async def test_a_late_row_moves_the_cursor_by_one_and_survives_a_repeated_since(raft):
    late_seq, cursor = await create_late_row(raft)
    for _ in range(2):
        reply = await raft.pull_batch(cursor)
        assert get_seqs(reply["events"]) == [late_seq]
        assert reply["last_seen_seq"] == cursor + 1
    assert await raft.get_unread_seqs() == []
    assert await raft.pull_seqs(cursor + 1) == []
    assert await raft.pull_seqs() == []


async def test_a_partial_ack_does_not_cover_a_late_row(raft):
    late_seq, _ = await create_late_row(raft)
    first_seq, second_seq = await raft.post_messages("#ops", 2)
    assert await raft.pull_seqs() == [late_seq, first_seq, second_seq]
    assert await raft.pull_seqs(first_seq) == [late_seq, second_seq]
    assert await raft.pull_seqs(second_seq) == []


async def test_a_row_that_commits_between_a_pull_and_its_ack_is_late(raft):
    late_seq = await post_uncommitted(raft)
    cursor = (await raft.post_message())["seq"]
    await raft.pull_batch()
    await raft.advance_clock(5)
    assert await raft.pull_seqs(cursor) == [late_seq]
    assert len((await raft.get_request_log())[-1]["acknowledged"]) == 1


async def test_an_immediate_pull_returns_a_late_row_once_despite_since(raft):
    late_seq, cursor = await create_late_row(raft)
    assert get_seqs((await raft.get_json("/events", since=cursor))["events"]) == [late_seq]
    assert await raft.pull_seqs() == []


async def test_a_row_that_history_passed_is_never_delivered(raft):
    await post_uncommitted(raft)
    await raft.post_message()
    await raft.get_json("/history", channel="#ops")
    await raft.advance_clock(5)
    assert await raft.pull_seqs() == []


async def test_a_late_commit_that_no_ack_passed_is_ordinary_mail_in_seq_order(raft):
    late_seq = await post_uncommitted(raft, "#build")
    other_late_seq = await post_uncommitted(raft)
    newest_seq = (await raft.post_message())["seq"]
    await raft.advance_clock(5)
    assert await raft.get_unread_seqs() == [other_late_seq, newest_seq]
    conversations = (await raft.get_json("/inbox/conversations"))["items"]
    assert [row["activitySeq"] for row in conversations] == [newest_seq, late_seq]
    assert await raft.pull_seqs() == [late_seq, other_late_seq, newest_seq]


async def test_history_claims_a_read_position_that_is_written_later_or_never(raft):
    seq = (await raft.post_message())["seq"]
    await raft.inject_fault("lose_read_position")
    assert (await raft.get_json("/history", channel="#ops"))["model_seen_up_to_seq"] == seq
    await raft.advance_clock(60)
    assert await raft.get_unread_seqs() == [seq]
    await raft.inject_fault("delay_read_position", seconds=3)
    assert (await raft.get_json("/history", channel="#ops"))["model_seen_up_to_seq"] == seq
    assert await raft.get_unread_seqs() == [seq]
    await raft.advance_clock(3)
    assert await raft.get_unread_seqs() == []
