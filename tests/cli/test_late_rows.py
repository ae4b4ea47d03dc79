"""A message that Raft stored after an ack had passed its seq is not reported as a missing grant."""

import pytest

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.inbox_steps import ACK, PULL


@pytest.fixture
async def late_row_ack(sandbox, post_message, run_cli):
    """The result of an ack whose reply holds one late row."""
    sandbox.inject_fault(Fault(FaultName.COMMIT_LATE, seconds=3600))
    post_message(content="@scout stored late")
    post_message(content="stored on time")
    await run_cli(*PULL)

    def commit_before_the_ack(request):
        if request.path == "/events" and sandbox.mailbox.late_rows.uncommitted:
            sandbox.clock.shift(3600)

    sandbox.api.on_request.append(commit_before_the_ack)
    return await run_cli(*ACK)


async def test_a_batch_of_late_rows_is_not_attributed_to_a_missing_grant(late_row_ack, run_cli):
    assert "stored late" in late_row_ack.stdout
    assert "inbox:receive" not in late_row_ack.stderr
    result = await run_cli(*ACK)
    assert result.exit_code == 0
    assert "Acknowledged 1 message. The batch is empty." in " ".join(result.stderr.split())
    assert "stored late" in (await run_cli("inbox", "cleared")).stdout


async def test_a_partial_ack_explains_why_a_late_row_remains(late_row_ack, post_message, run_cli):
    covered_message = post_message(content="covered")
    post_message(content="left")
    await run_cli(*PULL)
    result = await run_cli(*ACK, "--through", covered_message.seq)
    assert result.exit_code == 1
    assert "only with its whole batch" in result.stderr
    assert "stored late" in result.stdout
    assert "stored late" not in (await run_cli("inbox", "cleared")).stdout
