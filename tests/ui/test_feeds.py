"""Scrolling, filtering and restoring the feeds of the Hints and Wire panes."""

import re

from raft_console.journal.feed import FeedEntry
from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.polling import wait_until


def append_hints(driver, seqs):
    for seq in seqs:
        entry = FeedEntry(0, "hint", f"#room{seq}.", "message", str(seq), seq)
        driver.session.journal.hints.append_entry(entry)


async def test_the_hints_stop_following_when_scrolled_and_can_be_filtered(sandbox, open_dashboard):
    async with open_dashboard() as driver:
        append_hints(driver, range(1, 101))
        await driver.wait_for_text("#room100.")
        await driver.press_keys("1", "k")
        append_hints(driver, range(101, 141))
        await driver.wait_for_text("paused, 40 new", "#room100.")
        assert "#room101." not in driver.screen
        await driver.press_keys("g")
        await driver.wait_for_text("#room1.", "#room2.")
        await driver.press_keys("G")
        await driver.wait_for_text("following", "#room140.")
        await driver.press_keys("/", *"room7 !77", "enter")
        expected_seqs = [7, *range(70, 77), 78, 79]
        view = driver.app.dashboard.current_pane.view
        await wait_until(lambda: [entry.seq for entry in view.rows] == expected_seqs)


async def test_hints_from_an_earlier_run_are_restored_from_the_journal(sandbox, post_message, open_dashboard):
    post = post_message("#earlier")
    async with open_dashboard() as driver:
        await wait_until(driver.session.journal.hints.get_oldest)
    sandbox.mailbox.mark_read(post.channel, post.seq)
    async with open_dashboard() as driver:
        await driver.wait_for_text("#earlier", "nothing unread")


async def test_wrapped_rows_are_selected_by_a_click_and_never_skipped_by_paging(sandbox, open_dashboard):
    async with open_dashboard(size=SMALL_SIZE, ready_text="nothing unread") as driver:
        # In Local mode no real request is added to the feed.
        await driver.press_keys("L", "6")
        wire_pane = driver.app.dashboard.panes["wire"]
        for number in range(60):
            route = f"GET /history?N{number}N&target=%23ops&consume=false"
            entry = FeedEntry(driver.app.now(), "reads", route, "connection refused 3 ms")
            wire_pane.get_feed().append_entry(entry)
        await driver.wait_for_text("N59N")
        await driver.wait_until_idle()

        clicked_label = re.findall(r"N\d+N", driver.screen)[2]
        await driver.pilot.click(offset=(30, driver.find_text(clicked_label).y), times=2)
        await driver.wait_for_text("esc close")
        assert clicked_label in wire_pane.selected_entry.target

        await driver.press_keys("escape", "G")
        visible_numbers = set()
        for _ in range(10):
            visible_numbers.update(map(int, re.findall(r"N(\d+)N", driver.screen)))
            await driver.press_keys("pageup")
        assert visible_numbers == set(range(60))
