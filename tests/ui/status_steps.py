"""Steps in the Status pane that several test modules use."""


def extract_pane_text(screen):
    """Return the left column of `screen` on one line, so that an assertion does not depend on wrapping."""
    rows = []
    for row in screen.splitlines():
        left_column, _, _ = row.partition("││")
        rows.append(left_column.strip("│ "))
    return " ".join(" ".join(rows).split())


async def wait_for_pane_text(driver, *texts):
    def has_texts(screen):
        pane_text = extract_pane_text(screen)
        return all(text in pane_text for text in texts)

    await driver.wait_for_screen(has_texts, texts)


async def load_preset(driver, name):
    await driver.press_keys("5", "p")
    await driver.wait_for_text("Presets")
    await driver.paste_text(name)
    await driver.press_keys("enter")


async def send_draft(driver):
    """Send the draft and confirm. The prompt for the first report requires the agent's name."""
    await driver.press_keys("s")
    await driver.wait_for_text("Report a status", "Cancel")
    if "type scout" in driver.screen:
        await driver.paste_text("scout")
        await driver.press_keys("enter")
    else:
        await driver.confirm_prompt()


async def set_detail(driver, detail):
    await driver.press_keys("j", "enter")
    await driver.paste_text(detail)
    await driver.press_keys("enter")
