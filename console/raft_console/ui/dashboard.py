"""The main screen: which panes are visible, where they are, and which has the focus."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import override

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from raft_console.state.agent_state import AgentState
from raft_console.ui import bars, footer, styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.actions import PANES
from raft_console.ui.backends import Backends
from raft_console.ui.base import BaseConsole
from raft_console.ui.feed_pane import FeedPane
from raft_console.ui.pane import Pane
from raft_console.ui.panes.hints import HintsPane
from raft_console.ui.panes.inbox.pane import InboxPane
from raft_console.ui.panes.presence.pane import PresencePane
from raft_console.ui.panes.status.pane import StatusPane
from raft_console.ui.panes.webhook.pane import WebhookPane
from raft_console.ui.styled_text import Block
from raft_console.ui.widgets.bar import Bar
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.state.store import StateChange
lazy from raft_console.ui.panes import agent, dev, wire
lazy from raft_console.ui.widgets import chat_box

# In a smaller terminal, one pane is shown at a time.
_MIN_MULTI_PANE_COLUMNS = 120
_MIN_MULTI_PANE_ROWS = 32
_SIDE_PANES = ("hints", "webhook", "presence", "status")
# These show only their summary until they have the focus.
_COLLAPSIBLE_PANES = ("webhook", "presence", "status")
# A drawer opens under the two columns. It is created and mounted when first shown.
_DRAWER_FACTORIES: frozendict[str, Callable[[Backends], Pane]] = frozendict(
    wire=lambda backends: wire.WirePane(backends.calls),
    agent=lambda backends: agent.AgentPane(backends.agent),
)
_FRAME_SECONDS = 1 / 60


def _select_shared_state(state: AgentState) -> tuple[object, ...]:
    """Return the fields of `state` that every pane and bar depends on."""
    return state.identity, state.mode, state.failures


def _select_bar_state(state: AgentState) -> tuple[object, ...]:
    return state.presence, state.diagnosis, state.fresh_sources


class Dashboard(Screen[None]):
    """Lays out the panes and the bars around them, and forwards changes to them."""

    AUTO_FOCUS = ""

    def __init__(self, console: BaseConsole, backends: Backends) -> None:
        super().__init__()
        self.console = console
        self._backends = backends
        column_panes = (
            HintsPane(backends.hints),
            InboxPane(backends.inbox),
            WebhookPane(backends.webhook),
            PresencePane(),
            StatusPane(backends.status),
        )
        self.panes: dict[str, Pane] = {pane.NAME: pane for pane in column_panes}
        self.current_pane = self.panes["inbox"]
        # Under `dev`, the agent's drawer is open whenever no other is.
        self._default_drawer: Pane | None = None
        if console.setup.chat:
            self._default_drawer = dev.DevPane(backends.calls).add_class("drawer")
            self.panes["agent"] = self._default_drawer
        self._open_drawer: Pane | None = self._default_drawer
        self._chat_box: chat_box.ChatBox | None = None
        self._is_zoomed = False
        self._is_bar_redraw_scheduled = False
        self._side_column = Vertical(*(self.panes[name] for name in _SIDE_PANES), classes="column hints")
        self._inbox_column = Vertical(self.panes["inbox"], classes="column inbox")
        self._columns = Horizontal(self._side_column, self._inbox_column, id="main")
        self._caption = TextView(self._render_caption, "caption")
        self._verdict_line = bars.VerdictLine()
        self._header = Bar(partial(bars.render_header, console), "header")
        self._tabs = Bar(lambda width: bars.render_tabs(self.panes, self.current_pane, width), "tabs")
        self._footer = Bar(
            lambda width: footer.render_footer(console, self.current_pane, self.is_typing, width), "footer"
        )

    @override
    def compose(self) -> ComposeResult:
        self.update_layout()
        yield self._header
        yield self._verdict_line
        yield self._tabs
        yield self._columns
        if self._open_drawer:
            yield self._open_drawer
        yield self._caption
        yield self._footer

    def on_mount(self) -> None:
        # Setting `has_focus` first means that the pane's styles are computed once and not twice.
        self.current_pane.set_reactive(Pane.has_focus, True)
        self.set_focus(self.current_pane)

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        """Skip the slow style refresh. The styles stay current behind a dialog."""
        event.refresh_styles = False

    def on_resize(self) -> None:
        self.update_layout()

    def on_descendant_focus(self) -> None:
        """Set `current_pane` to the focused pane, because a click can move the focus too."""
        focused_panes = (pane for pane in self.panes.values() if pane.has_focus_within)
        self.current_pane = next(focused_panes, self.current_pane)
        self.update_layout()
        self.handle_tick()

    def on_selected(self) -> None:
        self._footer.redraw_if_changed()

    @property
    def is_typing(self) -> bool:
        """Whether a text field has the focus."""
        return self.focused is not None and not isinstance(self.focused, Pane)

    def update_layout(self) -> None:
        """Show or hide each pane. None is ever removed, so drafts and selections survive a resize."""
        width, height = self.app.size
        is_single_pane = self._is_zoomed or width < _MIN_MULTI_PANE_COLUMNS or height < _MIN_MULTI_PANE_ROWS
        self.set_class(is_single_pane, "-single")
        for name, pane in self.panes.items():
            is_current = pane is self.current_pane
            pane.display = is_current if is_single_pane else self._is_open(name)
            pane.set_class(name in _COLLAPSIBLE_PANES and not is_current, "-small")
        self._side_column.set_class(self.current_pane.NAME in _COLLAPSIBLE_PANES, "-wide")
        self._side_column.display = any(self.panes[name].display for name in _SIDE_PANES)
        self._inbox_column.display = self.panes["inbox"].display
        self._columns.display = self._side_column.display or self._inbox_column.display
        self._caption.display = self.console.setup.get_caption() is not None

    def _is_open(self, pane_name: str) -> bool:
        """Return False for a closed drawer, and True for any other pane."""
        if pane_name not in _DRAWER_FACTORIES:
            return True
        return self._open_drawer is not None and pane_name == self._open_drawer.NAME

    async def show_pane(self, name: str, *, close_drawer: bool = False) -> None:
        """Give the pane `name` the focus. `close_drawer` is ignored if that pane is a drawer."""
        if name not in self.panes:
            drawer = _DRAWER_FACTORIES[name](self._backends).add_class("drawer")
            self.panes[name] = drawer
            await self.mount(drawer, before=self._caption)
            drawer.reload_content()
        self.current_pane = self.panes[name]
        if name in _DRAWER_FACTORIES:
            self._open_drawer = self.current_pane
        elif close_drawer:
            self._open_drawer = None
        self.update_layout()
        self.set_focus(self.current_pane)
        self.current_pane.update_content()

    async def cycle_panes(self, step: int) -> None:
        """Move the focus by `step` among the open panes, wrapping around."""
        names = [name for name in PANES if self._is_open(name)]
        index = names.index(self.current_pane.NAME)
        await self.show_pane(names[(index + step) % len(names)])

    async def open_chat(self) -> None:
        if self._chat_box is None:
            assert self.console.setup.chat, "a ChatAction requires DashboardSetup.chat"
            self._chat_box = chat_box.ChatBox(self.console.setup.chat, self._leave_field)
            await self.mount(self._chat_box, before=self._footer)
        self._chat_box.open()

    def toggle_zoom(self) -> None:
        self._is_zoomed = not self._is_zoomed
        self.update_layout()

    def build_handlers(self) -> ActionHandlers:
        return {
            **{f"show.{name}": ActionHandler(partial(self.show_pane, name)) for name in PANES},
            "pane.back": ActionHandler(self._go_back),
            "field.leave": ActionHandler(self._leave_field),
            "field.accept": ActionHandler(self._leave_field),
        }

    def _go_back(self) -> None:
        """Do the first that applies: go back in the pane, unzoom, close the drawer, return to the fleet."""
        if self.current_pane.go_back():
            return
        if self._is_zoomed:
            self.toggle_zoom()
        elif self._open_drawer:
            self._close_drawer()
        else:
            self.console.return_to_fleet()

    def _close_drawer(self) -> None:
        if self.current_pane is self._open_drawer:
            self.current_pane = self.panes["inbox"]
        self._open_drawer = self._default_drawer
        self.update_layout()
        self.set_focus(self.current_pane)

    def _leave_field(self) -> None:
        self.set_focus(self.current_pane)
        self.current_pane.on_field_left()

    def reload_panes(self) -> None:
        """Reload every pane, after the session or its journal has changed."""
        for pane in self.panes.values():
            pane.reload_content()

    def apply_state_change(self, change: StateChange) -> None:
        """Update the panes and bars that show a field which `change` affects."""
        affects_all = change.has_changed(_select_shared_state)
        for pane in self.panes.values():
            if affects_all or change.has_changed(pane.select_state):
                pane.update_content()
        affects_bars = affects_all or change.has_changed(_select_bar_state)
        # Changes come in bursts, so the bars are redrawn once a frame.
        if affects_bars and not self._is_bar_redraw_scheduled:
            self._is_bar_redraw_scheduled = True
            self.set_timer(_FRAME_SECONDS, self.redraw_bars)

    def handle_feed_append(self, feed_name: str) -> None:
        for pane in self.panes.values():
            if isinstance(pane, FeedPane):
                pane.handle_feed_append(feed_name)

    def handle_tick(self) -> None:
        """Redraw whatever depends on the time."""
        for pane in self.panes.values():
            if pane.display:
                pane.handle_tick()
        self.redraw_bars()

    def redraw_bars(self) -> None:
        self._is_bar_redraw_scheduled = False
        for bar in (self._header, self._tabs, self._footer):
            bar.redraw_if_changed()
        self._verdict_line.fit_height()
        self._caption.fit_height()

    def _render_caption(self) -> Iterator[Block]:
        if caption := self.console.setup.get_caption():
            yield styled_text.build_line((caption.heading, "key"), "  ", caption.text)
