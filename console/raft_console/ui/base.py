"""The part of the application that panes, widgets and dialogs may use."""

import asyncio
from typing import override

from textual.app import App
from textual.notifications import SeverityLevel

from raft_console.state.agent_state import AgentState
from raft_console.text import sanitize_for_clipboard, sanitize_line
from raft_console.ui import preferences, themes
from raft_console.ui.actions import ACTIONS, DIALOG_ACTIONS
from raft_console.ui.backends import StateSource
from raft_console.ui.keymap import Keymap
from raft_console.ui.setup import DashboardSetup
from raft_console.ui.textual_patches import PatchedApp
from raft_console.ui.themes import CompiledTheme
from raft_console.ui.time_format import TimeFormatter

NOT_CONNECTED = "The console is not connected yet."

_MAX_NOTIFICATION_CHARACTERS = 1000
_INFORMATION_TIMEOUT_SECONDS = 4
_PROBLEM_TIMEOUT_SECONDS = 12

# The workers of this group are cancelled when the session closes.
ACTION_WORKER_GROUP = "actions"


class BaseConsole(PatchedApp[str]):
    """The state, keymap, theme and notifications. `ConsoleApp` implements the abstract methods.

    It is separate from `ConsoleApp` so that a widget can use it without importing every other widget.
    """

    def __init__(self, setup: DashboardSetup, state_source: StateSource) -> None:
        self.setup = setup
        self._state_source = state_source
        extra_actions = [extra_action.action for extra_action in setup.extra_actions]
        self.keymap = Keymap([*ACTIONS, *extra_actions, *DIALOG_ACTIONS], setup.settings.remapped_keys)
        # App.__init__ calls `get_theme_variable_defaults`, so the theme is loaded first.
        theme_names = preferences.get_candidate_values(setup.paths, "theme", setup.settings.theme)
        self.compiled_theme, self.theme_error = themes.load_first_valid_theme(setup.paths, theme_names)
        super().__init__()
        self.register_theme(self.compiled_theme.theme)
        self.set_reactive(App.theme, self.compiled_theme.name)
        self.stylesheet.set_variables(self.get_css_variables())
        time_style, _ = preferences.get_candidate_values(setup.paths, "times", setup.settings.times)
        self.time_formatter = TimeFormatter(time_style, self.now)
        # Set once an action has finished or opened its dialog, so that the next key can be handled.
        self.action_settled = asyncio.Event()
        # The `time` of the key event that is being handled.
        self.key_typed_at = 0.0

    @property
    def is_connected(self) -> bool:
        return self._state_source.is_connected

    @property
    def state(self) -> AgentState:
        return self._state_source.state

    def now(self) -> float:
        return self._state_source.now()

    @override
    def get_theme_variable_defaults(self) -> dict[str, str]:
        return self.compiled_theme.theme.variables

    def apply_theme(self, compiled_theme: CompiledTheme) -> None:
        self.compiled_theme = compiled_theme
        self.register_theme(compiled_theme.theme)
        self.theme = compiled_theme.name
        # A theme that was reloaded from its file has new colours under the same name.
        self.mutate_reactive(App.theme)

    def show_notification(self, message: str, severity: SeverityLevel = "information") -> None:
        """Show `message` as plain text in a toast, which replaces any other."""
        self.clear_notifications()
        timeout = _INFORMATION_TIMEOUT_SECONDS if severity == "information" else _PROBLEM_TIMEOUT_SECONDS
        text = sanitize_line(message[:_MAX_NOTIFICATION_CHARACTERS])
        self.notify(text, severity=severity, markup=False, timeout=timeout)

    def copy_text(self, text: str, description: str) -> None:
        """Copy `text` with OSC 52, which works over SSH, and show "Copied <description>."."""
        self.copy_to_clipboard(sanitize_for_clipboard(text))
        self.show_notification(f"Copied {description}.")

    def drop_typed_keys(self) -> None:
        """Discard the keys that have been typed and not yet handled."""
        raise NotImplementedError

    def connect_profile(self, profile: str | None) -> None:
        """Close any open session, and connect to `profile`, or to the default credential if it is None."""
        raise NotImplementedError

    def return_to_fleet(self) -> None:
        """Show the fleet table again. Does nothing unless the dashboard was opened from it."""
        raise NotImplementedError

    async def perform_action(self, action_id: str) -> None:
        raise NotImplementedError

    def get_disabled_reason(self, action_id: str) -> str:
        """Return why the dashboard action `action_id` is disabled, or "" if it is enabled."""
        raise NotImplementedError
