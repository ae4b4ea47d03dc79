"""Any one of Raft's mention signals makes a message addressed to the agent, in every command."""

import pytest

from tests.support.inbox_steps import DONE_CHATTER, is_read
from tests.support.polling import wait_until
from tests.support.rewriting_proxy import serve_through_proxy


def drop_history_mentions(reply):
    """Simulate a server whose history rows have no `mentions` field."""
    return reply.replace(b'"mentions":[{"type"', b'"unknowns":[{"type"')


@pytest.fixture
def old_handle_mention(sandbox, post_message):
    """A mention from before the agent was renamed: Raft flags it, but its text has another handle."""
    mention = post_message("#ops", "@scout is it up?", at=sandbox.clock.now() - 60)
    mention.content = "@ranger is it up?"
    return mention


@pytest.fixture
def chatter(sandbox, post_message):
    return post_message("#dev", "ask @scout_bot or mail me@scout.example", at=sandbox.clock.now() - 60)


async def test_a_handle_in_markdown_is_not_cleared_as_chatter(sandbox, post_message, chatter, run_cli):
    texts = ["_@scout_ is it up?", "__@scout__", "_is it up @Scout_", "@scout--is it up?", "`_@scout_`"]
    posts = [
        post_message(f"#room{index}", text, at=sandbox.clock.now() - 60) for index, text in enumerate(texts)
    ]
    await run_cli(*DONE_CHATTER)
    assert [post.content for post in posts if is_read(post)] == []
    assert is_read(chatter)


async def test_history_alone_identifies_an_old_handle(sandbox, old_handle_mention, chatter, run_cli):
    sandbox.key.scopes.remove("mentions")
    await run_cli(*DONE_CHATTER)
    assert not is_read(old_handle_mention)
    assert is_read(chatter)


async def test_the_mentions_listing_alone_identifies_an_old_handle(sandbox, old_handle_mention, run_cli):
    async with serve_through_proxy(sandbox, rewrite_reply=drop_history_mentions):
        result = await run_cli(*DONE_CHATTER, "#ops")
    assert result.json["left"] == [{"target": "#ops", "count": 1}]
    assert not is_read(old_handle_mention)


@pytest.mark.parametrize("arguments", [(), ("#ops",)])
async def test_the_mention_count_of_the_unread_listing_alone_protects_an_old_handle(
    sandbox, old_handle_mention, run_cli, arguments
):
    sandbox.key.scopes.remove("mentions")
    async with serve_through_proxy(sandbox, rewrite_reply=drop_history_mentions):
        result = await run_cli(*DONE_CHATTER, *arguments)
    assert result.json["left"] == [{"target": "#ops", "count": 1}]
    assert not is_read(old_handle_mention)


async def test_answers_counts_the_same_mentions(sandbox, post_message, old_handle_mention, chatter, run_cli):
    emphasized_mention = post_message("#qa", "_@scout_ is it up?", at=sandbox.clock.now() - 60)
    asks = (await run_cli("answers", "--json")).json["asks"]
    assert {ask["messageId"] for ask in asks} == {old_handle_mention.id, emphasized_mention.id}


async def test_a_running_watch_finds_a_new_mention_under_another_handle(
    sandbox, post_message, open_session, start_watching
):
    session = await open_session()
    start_watching(session)
    await wait_until(lambda: session.state.transcript and sandbox.streams.connections)
    mention = post_message("#ops", "@scout is it up?", at=sandbox.clock.now() - 10)
    mention.content = "@ranger is it up?"
    await wait_until(lambda: any(message.is_ask for message in session.state.transcript.messages))
