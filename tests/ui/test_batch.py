"""How the Inbox pane shows a pulled batch, and the prompt that acknowledges it."""

import re

import pytest

from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.inbox_steps import get_read_seq
from tests.support.stub_server import build_response


async def test_an_old_empty_batch_does_not_hide_new_mail(post_message, run_cli, open_in_operate):
    await run_cli("inbox", "pull", "--yes")
    post_message(content="new message")
    async with open_in_operate() as driver:
        await driver.wait_for_text("new message", "1 unread")


async def test_the_batch_marks_the_messages_that_were_answered(post_message, open_in_operate):
    post_message("#a", "@scout one")
    post_message("#a", "Yes.", "scout")
    post_message("#b", "@scout two")
    async with open_in_operate(ready_text="1 of 2 answered") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("2 pulled")
        assert re.findall(r"@scout (\w+) +✓ answered", driver.screen) == ["one"]


async def test_a_pulled_app_event_shows_its_data_and_leaving_operate_warns_of_it(sandbox, open_in_operate):
    sandbox.mailbox.emit_app_event("ci", "failed", {"step": "integration"})
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await driver.confirm_prompt("Pull 1 app event")
        await driver.wait_for_text("1 pulled")
        await driver.press_keys("enter")
        await driver.wait_for_text('"step": "integration"')
        await driver.press_keys("escape", "W")
        await driver.wait_for_text("You pulled 1 item")


async def test_copying_a_message_preserves_tabs_and_replaces_escape(post_message, open_in_operate):
    post_message(content="all:\n\tmake\x1b")
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("1 pulled")
        await driver.press_keys("y")
        assert driver.app.clipboard == "all:\n\tmake␛"


async def test_a_partial_ack_lists_the_messages_that_the_filter_hides(post_message, open_in_operate):
    hidden_post = post_message("#a", "first")
    selected_post = post_message("#b", "second")
    later_post = post_message("#b", "third")
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("3 pulled, not acknowledged", "cursor 1003")
        await driver.press_keys("/", *"target:#b", "enter", "x")
        await driver.confirm_prompt("Acknowledge 2 of the 3", "#a  mei  (hidden by the filter)  first")
        await driver.wait_for_text("Acknowledged 2 messages", "acknowledged up to 1002")
    assert get_read_seq(hidden_post) == hidden_post.seq
    assert get_read_seq(later_post) == selected_post.seq


async def test_the_ack_prompt_shows_an_unparsable_message_raw(stub, open_in_operate):
    unparsable_event = {"seq": 4, "content": ["not", "text"]}
    stub.routes["/events"] = [build_response({"ack_mode": "cursor", "events": [unparsable_event]})]
    async with open_in_operate(ready_text="stream polling") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("cannot be parsed")
        await driver.press_keys("a")
        await driver.wait_for_text('unparsed {"seq":4,"content":["not","text"]}')


@pytest.mark.parametrize("width", [44, 60, 80])
async def test_the_ack_prompt_shows_the_text_of_each_message_at_any_width(
    post_message, open_in_operate, width
):
    post_message("#" + "long" * 10, "far")
    post_message("#a", "hidden")
    post_message("#b", "listed")
    async with open_in_operate(size=(width, 30), ready_text="3 unread") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("3 pulled")
        await driver.press_keys("/", *"nothing", "enter", "a")
        await driver.wait_for_text("Acknowledge 3 of", "far", "listed")
        # One is the message's text, and three are the label "hidden by the filter".
        assert driver.screen.count("hidden") == 4


async def test_a_long_ack_prompt_scrolls_to_its_end_before_it_confirms(post_message, open_in_operate):
    posts = [post_message(f"#room{number // 5}", f"item {number}.") for number in range(20)]
    async with open_in_operate(size=SMALL_SIZE, ready_text="2 Inbox (20)") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("20 pulled")
        await driver.press_keys("a")
        await driver.confirm_prompt("Read on")
        await driver.wait_for_text("item 19.", "Acknowledge  ")
        assert {get_read_seq(post) for post in posts} == {0}
        await driver.press_keys("enter")
        await driver.wait_for_text("Acknowledged 20 messages")


async def test_the_ack_prompt_counts_the_app_events_that_its_pull_consumes(
    sandbox, post_message, open_in_operate
):
    post_message()
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("1 pulled")
        sandbox.mailbox.emit_app_event("ci", "failed", {})
        await driver.press_keys("a")
        await driver.wait_for_text("pulls 1 app event")


async def test_withheld_messages_are_skipped_only_after_a_prompt_that_names_the_grant(
    sandbox, post_message, open_in_operate
):
    sandbox.agent.denied_grants = {"inbox:receive"}
    withheld_posts = [post_message() for _ in range(5)]
    post_message(content="behind them", sender="owner")
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("Raft withholds")
        await driver.press_keys("a")
        await driver.confirm_prompt("inbox:receive")
        await driver.wait_for_text("behind them", "Skipped messages")
    last_withheld_post = withheld_posts[-1]
    assert get_read_seq(last_withheld_post) == last_withheld_post.seq
