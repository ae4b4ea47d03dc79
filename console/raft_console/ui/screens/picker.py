"""The dialog for choosing one item of a list: a command, a theme, a profile or a preset."""

from collections.abc import Callable, Iterator, Mapping
from typing import override

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Input

from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.screens.dialog import Dialog
from raft_console.ui.screens.option_list import Option, PickerList
from raft_console.ui.widgets.text_view import TextView

_MAX_LIST_ROWS = 16
# The rows of the terminal that the box and its other widgets need.
_RESERVED_ROWS = 10


class PickerDialog(Dialog[str]):
    """A list under a search field, or under `note` if there is one. Its result is a key of `options`."""

    SCOPE = "picker"
    KEYS_HINT = "↑ ↓ choose · {picker.choose} go on · {dialog.close} close"
    AUTO_FOCUS = "Input"

    def __init__(
        self,
        title: str,
        options: Mapping[str, Option],
        on_highlight: Callable[[str], None] | None,
        note: str,
        initial_key: str,
    ) -> None:
        super().__init__(title)
        self._option_by_key = options
        self._notify_highlight = on_highlight
        self._note = note
        self._search_text = ""
        # The keys of the listed options, in the order of the list.
        self.matching_keys = list(options)
        self._initial_index = self.matching_keys.index(initial_key) if initial_key in options else 0
        self._option_list = PickerList()
        self._option_list.show_options(list(options.values()), self._initial_index)
        self._details_view = TextView(self._render_details, "about")
        self._notified_key = self._selected_key

    @property
    @override
    def scroller(self) -> PickerList:
        return self._option_list

    @property
    def _selected_key(self) -> str | None:
        index = self._option_list.highlighted
        return None if index is None else self.matching_keys[index]

    @override
    def compose_contents(self) -> ComposeResult:
        if self._note:
            yield TextView(lambda: [*styled_text.build_paragraph(self._note), styled_text.BLANK], "body")
        else:
            yield Input(placeholder="find…", compact=True, classes="find")
        # The height is fixed, so that the box does not move while the list is filtered.
        max_height = min(self.app.size.height - _RESERVED_ROWS, _MAX_LIST_ROWS)
        self._option_list.styles.height = max(min(len(self._option_by_key), max_height), 1)
        yield self._option_list
        if any(option.action_id for option in self._option_by_key.values()):
            yield self._details_view

    def _render_details(self) -> Iterator[Text]:
        if self._selected_key is not None:
            option = self._option_by_key[self._selected_key]
            parts = [(option.action_id, "muted"), (option.disabled_reason, "warning")]
            yield styled_text.join_parts(parts, "  ")

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value == self._search_text:
            return
        self._search_text = event.value
        terms = event.value.casefold().split()
        self.matching_keys = _search_options(self._option_by_key, terms)
        options = [self._option_by_key[key] for key in self.matching_keys]
        self._option_list.show_options(options, 0 if terms else self._initial_index)
        self._details_view.redraw()

    def on_option_list_option_highlighted(self) -> None:
        self._details_view.redraw()
        key = self._selected_key
        if self._notify_highlight and key is not None and key != self._notified_key:
            self._notified_key = key
            self._notify_highlight(key)

    def on_option_list_option_selected(self) -> None:
        self.do_choose()

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "picker.choose": ActionHandler(self.do_choose),
            "picker.dismiss": ActionHandler(self.do_close),
        }

    def do_choose(self) -> None:
        if self._selected_key is not None:
            self.close(self._selected_key)


def _search_options(options: Mapping[str, Option], terms: list[str]) -> list[str]:
    """Return the keys of the options that contain every term. Labels that start with them come first."""
    keys = [
        key
        for key, option in options.items()
        if all(term in f"{option.label} {key}".casefold() for term in terms)
    ]
    prefix = " ".join(terms)
    return sorted(keys, key=lambda key: not options[key].label.strip().casefold().startswith(prefix))
