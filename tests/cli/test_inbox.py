"""The basic behaviour of the `inbox` commands: what each prints, and what it changes."""

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.inbox_steps import ACK, DONE, PEEK, PULL, get_read_seq, list_agent_messages


async def test_hints_list_and_peek_sanitize_their_output_and_consume_nothing(sandbox, post_message, run_cli):
    message = post_message(content="[/ \x1b]52;c;x\x07 研发", sender="\x1b[2Jmei")
    event = sandbox.mailbox.emit_app_event("ci", "failed", {})
    hints = (await run_cli("hints", "--json")).json_lines
    assert [hint["message_id"] for hint in hints] == [event.id, message.id]
    assert (await run_cli("inbox", "list", "--json")).json["items"][0]["unread"] == 1
    assert (await run_cli(*PEEK, "--json")).json["messages"][0]["content"] == message.content
    assert "␛[2Jmei" in (await run_cli("inbox", "list")).stdout
    assert "    [/ ␛]52;c;x␇ 研发" in (await run_cli(*PEEK)).stdout
    assert (await run_cli("inbox", "peek", f"agent-event:{event.id[:8]}")).exit_code == 2
    assert [request.format_line() for request in sandbox.api.log if request.effect != "reads"] == []


async def test_ack_covers_the_batch_last_printed_and_prints_the_next(sandbox, post_message, run_cli):
    messages = [post_message() for _ in range(7)]
    message_ids = [message.id for message in messages]
    event = sandbox.mailbox.emit_app_event("ci", "failed", {})

    async def get_printed_ids(*arguments):
        result = await run_cli(*arguments, "--json")
        assert result.exit_code == 0
        return [item["message_id"] for item in result.json["events"]]

    assert (await run_cli(*ACK)).exit_code == 2
    assert await get_printed_ids(*PULL) == [event.id, *message_ids[:5]]
    assert await get_printed_ids(*ACK, "--through", messages[0].seq) == [event.id, *message_ids[1:6]]
    later_message = post_message()
    assert await get_printed_ids(*ACK) == [message_ids[6], later_message.id]


async def test_ack_does_not_cover_a_batch_that_only_the_dashboard_pulled(post_message, open_session, run_cli):
    printed_message = post_message()
    await run_cli(*PULL)
    post_message()
    dashboard_session = await open_session()
    dashboard_session.mode_control.take_over()
    await dashboard_session.batch_consumer.pull_batch()
    assert "a console in Operate" in (await run_cli(*ACK)).stderr
    await dashboard_session.aclose()
    await run_cli(*ACK)
    assert get_read_seq(printed_message) == printed_message.seq


async def test_each_outcome_of_reply_has_its_own_exit_code(sandbox, post_message, run_cli):
    async def send_reply(*options):
        stdin = "好的\r\n".encode("utf-16")
        result = await run_cli("inbox", "reply", "#ops", "-", "--yes", "--json", *options, stdin=stdin)
        return result.exit_code, result.json["state"]

    first_message = post_message()
    await run_cli(*PEEK)
    assert await send_reply() == (0, "sent")
    post_message()
    assert await send_reply() == (1, "held")
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "send", times=2))
    assert await send_reply("--anyway") == (4, "unknown")
    assert await send_reply("--anyway") == (0, "committed")
    assert list_agent_messages(first_message.channel) == ["好的", "好的"]
    assert get_read_seq(first_message) == 0


async def test_done_requires_a_peek_and_marks_only_what_it_printed(post_message, run_cli):
    printed_message = post_message()
    assert (await run_cli(*DONE)).exit_code == 2
    await run_cli(*PEEK)
    post_message()
    assert (await run_cli(*DONE)).exit_code == 0
    assert get_read_seq(printed_message) == printed_message.seq
