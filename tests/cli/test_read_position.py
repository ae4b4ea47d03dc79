"""`done` succeeds only once a later read shows the new read position."""

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.inbox_steps import DONE, DONE_CHATTER, PEEK, get_read_seq


async def test_a_write_that_fails_silently_is_retried(sandbox, post_message, run_cli):
    message = post_message()
    await run_cli(*PEEK)
    sandbox.inject_fault(Fault(FaultName.LOSE_READ_POSITION))
    assert (await run_cli(*DONE)).exit_code == 0
    assert get_read_seq(message) == message.seq


async def test_a_failed_write_on_the_first_of_several_pages_is_retried(sandbox, post_message, run_cli):
    messages = [post_message() for _ in range(250)]
    sandbox.inject_fault(Fault(FaultName.LOSE_READ_POSITION))
    result = await run_cli(*DONE_CHATTER)
    assert result.json["conversations"] == [{"target": "#ops", "count": 250}]
    assert get_read_seq(messages[0]) == messages[-1].seq


async def test_a_lost_reply_is_resolved_by_reading_the_position(sandbox, post_message, run_cli):
    post_message()

    def lose_reply(request):
        if request.acknowledged_ids:
            request.fault = FaultName.LOSE_REPLY

    sandbox.api.on_request.append(lose_reply)
    result = await run_cli(*DONE_CHATTER)
    assert result.exit_code == 0
    assert result.json["conversations"] == [{"target": "#ops", "count": 1}]


async def test_a_position_that_never_moves_is_a_failure(sandbox, post_message, run_cli):
    post_message()
    sandbox.inject_fault(Fault(FaultName.DELAY_READ_POSITION, times=100, seconds=86_400))
    # The command follows the Date header, so its timeout passes with the sandbox's clock.
    sandbox.api.on_request.append(lambda _: sandbox.clock.shift(5))
    result = await run_cli(*DONE_CHATTER)
    assert result.exit_code == 1
    assert result.json["conversations"] == []
    assert "has not moved the read position" in result.json["failed"][0]["error"]
    (row,) = (await run_cli("inbox", "cleared", "--json")).json["cleared"]
    assert row["confirmed"] is False


async def test_a_retry_does_not_clear_a_mention_that_committed_meanwhile(sandbox, post_message, run_cli):
    first_message = post_message()
    sandbox.inject_fault(Fault(FaultName.COMMIT_LATE, seconds=3600))
    post_message(content="@scout wait")
    post_message()
    sandbox.inject_fault(Fault(FaultName.LOSE_READ_POSITION))

    def commit_mention(request):
        if request.fault == FaultName.LOSE_READ_POSITION:
            sandbox.clock.shift(3600)

    sandbox.api.on_request.append(commit_mention)
    result = await run_cli(*DONE_CHATTER)
    assert result.exit_code == 1
    assert "has changed" in result.json["failed"][0]["error"]
    assert get_read_seq(first_message) == first_message.seq
