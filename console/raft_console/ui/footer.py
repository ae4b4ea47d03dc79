"""The dashboard's footer, which lists the keys that are most useful now."""

from collections.abc import Mapping

from rich.text import Text

from raft_console.protocol.modes import Mode
from raft_console.ui import styled_text
from raft_console.ui.actions import Requirement
from raft_console.ui.bars import WIDE_LAYOUT_COLUMNS
from raft_console.ui.base import BaseConsole
from raft_console.ui.pane import Pane
from raft_console.ui.widgets.bar import BarItem, justify_items

# Footer labels by action id, in the order in which they are shown.
type _Labels = Mapping[str, str]

_REPLY_LABELS = frozendict(
    {
        "reply.send": "send",
        "reply.send_and_done": "send and clear",
        "field.leave": "keep draft",
        "reply.page_down": "read on",
        "reply.editor": "$EDITOR",
    }
)
_FIELD_LABELS = frozendict({"field.leave": "leave the field, keeping the text"})
_DRAWER_LABELS = frozendict({"show.wire": "wire", "show.agent": "agent"})
_APP_LABELS = frozendict({"app.palette": "commands", "app.help": "help", "app.quit": "quit"})
# These work in Watch mode, but only prepare for an action that needs Operate.
_MARK_ACTION_IDS = ("inbox.mark", "inbox.mark_chatter")
_GAP = "  "


def render_footer(console: BaseConsole, pane: Pane, is_typing: bool, width: int) -> list[BarItem]:
    def render_hint(action_id: str, label: str) -> Text:
        return styled_text.build_key_hint(console.keymap.get_key(action_id), label)

    if is_typing:
        labels = _REPLY_LABELS if pane.scope == "reply" else _FIELD_LABELS
        # A click would take the focus from the field, so these have no action.
        items = [BarItem(render_hint(action_id, label + _GAP)) for action_id, label in labels.items()]
        return justify_items(items, [], width)
    left = [
        BarItem(render_hint(action_id, label + _GAP), action_id)
        for action_id, label in _get_contextual_labels(console, pane).items()
        if not console.get_disabled_reason(action_id)
    ]
    fixed_labels = _DRAWER_LABELS | _APP_LABELS if width >= WIDE_LAYOUT_COLUMNS else _APP_LABELS
    right = [
        BarItem(styled_text.build_line(_GAP, render_hint(action_id, label)), action_id)
        for action_id, label in fixed_labels.items()
    ]
    return justify_items(left, right, width)


def _get_contextual_labels(console: BaseConsole, pane: Pane) -> _Labels:
    """Return the labels of the pane's actions and of the setup's extra actions, most important first."""
    pane_labels = _get_pane_labels(console, pane)
    extra_labels = {
        action.id: action.footer_label
        for action in console.keymap.list_actions("stage")
        if action.footer_label
    }
    if console.setup.chat:
        # The inbox belongs to the running agent, so taking it over is not suggested.
        pane_labels.pop("app.take_over", None)
        return extra_labels | pane_labels
    if console.state.is_replay:
        leading_ids = list(extra_labels)[:1]
    else:
        caption = console.setup.get_caption()
        leading_ids = [action_id for action_id in extra_labels if caption and action_id in caption.action_ids]
    leading_labels = {action_id: extra_labels[action_id] for action_id in leading_ids}
    # A repeated key keeps its first position.
    return leading_labels | pane_labels | extra_labels


def _get_pane_labels(console: BaseConsole, pane: Pane) -> dict[str, str]:
    # Outside Operate mode, one "take over" label replaces the labels of the actions that need that mode.
    offers_take_over = console.is_connected and console.state.mode is not Mode.OPERATE
    labels = {}
    for action in console.keymap.list_actions(pane.scope):
        is_for_operate = action.requirement is Requirement.OPERATE or action.id in _MARK_ACTION_IDS
        if action.footer_label and not (offers_take_over and is_for_operate):
            labels[action.id] = action.footer_label
    labels |= {"pane.open": "open", "pane.filter": "filter"}
    if offers_take_over:
        labels["app.take_over"] = "take over"
    return labels
