"""Clicking, dragging and the scrollbar."""

from textual.scrollbar import ScrollTo

from tests.support.polling import wait_until


async def test_a_double_click_focuses_the_pane_and_opens_the_row(post_message, open_dashboard):
    post_message("#a", "the content")
    post_message("#b")
    async with open_dashboard() as driver:
        await driver.wait_for_text("2 unread")
        await driver.press_keys("5")
        await driver.pilot.click("#inbox ListView", offset=(5, 3), times=2)
        await driver.wait_for_text("the content", "esc list", "W take over")
        assert driver.app.dashboard.current_pane.NAME == "inbox"


async def test_dragging_copies_text_and_the_scrollbar_scrolls_the_message(post_message, open_dashboard):
    first_line = "the **quick** fox"
    post_message(content=f"{first_line}\n" + "".join(f"line {number}\n" for number in range(200)))
    async with open_dashboard(ready_text="1 unread") as driver:
        await driver.press_keys("enter")
        await driver.wait_for_text("quick")
        start = driver.find_text(first_line)
        end = (start.x + len(first_line) - 1, start.y)
        await driver.pilot.mouse_down(offset=start)
        await driver.pilot.hover(offset=end)
        await driver.pilot.mouse_up(offset=end)
        await wait_until(lambda: driver.app.clipboard == first_line)

        view = driver.app.dashboard.current_pane.scroller
        assert view.show_vertical_scrollbar
        view.post_message(ScrollTo(y=view.max_scroll_y))
        await driver.wait_for_text("line 199")
