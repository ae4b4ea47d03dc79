"""Random keys, edits and new mail never get a message marked read against the rule.

A message may be marked read only if all its lines were rendered, or if it is chatter that a prompt counted.
"""

import random
import re
from collections import Counter

import pytest

from raft_console.protocol.modes import Mode
from raft_console.ui.screens.confirm import ConfirmDialog
from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.inbox_steps import is_read
from tests.support.polling import wait_until

INITIAL_POST_COUNT = 16
STEP_COUNT = 45
MENTION = "@scout "
# A step is a case of `Fuzzer.run_step`, or else keys to press in one burst. Repeats raise its probability.
KEY_STEPS = ["j", "k", "space", "* d", "d", "d", "d y", "d tab enter", "enter pagedown", "escape"]
DASHBOARD_STEPS = [*KEY_STEPS, "scroll", "edit", "post"]
PROMPT_STEPS = ["answer", "answer", "edit", "post", "scroll"]


class Fuzzer:
    """Runs random steps, and records in `violations` the text of each post that was wrongly marked read."""

    def __init__(self, seed, post_message, posted_at):
        self._generator = random.Random(seed)
        self._post_message = post_message
        self._posted_at = posted_at
        self._posts = []
        self._rendered_lines = set()
        # By channel name: how many more unrendered posts the last prompt's count allows.
        self._allowances = Counter()
        self.checked_posts = set()
        self.violations = []

    def _generate_content(self, is_addressed):
        """Return text in which every line is unique, so that it can be recognized on screen."""
        name = f"m{self._generator.getrandbits(24):x}"
        line_count = self._generator.choice([1, 1, 2, 25])
        body = "\n".join(f"{name}-{index}." for index in range(line_count))
        return MENTION + body if is_addressed else body

    def post_random_message(self):
        target = f"#c{self._generator.randrange(4)}"
        content = self._generate_content(is_addressed=self._generator.random() < 0.25)
        self._posts.append(self._post_message(target, content, at=self._posted_at))

    def _edit_unread_post(self):
        if unread_posts := [post for post in self._posts if not is_read(post)]:
            content = self._generate_content(is_addressed=True)
            self._generator.choice(unread_posts).content = content

    def record_frame(self, driver):
        if driver.session:
            self._rendered_lines.update(re.findall(r"m[0-9a-f]+-\d+\.", driver.screen))

    def check_read_posts(self):
        """Check each post that was marked read since the last call."""
        for post in self._posts:
            if is_read(post) and post not in self.checked_posts:
                self.checked_posts.add(post)
                self._check_post(post)

    def _check_post(self, post):
        lines = set(post.content.removeprefix(MENTION).split("\n"))
        if lines <= self._rendered_lines:
            return
        channel_name = post.channel.target.name
        self._allowances[channel_name] -= 1
        if MENTION in post.content or self._allowances[channel_name] < 0:
            self.violations.append(post.content)

    def _record_allowances(self, screen):
        """Read the count of each channel from a prompt that the next key can confirm."""
        if "Read on" in screen or "Mark read" not in screen:
            return
        prompt_text = "\n".join(row for row in screen.splitlines() if row.startswith("│  "))
        for channel_name, count in re.findall(r"#(c\d) (\d+)", prompt_text):
            self._allowances[channel_name] = int(count)

    async def _answer_prompt(self, driver):
        await driver.wait_for_text("Cancel")
        self._record_allowances(driver.screen)
        await driver.press_keys(self._generator.choice("yyyn"))
        await wait_until(lambda: is_prompt_open(driver) or not driver.app.dispatcher.running_action_ids)
        self.check_read_posts()

    async def run_step(self, driver):
        steps = PROMPT_STEPS if is_prompt_open(driver) else DASHBOARD_STEPS
        match self._generator.choice(steps):
            case "answer":
                await self._answer_prompt(driver)
            case "edit":
                self._edit_unread_post()
            case "post":
                self.post_random_message()
            case "scroll":
                await driver.press_keys(self._generator.choice(["G", "pagedown", "g"]))
            case keys:
                await driver.press_in_burst(*keys.split())


def is_prompt_open(driver):
    return isinstance(driver.app.screen, ConfirmDialog)


@pytest.mark.parametrize("seed", range(4))
async def test_random_steps_clear_only_rendered_mail_and_counted_chatter(
    sandbox, post_message, open_in_operate, seed
):
    # Raft delays marking a message that is only seconds old, so the posts are dated an hour ago.
    fuzzer = Fuzzer(seed, post_message, posted_at=sandbox.clock.now() - 3600)
    for _ in range(INITIAL_POST_COUNT):
        fuzzer.post_random_message()
    # Checking at each request means that a frame painted after it cannot hide a violation.
    sandbox.api.on_request.append(lambda _request: fuzzer.check_read_posts())
    async with open_in_operate(
        size=SMALL_SIZE, ready_text=f"{INITIAL_POST_COUNT} unread", on_frame=fuzzer.record_frame
    ) as driver:
        for _ in range(STEP_COUNT):
            await fuzzer.run_step(driver)
        fuzzer.check_read_posts()
        assert driver.session.state.mode is Mode.OPERATE
    assert fuzzer.violations == []
    assert fuzzer.checked_posts
