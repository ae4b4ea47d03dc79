"""Declares every action once. The bindings, footer, palette, help and the docs' key table derive from it."""

from enum import Enum
from typing import NamedTuple


class Requirement(Enum):
    """What the console needs before an action can run. Each member implies those above it."""

    NOTHING = "any"
    # A connected session, in any mode.
    SESSION = "session"
    # A mode that may call Raft.
    CALLS = "Watch"
    OPERATE = "Operate"


class Action(NamedTuple):
    """Something that a key or the palette can do. The owner of its scope has the `ActionHandler`."""

    # "<scope>.<verb>". Users name it in config.toml, so it must not change.
    id: str
    # The default keys, separated by spaces.
    keys: str
    title: str
    requirement: Requirement = Requirement.SESSION
    # If empty, the action is not listed in the footer.
    footer_label: str = ""
    # If True, a conflict on its default key leaves it unbound, so that an older config.toml still loads.
    is_key_optional: bool = False
    # If True, later keys are queued, with no timeout, until the action has finished or drawn its prompt.
    blocks_input: bool = False

    @property
    def scope(self) -> str:
        scope, _, _ = self.id.partition(".")
        return scope

    @property
    def verb(self) -> str:
        _, _, verb = self.id.partition(".")
        return verb

    @property
    def first_key(self) -> str:
        first_key, _, _ = self.keys.partition(" ")
        return first_key


# In the order of their number keys.
PANES = ("hints", "inbox", "webhook", "presence", "status", "wire", "agent")
# These are active whichever pane has the focus. That pane handles the "pane" scope, and "stage" is the
# scope of `DashboardSetup.extra_actions`.
GLOBAL_SCOPES = ("show", "app", "pane", "stage")

_NOTHING = Requirement.NOTHING
_CALLS = Requirement.CALLS
_OPERATE = Requirement.OPERATE

ACTIONS = (
    *(
        Action(f"show.{name}", str(number), f"Go to {name.title()}", _NOTHING)
        for number, name in enumerate(PANES, 1)
    ),
    Action("app.next_pane", "tab", "Go to the next pane", _NOTHING),
    Action("app.previous_pane", "shift+tab", "Go to the previous pane", _NOTHING),
    Action("app.zoom", "z", "Zoom the pane, or show all again", _NOTHING),
    Action("app.take_over", "W", "Take over the inbox, or hand it back"),
    Action("app.local", "L", "Stop all calls to Raft (Local), or resume"),
    Action("app.diagnose", "D", "Diagnose: why is the agent not answering?"),
    Action("app.switch_profile", "", "Switch profile", _NOTHING),
    Action("app.theme", "", "Choose a theme", _NOTHING),
    Action("app.times", "", "Show times as local, UTC or relative", _NOTHING),
    Action("app.palette", ":", "List every command", _NOTHING),
    Action("app.help", "?", "Help for this pane, and what Raft's words mean", _NOTHING),
    Action("app.quit", "q", "Quit, and leave all mail as it is. ctrl+c quits too", _NOTHING),
    Action("pane.down", "j down", "Move down", _NOTHING),
    Action("pane.up", "k up", "Move up", _NOTHING),
    Action("pane.page_down", "pagedown ctrl+d", "Move a page down", _NOTHING),
    Action("pane.page_up", "pageup ctrl+u", "Move a page up", _NOTHING),
    Action("pane.first", "g home", "Go to the top", _NOTHING),
    Action("pane.last", "G end", "Go to the end", _NOTHING),
    Action("pane.open", "enter", "Open the selection"),
    Action("pane.back", "escape", "Go back, or clear the filter", _NOTHING),
    Action("pane.filter", "/", "Filter by words, key:value, or !word to leave out"),
    Action("pane.copy", "y", "Copy the selection"),
    Action("hints.follow", "f", "Follow new hints, or stop following", footer_label="follow"),
    Action("hints.trace", "t", "Trace the hint's message from posted to answered", footer_label="trace"),
    Action("inbox.reply", "R", "Reply as the agent", _OPERATE, "reply", blocks_input=True),
    Action(
        "inbox.done",
        "d",
        "Done: clear the marked conversations, or this one",
        _OPERATE,
        "done",
        blocks_input=True,
    ),
    Action(
        "inbox.mark_chatter",
        "*",
        "Mark all chatter: conversations with nothing for the agent",
        _CALLS,
        "mark chatter",
        is_key_optional=True,
        blocks_input=True,
    ),
    Action(
        "inbox.mark",
        "space",
        "Mark the conversation, or unmark it",
        footer_label="mark",
        is_key_optional=True,
    ),
    Action("inbox.pull", "r", "Pull a batch of the agent's unread messages", _OPERATE, "pull"),
    Action("inbox.ack", "a", "Acknowledge the whole batch", _OPERATE, "ack", blocks_input=True),
    Action(
        "inbox.ack_through",
        "x",
        "Acknowledge the batch up to the selected message",
        _OPERATE,
        "ack to here",
        blocks_input=True,
    ),
    Action("inbox.cleared", "c", "List the mail that was cleared here", is_key_optional=True),
    Action("inbox.view", "u", "Switch between the conversations and the held batch"),
    Action("inbox.raw", "v", "View the raw JSON"),
    Action("inbox.trace", "t", "Trace the message from posted to answered"),
    Action("inbox.refresh", "ctrl+r", "Reload everything, with Raft's list of unread", _CALLS),
    Action("webhook.enable", "E", "Turn a disabled webhook on again", _OPERATE, "turn on"),
    Action(
        "webhook.register_receiver",
        "b",
        "Register the built-in receiver (sandbox only)",
        _OPERATE,
        "built-in",
    ),
    Action("webhook.register", "e", "Register a webhook", _OPERATE, "register"),
    Action("webhook.unregister", "X", "Unregister the webhook", _OPERATE, "remove"),
    Action("webhook.listen", "l", "Start or stop the built-in receiver", footer_label="listen"),
    Action(
        "webhook.answer", "a", "Choose the HTTP status that the receiver answers with", footer_label="answer"
    ),
    Action("webhook.test", "s", "Send test notices to a receiver", footer_label="test"),
    Action("webhook.resend", "r", "Resend the selected delivery"),
    Action("webhook.trace", "t", "Trace the notice's message from posted to answered"),
    Action("presence.what_if", "w", "Open the what-if simulator", _NOTHING, "what-if"),
    Action("whatif.call", "c", "What if: the agent calls Raft", _NOTHING, "call"),
    Action("whatif.stream", "o", "What if: it opens or closes the hint stream", _NOTHING, "stream"),
    Action("whatif.report", "r", "What if: it reports a status", _NOTHING, "report"),
    Action("whatif.wait", "t", "What if: 15 seconds pass", _NOTHING, "+15s"),
    Action("whatif.wait_long", "T", "What if: a minute passes", _NOTHING, "+1 min"),
    Action("whatif.late", "l", "What if: a report comes a minute late", _NOTHING, "late"),
    Action("whatif.future", "f", "What if: a report is dated an hour ahead", _NOTHING, "future"),
    Action("whatif.hook", "h", "What if: its runtime sends a hook event", _NOTHING, "hook"),
    Action("whatif.offline", "x", "What if: it reports offline", _NOTHING, "offline"),
    Action("whatif.rules", "p", "What if: start again, by Raft's docs or its source", _NOTHING),
    Action("whatif.reset", "0", "What if: start again", _NOTHING),
    Action("whatif.live", "w", "Leave the what-if simulator", _NOTHING, "live"),
    Action("status.send", "s", "Send the status report", _OPERATE, "send"),
    Action("status.preset", "p", "Start from a preset", footer_label="presets"),
    Action("status.raw", "J", "Switch between the form and raw JSON", footer_label="JSON"),
    Action("status.add", "+", "Add an event to the report", footer_label="event"),
    Action("status.remove", "-", "Remove this event from the report"),
    Action("status.next_event", "] right", "Go to the next event"),
    Action("status.previous_event", "[ left", "Go to the previous event"),
    Action("status.editor", "e", "Edit the raw JSON in $EDITOR"),
    Action("wire.follow", "f", "Follow new requests, or stop following", footer_label="follow"),
    Action(
        "wire.view", "u", "Switch between the agent's calls and the console's", footer_label="agent/console"
    ),
    Action("agent.approve", "a", "Approve what the sample agent is waiting to do", footer_label="approve"),
    Action("agent.deny", "d", "Deny what the sample agent is waiting to do", footer_label="deny"),
)

