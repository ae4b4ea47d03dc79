"""Runs the actions of `DashboardSetup.extra_actions`."""

from collections.abc import Sequence
from functools import partial

from raft_console.errors import RefusedError
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.base import BaseConsole
from raft_console.ui.dashboard import Dashboard
from raft_console.ui.extra_actions import (
    ChatAction,
    ChoiceAction,
    DirectAction,
    ExtraAction,
    FormAction,
    FormField,
    PaneView,
)
from raft_console.ui.pane import Pane
lazy from raft_console.ui import dialogs


class ExtraActionRunner:
    """Collects an extra action's input, runs it, and shows its result."""

    def __init__(self, console: BaseConsole, dashboard: Dashboard) -> None:
        self._console = console
        self._dashboard = dashboard
        # The pane that has the filter of the last `PaneView`. The next view clears that filter.
        self._filtered_pane: Pane | None = None
        self.handlers: ActionHandlers = {
            extra_action.action.id: ActionHandler(
                partial(self._run_action, extra_action), extra_action.get_disabled_reason
            )
            for extra_action in console.setup.extra_actions
        }

    async def _run_action(self, extra_action: ExtraAction) -> None:
        match extra_action:
            case ChatAction():
                await self._dashboard.open_chat()
                return
            case DirectAction():
                message = await extra_action.run()
            case FormAction():
                message = await self._run_with_form(extra_action)
            case ChoiceAction():
                number = await self._pick_number(extra_action)
                if number is None:
                    return
                message = await extra_action.run(number)
        if view := extra_action.get_view():
            await self._show_view(view)
        self._dashboard.update_layout()
        self._dashboard.handle_tick()
        if message:
            self._console.show_notification(message)

    async def _run_with_form(self, form_action: FormAction) -> str | None:
        title = form_action.action.title
        fields: Sequence[FormField] = form_action.fields
        error_message = ""
        while values := await dialogs.prompt_fields(self._console, title, fields, error_message):
            try:
                return await form_action.run(values)
            except RefusedError as error:
                fields = [FormField(field.label, value) for field, value in zip(fields, values, strict=True)]
                error_message = str(error)
        return None

    async def _pick_number(self, choice_action: ChoiceAction) -> int | None:
        choices = choice_action.get_choices()
        options = {
            str(number): dialogs.Option(f"{number:>2} {label}")
            for number, label in enumerate(choices.labels, 1)
        }
        key = await dialogs.pick_option(
            self._console, choice_action.action.title, options, initial_key=str(choices.selected_number)
        )
        return int(key) if key else None

    async def _show_view(self, view: PaneView) -> None:
        await self._dashboard.show_pane(view.pane, close_drawer=True)
        pane = self._dashboard.current_pane
        pane.reset_view()
        if self._filtered_pane:
            self._filtered_pane.set_filter("")
        self._filtered_pane = None
        if view.filter_text:
            self._filtered_pane = pane
            pane.set_filter(view.filter_text)
