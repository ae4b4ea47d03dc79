"""`inbox done --chatter`, and the record of cleared mail that `inbox cleared` prints."""

from typing import NamedTuple

import pytest

from tests.support.inbox_steps import ACK, DONE_CHATTER, PULL, is_read


class Backlog(NamedTuple):
    """Unread posts, by what `--chatter` must do with their conversation."""

    # Chatter that spans several pages of history.
    long_chatter: list
    # Chatter around a post of the agent's own.
    mixed_chatter: list
    # Conversations in which something is addressed to the agent.
    addressed: list


@pytest.fixture
def backlog(sandbox, post_message):
    def post_earlier(*arguments, **options):
        return post_message(*arguments, at=sandbox.clock.now() - 60, **options)

    return Backlog(
        long_chatter=[post_earlier("#long", f"line {number}") for number in range(250)],
        mixed_chatter=[
            post_earlier("#mine", "before"),
            post_earlier("#mine", "my own", "scout"),
            post_earlier("#mine", "after"),
        ],
        addressed=[
            post_earlier("dm:@mei"),
            post_earlier("#task", task=True),
            post_earlier("#late"),
            post_earlier("#late", "cc @Scout."),
        ],
    )


async def test_a_dry_run_lists_what_a_real_run_clears_and_records(sandbox, backlog, run_cli):
    chatter = backlog.long_chatter + backlog.mixed_chatter
    dry_run = (await run_cli("inbox", "done", "--chatter", "--dry-run", "--json")).json
    assert {row["target"]: row["count"] for row in dry_run["conversations"]} == {"#long": 250, "#mine": 2}
    assert {request.effect for request in sandbox.api.log} == {"reads"}
    assert (await run_cli("inbox", "done", "--chatter")).exit_code == 2

    result = await run_cli(*DONE_CHATTER)
    assert result.exit_code == 0
    assert result.json == dry_run | {"dryRun": False}
    assert all(map(is_read, chatter))
    assert not any(map(is_read, backlog.addressed))

    cleared_rows = (await run_cli("inbox", "cleared", "--json")).json["cleared"]
    expected_ids = {post.id for post in chatter if post.sender != "scout"}
    assert {row["message"]["id"] for row in cleared_rows} == expected_ids
    assert "line 249" not in (await run_cli("export")).stdout


async def test_a_failed_conversation_is_reported_and_the_others_are_cleared(sandbox, backlog, run_cli):
    def edit_after_the_scan(request):
        if request.query.get("channel") == "#mine":
            backlog.mixed_chatter[0].content = "@scout before"

    sandbox.api.on_request.append(edit_after_the_scan)
    result = await run_cli("inbox", "done", "--chatter", "--yes")
    assert result.exit_code == 1
    assert "#mine failed" in result.stderr
    assert is_read(backlog.long_chatter[-1])
    assert "before" not in (await run_cli("inbox", "cleared")).stdout


async def test_acknowledged_mail_is_listed_as_cleared(post_message, run_cli):
    post_message(content="soon gone")
    await run_cli(*PULL)
    await run_cli(*ACK)
    assert "soon gone" in (await run_cli("inbox", "cleared")).stdout


async def test_mail_that_raft_refused_to_mark_is_not_listed_as_cleared(sandbox, post_message, run_cli):
    post_message(content="still here")

    def deny_after_the_check(request):
        if "before" in request.query:
            sandbox.agent.denied_grants = {"message:read"}

    sandbox.api.on_request.append(deny_after_the_check)
    assert (await run_cli("inbox", "done", "--chatter", "--yes")).exit_code == 1
    assert (await run_cli("inbox", "cleared", "--json")).json == {"cleared": []}