# These are active only in a dialog or a text field, so the palette omits them. The "dialog" scope is active
# in every dialog.
DIALOG_ACTIONS = (
    Action("field.leave", "escape tab shift+tab", "Leave a pane's text field, keeping the text", _NOTHING),
    Action("field.accept", "enter", "Leave a one-row field", _NOTHING),
    Action("dialog.close", "escape", "Close the dialog with no answer", _NOTHING),
    Action("dialog.down", "j down", "Move down", _NOTHING),
    Action("dialog.up", "k up", "Move up", _NOTHING),
    Action("dialog.page_down", "pagedown space", "Move a page down", _NOTHING),
    Action("dialog.page_up", "pageup", "Move a page up", _NOTHING),
    Action("dialog.first", "g", "Go to the top", _NOTHING),
    Action("dialog.last", "G", "Go to the end", _NOTHING),
    Action(
        "prompt.yes",
        "y",
        "Agree, half a second after a prompt with no text field appears",
        _NOTHING,
        is_key_optional=True,
    ),
    Action("prompt.no", "n", "Cancel, in a prompt that has no text field", _NOTHING, is_key_optional=True),
    Action("prompt.next", "right", "Go to the next button", _NOTHING),
    Action("prompt.previous", "left", "Go to the previous button", _NOTHING),
    Action("details.copy", "y", "Copy the details", _NOTHING),
    Action("details.pager", "p", "Show the details in $PAGER", _NOTHING),
    Action("details.dismiss", "q enter ?", "Close the details", _NOTHING),
    Action("picker.choose", "enter", "Choose the selection", _NOTHING),
    Action("picker.dismiss", "q", "Close a list that has no search field", _NOTHING),
    Action(
        "fleet.open",
        "enter",
        "In the fleet's table: open the agent's dashboard",
        _NOTHING,
        is_key_optional=True,
    ),
    Action("fleet.filter", "/", "In the fleet's table: filter", _NOTHING, is_key_optional=True),
    Action("fleet.help", "?", "In the fleet's table: help", _NOTHING, is_key_optional=True),
    Action("fleet.quit", "q", "In the fleet's table: quit", _NOTHING, is_key_optional=True),
    Action("reply.send", "ctrl+s", "Send the reply", _NOTHING, blocks_input=True),
    Action(
        "reply.send_and_done",
        "ctrl+n",
        "Send it, clear what you have seen, and go on",
        _NOTHING,
        is_key_optional=True,
        blocks_input=True,
    ),
    Action("reply.page_up", "pageup", "Read a page up", _NOTHING, is_key_optional=True),
    Action("reply.page_down", "pagedown", "Read a page down", _NOTHING, is_key_optional=True),
    Action("reply.editor", "ctrl+o", "Edit the reply in $EDITOR", _NOTHING),
)
