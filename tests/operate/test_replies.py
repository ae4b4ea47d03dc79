"""The send rule: a reply is posted once and acknowledges nothing. Also, marking its conversation read."""

import pytest

from raft_console.errors import RefusedError
from raft_console.protocol import ack
from raft_console.protocol.send_rules import SendOutcome
from raft_console.sandbox.faults import Fault, FaultName
from tests.support.stub_server import build_response


def mark_peeked_mail_read(session, peek):
    return session.mark_read_service.mark_conversation_read(
        peek.target, peek.read_seq, peek.unread_mail[-1].seq, ack.build_confirmations(peek.unread_mail)
    )


def list_agent_posts(channel):
    return [post.content for post in channel.posts if post.sender == "scout"]


async def test_a_reply_is_posted_acknowledges_nothing_and_clears_its_draft(post_message, operator):
    channel = post_message().channel
    operator.replies.save_draft("#ops", "on it")
    assert (await operator.replies.send_reply("#ops", "on it")).outcome is SendOutcome.SENT
    assert list_agent_posts(channel) == ["on it"]
    assert channel.views["scout"].read_seq == 0
    assert operator.state.drafts == {}


async def test_a_held_reply_marks_nothing_read_and_keeps_its_draft(post_message, operator):
    channel = post_message().channel
    operator.replies.record_shown((await operator.watcher.history.peek_conversation("#ops")).unread_mail)
    post_message(content="wait, one more thing")
    operator.replies.save_draft("#ops", "on it")
    assert (await operator.replies.send_reply("#ops", "on it")).outcome is SendOutcome.HELD
    assert list_agent_posts(channel) == []
    assert channel.views["scout"].read_seq == 0
    assert operator.state.drafts == {"#ops": "on it"}
    operator.replies.record_shown((await operator.watcher.history.peek_conversation("#ops")).unread_mail)
    assert (await operator.replies.send_reply("#ops", "on it, both")).outcome is SendOutcome.SENT


async def test_lost_response_is_resolved_by_reconciling(sandbox, post_message, operator):
    channel = post_message().channel
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "send"))
    assert (await operator.replies.send_reply("#ops", "on it")).outcome is SendOutcome.SENT
    assert list_agent_posts(channel) == ["on it"]


async def test_an_unknown_outcome_survives_a_restart_and_is_never_posted_twice(
    sandbox, post_message, open_session, operator
):
    channel = post_message().channel
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "send", times=2))
    assert (await operator.replies.send_reply("#ops", "on it")).outcome is SendOutcome.UNKNOWN
    await operator.aclose()
    restarted = await open_session()
    restarted.mode_control.take_over()
    assert (await restarted.replies.send_reply("#ops", "on it")).outcome is SendOutcome.SENT
    assert list_agent_posts(channel) == ["on it"]


@pytest.mark.parametrize("text", [" \n", "x" * 32_001, "use sk_agent_" + "ab" * 32])
async def test_invalid_text_is_refused_before_sending(post_message, operator, text):
    channel = post_message().channel
    with pytest.raises(RefusedError):
        await operator.replies.send_reply("#ops", text)
    assert list_agent_posts(channel) == []


async def test_done_marks_only_what_was_shown_and_counts_the_agents_own_rows(post_message, operator):
    post_message()
    await operator.replies.send_reply("#ops", "on it")
    last_shown = post_message()
    peek = await operator.watcher.history.peek_conversation("#ops")
    post_message(content="never shown")
    await mark_peeked_mail_read(operator, peek)
    assert last_shown.channel.views["scout"].read_seq == last_shown.seq


async def test_done_marks_nothing_if_the_page_has_shifted(post_message, operator):
    deleted = post_message()
    peek = await operator.watcher.history.peek_conversation("#ops")
    post_message(content="never shown")
    deleted.channel.posts.remove(deleted)
    assert "has changed" in str((await mark_peeked_mail_read(operator, peek)).failure)
    assert deleted.channel.views["scout"].read_seq == 0


async def test_a_server_that_ignores_consume_false_is_not_read_again(stub, stub_session):
    stub.routes["/history"] = [build_response({"messages": [], "model_seen_up_to_seq": 9})]
    for _ in range(2):
        with pytest.raises(RefusedError, match="marks messages read"):
            await stub_session.watcher.history.peek_conversation("#ops")
    assert len(stub.get_requests("/history")) == 1
