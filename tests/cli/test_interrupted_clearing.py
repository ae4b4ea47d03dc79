"""Mail is recorded before the request that clears it, so `inbox cleared` lists it whatever the outcome."""

import asyncio
import signal
import sys

import pytest

from raft_console.sandbox.faults import Fault, FaultName
from tests.support import isolation
from tests.support.inbox_steps import ACK, DONE, PEEK, PULL, is_read


def is_ack(request):
    return request.query.get("since", "latest") != "latest"


async def list_cleared(run_cli):
    """Return the text of each cleared message, and whether Raft confirmed that it was cleared."""
    rows = (await run_cli("inbox", "cleared", "--json")).json["cleared"]
    return [(row["message"]["content"], row["confirmed"]) for row in rows]


@pytest.mark.skipif(sys.platform == "win32", reason="It needs POSIX signals")
@pytest.mark.parametrize(
    ("show_command", "clear_command", "signal_name"),
    [(PULL, ACK, "SIGINT"), (PULL, ACK, "SIGKILL"), (PEEK, DONE, "SIGKILL")],
)
async def test_a_signal_after_raft_applied_the_request_leaves_the_mail_listed(
    sandbox, post_message, run_cli, show_command, clear_command, signal_name
):
    message = post_message(content="@scout deploy")
    await run_cli(*show_command)
    process = await asyncio.create_subprocess_exec(isolation.COMMAND, *clear_command)

    def interrupt_once_applied(request):
        if request.acknowledged_ids:
            process.send_signal(signal.Signals[signal_name])
            request.fault = FaultName.LOSE_REPLY

    sandbox.api.on_request.append(interrupt_once_applied)
    assert await process.wait() != 0
    assert is_read(message)
    assert await list_cleared(run_cli) == [("@scout deploy", False)]


async def test_a_lost_ack_reply_followed_by_an_outage_leaves_the_mail_listed(sandbox, post_message, run_cli):
    message = post_message(content="@scout deploy")
    await run_cli(*PULL)

    def start_outage(request):
        if is_ack(request):
            request.fault = FaultName.LOSE_REPLY
            sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "/wake-hints"))

    sandbox.api.on_request.append(start_outage)
    result = await run_cli(*ACK)
    assert result.exit_code == 4
    assert is_read(message)
    listing = await run_cli("inbox", "cleared")
    assert "@scout deploy" in listing.stdout
    assert "may still be unread" in listing.stdout
    assert "inbox cleared" in result.stderr


@pytest.mark.parametrize("fault_name", [FaultName.RATE_LIMIT, FaultName.UNAVAILABLE])
async def test_an_ack_that_raft_did_not_apply_is_listed_only_after_its_retry(
    sandbox, post_message, run_cli, fault_name
):
    post_message(content="@scout deploy")
    await run_cli(*PULL)
    sandbox.inject_fault(Fault(fault_name, "ack"))
    assert (await run_cli(*ACK)).exit_code == 1
    assert await list_cleared(run_cli) == []
    assert (await run_cli(*ACK)).exit_code == 0
    assert await list_cleared(run_cli) == [("@scout deploy", True)]


async def test_an_ack_that_is_applied_after_its_timeout_is_listed_by_the_next_pull(
    sandbox, post_message, run_cli
):
    message = post_message(content="@scout deploy")
    await run_cli(*PULL)
    sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "ack"))
    await run_cli(*ACK)
    sandbox.mailbox.acknowledge_posts([message])
    await run_cli(*PULL)
    assert await list_cleared(run_cli) == [("@scout deploy", False)]


async def test_a_refused_retry_of_done_keeps_the_record_of_the_first_attempt(sandbox, post_message, run_cli):
    message = post_message(content="@scout deploy")
    await run_cli(*PEEK)

    def lose_reply_then_deny(request):
        if request.acknowledged_ids:
            request.fault = FaultName.LOSE_REPLY
        if request.acknowledged_ids or (is_read(message) and "before" in request.query):
            sandbox.inject_fault(Fault(FaultName.RATE_LIMIT, "/history"))

    sandbox.api.on_request.append(lose_reply_then_deny)
    assert (await run_cli(*DONE)).exit_code != 0
    sandbox.faults.armed.clear()
    assert (await run_cli(*DONE)).exit_code != 0
    assert "@scout deploy" in (await run_cli("inbox", "cleared")).stdout


async def test_a_message_edited_just_before_it_is_marked_is_listed_with_its_new_text(
    sandbox, post_message, run_cli
):
    message = post_message(content="never mind")
    await run_cli(*PEEK)

    def edit_after_the_check(request):
        if "before" in request.query:
            message.content = "@scout roll back"

    sandbox.api.on_request.append(edit_after_the_check)
    result = await run_cli(*DONE)
    assert await list_cleared(run_cli) == [("@scout roll back", True)]
    assert result.exit_code == 1
    assert "inbox cleared" in result.stderr
