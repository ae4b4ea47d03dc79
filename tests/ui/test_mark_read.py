"""Marking a backlog read in few keys, while no addressed message is cleared before it was on screen."""

import re

import pytest

from raft_console.sandbox.faults import Fault, FaultName
from raft_console.ui.screens.confirm import ConfirmDialog
from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.inbox_steps import get_read_seq, is_read
from tests.support.polling import wait_until

CONVERSATION_COUNT = 25
MESSAGES_PER_CONVERSATION = 6


def build_numbered_lines(line_count):
    return "\n".join(f"line {number}." for number in range(line_count))


def post_backlog(post_message):
    """Post to each conversation in rotation. Three conversations get one mention each."""
    mention_targets = {3: "#room3", 11: "dm:@mei", 20: "#room20"}
    posts = []
    for message_index in range(MESSAGES_PER_CONVERSATION):
        for conversation_index in range(CONVERSATION_COUNT):
            target = mention_targets.get(conversation_index, f"#room{conversation_index}")
            is_mention = conversation_index in mention_targets and message_index == 2
            prefix = "@scout " if is_mention else ""
            posts.append(post_message(target, f"{prefix}line {message_index}"))
    return posts


async def read_all_pages(driver):
    """Page down from the top, and return the numbers of the lines that were on screen."""
    await driver.press_keys("g")
    line_numbers = set()
    for _ in range(6):
        line_numbers.update(re.findall(r"line (\d+)\.", driver.screen))
        await driver.press_keys("pagedown")
    return line_numbers


async def test_a_backlog_of_150_messages_takes_12_keys_and_2_prompts(post_message, open_dashboard):
    posts = post_backlog(post_message)
    pressed_keys = []
    prompts = set()
    async with open_dashboard(ready_text="150 unread") as driver:

        async def press_and_count(key, *expected_texts):
            pressed_keys.append(key)
            await driver.press_keys(key)
            await driver.wait_for_text(*expected_texts)
            prompts.update(screen for screen in driver.app.screen_stack if isinstance(screen, ConfirmDialog))

        await press_and_count("W", "Take over")
        await press_and_count("y", "OPERATE")
        await press_and_count("*", "22 marked")
        await press_and_count("d", "Mark 132 messages in 22 conversations read", "#room0 6", "#room24 6")
        await press_and_count("y", "Marked 132 messages read")
        await press_and_count("g")
        for target in ("dm:@mei", "#room3", "#room20"):
            await press_and_count("R", f"Reply to {target} as @scout on http://")
            await driver.paste_text("On it.")
            await press_and_count("ctrl+n", f"Sent to {target}. Marked 6 messages read.")
        await driver.wait_for_text("nothing unread")
        assert len(pressed_keys) == 12
        assert len(prompts) == 2
        await driver.press_keys("c")
        await driver.wait_for_text("Cleared here: 150 messages", "#room20  6 marked read")
    assert all(map(is_read, posts))
    channels = [post.channel for post in posts[:CONVERSATION_COUNT]]
    answered_channels = [channel for channel in channels if len(channel.posts) > MESSAGES_PER_CONVERSATION]
    assert [channel.posts[-1].content for channel in answered_channels] == ["On it."] * 3


async def test_only_the_selected_conversation_is_marked_read(post_message, open_in_operate):
    other_post = post_message("#other")
    selected_post = post_message("dm:@mei")
    async with open_in_operate() as driver:
        await driver.wait_for_text("2 unread")
        await driver.press_keys("g", "d")
        await driver.confirm_prompt("Mark 1 message in dm:@mei read")
        await driver.wait_for_text("Marked 1 message read")
    assert get_read_seq(other_post) == 0
    assert get_read_seq(selected_post) == selected_post.seq


async def test_conversations_marked_with_space_are_cleared_even_if_long_and_search_is_down(
    sandbox, post_message, open_in_operate
):
    long_conversation = [post_message("#long") for _ in range(350)]
    marked_post = post_message("#marked")
    unmarked_post = post_message("#unmarked")
    async with open_in_operate(ready_text="352 unread") as driver:
        await driver.press_keys("g", "j", "space", "space", "d")
        await driver.wait_for_text("Mark 351 messages in 2 conversations", "#long 350")
        await driver.press_keys("n")
        assert not is_read(long_conversation[0])
        sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "/search", times=50))
        await driver.press_keys("d")
        await driver.confirm_prompt()
        await driver.wait_for_text("Marked 351 messages read")
    assert is_read(long_conversation[-1])
    assert is_read(marked_post)
    assert not is_read(unmarked_post)


