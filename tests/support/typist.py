"""Types keys with timestamps from a manual clock, so that no test sleeps between keys."""

from raft_console.ui import input_queue
from raft_console.ui.setup import DashboardSetup
from tests.support.dashboard_driver import build_key_event

# Keeps the manual clock ahead of every real timestamp.
_START_OFFSET_SECONDS = 1_000_000


class Typist:
    """Replaces the dashboard's keyboard clock, and sets the confirm delay to its default."""

    def __init__(self, driver):
        self._driver = driver
        self._time = input_queue.get_key_time() + _START_OFFSET_SECONDS
        setup = driver.app.setup
        setup.keyboard_clock = lambda: self._time
        setup.confirm_delay_seconds = DashboardSetup.confirm_delay_seconds

    async def type_text(self, text, interval_seconds):
        """Advance the clock by `interval_seconds` before each character of `text`."""
        for character in text:
            self._time += interval_seconds
            event = build_key_event(character)
            event.time = self._time
            await self._driver.send_input(event)
            is_dialog_open = len(self._driver.app.screen_stack) > 1
            if is_dialog_open:
                await self._driver.wait_for_text("cancel ")
