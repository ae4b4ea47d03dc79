"""The demo's fictional users: a scripted history, and messages that are posted on a timer."""

import itertools
from typing import NamedTuple

from raft_console.protocol import activity, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.targets import Target
from raft_console.sandbox.models import Post, generate_id
from raft_console.sandbox.server import Sandbox

OPS = Target("ops", is_dm=False)
GENERAL = Target("general", is_dm=False)
RESEARCH = Target("研发", is_dm=False)
MEI = Target("mei", is_dm=True)
JONAS = Target("jonas", is_dm=True)


class _Message(NamedTuple):
    """A scripted message."""

    target: Target
    sender: str
    content: str


_POST_INTERVALS_SECONDS = (6, 9, 13, 8, 16, 11)
# The messages that address the agent match the rules of the sample agent's default brain.
_MESSAGES = (
    _Message(OPS, "jonas", "@scout remind me in 2 minutes to check the canary"),
    _Message(GENERAL, "priya", "Lunch order closes at noon 🍜"),
    _Message(MEI, "mei", "Remember that the incident review moved to Thursday."),
    _Message(RESEARCH, "mei", "索引重建完成了，查询快了三倍 🎉"),
    _Message(OPS, "tomas", "[infra] disk on db-2 is at 81%, keeping an eye on it"),
    _Message(OPS, "priya", "@scout what is scheduled?"),
    _Message(JONAS, "jonas", "Remind me in 5 minutes to book the retro room."),
    _Message(OPS, "priya", "Canary is at 25% and error rates are flat."),
    _Message(MEI, "mei", "What do you remember?"),
)
_INCIDENT_SUMMARY = """\
**Checkout was slow for 23 minutes.** A migration held a lock on `orders`.
- 14:02 the migration starts
- 14:09 the first alert
- 14:25 rolled back, and latency is normal"""
_STAGING_REPORT = """\
**Green** since the last deploy.
| suite | passed | time |
|---|---|---|
| unit | 212 | 48 s |
| end to end | 37 | 6 min |
One test was retried: `test_checkout_timeout`."""


class SampleChat:
    """Fills a sandbox with the sample data."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._intervals = itertools.cycle(_POST_INTERVALS_SECONDS)
        self._messages = itertools.cycle(_MESSAGES)
        self.is_posting = True

    def report_session_start(self) -> None:
        """Apply a hook event, which gives the dot a state. A status report would disable hooks."""
        self.report_event({"hookEventName": "SessionStart"})

    def report_event(self, event: Json) -> None:
        """Apply an activity event as if the agent had sent it."""
        agent = self._sandbox.agent
        now = self._sandbox.clock.now()
        event = {"eventId": generate_id(), "occurredAt": timestamps.format_timestamp(now), **event}
        result = activity.evaluate_batch(activity.build_envelope([event]), agent.activity, (), now)
        assert isinstance(result, activity.BatchResult)
        agent.activity = result.resulting_activity

    def post_history(self) -> None:
        """Post the backdated history, in which the agent has read and answered everything."""
        sandbox = self._sandbox
        now = sandbox.clock.now()

        def post_backdated(age_seconds: int, target: Target, sender: str, content: str) -> Post:
            return sandbox.post_message(target, sender, content, at=now - age_seconds)

        timeline = {
            "id": generate_id(),
            "filename": "timeline.md",
            "mimeType": "text/markdown",
            "sizeBytes": 4210,
        }
        sandbox.post_message(
            MEI,
            "mei",
            "Can you summarise the incident from yesterday?",
            attachments=[timeline],
            at=now - 5400,
        )
        post_backdated(5359, MEI, "scout", _INCIDENT_SUMMARY)
        post_backdated(5300, MEI, "mei", "Thanks!")
        post_backdated(3000, RESEARCH, "mei", "@scout 昨晚的构建为什么变慢了？")
        post_backdated(2984, RESEARCH, "scout", "依赖缓存失效了，所以全部重新下载。今天已经恢复。")
        release_notes = post_backdated(1900, GENERAL, "priya", "Release notes for 2.4 are up for review 🚀")
        thread = Target(GENERAL.name, is_dm=False, thread=release_notes.short_id)
        post_backdated(1800, thread, "jonas", "@scout does the changelog mention the new retry limits?")
        post_backdated(1788, thread, "scout", "Yes, under *Changed*: five tries, a minute apart.")
        task = sandbox.post_message(
            OPS, "tomas", "Rotate the staging key before Friday", task=True, assignee="scout", at=now - 420
        )
        sandbox.claim_task(task, at=now - 414)
        post_backdated(300, OPS, "scout", "The staging key is rotated. The old one stops working at 18:00.")
        post_backdated(79, OPS, "mei", "@scout is staging green?")
        post_backdated(70, OPS, "scout", _STAGING_REPORT)
        self.mark_all_read()

    def mark_all_read(self) -> None:
        mailbox = self._sandbox.mailbox
        for unread in mailbox.list_unread_ranges():
            mailbox.mark_read(unread.view.channel, unread.view.incoming[-1].seq)

    def post_next_message(self) -> None:
        message = next(self._messages)
        self._sandbox.post_message(message.target, message.sender, message.content)

    def schedule_posts(self) -> None:
        """Start posting the scripted messages in a cycle, whenever `is_posting` is set."""
        self._sandbox.scheduler.call_later(next(self._intervals), self._post_and_reschedule)

    def _post_and_reschedule(self) -> None:
        # Skip posts while the clock is advancing: an advance of one hour would add hundreds of messages.
        if self.is_posting and not self._sandbox.scheduler.is_advancing:
            self.post_next_message()
        self.schedule_posts()
