"""No read of history relies on `consume=false` until the server is known to honor it."""

import re

import pytest

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.inbox_steps import is_read
from tests.support.rewriting_proxy import serve_through_proxy

CONVERSATION_COUNT = 30
REFUSAL_MESSAGE = "marks messages read even when told not to"
# This command reads every unread conversation concurrently.
SCAN_ALL_UNREAD = ("inbox", "done", "--chatter", "--dry-run")


def drop_consume_parameter(request):
    """Simulate a server that predates the parameter."""
    return re.sub(rb"&consume=\w+", b"", request)


def drop_consume_false(request):
    """Simulate a server that validates the parameter and then ignores it."""
    return request.replace(b"&consume=false", b"")


def drop_marked_seq(reply):
    """Simulate a server that also predates `model_seen_up_to_seq`."""
    return reply.replace(b"model_seen_up_to_seq", b"an_unknown_field_xyz")


def count_consumed(posts):
    return sum(map(is_read, posts))


def count_history_requests(sandbox):
    return sum(request.path == "/history" for request in sandbox.api.log)


@pytest.fixture
def post_dms(sandbox, post_message):
    """Posts two unread DMs in each conversation, after a post of the agent's if `has_own_posts`."""

    def post_dms(*, has_own_posts):
        posted_at = sandbox.clock.now() - 60
        unread_posts = []
        for number in range(CONVERSATION_COUNT):
            sender = f"person{number}"
            if has_own_posts:
                post_message(f"dm:@{sender}", "Deployed.", "scout", at=posted_at - 1)
            unread_posts.append(post_message(f"dm:@{sender}", "Is it up?", sender, at=posted_at))
            unread_posts.append(post_message(f"dm:@{sender}", "And staging?", sender, at=posted_at))
        return unread_posts

    return post_dms


async def test_a_probe_of_the_agents_own_post_detects_a_consuming_server_in_one_request(
    sandbox, post_dms, run_cli
):
    unread_posts = post_dms(has_own_posts=True)
    async with serve_through_proxy(sandbox, drop_consume_false):
        await run_cli("answers")
        assert count_consumed(unread_posts) == 0
        peek_result = await run_cli("inbox", "peek", "dm:@person1")
    assert REFUSAL_MESSAGE in peek_result.stderr
    assert count_history_requests(sandbox) == 1


@pytest.mark.parametrize("has_own_posts", [False, True])
async def test_no_mail_is_consumed_on_a_server_that_predates_both_fields(
    sandbox, post_dms, run_cli, has_own_posts
):
    unread_posts = post_dms(has_own_posts=has_own_posts)
    async with serve_through_proxy(sandbox, drop_consume_parameter, drop_marked_seq):
        scan_result = await run_cli(*SCAN_ALL_UNREAD)
    assert count_consumed(unread_posts) == 0
    assert REFUSAL_MESSAGE in scan_result.stderr


async def test_a_probe_of_a_read_message_detects_a_consuming_server(sandbox, post_message, run_cli):
    read_message = post_message("dm:@mei", "Morning", at=sandbox.clock.now() - 60)
    sandbox.mailbox.mark_read(read_message.channel, read_message.seq)
    ask = post_message("dm:@mei", "Is it up?", at=sandbox.clock.now() - 50)
    async with serve_through_proxy(sandbox, drop_consume_false):
        peek_result = await run_cli("inbox", "peek", "dm:@mei")
    assert count_consumed([ask]) == 0
    assert REFUSAL_MESSAGE in peek_result.stderr


async def test_only_one_message_is_consumed_on_a_server_that_passes_every_harmless_probe(
    sandbox, post_dms, run_cli
):
    unread_posts = post_dms(has_own_posts=False)
    async with serve_through_proxy(sandbox, drop_consume_false):
        await run_cli(*SCAN_ALL_UNREAD)
        await sandbox.scheduler.advance_clock(7200)
        await run_cli(*SCAN_ALL_UNREAD)
    assert count_consumed(unread_posts) == 1


async def test_history_is_not_read_from_an_old_server_until_it_is_upgraded(sandbox, post_dms, run_cli):
    unread_posts = post_dms(has_own_posts=False)
    is_upgraded = False

    def rewrite_request(request):
        return request if is_upgraded else drop_consume_parameter(request)

    async with serve_through_proxy(sandbox, rewrite_request):
        scan_result = await run_cli(*SCAN_ALL_UNREAD)
        assert count_consumed(unread_posts) == 0
        assert REFUSAL_MESSAGE in scan_result.stderr
        is_upgraded = True
        await sandbox.scheduler.advance_clock(3700)
        assert "Is it up?" in (await run_cli("inbox", "peek", "dm:@person1")).stdout


async def test_verification_costs_one_request_and_only_on_the_first_run(sandbox, post_dms, run_cli):
    post_dms(has_own_posts=True)
    await run_cli("answers")
    assert count_history_requests(sandbox) == CONVERSATION_COUNT + 1
    await run_cli("answers")
    assert count_history_requests(sandbox) == 2 * CONVERSATION_COUNT + 1


async def test_a_failed_verification_is_shared_and_not_stored(sandbox, post_dms, run_cli):
    post_dms(has_own_posts=False)
    sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "/history"))
    await run_cli("answers")
    assert count_history_requests(sandbox) == 1
    assert "Is it up?" in (await run_cli("inbox", "peek", "dm:@person1")).stdout
