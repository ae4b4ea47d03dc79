"""The application. It composes the dashboard, connects it to a session, and binds keys to actions."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import override

from rich.text import Text
from textual import events

from raft_console.errors import ConsoleError
from raft_console.protocol.modes import Mode
from raft_console.system import signals
from raft_console.text import replace_control_characters, sanitize_line
from raft_console.ui import stylesheets
from raft_console.ui.action_dispatcher import ActionDispatcher
from raft_console.ui.base import ACTION_WORKER_GROUP, BaseConsole
from raft_console.ui.commands import AppCommands, format_held_mail_warning
from raft_console.ui.dashboard import Dashboard
from raft_console.ui.input_queue import OrderedInputQueue
from raft_console.ui.screens.dialog import Dialog
from raft_console.ui.setup import DashboardSetup, FleetOpener
lazy from raft_console.session import Session
lazy from raft_console.state.store import StateChange
lazy from raft_console.ui import fleet_view, welcome
lazy from raft_console.ui.session_adapter import SessionHolder, create_backends

_FIRST_DATA_TIMEOUT_SECONDS = 0.1
_TICK_SECONDS = 1
# While an action blocks input, these keys discard the queued ones and end the block.
_INTERRUPT_KEYS = ("escape", "ctrl+c")
_logger = logging.getLogger("raft_console")


class _ErrorToastHandler(logging.Handler):
    """Shows each logged error as a toast, because the dashboard hides anything printed to stderr."""

    def __init__(self, console: BaseConsole) -> None:
        super().__init__(logging.ERROR)
        self._console = console

    @override
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.exc_info:
            _, error, _ = record.exc_info
            message += f" {error!r}"
        self._console.show_notification(message, "error")


class ConsoleApp(BaseConsole):
    """The Textual app. `run` returns "demo" if the user chose the demo on the welcome screen."""

    CSS_PATH = stylesheets.DASHBOARD_STYLESHEETS
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, setup: DashboardSetup) -> None:
        self._session_holder = SessionHolder()
        super().__init__(setup, self._session_holder)
        self.animation_level = "none"
        self.replace_bindings(self.keymap.build_bindings())
        self.input_queue = OrderedInputQueue(self, self._handle_input)
        backends = create_backends(self._session_holder, setup)
        self.dashboard = Dashboard(self, backends)
        commands = AppCommands(self, self.dashboard, backends.commands)
        self.dispatcher = ActionDispatcher(self, self.dashboard, commands)
        # For the command to print after the app has exited.
        self.exit_warning = ""
        self._log_handler = _ErrorToastHandler(self)
        self._announced_verdict = ""
        self._first_data_received = asyncio.Event()
        self._fleet_view: fleet_view.FleetView | None = None
        # Tasks and not workers: Textual does not wait for a cancelled worker, and these must close in order.
        self._session_task: asyncio.Task[None] | None = None
        self._fleet_task: asyncio.Task[None] | None = None

    @property
    def session(self) -> Session | None:
        return self._session_holder.session

    @override
    def get_default_screen(self) -> Dashboard:
        return self.dashboard

    def on_ready(self) -> None:
        """Connect after the first frame, so that the network libraries and the keyring do not delay it."""
        signals.add_stop_handler(self.exit)
        self.set_interval(_TICK_SECONDS, self.dashboard.handle_tick)
        self.run_worker(self.input_queue.run())
        _logger.addHandler(self._log_handler)
        if self.setup.open_fleet and self.setup.should_open_fleet():
            self._fleet_task = asyncio.create_task(self._run_fleet(self.setup.open_fleet))
        else:
            self.connect_profile(None)
        if self.theme_error:
            self.show_notification(self.theme_error, "error")

    async def on_unmount(self) -> None:
        _logger.removeHandler(self._log_handler)
        self.workers.cancel_all()
        await _cancel_and_wait(self._session_task)
        await _cancel_and_wait(self._fleet_task)

    def _exit_with_error(self, error: ConsoleError) -> None:
        self.exit(return_code=error.exit_code, message=Text(sanitize_line(str(error))))

    async def _run_fleet(self, open_fleet: FleetOpener) -> None:
        self._fleet_view = fleet_view.FleetView(self)
        try:
            await self._fleet_view.run(open_fleet)
        except ConsoleError as error:
            self._exit_with_error(error)
        except Exception as error:
            self.report_crash(error)

    @override
    def return_to_fleet(self) -> None:
        if self._fleet_view is None:
            return
        if warning := format_held_mail_warning(self.state):
            self.show_notification(warning, "warning")
        if self._session_task:
            self._session_task.cancel()
        self._fleet_view.show_table()

    @override
    def connect_profile(self, profile: str | None) -> None:
        self._session_task = asyncio.create_task(self._run_session(profile, self._session_task))

    async def _run_session(self, profile: str | None, previous_task: asyncio.Task[None] | None) -> None:
        await _cancel_and_wait(previous_task)
        self._first_data_received.clear()
        self.run_worker(self._batch_first_updates())
        try:
            async with self.setup.connect(profile) as session:
                with self._attach_session(session):
                    await self.setup.run(session)
        except ConsoleError as error:
            self._first_data_received.set()
            self._report_session_error(error)
        except Exception as error:
            self.report_crash(error)

    def _report_session_error(self, error: ConsoleError) -> None:
        if self._fleet_view:
            self._fleet_view.show_table()
            self.show_notification(str(error), "error")
        elif self.setup.log_in is None:
            self._exit_with_error(error)
        else:
            self.run_worker(welcome.show_welcome_screen(self, error))

    async def _batch_first_updates(self) -> None:
        """Suspend repaints until the first data arrives or the timeout expires, to draw it in one frame."""
        if self._first_data_received.is_set():
            return
        with self.batch_update(), suppress(TimeoutError):
            await asyncio.wait_for(self._first_data_received.wait(), _FIRST_DATA_TIMEOUT_SECONDS)
        self.screen.refresh(layout=True)

    @contextmanager
    def _attach_session(self, session: Session) -> Iterator[None]:
        """Show `session` on the dashboard until the block exits."""
        dashboard = self.dashboard
        show_warning = partial(self.show_notification, severity="warning")
        with ExitStack() as cleanup:
            cleanup.callback(self._detach_session)
            cleanup.callback(session.store.state_changes.subscribe(self._handle_state_change))
            cleanup.callback(session.store.warnings.subscribe(show_warning))
            cleanup.callback(session.journal.appended.subscribe(dashboard.handle_feed_append))
            cleanup.callback(session.watcher.tap.appended.subscribe(dashboard.handle_feed_append))
            cleanup.callback(session.journal.opened.subscribe(lambda _: dashboard.reload_panes()))
            self._session_holder.session = session
            self._announced_verdict = ""
            dashboard.reload_panes()
            if session.state.mode is Mode.LOCAL:
                self._first_data_received.set()
            yield

    def _detach_session(self) -> None:
        self.exit_warning = format_held_mail_warning(self.state) if self.setup.is_persistent else ""
        self._session_holder.session = None
        self.workers.cancel_group(self, ACTION_WORKER_GROUP)
        self.dashboard.reload_panes()

    def _handle_state_change(self, change: StateChange) -> None:
        self.dashboard.apply_state_change(change)
        if change.has_changed(lambda state: state.transcript):
            self._first_data_received.set()
        self._announce_verdict()

    def _announce_verdict(self) -> None:
        """Put a new verdict in the terminal's title, and ring the bell if the agent is broken."""
        diagnosis = self.state.diagnosis
        if diagnosis is None or diagnosis.verdict == self._announced_verdict:
            return
        self._announced_verdict = diagnosis.verdict
        prefix = f"▲ {diagnosis.verdict.replace('_', ' ')} · " if diagnosis.is_fault else ""
        self.set_terminal_title(prefix + self.state.agent_label)
        if diagnosis.severity == "broken" and diagnosis.is_fault and self.setup.settings.bell:
            self.bell()

    @override
    async def on_event(self, event: events.Event) -> None:
        """Route keys and pastes from the terminal through `input_queue`."""
        if isinstance(event, events.Paste):
            event.text = replace_control_characters(event.text)
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._queue_input(event)
        # With no screen left, the input arrived while the app was closing.
        elif self.screen_stack or not isinstance(event, events.InputEvent | events.Paste):
            await super().on_event(event)

    def _queue_input(self, event: events.Key | events.Paste) -> None:
        is_interrupt = isinstance(event, events.Key) and event.key in _INTERRUPT_KEYS
        if is_interrupt and self.dispatcher.is_blocking_input:
            self.input_queue.discard_pending()
            self.action_settled.set()
        self.input_queue.put_event(event)

    async def _handle_input(self, event: events.Event) -> None:
        self.key_typed_at = event.time
        is_intercepted = isinstance(self.screen, Dialog) and self.screen.intercept_input(event)
        if not is_intercepted:
            await super().on_event(event)

    @override
    def drop_typed_keys(self) -> None:
        self.input_queue.discard_pending()

    def on_text_selected(self) -> None:
        if text := self.screen.get_selected_text():
            self.copy_text(text, "the selection")

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Enable a key's binding only where its action applies. Otherwise Textual tries the next binding."""
        if action != "perform":
            return True
        (action_id,) = parameters
        return self.dispatcher.is_active(self.keymap.all_actions[str(action_id)])

    async def action_perform(self, action_id: str) -> None:
        """The Textual action behind every binding of `Keymap.build_bindings`."""
        await self.perform_action(action_id)

    @override
    async def perform_action(self, action_id: str) -> None:
        if self.has_notifications and action_id in self.keymap.actions:
            self.clear_notifications()
        await self.dispatcher.perform_action(self.keymap.all_actions[action_id])

    @override
    def get_disabled_reason(self, action_id: str) -> str:
        return self.dispatcher.get_disabled_reason(self.keymap.actions[action_id])


async def _cancel_and_wait(task: asyncio.Task[None] | None) -> None:
    if task is None:
        return
    # A second cancellation would interrupt the cleanup that the first one started.
    if not task.cancelling():
        task.cancel()
    await asyncio.wait([task])
