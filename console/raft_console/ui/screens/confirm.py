"""The prompt before an action that cannot be undone.

A user who thinks that a text field has the focus may type a sentence, whose letters must not confirm.
So an unbound key cancels, and `prompt.yes` is accepted only after `DashboardSetup.confirm_delay_seconds`.
"""

import math
from collections.abc import Callable, Sequence
from typing import override

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widgets import Button, Input

from raft_console.text import sanitize_line
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.actions import Action
from raft_console.ui.screens.dialog import Dialog
from raft_console.ui.styled_text import Block
from raft_console.ui.widgets.text_view import TextView

# Textual binds these itself: they move the focus, press the focused button, and quit.
_BUILT_IN_KEYS = ("tab", "shift+tab", "enter", "ctrl+c")
_ANSWER_ACTION_IDS = ("prompt.yes", "prompt.no")
_FOCUS_ACTION_IDS = ("prompt.next", "prompt.previous")


class _PromptBody(TextView):
    """The prompt's text. It records when it was first painted, and how much of it has been on screen."""

    def __init__(self, blocks: Sequence[Block], on_painted: Callable[[], None]) -> None:
        super().__init__(lambda: blocks, "body", reserved_rows=6)
        self._notify_painted = on_painted
        # A time on `DashboardSetup.keyboard_clock`.
        self.first_drawn_at = math.inf
        # The number of consecutive lines from the top that have been on screen, at `_seen_width`.
        self.seen_line_count = 0
        self._seen_width = 0
        self.is_fully_seen = False

    @property
    def has_hidden_lines(self) -> bool:
        return self._has_more_below or self.top_line > 0

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        strips = super().render_lines(crop)
        if self.text_size.height:
            self.first_drawn_at = min(self.first_drawn_at, self.console.setup.keyboard_clock())
            self._record_seen_lines()
            self.call_later(self._notify_painted)
        return strips

    def _record_seen_lines(self) -> None:
        width, height = self.text_size
        if width != self._seen_width:
            self._seen_width = width
            self.seen_line_count = 0
        if self.top_line > self.seen_line_count or self.is_covered_by_toast(self.region):
            return
        # "↓ more" may cover the end of the last line.
        uncovered_line_count = max(height - 1, 1) if self._has_more_below else height
        self.seen_line_count = max(self.seen_line_count, self.top_line + uncovered_line_count)
        if not self._has_more_below:
            self.is_fully_seen = True


