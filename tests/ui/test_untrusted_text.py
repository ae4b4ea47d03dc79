"""Text from the server is shown literally and completely, and cannot freeze the dashboard."""

import sys

import pytest

from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.stub_server import build_response
from tests.ui.hostile_text import HOSTILE_TEXT

# A table at Raft's size limit for a message.
LARGE_TABLE = "@scout\n" + "|" * 16000 + "\n|" * 7900
# Python function calls. Work in proportion to rows times columns would take thousands for each character.
MAX_CALLS_PER_CHARACTER = 200


async def test_markup_and_escape_sequences_are_shown_literally(post_message, open_dashboard):
    post_message("#[/bold]", HOSTILE_TEXT, sender="\x1b[2J[/]")
    async with open_dashboard() as driver:
        await driver.wait_for_text("#[/bold]", "␛[2J[/]: ")
        await driver.press_keys("enter")
        await driver.wait_for_text("[/ [infra] up [@click=app.quit]x", "␛[2J")
        driver.app.show_notification(HOSTILE_TEXT)
        await driver.wait_for_text("\\u202e")
        assert "\x1b" not in driver.screen
        await driver.press_keys("y")
        assert "[infra] up" in driver.app.clipboard
        assert "\x1b" not in driver.app.clipboard


async def test_a_target_with_a_lone_surrogate_is_listed_but_cannot_be_opened(stub, open_dashboard):
    body = b'{"items": [{"target": "#a\\ud83d", "unread": 2}]}'
    stub.routes["/inbox/conversations"] = [build_response(body)]
    async with open_dashboard(ready_text="nothing unread") as driver:
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("#a\\ud83d")
        await driver.press_keys("enter")
        await driver.wait_for_text("not valid text")


@pytest.mark.parametrize("filler", ["\u200b", "\u0301", " ", "x", "研"], ids=ascii)
async def test_a_long_line_of_any_character_can_be_scrolled_to_its_end(post_message, open_dashboard, filler):
    post_message(content=f"hi {filler * 9000} finis")
    async with open_dashboard(ready_text="1 unread") as driver:
        await driver.press_keys("enter")
        await driver.wait_for_text("not read by the agent yet")
        await driver.press_keys("G")
        await driver.wait_for_text("finis")


@pytest.mark.parametrize("prefix", [" " * 44 + "- ", "> " * 22], ids=["list", "quote"])
async def test_deep_indentation_pushes_no_text_off_the_screen(post_message, open_dashboard, prefix):
    post_message("dm:@mei", f"Look:\n{prefix}needle\nend")
    async with open_dashboard(size=SMALL_SIZE, ready_text="following") as driver:
        await driver.wait_for_text("needle")


async def test_a_wide_and_tall_table_is_rendered_in_linear_time(post_message, open_dashboard):
    call_count = 0
    max_call_count = MAX_CALLS_PER_CHARACTER * len(LARGE_TABLE)

    def count_call(*_):
        nonlocal call_count
        call_count += 1
        assert call_count < max_call_count

    async with open_dashboard(size=SMALL_SIZE, ready_text="nothing unread") as driver:
        previous_tracer = sys.gettrace()
        sys.settrace(count_call)
        try:
            post_message(content=LARGE_TABLE)
            await driver.wait_for_text("unread for")
        finally:
            sys.settrace(previous_tracer)
    assert call_count < max_call_count
