"""How the dashboard divides the screen among its panes."""

from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.polling import wait_until


async def test_a_small_terminal_shows_one_pane_under_tabs_and_a_resize_preserves_the_selection(
    post_message, open_dashboard
):
    post_message("#a")
    post_message("#b")
    async with open_dashboard(size=SMALL_SIZE, ready_text="2 Inbox (2)") as driver:
        await driver.wait_for_text("▸ #b", "#a")
        assert "╭─ 1 Hints" not in driver.screen
        await driver.press_keys("j")
        await driver.wait_for_text("▸ #a")
        await driver.pilot.click(".tabs", offset=(3, 0))
        await driver.wait_for_text("╭─ 1 Hints")
        await driver.pilot.resize_terminal(140, 36)
        await driver.wait_for_text("╭─ 1 Hints", "╭─ 3 Webhook", "╭─ 4 Presence", "╭─ 5 Status", "▸ #a")
        await driver.press_keys("z")
        await driver.wait_until_hidden("╭─ 3 Webhook")


async def test_the_three_small_panes_expand_when_focused_and_both_dots_agree(sandbox, open_dashboard):
    async with open_dashboard() as driver:
        panes = driver.app.dashboard.panes
        await driver.wait_for_text("to report: working")
        assert driver.screen.count("status unknown") == 2
        assert max(panes[name].outer_size.height for name in ("webhook", "presence", "status")) <= 4
        await driver.press_keys("5")
        await wait_until(lambda: panes["status"].outer_size.height >= 21)


async def test_the_verdict_wraps_and_is_never_truncated(sandbox, post_message, open_dashboard):
    ask = post_message("#a-channel-with-a-long-name", "@scout?", at=sandbox.clock.now() - 900)
    sandbox.mailbox.mark_read(ask.channel, ask.seq)
    async with open_dashboard(size=SMALL_SIZE, ready_text="▲ unanswered") as driver:
        await driver.wait_for_text("mei asked in #a-channel-with-a-long-name", "nothing was posted there.")
