"""Finds the handler of an action, checks its requirements, and runs it in a worker."""

import asyncio

from raft_console.errors import ConsoleError, RefusedError
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import REPLAY_IS_READ_ONLY
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.actions import GLOBAL_SCOPES, Action, Requirement
from raft_console.ui.base import ACTION_WORKER_GROUP, NOT_CONNECTED, BaseConsole
from raft_console.ui.commands import AppCommands
from raft_console.ui.dashboard import Dashboard
from raft_console.ui.extra_action_runner import ExtraActionRunner
from raft_console.ui.screens.dialog import Dialog

# The pane that handles each scope whose name is not a pane's name.
_PANE_NAME_BY_SCOPE = frozendict(whatif="presence", reply="inbox")
# How long the next key waits for an action to finish or open its dialog, so that the dialog gets it.
_TYPE_AHEAD_SECONDS = 0.3


class ActionDispatcher:
    """The single route from a key, a click or the palette to an action's handler."""

    def __init__(self, console: BaseConsole, dashboard: Dashboard, commands: AppCommands) -> None:
        self._console = console
        self._dashboard = dashboard
        self.commands = commands
        self._extra_action_runner = ExtraActionRunner(console, dashboard)
        self.running_action_ids: set[str] = set()
        # True while an action with `blocks_input` has run for longer than `_TYPE_AHEAD_SECONDS`.
        self.is_blocking_input = False

    def is_active(self, action: Action) -> bool:
        """Return whether the key of `action` should perform it now, given the screen and the focus."""
        screen = self._console.screen
        if isinstance(screen, Dialog):
            return not self._is_dashboard_action(action) and screen.accepts_action(action)
        pane = self._dashboard.current_pane
        if not self._dashboard.is_typing:
            return action.scope in (pane.scope, *GLOBAL_SCOPES)
        if action.id == "field.accept":
            return screen.focused is not None and screen.focused.has_class("entry")
        return action.id == "field.leave" or action.scope == pane.scope == "reply"

    def _is_dashboard_action(self, action: Action) -> bool:
        return action.id in self._console.keymap.actions

    def find_handler(self, action: Action) -> ActionHandler | None:
        """Return None if the action's owner does not exist now: an unopened drawer or a closed dialog."""
        return self._build_owner_handlers(action).get(action.id)

    def _build_owner_handlers(self, action: Action) -> ActionHandlers:
        if action.scope in ("show", "field") or action.id == "pane.back":
            return self._dashboard.build_handlers()
        if action.scope == "app":
            return self.commands.build_handlers()
        if action.scope == "stage":
            return self._extra_action_runner.handlers
        if action.scope == "pane":
            return self._dashboard.current_pane.build_handlers()
        if pane := self._dashboard.panes.get(_get_pane_name(action)):
            return pane.build_handlers()
        screen = self._console.screen
        return screen.build_handlers() if isinstance(screen, Dialog) else {}

    def get_disabled_reason(self, action: Action) -> str:
        """Return why `action` is disabled, or "".

        An action that needs Operate mode is enabled in Watch mode, where its key offers the take-over.
        """
        console = self._console
        if action.requirement is not Requirement.NOTHING and not console.is_connected:
            return NOT_CONNECTED
        if action.requirement in (Requirement.CALLS, Requirement.OPERATE):
            if console.state.is_replay:
                return REPLAY_IS_READ_ONLY
            if console.state.mode is Mode.LOCAL:
                return f"Local mode makes no calls. {console.keymap.get_key('app.local')} resumes them."
            if self._needs_take_over(action):
                return ""
        handler = self.find_handler(action)
        return handler.get_disabled_reason() if handler else ""

    def _needs_take_over(self, action: Action) -> bool:
        return action.requirement is Requirement.OPERATE and self._console.state.mode is not Mode.OPERATE

    async def perform_action(self, action: Action) -> None:
        """Start `action`, and return when the next key may be handled."""
        console = self._console
        if action.id in self.running_action_ids:
            console.show_notification(f"“{action.title}” is still under way.", "warning")
            return
        self.running_action_ids.add(action.id)
        console.action_settled.clear()
        console.run_worker(self._run_and_report(action), group=ACTION_WORKER_GROUP)
        timer = asyncio.get_running_loop().call_later(_TYPE_AHEAD_SECONDS, self._handle_slow_action, action)
        await console.action_settled.wait()
        timer.cancel()
        self.is_blocking_input = False

    def _handle_slow_action(self, action: Action) -> None:
        self.is_blocking_input = action.blocks_input
        if not action.blocks_input:
            self._console.action_settled.set()

    async def _run_and_report(self, action: Action) -> None:
        """Run `action`, show any expected error as a toast, and redraw."""
        console = self._console
        try:
            await self._run_action(action)
        except RefusedError as error:
            console.show_notification(str(error), "warning")
        except ConsoleError as error:
            console.show_notification(str(error), "error")
        except OSError as error:
            console.show_notification(f"{error.strerror}: {error.filename}", "error")
        finally:
            self.running_action_ids.discard(action.id)
            console.action_settled.set()
        if console.is_running:
            self._dashboard.current_pane.update_content()
            self._dashboard.redraw_bars()

    async def _run_action(self, action: Action) -> None:
        # The palette can choose an action of a pane that does not have the focus.
        active_scopes = (*GLOBAL_SCOPES, self._dashboard.current_pane.scope)
        if self._is_dashboard_action(action) and action.scope not in active_scopes:
            await self._dashboard.show_pane(_get_pane_name(action))
        if reason := self.get_disabled_reason(action):
            raise RefusedError(reason)
        if self._needs_take_over(action):
            await self.commands.offer_take_over(action)
        elif handler := self.find_handler(action):
            awaitable = handler.run()
            if awaitable is not None:
                await awaitable


def _get_pane_name(action: Action) -> str:
    return _PANE_NAME_BY_SCOPE.get(action.scope, action.scope)
