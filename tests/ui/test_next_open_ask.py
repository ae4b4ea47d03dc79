"""After an ack or a reply, the selection goes to the next open ask, and not to chatter."""


async def send_reply(driver, expected_target):
    """Reply to the selected conversation, which must be `expected_target`."""
    await driver.press_keys("R")
    await driver.wait_for_text(f"Reply to {expected_target} ")
    await driver.paste_text("It is fixed.")
    await driver.press_keys("ctrl+s")
    await driver.wait_for_text(f"Sent to {expected_target}")


async def test_an_acknowledged_ask_is_selected_before_unread_chatter(post_message, open_in_operate):
    post_message("dm:@mei", "Is the build fixed?")
    post_message("dm:@bo", "Is staging up?", sender="bo")
    async with open_in_operate(ready_text="2 unread") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("2 pulled")
        await driver.press_keys("a")
        await driver.confirm_prompt("Acknowledge 2")
        await driver.wait_for_text("Acknowledged 2")
        post_message("#random", "lunch is here")
        await driver.press_keys("u", "ctrl+r")
        await driver.wait_for_text("lunch is here", "1 unread in 1 conversation")
        await send_reply(driver, "dm:@mei")
        await send_reply(driver, "dm:@bo")
        assert "▸ dm:@bo" in driver.screen


async def test_in_a_batch_the_selection_skips_chatter(post_message, open_in_operate):
    post_message("#general", "good morning")
    async with open_in_operate(ready_text="1 unread") as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("1 pulled")
        post_message("#random", "lunch is here")
        post_message("dm:@mei", "Is the build fixed?")
        post_message("#design", "new icons")
        post_message("dm:@bo", "Is staging up?", sender="bo")
        await driver.press_keys("a")
        await driver.confirm_prompt("Acknowledge 1")
        await driver.wait_for_text("Acknowledged 1", "4 pulled")
        await send_reply(driver, "dm:@mei")
        await send_reply(driver, "dm:@bo")
