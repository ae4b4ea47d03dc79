"""Drives a headless dashboard as a user would."""

from contextlib import asynccontextmanager

from textual import events
from textual.geometry import Offset
from textual.keys import _character_to_key, key_to_character
from textual.widgets import Input, TextArea

from raft_console.ui.app import ConsoleApp
from tests.support.polling import wait_until

DEFAULT_SIZE = (160, 45)
SMALL_SIZE = (80, 24)
DEFAULT_READY_TEXT = "stream live"


def build_key_event(key):
    """Return the event that a terminal sends for `key`, which is a character or a name such as "enter"."""
    if len(key) == 1:
        return events.Key(_character_to_key(key), key)
    return events.Key(key, key_to_character(key))


class DashboardDriver:
    """Sends keys to a running app, and reads its screen as plain text.

    `on_frame`, if given, is called with the driver after each frame that the app paints.
    """

    def __init__(self, app, pilot, on_frame=None):
        self.app = app
        self.pilot = pilot
        self._on_frame = on_frame
        self._frame_count = 0
        app.post_display_hook = self._handle_frame

    def _handle_frame(self):
        self._frame_count += 1
        if self._on_frame and self.app.is_running:
            self._on_frame(self)

    @property
    def session(self):
        return self.app.session

    def capture_frame(self):
        """Return the whole screen as a Rich renderable."""
        app = self.app
        with app._context():
            return app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)

    @property
    def screen(self):
        """The text of the whole screen. Each read renders it again."""
        rows = ("".join(strip.text for strip in row) for row in self.capture_frame().strips)
        return "\n".join(rows)

    def find_text(self, text):
        """Return the position of the first `text` on screen. Its row must have no wide characters."""
        for y, row in enumerate(self.screen.splitlines()):
            if text in row:
                return Offset(row.index(text), y)
        raise AssertionError(f"{text!r} is not on screen:\n{self.screen}")

    async def wait_for_screen(self, predicate, description):
        """Wait until `predicate` accepts the screen's text. `description` names it in the failure.

        Rendering is slow, so the screen is read again only after the app has painted a new frame.
        """
        checked_frame = None

        def is_satisfied():
            nonlocal checked_frame
            if checked_frame == self._frame_count:
                return False
            checked_frame = self._frame_count
            return predicate(self.screen)

        try:
            await wait_until(is_satisfied)
        except AssertionError:
            raise AssertionError(f"timed out waiting for {description}:\n{self.screen}") from None

    async def wait_for_text(self, *texts):
        """Wait until all of `texts` are on screen at the same time."""
        await self.wait_for_screen(lambda screen: all(text in screen for text in texts), texts)

    async def wait_until_hidden(self, text):
        await self.wait_for_screen(lambda screen: text not in screen, f"{text!r} to disappear")

    async def wait_until_idle(self):
        """Wait until all input has been handled, the process is idle, and the result has been painted."""
        await self.app.input_queue.wait_until_handled()
        if self.app.is_running:
            await self.pilot.pause()

    async def send_input(self, *input_events):
        """Queue `input_events` together, as one read from the terminal does, and wait for their handlers."""
        for event in input_events:
            await self.app.on_event(event.set_sender(self.app))
        await self.app.input_queue.wait_until_handled()

    async def press_keys(self, *keys):
        """Press each key, and wait for its effect before the next.

        The wait for an idle process takes 20 ms or more, so it is skipped between characters in a text field.
        """
        for key, next_key in zip(keys, [*keys[1:], ""], strict=False):
            is_typing = isinstance(self.app.focused, Input | TextArea) and len(key) == len(next_key) == 1
            await self.send_input(build_key_event(key))
            if not is_typing:
                await self.wait_until_idle()

    async def press_in_burst(self, *keys):
        """Press all of `keys` before the app can handle the first."""
        await self.send_input(*map(build_key_event, keys))
        await self.wait_until_idle()

    async def paste_text(self, text):
        await self.send_input(events.Paste(text))
        await self.wait_until_idle()

    async def confirm_prompt(self, *texts):
        """Wait for a prompt that shows `texts`, move from Cancel to the other button, and press it."""
        await self.wait_for_text("Cancel", *texts)
        assert self.app.focused.id == "cancel"
        await self.press_keys("tab", "enter")

    async def run_palette_command(self, query):
        await self.press_keys(":")
        await self.wait_for_text("find…")
        await self.paste_text(query)
        await self.press_keys("enter")


@asynccontextmanager
async def run_dashboard(setup, size=DEFAULT_SIZE, ready_text=DEFAULT_READY_TEXT, on_frame=None):
    """Run a dashboard, and yield its driver once `ready_text` is on screen.

    Prompts accept `y` as soon as they are drawn. `Typist` restores the confirm delay.
    """
    setup.confirm_delay_seconds = 0
    app = ConsoleApp(setup)
    async with app.run_test(size=size, notifications=True) as pilot:
        driver = DashboardDriver(app, pilot, on_frame)
        await driver.wait_for_text(ready_text)
        yield driver
