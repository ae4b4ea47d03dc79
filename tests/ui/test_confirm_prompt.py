"""Text typed at the dashboard never confirms a prompt, and every cancellation is shown."""

import random
from itertools import batched

import pytest

from raft_console.protocol.modes import Mode
from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.inbox_steps import is_read
from tests.support.polling import wait_until
from tests.support.typist import Typist

# Each has a key that opens a prompt (r, a, d or x), with a `y` soon after it. None opens another dialog.
PHRASES = ["ready yes", "did you", "flaky", "are you", "a day", "sorry", "and yes", "fix your", "okay yes"]

pytestmark = pytest.mark.usefixtures("sandbox")


def generate_sentences(seed):
    """Yield each sentence with the interval between its keys, which is below the confirm delay."""
    generator = random.Random(seed)
    shuffled_phrases = generator.sample(PHRASES, len(PHRASES))
    for phrases in batched(shuffled_phrases, 3, strict=True):
        yield " ".join(phrases) + ".", generator.uniform(0.26, 0.49)


async def test_typed_sentences_never_take_over(post_message, open_dashboard):
    post_message("dm:@mei", "Are you there?")
    async with open_dashboard(size=SMALL_SIZE, ready_text="1 unread") as driver:
        typist = Typist(driver)
        for sentence, interval_seconds in [("Are you here", 0.2), *generate_sentences(seed=1)]:
            await typist.type_text(sentence, interval_seconds)
            assert driver.session.state.mode is Mode.WATCH, sentence


async def test_typed_sentences_never_clear_mail(post_message, open_in_operate):
    post = post_message("dm:@mei", "Is it fixed?")
    async with open_in_operate(size=SMALL_SIZE, ready_text="1 unread") as driver:
        typist = Typist(driver)
        await typist.type_text("r", interval_seconds=1)
        await driver.wait_for_text("1 pulled")
        for sentence, interval_seconds in [("Already fixed", 0.2), *generate_sentences(seed=2)]:
            await typist.type_text(sentence, interval_seconds)
            assert not is_read(post), sentence


async def test_y_confirms_only_after_half_a_second(open_dashboard):
    async with open_dashboard() as driver:
        typist = Typist(driver)
        await typist.type_text("Wy", interval_seconds=0.49)
        assert driver.session.state.mode is Mode.WATCH
        await driver.wait_for_text("Too soon")
        await typist.type_text("y", interval_seconds=0.02)
        await driver.wait_for_text("OPERATE")


@pytest.mark.parametrize("key", ["q", "L", "space", "f5", "n", "escape", "enter"])
async def test_a_key_that_cancels_is_reported_and_does_nothing_else(open_dashboard, key):
    async with open_dashboard(size=SMALL_SIZE, ready_text="nothing unread") as driver:
        await driver.press_keys("W")
        await driver.wait_for_text("Cancel")
        await driver.press_keys(key)
        await driver.wait_for_text("Cancelled: Take over the inbox")
        assert driver.app.is_running
        assert driver.session.state.mode is Mode.WATCH


async def test_a_paste_cancels_a_prompt(open_dashboard):
    async with open_dashboard() as driver:
        await driver.press_keys("W")
        await driver.wait_for_text("Cancel")
        await driver.paste_text("yes")
        await driver.wait_for_text("Cancelled: Take over the inbox")


async def test_a_cancelled_form_is_reported(open_in_operate):
    async with open_in_operate() as driver:
        await driver.press_keys("3", "e")
        await driver.wait_for_text("Leave the secret empty")
        await driver.press_keys("escape")
        await driver.wait_for_text("Cancelled: Register a webhook")


async def test_a_prompt_with_a_text_field_focuses_it(open_in_operate):
    async with open_in_operate() as driver:
        await driver.press_keys("5", "s")
        await driver.wait_for_text("type scout to confirm")
        await driver.press_keys(*"scou", "enter")
        await driver.wait_for_text("Type scout exactly")
        await driver.press_keys("t", "enter")
        await driver.wait_for_text("● working")
        assert "Cancel" not in driver.screen


async def test_a_pull_prompts_before_it_consumes_an_app_event(sandbox, open_in_operate):
    mailbox = sandbox.mailbox
    mailbox.emit_app_event("ci", "failed", {})
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await driver.wait_for_text("Pull 1 app event")
        await driver.press_keys("e")
        await driver.wait_for_text("Cancelled: Pull 1 app event")
        assert len(mailbox.list_pending_app_events()) == 1

        await driver.press_keys("r")
        await driver.wait_for_text("Pull 1 app event", "Cancel ")
        mailbox.emit_app_event("ci", "failed again", {})
        await driver.press_keys("y")
        await driver.wait_for_text("Pull 2 app events")
        assert len(mailbox.list_pending_app_events()) == 2
        await driver.press_keys("y")
        await wait_until(lambda: not mailbox.list_pending_app_events())
