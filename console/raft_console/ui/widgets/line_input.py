"""The one-row text field of a pane or of the fleet table."""

from collections.abc import Iterable

from textual.widgets import Input


class LineInput(Input):
    """An Input with a label in its top border. Its owner hides it when it is not in use."""

    def __init__(self) -> None:
        super().__init__(select_on_focus=False, classes="entry")
        self.cursor_blink = False

    def open(self, label: str, value: str) -> None:
        """Show and focus the field. Setting the initial `value` posts no `Input.Changed`."""
        with self.prevent(Input.Changed):
            self.value = value
            self.display = True
        self.border_title = label
        self.cursor_position = len(value)
        self.screen.set_focus(self)


def format_filter_label(filter_keys: Iterable[str]) -> str:
    """Return the label of a filter field, which lists the forms of a term."""
    return "filter: words, !word, " + " ".join(f"{key}:" for key in filter_keys)
