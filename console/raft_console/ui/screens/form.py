"""The dialog with a few one-row text fields."""

from collections.abc import Callable, Iterator, Sequence
from typing import override

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Label

from raft_console.errors import ConsoleError
from raft_console.text import sanitize_line
from raft_console.ui import styled_text
from raft_console.ui.extra_actions import FormField
from raft_console.ui.screens.dialog import Dialog
from raft_console.ui.styled_text import Block
from raft_console.ui.widgets.text_view import TextView

# Takes the values in the order of the fields. Returns an error message or "", or raises ConsoleError.
type FormValidator = Callable[[Sequence[str]], str]

_MASKED_LABELS = ("secret", "token")


class FormDialog(Dialog[list[str]]):
    """Validates its values on each keystroke, and cannot be submitted while they are invalid."""

    KEYS_HINT = "tab next field · enter go on · {dialog.close} cancel"
    AUTO_FOCUS = "Input"

    def __init__(
        self, title: str, fields: Sequence[FormField], note: str, validate_values: FormValidator | None
    ) -> None:
        super().__init__(title)
        self._input_by_label = {
            label: Input(sanitize_line(initial_value), password=label in _MASKED_LABELS, compact=True)
            for label, initial_value in fields
        }
        self._note = note
        self._validate_values = validate_values
        self._initial_values = self._get_values()
        # No error is shown until a value has changed or the form has been submitted.
        self._shows_errors = False
        self._messages_view = TextView(self._render_messages, "remarks")

    @override
    def compose_contents(self) -> ComposeResult:
        for label, text_input in self._input_by_label.items():
            yield Horizontal(Label(label), text_input, classes="field")
        yield self._messages_view

    def _get_values(self) -> list[str]:
        return [text_input.value for text_input in self._input_by_label.values()]

    def _get_error_message(self) -> str:
        if self._validate_values is None:
            return ""
        try:
            return self._validate_values(self._get_values())
        except ConsoleError as error:
            return str(error)

    def _render_messages(self) -> Iterator[Block]:
        if self._note:
            yield styled_text.build_line((self._note, "muted"))
        if not self._shows_errors:
            return
        if error_message := self._get_error_message():
            yield styled_text.build_marked_field("✗", "error", (error_message, "error"))

    def on_input_changed(self) -> None:
        if self._get_values() != self._initial_values:
            self._shows_errors = True
        self._messages_view.fit_height()

    def on_input_submitted(self) -> None:
        if self._get_error_message():
            self._shows_errors = True
            self._messages_view.fit_height()
            self.focus_next()
        else:
            self.close(self._get_values())