async def test_marking_stops_at_the_first_unrendered_mention_and_scrolls_to_it(post_message, open_in_operate):
    mentions = [post_message(content=f"@scout number {number}.") for number in range(100)]
    async with open_in_operate(size=SMALL_SIZE, ready_text="100 unread") as driver:
        await driver.wait_for_text("number 0.")
        await driver.press_keys("d")
        await driver.wait_for_text("left unread")
        await driver.press_keys("G", "tab", "enter")
        await driver.wait_for_text("left that you have not seen")
        read_count = sum(map(is_read, mentions))
        assert 0 < read_count < 6
        await driver.wait_for_text(f"@scout number {read_count}.")


async def test_paging_down_as_the_toast_advises_skips_no_line(post_message, open_in_operate):
    posts = [post_message("dm:@mei", build_numbered_lines(70)), post_message("dm:@mei", "Well?")]
    async with open_in_operate(size=SMALL_SIZE, ready_text="2 unread") as driver:
        await driver.press_keys("d")
        await driver.wait_for_text("pagedown reads on")
        await driver.wait_until_idle()
        await driver.press_keys(*["pagedown"] * 5)
        await driver.wait_for_text("Well?")
        await driver.press_keys("d")
        await driver.confirm_prompt("Mark 2 messages")
        await wait_until(lambda: all(map(is_read, posts)))


async def test_a_long_message_is_marked_read_only_after_every_line_was_rendered(
    post_message, open_in_operate
):
    post = post_message("dm:@mei", build_numbered_lines(60))
    async with open_in_operate(size=SMALL_SIZE, ready_text="1 unread") as driver:
        await driver.press_keys("d")
        await driver.wait_for_text("1 left")
        await driver.press_keys("G", "d")
        assert not is_read(post)
        line_numbers = await read_all_pages(driver)
        await driver.press_keys("d")
        await driver.confirm_prompt()
        await wait_until(lambda: is_read(post))
    assert len(line_numbers) == 60


async def test_a_long_message_is_acknowledged_only_after_every_line_was_rendered(
    post_message, open_in_operate
):
    post = post_message("dm:@mei", build_numbered_lines(60))
    async with open_in_operate(size=SMALL_SIZE, ready_text="1 unread") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("1 pulled")
        await driver.press_keys("a")
        await driver.wait_for_text("Read on")
        await driver.press_keys("G", "y")
        assert not is_read(post)
        line_numbers = await read_all_pages(driver)
        await driver.press_keys("y")
        await wait_until(lambda: is_read(post))
    assert len(line_numbers) == 60


async def test_chatter_that_a_reply_leaves_unread_is_reported_as_chatter(post_message, open_in_operate):
    ask = post_message(content="@scout is it done?")
    chatter = [post_message(content=f"Chatter number {number}.") for number in range(30)]
    async with open_in_operate(size=SMALL_SIZE, ready_text="31 unread") as driver:
        await driver.press_keys("R")
        await driver.wait_for_text("Reply to #ops", "is it done?")
        await driver.press_keys("y", "ctrl+n")
        await driver.wait_for_text("left, all chatter")
    assert is_read(ask)
    assert not is_read(chatter[-1])


@pytest.mark.parametrize(
    ("typed_ahead_keys", "expected_text", "confirm_key"),
    [
        (("d", "tab", "enter"), "Cancel", "y"),
        (("d", "y"), "Cancel", "y"),
        (("R", "h", "i", "ctrl+n"), "Not sent", "ctrl+n"),
    ],
)
async def test_keys_typed_before_a_prompt_was_rendered_never_confirm_it(
    post_message, open_in_operate, typed_ahead_keys, expected_text, confirm_key
):
    post = post_message()
    async with open_in_operate(ready_text="1 unread") as driver:
        await driver.press_in_burst(*typed_ahead_keys)
        await driver.wait_for_text(expected_text)
        assert not is_read(post)
        assert len(post.channel.posts) == 1
        await driver.press_keys(confirm_key)
        await wait_until(lambda: is_read(post))


async def test_mail_that_arrives_or_changes_during_the_prompt_stays_unread(post_message, open_in_operate):
    counted_posts = [post_message("#a"), post_message("#a")]
    post_before_edited = post_message("#b")
    edited_post = post_message("#b")
    other_post = post_message("#c")
    async with open_in_operate(ready_text="5 unread") as driver:
        await driver.press_keys("*", "d")
        await driver.wait_for_text("Mark 5 messages")
        late_post = post_message("#a")
        edited_post.content = "@scout wait"
        await driver.press_keys("y")
        await driver.wait_for_text("Failed in #b")
    assert all(map(is_read, [*counted_posts, post_before_edited, other_post]))
    assert not is_read(late_post)
    assert not is_read(edited_post)


async def test_chatter_that_becomes_a_task_during_the_prompt_stays_unread(
    sandbox, post_message, open_in_operate
):
    post = post_message()
    async with open_in_operate(ready_text="1 unread") as driver:
        await driver.press_keys("*", "d")
        await driver.wait_for_text("Mark 1 message")
        sandbox.claim_task(post)
        await driver.press_keys("y")
        await driver.wait_for_text("has changed")
    assert not is_read(post)
