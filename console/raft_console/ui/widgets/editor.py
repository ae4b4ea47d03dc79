"""The multi-line text field. TextArea is slow to load, so import this module lazily."""

from textual.widgets import TextArea


class Editor(TextArea):
    """A borderless TextArea that starts with its cursor at the end of `text`."""

    def __init__(self, text: str = "", *, soft_wrap: bool = True) -> None:
        super().__init__(text, soft_wrap=soft_wrap, compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self.move_cursor(self.document.end)
