"""Marking recently counted chatter read, from the cached scan."""

import pytest


@pytest.fixture
async def cached_chatter(post_message, operator):
    """Two messages of chatter, which `build_chatter_plans` has cached."""
    chatter = [post_message(), post_message()]
    assert operator.mark_read_service.build_chatter_plans(
        await operator.mark_read_service.scan_unread(["#ops"])
    )
    return chatter


def get_read_seq(post):
    return post.channel.views["scout"].read_seq


async def rebuild_plans(operator):
    scan = await operator.mark_read_service.scan_unread(["#ops"], reuse=True)
    return [operator.mark_read_service.build_plan(unread, {}) for unread in scan.conversations]


async def test_counted_chatter_is_planned_with_no_request_and_only_once(sandbox, operator, cached_chatter):
    request_count = len(sandbox.api.log)
    plans = await rebuild_plans(operator)
    assert len(sandbox.api.log) == request_count
    assert [result.cleared_count for result in await operator.mark_read_service.execute_plans(plans)] == [2]
    assert get_read_seq(cached_chatter[1]) == cached_chatter[1].seq
    assert [plan.mail_to_mark for plan in await rebuild_plans(operator)] == [[]]


async def test_undetected_new_or_edited_mention_is_not_cleared(post_message, operator, cached_chatter):
    cached_chatter[1].content = "@scout wait"
    post_message(content="@scout one more")
    (result,) = await operator.mark_read_service.execute_plans(await rebuild_plans(operator))
    assert "has changed" in str(result.failure)
    assert get_read_seq(cached_chatter[0]) == cached_chatter[0].seq
    assert [len(plan.remaining) for plan in await rebuild_plans(operator)] == [2]


@pytest.mark.parametrize("invalidation", ["the transcript has it", "a minute has passed"])
async def test_changed_transcript_or_expired_cache_causes_a_new_fetch(
    sandbox, post_message, operator, cached_chatter, invalidation
):
    late_post = post_message(content="@scout one more")
    if invalidation == "a minute has passed":
        sandbox.clock.shift(60)
    else:
        await operator.watcher.conversations.refresh_asks()
    assert [mail.id for plan in await rebuild_plans(operator) for mail in plan.remaining] == [late_post.id]
