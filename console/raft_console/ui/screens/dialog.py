"""The base class of all dialogs."""

from typing import ClassVar, cast, override

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from raft_console.text import sanitize_line
from raft_console.ui import stylesheets
from raft_console.ui.action_handlers import (
    ActionHandler,
    ActionHandlers,
    Scrollable,
    build_navigation_handlers,
)
from raft_console.ui.actions import Action
from raft_console.ui.base import BaseConsole


class Dialog[ResultT](ModalScreen[ResultT | None]):
    """A titled box over the dimmed dashboard. Esc closes it with the result None."""

    # The scope of its own actions. Those of the "dialog" scope apply too.
    SCOPE: ClassVar[str] = ""
    # The text of its bottom border. Each {action id} is replaced by that action's key.
    KEYS_HINT: ClassVar[str]
    AUTO_FOCUS = ""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._box_title = title
        self._has_result = False
        # CSS_PATH would make Textual restyle the whole dashboard.
        for path in stylesheets.DIALOG_STYLESHEETS:
            if not self.app.stylesheet.has_source(str(path)):
                self.app.stylesheet.read(path)

    @property
    def console(self) -> BaseConsole:
        return cast(BaseConsole, self.app)

    @property
    def scroller(self) -> Scrollable | None:
        """The view that the navigation keys move, if there is one."""
        return None

    def get_keys_hint(self) -> str:
        return self.KEYS_HINT

    def compose_contents(self) -> ComposeResult:
        """Yield the widgets inside the box."""
        raise NotImplementedError

    @override
    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as box:
            box.border_title = Content(sanitize_line(self._box_title))
            box.border_subtitle = Content(self.console.keymap.substitute_keys(self.get_keys_hint()))
            yield from self.compose_contents()

    def on_screen_resume(self) -> None:
        self.call_later(self.console.action_settled.set)

    def close(self, result: ResultT | None) -> None:
        """Dismiss the dialog. Only the first `result` counts, however fast the keys come."""
        if not self._has_result:
            self._has_result = True
            self.dismiss(result)

    def build_handlers(self) -> ActionHandlers:
        """Return this dialog's handlers. A subclass adds those of its `SCOPE`."""
        handlers = {"dialog.close": ActionHandler(self.do_close)}
        if self.scroller is not None:
            handlers |= build_navigation_handlers("dialog", self.scroller)
        return handlers

    def accepts_action(self, action: Action) -> bool:
        """Return whether the key of `action` should perform it now."""
        return action.id in self.build_handlers()

    def intercept_input(self, event: events.Event) -> bool:
        """Return True to keep a key or paste `event` from the bindings and the focused widget."""
        return False

    def do_close(self) -> None:
        self.close(None)
