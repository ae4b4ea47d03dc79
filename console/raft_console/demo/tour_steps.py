"""The steps of the tour, in order: the action, the pane and the caption of each."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from raft_console.demo.tour_actions import TourActions
from raft_console.ui.extra_actions import PaneView

_INBOX_VIEW = PaneView("inbox")
_WEBHOOK_VIEW = PaneView("webhook")
_STATUS_VIEW = PaneView("status")
_AGENT_VIEW = PaneView("agent")
_PULLS_VIEW = PaneView("wire", "kind:consumes")


class TourStep(NamedTuple):
    """One step. The state that its action leaves must match the caption until the next step."""

    # None for a step that only shows another view of the previous step's result.
    action: Callable[[], Awaitable[None]] | None
    view: PaneView
    heading: str
    text: str
    # Whether it continues from the previous step's state. If not, the sandbox is reset first.
    depends_on_previous: bool = False


def build_steps(actions: TourActions) -> list[TourStep]:
    return [
        TourStep(
            actions.post_first_message,
            _INBOX_VIEW,
            "Someone asks",
            "Mei wrote to the agent, @scout, which is not running yet. Her message waits for an answer.",
        ),
        TourStep(
            actions.start_agent,
            _INBOX_VIEW,
            "The agent answers",
            "Now it starts, reads the message and replies. The console watches, and takes no mail.",
            depends_on_previous=True,
        ),
        TourStep(
            actions.post_two_questions,
            PaneView("hints"),
            "A hint has no text",
            "How does an agent learn of mail? Raft sends it a hint, which only names the conversation.",
        ),
        TourStep(
            actions.pull_batch,
            _INBOX_VIEW,
            "A pull acknowledges nothing",
            "The console now plays the agent, and pulled this batch. Raft still counts it as unread.",
            depends_on_previous=True,
        ),
        TourStep(
            actions.lose_pull_reply,
            _PULLS_VIEW,
            "A crash loses nothing",
            "The red pull lost its reply, as if the agent had died. The next one brought the same batch.",
            depends_on_previous=True,
        ),
        TourStep(
            actions.acknowledge_batch,
            _PULLS_VIEW,
            "The next pull is the ack",
            "The last row has since=N, the batch's cursor. Sent again, it could clear the next batch.",
            depends_on_previous=True,
        ),
        TourStep(
            actions.reply_to_wrong_target,
            _INBOX_VIEW,
            "An answer that never arrives",
            "An agent with a bug read Jonas's question. He got no reply, and Raft shows no fault.",
        ),
        TourStep(
            None,
            PaneView("wire"),
            "Its calls show why",
            "It ran under raft-console tap, which records each call. Raft refused the reply's target.",
            depends_on_previous=True,
        ),
        TourStep(
            actions.deliver_signed_and_forged_notices,
            _WEBHOOK_VIEW,
            "Notices are signed",
            "Raft can also POST to a webhook. Its signed notice is accepted, and a forged one gets 401.",
        ),
        TourStep(
            actions.fail_delivery,
            _WEBHOOK_VIEW,
            "Raft retries",
            "The webhook now answers 500. Raft tries again after 5 s, 15 s, a minute, then every five.",
        ),
        TourStep(
            actions.disable_webhook,
            _WEBHOOK_VIEW,
            "Three 404s turn the webhook off",
            "As after a bad deploy. Teammates see nothing wrong, but the line at the top says it.",
        ),
        TourStep(
            actions.report_oversized_status,
            _STATUS_VIEW,
            "A refused status",
            "A status may have 200 characters of detail. An emoji counts as two, so 101 are too many.",
        ),
        TourStep(
            actions.report_outdated_status,
            _STATUS_VIEW,
            "A late report",
            "This “online” came after “working”, but is dated earlier. Raft keeps showing “working”.",
        ),
        TourStep(
            actions.expire_presence,
            PaneView("presence"),
            "Last active",
            "Nothing has called Raft for two minutes, so the agent is not Online, whatever it reported.",
        ),
        TourStep(
            actions.request_reminder,
            _AGENT_VIEW,
            "An agent that sleeps",
            "The sample agent answers Jonas, sets a timer and sleeps. Enter shows each of its steps.",
        ),
        TourStep(
            actions.fire_timer,
            _AGENT_VIEW,
            "It wakes on a timer",
            "The clock moved on an hour. The timer woke the agent, which sent Jonas his reminder.",
            depends_on_previous=True,
        ),
        TourStep(
            actions.request_announcement,
            _AGENT_VIEW,
            "It waits for approval",
            "It may not announce anything without your consent. Press a to approve, or d to deny.",
        ),
    ]
