"""Choosing the credential: the welcome screen and the profile picker."""

import os

from tests.support.bridge_files import BridgeFiles, get_dead_pid, write_official_profile
from tests.support.polling import wait_until


async def test_without_a_credential_the_welcome_screen_offers_the_demo_or_a_login(stub, open_dashboard):
    token = os.environ.pop("RAFT_AGENT_CREDENTIAL")
    async with open_dashboard(ready_text="Try the demo") as driver:
        await driver.press_keys("down", "enter")
        await driver.wait_for_text("token", stub.url)
        await driver.press_keys("tab")
        await driver.paste_text(token)
        assert token[-20:] not in driver.screen
        await driver.press_keys("enter")
        await driver.wait_for_text("No usable keyring", "RAFT_AGENT_CREDENTIAL")
        await driver.press_keys("enter")
        await wait_until(lambda: driver.app.return_value == "demo")


async def test_switching_the_profile_returns_to_watch_mode(sandbox, open_in_operate):
    profile_directory = write_official_profile(sandbox.url, sandbox.key.token.reveal(), sandbox.agent.id)
    BridgeFiles(profile_directory, sandbox.agent.id).write_lock(get_dead_pid())
    async with open_in_operate() as driver:
        await driver.run_palette_command("switch profile")
        await driver.wait_for_text("night")
        await driver.press_keys("enter")
        await driver.wait_for_text("WATCH", "raft CLI profile night", "✗ bridge not running")
        await driver.press_keys("D")
        await driver.wait_for_text("Start raft agent bridge again", "✓ credential")
