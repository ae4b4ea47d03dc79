"""The reply box: its drafts, the messages that it shows, and sends that are held or unconfirmed."""

import re

from textual import events

from raft_console.diagnosis.inbox import find_consumer_evidence
from raft_console.sandbox.faults import Fault, FaultName
from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.inbox_steps import get_read_seq, list_agent_messages
from tests.support.polling import wait_until
from tests.support.stub_server import HANG, build_response


async def test_a_draft_survives_escape_a_resize_and_a_restart(post_message, open_in_operate):
    post = post_message()
    async with open_in_operate() as driver:
        await driver.wait_for_text("1 unread")
        await driver.press_keys("R", *"quite so")
        await driver.pilot.resize_terminal(*SMALL_SIZE)
        await driver.wait_for_text("quite so")
        await driver.press_keys("escape", "q")
    async with open_in_operate() as driver:
        await driver.wait_for_text("1 unread")
        await driver.press_keys("R")
        await driver.wait_for_text("quite so")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("Sent to #ops")
    assert list_agent_messages(post.channel) == ["quite so"]
    assert get_read_seq(post) == 0


async def test_a_draft_can_be_sent_after_its_conversation_is_acknowledged(post_message, open_in_operate):
    channel = post_message().channel
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("1 pulled")
        await driver.press_keys("R", *"later", "escape", "a")
        await driver.confirm_prompt()
        await driver.wait_for_text("Acknowledged 1", "draft")
        await driver.press_keys("R", "ctrl+s")
        await wait_until(lambda: list_agent_messages(channel) == ["later"])
        assert find_consumer_evidence(driver.session.state, driver.app.now()) == []


async def test_text_typed_while_the_history_loads_goes_to_the_editor(stub, open_in_operate):
    stub.routes["/inbox/conversations"] = [build_response({"items": [{"target": "#ops", "unread": 1}]})]
    stub.routes["/history"] = [[HANG]]
    async with open_in_operate(ready_text="stream polling") as driver:
        await driver.wait_for_text("1 unread")
        # As keys of the dashboard, "q" would quit and "r" would pull.
        await driver.press_keys("R", *"quite sure")
        await driver.wait_for_text("quite sure")
    assert stub.get_requests("/events") == []


async def test_a_reply_opens_at_the_selected_message_and_its_draft_is_marked(post_message, open_in_operate):
    for number in range(5):
        post_message(content=f"question {number}\nof three\nlines")
    async with open_in_operate(size=SMALL_SIZE, ready_text="5 unread") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("5 pulled")
        await driver.press_keys("j", "R", *"so")
        await driver.wait_for_text("Reply to #ops", "question 1", "↓ more")
        assert not re.search("question [04]", driver.screen)
        await driver.press_keys("pagedown")
        await driver.wait_for_text("question 4")
        await driver.press_keys("escape", "k")
        await driver.wait_for_screen(re.compile(r"question 0.* draft").search, "the draft marker")


async def test_a_reply_from_the_batch_shows_messages_newer_than_the_batch(post_message, open_in_operate):
    for number in range(6):
        post_message(content=f"line {number}")
    async with open_in_operate(ready_text="6 unread") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("5 pulled")
        await driver.press_keys("R")
        await driver.wait_for_text("Reply to #ops", "line 5")


async def test_held_and_unconfirmed_replies_return_to_the_editor(sandbox, post_message, open_in_operate):
    channel = post_message().channel

    def post_newer_message(request):
        if request.path == "/history" and len(channel.posts) == 1:
            post_message(content="one more thing")

    async with open_in_operate() as driver:
        await driver.wait_for_text("1 unread")
        await wait_until(lambda: any(request.path == "/history" for request in sandbox.api.log))
        await driver.press_keys("R", *"yes")
        sandbox.api.on_request.append(post_newer_message)
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("Not posted", "one more thing")
        sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "send", times=2))
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("not known whether")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("it arrived, once")
    assert list_agent_messages(channel) == ["yes"]


async def test_a_reply_is_held_until_a_newer_message_is_scrolled_into_view(post_message, open_in_operate):
    async with open_in_operate(size=SMALL_SIZE, ready_text="nothing unread") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("The batch is empty")
        channel = post_message(content="please deploy\n" + "details\n" * 20).channel
        post_message(content="STOP, do not")
        await driver.press_keys("r")
        await driver.wait_for_text("2 pulled")
        await driver.press_keys("R", *"ok", "ctrl+s")
        await driver.wait_for_text("Not posted", "details")
        assert list_agent_messages(channel) == []
        await driver.press_keys("pagedown")
        await driver.wait_for_text("STOP, do not")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("Sent to")


async def test_a_held_reply_reports_the_count_of_newer_messages_as_a_minimum(post_message, open_in_operate):
    async with open_in_operate(size=SMALL_SIZE, ready_text="nothing unread") as driver:
        await driver.wait_for_text("* mark chatter")
        # Once the view is anchored at this message, it never draws the newest of the others.
        post_message(content="@scout number 0.")
        await driver.wait_for_text("number 0.", "not read by the agent yet")
        for number in range(1, 30):
            post_message(content=f"@scout number {number}.")
        await driver.wait_for_text("number 0.", "30 unread")
        await driver.press_keys("R")
        await driver.wait_for_text("Reply to #ops")
        await driver.press_keys("y", "ctrl+s")
        await driver.wait_for_text("at least 10 newer messages")


async def test_an_edited_reply_is_not_sent_if_the_unconfirmed_original_arrived(
    sandbox, post_message, open_in_operate
):
    channel = post_message().channel
    async with open_in_operate() as driver:
        await driver.wait_for_text("1 unread")
        sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "send", times=2))
        await driver.press_keys("R", *"at 5", "ctrl+s")
        await driver.wait_for_text("not known whether")
        await driver.press_keys("backspace", "6", "ctrl+s")
        await driver.wait_for_text("“at 5” arrived, once")
    assert list_agent_messages(channel) == ["at 5"]


async def test_the_reply_box_closes_if_the_terminal_loses_focus_during_the_send(
    sandbox, post_message, open_in_operate
):
    channel = post_message().channel
    async with open_in_operate(ready_text="1 unread") as driver:

        def blur_terminal(request):
            if request.path.endswith("/send"):
                driver.app.post_message(events.AppBlur())

        await driver.press_keys("R", *"so")
        sandbox.api.on_request.append(blur_terminal)
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text("Sent to")
        assert not driver.app.app_focus
        driver.app.post_message(events.AppFocus())
        await driver.press_keys("ctrl+s")
        assert "Reply to" not in driver.screen
        assert len(channel.posts) == 2
