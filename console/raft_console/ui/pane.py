"""The base class of all panes."""

import asyncio
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple, cast

from rich.cells import cell_len
from rich.text import Text
from textual.content import Content
from textual.widget import Widget
lazy from textual.widgets import Input

from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.text import sanitize_line
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers, build_navigation_handlers
from raft_console.ui.actions import PANES
from raft_console.ui.base import BaseConsole
from raft_console.ui.styled_text import StyledString
from raft_console.ui.widgets.line_view import LineView
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui.widgets import line_input

# The cells of the top border that its corners and the spaces around the title and the badge take.
_TOP_BORDER_OVERHEAD_CELLS = 8


class _BorderInputs(NamedTuple):
    """Everything that a pane's border labels depend on."""

    badge: StyledString
    footnote: str
    width: int
    has_focus: bool


class Pane(Widget, can_focus=True):
    """A focusable panel with a titled border, the navigation keys and an optional filter.

    Three methods refresh it, and each calls the next: `reload_content`, `update_content` and `handle_tick`.
    """

    ALLOW_SELECT = False
    # One of `actions.PANES`.
    NAME: ClassVar[str]
    # Explains this pane's part of the protocol.
    HELP_TEXT: ClassVar[str]
    # The keys that its filter accepts in `key:value`. A pane with none has no filter.
    FILTER_KEYS: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        super().__init__(id=self.NAME, classes="pane")
        self.filter_text = ""
        self.summary_view = TextView(self._render_unwrapped_summary, "summary")
        self._line_input: line_input.LineInput | None = None
        self._on_line_changed: Callable[[str], None] | None = None
        self._drawn_border: _BorderInputs | None = None

    @property
    def console(self) -> BaseConsole:
        return cast(BaseConsole, self.app)

    @property
    def state(self) -> AgentState:
        return self.console.state

    @property
    def scope(self) -> str:
        """The scope of the actions whose keys are active while this pane has the focus."""
        return self.NAME

    @property
    def scroller(self) -> LineView:
        """The view that the navigation keys move."""
        raise NotImplementedError

    def select_state(self, state: AgentState) -> tuple[object, ...]:
        """Return the fields of `state` that this pane shows. A change in one calls `update_content`."""
        return ()

    def build_handlers(self) -> ActionHandlers:
        """Return this pane's handlers. A subclass adds "pane.open", "pane.copy" and those of its scopes."""
        return {
            **build_navigation_handlers("pane", self.scroller),
            "pane.filter": ActionHandler(self.do_filter, self._get_filter_disabled_reason),
        }

    def get_badge(self) -> StyledString:
        """Return a short status for the top border and the tab."""
        return "", "muted"

    def get_tab_count(self) -> str:
        """Return the count for this pane's tab. By default it is the number that starts the badge."""
        badge_text, _ = self.get_badge()
        first_word, _, _ = badge_text.partition(" ")
        return first_word if first_word.isdigit() and int(first_word) else ""

    def get_footnote(self) -> str:
        """Return the text for the bottom border."""
        return ""

    def build_summary(self) -> Iterable[Text]:
        """Return the one or two lines that the pane shows while it is collapsed."""
        return ()

    def _render_unwrapped_summary(self) -> list[Text]:
        return [styled_text.disable_wrapping(line.copy()) for line in self.build_summary()]

    def build_placeholder(self, source: DataSource) -> Text:
        """Return the summary line for when there is no data from `source`."""
        if self.state.get_failure(source):
            return styled_text.build_line(("✗ could not be read", "error"))
        if self.state.mode is Mode.LOCAL:
            return styled_text.build_line(("not read in Local mode", "muted"))
        return styled_text.LOADING

    def reset_view(self) -> None:
        """Return to the view that the pane starts with."""

    def reload_content(self) -> None:
        """Refresh after the session, its journal or the filter has changed."""
        self.update_content()

    def update_content(self) -> None:
        """Refresh after a change in the state, the selection or the size."""
        self.handle_tick()

    def handle_tick(self) -> None:
        """Refresh what depends on the time. Called once a second while the pane is visible."""
        self.draw_borders()
        if self.has_class("-small"):
            self.summary_view.fit_height()

    async def wait_until_painted(self) -> None:
        """Wait until pending changes are on screen."""
        painted = asyncio.Event()
        if self.call_after_refresh(painted.set):
            await painted.wait()

    def draw_borders(self) -> None:
        filter_label = f"/ {self.filter_text}" if self.filter_text else ""
        footnote = " · ".join(part for part in (filter_label, self.get_footnote()) if part)
        border = _BorderInputs(self.get_badge(), footnote, self.outer_size.width, self.has_focus_within)
        if border == self._drawn_border:
            return
        self._drawn_border = border
        self.border_title = self._build_border_title(border)
        self.border_subtitle = Content(sanitize_line(footnote)) if footnote else None

    def _build_border_title(self, border: _BorderInputs) -> Content:
        """Return the title and the badge as one label, joined by a line that imitates the border."""
        title = f"{PANES.index(self.NAME) + 1} {self.NAME.title()}"
        badge_text, style_name = border.badge
        if not badge_text:
            return Content.assemble((title, "bold"))
        rule = "─" * max(border.width - _TOP_BORDER_OVERHEAD_CELLS - cell_len(title + badge_text), 1)
        rule_color = "$raft-accent" if border.has_focus else "$raft-border"
        return Content.assemble(
            (title, "bold"), (f" {rule} ", rule_color), (sanitize_line(badge_text), f"$raft-{style_name}")
        )

    def on_mount(self) -> None:
        self.draw_borders()

    def on_resize(self) -> None:
        self.update_content()

    def on_focus(self) -> None:
        self._redraw_focus()

    def on_blur(self) -> None:
        self._redraw_focus()

    def _redraw_focus(self) -> None:
        self.draw_borders()
        self.scroller.redraw()

    def on_selected(self) -> None:
        self.update_content()

    def on_opened(self) -> None:
        self.app.call_later(self.console.perform_action, "pane.open")

    async def open_line_input(self, label: str, value: str, on_changed: Callable[[str], None]) -> None:
        """Open the pane's one-row text field. `on_changed` gets each new value. Enter or Esc closes it."""
        self._on_line_changed = on_changed
        if self._line_input is None:
            self._line_input = line_input.LineInput()
            await self.mount(self._line_input)
        self._line_input.open(label, sanitize_line(value))

    def on_field_left(self) -> None:
        """Called after the focus has left one of the pane's text fields."""

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._on_line_changed:
            self._on_line_changed(event.value)

    def on_input_blurred(self, event: Input.Blurred) -> None:
        # The field is also blurred when the terminal loses the focus, and then it stays open.
        event.input.display = event.input is self.screen.focused
        self.update_content()

    def _get_filter_disabled_reason(self) -> str:
        return "" if self.FILTER_KEYS else "This pane has no list to filter."

    async def do_filter(self) -> None:
        label = line_input.format_filter_label(self.FILTER_KEYS)
        await self.open_line_input(label, self.filter_text, self.set_filter)

    def set_filter(self, text: str) -> None:
        self.filter_text = text.strip()
        self.reload_content()

    def go_back(self) -> bool:
        """Undo one step inside the pane, and return whether there was one."""
        if not self.filter_text:
            return False
        self.set_filter("")
        return True