class ConfirmDialog(Dialog[bool]):
    """A prompt with Cancel focused, or with a focused text field if there is a `name_to_type`."""

    SCOPE = "prompt"
    AUTO_FOCUS = "#name, .default"

    def __init__(
        self,
        title: str,
        blocks: Sequence[Block],
        confirm_label: str,
        name_to_type: str,
        requires_full_scroll: bool,
    ) -> None:
        super().__init__(title)
        self._confirm_label = confirm_label
        self._name_to_type = name_to_type
        self._requires_full_scroll = requires_full_scroll
        self._body = _PromptBody(blocks, self._update_confirm_label)
        self._confirm_button = Button(confirm_label, id="confirm", compact=True, disabled=bool(name_to_type))
        self._confirm_button.active_effect_duration = 0
        self._last_character_at = -math.inf
        # Empty if the operator chose to cancel.
        self.cancellation_reason = ""

    @property
    @override
    def scroller(self) -> TextView:
        return self._body

    @override
    def get_keys_hint(self) -> str:
        if self._name_to_type:
            return "enter confirm · {dialog.close} cancel"
        return "{prompt.yes} agree · {prompt.no} cancel · tab choose · enter press"

    @override
    def compose_contents(self) -> ComposeResult:
        yield self._body
        with Horizontal(classes="buttons"):
            yield Button("Cancel", id="cancel", classes="" if self._name_to_type else "default", compact=True)
            if self._name_to_type:
                placeholder = f"type {sanitize_line(self._name_to_type)} to confirm"
                yield Input(placeholder=placeholder, id="name", compact=True)
            yield self._confirm_button

    @override
    def intercept_input(self, event: events.Event) -> bool:
        """Input from before the prompt was drawn can cancel it, and has no other effect."""
        is_typed_ahead = event.time < self._body.first_drawn_at
        if isinstance(event, events.Key) and event.key in ("escape", "ctrl+c"):
            return False
        if self._name_to_type and not isinstance(self.focused, Button):
            return is_typed_ahead
        if not isinstance(event, events.Key):
            self._cancel_prompt("Text was pasted at the prompt.")
            return True
        action_id = self._find_action_id(event)
        if action_id is None and event.key not in _BUILT_IN_KEYS:
            key_name = event.character if event.is_printable and event.key != "space" else event.key
            self._cancel_prompt(f"“{key_name}” is not one of the prompt's keys.")
            return True
        if action_id == "prompt.yes":
            return self._reject_early_confirmation(event)
        if event.is_printable:
            # Restart the confirm delay: a scroll key may be part of a word, such as the k of "flaky".
            self._last_character_at = event.time
        return is_typed_ahead and action_id not in ("prompt.no", "dialog.close")

    def _find_action_id(self, event: events.Key) -> str | None:
        for action in self.console.keymap.get_bound_actions(event):
            is_word_separator = event.key == "space" and action.id == "dialog.page_down"
            if is_word_separator and not self._body.has_hidden_lines:
                continue
            # `accepts_action` rejects the focus actions before the first frame, when no button has the focus.
            if self.accepts_action(action) or action.id in _FOCUS_ACTION_IDS:
                return action.id
        return None

    def _reject_early_confirmation(self, event: events.Key) -> bool:
        """Return whether `event` is within the confirm delay of the first frame or the last character."""
        delay_start = max(self._body.first_drawn_at, self._last_character_at)
        if event.time >= delay_start + self.console.setup.confirm_delay_seconds:
            return False
        notice = self.console.keymap.substitute_keys("Too soon: read this, then press {prompt.yes} again")
        self._show_notice(notice)
        return True

    def _show_notice(self, notice: str) -> None:
        """Draw `notice` in the border. A toast could cover the text that has to be read."""
        hint = self.console.keymap.substitute_keys(" · {dialog.close} cancel")
        for box in self.query(".box"):
            box.border_subtitle = Content.assemble((sanitize_line(notice), "$raft-warning"), hint)

    def _cancel_prompt(self, reason: str) -> None:
        self.cancellation_reason = reason
        self.close(False)

    @property
    def _has_unseen_text(self) -> bool:
        return self._requires_full_scroll and not self._body.is_fully_seen

    def _update_confirm_label(self) -> None:
        label = "Read on ↓" if self._has_unseen_text else self._confirm_label
        if label != str(self._confirm_button.label):
            self._confirm_button.label = label
            self._confirm_button.refresh(layout=True)

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "prompt.yes": ActionHandler(self.do_yes),
            "prompt.no": ActionHandler(self.do_no),
            "prompt.next": ActionHandler(self.do_next),
            "prompt.previous": ActionHandler(self.do_previous),
        }

    @override
    def accepts_action(self, action: Action) -> bool:
        if action.id in _ANSWER_ACTION_IDS:
            return not self._name_to_type
        if action.id in _FOCUS_ACTION_IDS:
            return isinstance(self.focused, Button)
        return super().accepts_action(action)

    def do_yes(self) -> None:
        """Confirm, or scroll to the first unseen line while some of the text must still be read."""
        if self._has_unseen_text:
            self.app.clear_notifications()
            self._body.move_by(self._body.seen_line_count - self._body.top_line)
        else:
            self.close(True)

    def do_no(self) -> None:
        self.close(False)

    def do_next(self) -> None:
        self.focus_next()

    def do_previous(self) -> None:
        self.focus_previous()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._confirm_button.disabled = event.value.strip().removeprefix("@") != self._name_to_type

    def on_input_submitted(self) -> None:
        if self._confirm_button.disabled:
            self._show_notice(f"Type {self._name_to_type} exactly to confirm")
        else:
            self.close(True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button is self._confirm_button:
            self.do_yes()
        else:
            self.do_no()
