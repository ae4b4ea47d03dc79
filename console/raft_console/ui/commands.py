"""The actions of the "app" scope, which belong to no pane."""

from collections.abc import Iterator
from functools import partial

from raft_console.diagnosis.presence import is_kept_online_by_console
from raft_console.errors import RefusedError
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import REPLAY_IS_READ_ONLY, AgentState
from raft_console.ui import bars, preferences, styled_text, themes
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.actions import Action
from raft_console.ui.backends import CommandsBackend
from raft_console.ui.base import BaseConsole
from raft_console.ui.dashboard import Dashboard
from raft_console.ui.styled_text import Block
lazy from raft_console.diagnosis import inbox, verdict
lazy from raft_console.ui import diagnosis_view, dialogs

_TAKE_OVER_CONSEQUENCE = "In Operate you can clear mail, reply and report as the agent. Nothing is sent yet."
_TAKE_OVER_RISKS = (
    "If you pull mail while the agent runs, it can lose mail that it never saw.",
    "Raft hands out an app event only once, so the agent never gets one that you pull.",
)


def format_held_mail_warning(state: AgentState) -> str:
    """Return a warning about mail that Raft will not deliver to the agent, or "" if there is none."""
    if not state.undeliverable_mail:
        return ""
    description = inbox.describe_undeliverable_mail(state.undeliverable_mail)
    return f"{description} It stays held until you acknowledge it."


class AppCommands:
    """Handles mode changes, the diagnosis, preferences, the palette and help."""

    def __init__(self, console: BaseConsole, dashboard: Dashboard, backend: CommandsBackend) -> None:
        self._console = console
        self._dashboard = dashboard
        self._backend = backend

    def build_handlers(self) -> ActionHandlers:
        return {
            "app.next_pane": ActionHandler(partial(self._dashboard.cycle_panes, 1)),
            "app.previous_pane": ActionHandler(partial(self._dashboard.cycle_panes, -1)),
            "app.zoom": ActionHandler(self.do_zoom),
            "app.take_over": ActionHandler(self.do_take_over, self._get_replay_reason),
            "app.local": ActionHandler(self.do_local, self._get_replay_reason),
            "app.diagnose": ActionHandler(self.do_diagnose),
            "app.switch_profile": ActionHandler(self.do_switch_profile, self._get_no_profiles_reason),
            "app.theme": ActionHandler(self.do_theme),
            "app.times": ActionHandler(self.do_times),
            "app.palette": ActionHandler(self.do_palette),
            "app.help": ActionHandler(self.do_help),
            "app.quit": ActionHandler(self.do_quit),
        }

    def _get_replay_reason(self) -> str:
        return REPLAY_IS_READ_ONLY if self._console.state.is_replay else ""

    def _get_no_profiles_reason(self) -> str:
        return "A demo or a replay has no profiles." if self._console.setup.log_in is None else ""

    def do_zoom(self) -> None:
        self._dashboard.toggle_zoom()

    def do_quit(self) -> None:
        self._console.exit()

    async def do_take_over(self) -> None:
        console = self._console
        if console.state.mode is not Mode.OPERATE:
            await self.offer_take_over()
            return
        self._backend.hand_back()
        if warning := format_held_mail_warning(console.state):
            console.show_notification(f"Back in Watch. {warning}", "warning")
        else:
            console.show_notification(
                "Back in Watch. What you pulled and did not acknowledge is still unread."
            )

    async def offer_take_over(self, requested_action: Action | None = None) -> None:
        """Prompt for Operate mode. `requested_action` is named as the reason, and is not performed."""
        console = self._console
        lock_holder = self._backend.get_other_consumer()
        blocks = [
            self._render_consumer_warning(lock_holder),
            *(styled_text.build_marked_field("·", "muted", risk) for risk in _TAKE_OVER_RISKS),
        ]
        reason = f"“{requested_action.title}” needs Operate mode. " if requested_action else ""
        is_confirmed = await dialogs.confirm_action(
            console, "Take over the inbox", reason + _TAKE_OVER_CONSEQUENCE, "Take over", blocks
        )
        if not is_confirmed:
            return
        # `lock_holder` may be stale: the sample agent can have started while the prompt was open.
        if console.setup.stop_own_consumer:
            await console.setup.stop_own_consumer()
        self._backend.take_over()
        if requested_action and requested_action.keys:
            console.show_notification(
                f"Press {console.keymap.get_key(requested_action.id)} again to go ahead."
            )

    def _render_consumer_warning(self, lock_holder: str | None) -> Block:
        """Return the line of the take-over prompt that says whether another process reads the inbox."""
        console = self._console
        if lock_holder and console.setup.stop_own_consumer:
            notice = "The sample agent is reading this inbox, and is stopped first."
            return styled_text.build_marked_field("▲", "warning", notice)
        evidence = [f"{lock_holder} holds it, and must be stopped first"] if lock_holder else []
        evidence += inbox.find_consumer_evidence(console.state, console.now())
        if evidence:
            warning = f"Something else seems to be reading this inbox: {'; '.join(evidence)}."
            return styled_text.build_marked_field("▲", "error", (warning, "error"))
        advice = "Stop the agent first. None was seen reading, but one that polls cannot be seen."
        return styled_text.build_marked_field("·", "muted", advice)

    def do_local(self) -> None:
        previous_mode = self._console.state.mode
        self._backend.hand_back(local=previous_mode is not Mode.LOCAL)
        if previous_mode is not Mode.OPERATE:
            return
        if warning := format_held_mail_warning(self._console.state):
            self._console.show_notification(warning, "warning")

    async def do_diagnose(self) -> None:
        self._backend.refresh_webhook_if_stale()
        title = f"Diagnosis of {self._console.state.agent_label}"
        await dialogs.show_live_details(self._console, title, self._render_diagnosis)

    def _render_diagnosis(self) -> Iterator[Block]:
        console = self._console
        state = console.state
        if stopped_notice := bars.render_stopped_notice(console):
            yield stopped_notice
            yield styled_text.BLANK
            yield styled_text.build_line(("So far Raft shows only this:", "muted"))
        yield from diagnosis_view.render_diagnosis(
            state.diagnosis or verdict.diagnose_agent(state, console.now())
        )
        if is_kept_online_by_console(state, console.now()):
            key = console.keymap.get_key("app.local")
            warning = f"This console's calls keep it Online, alive or not. Press {key} to stop them."
            yield styled_text.BLANK
            yield styled_text.build_line((warning, "warning"))

    async def do_switch_profile(self) -> None:
        console = self._console
        names = console.setup.list_profiles()
        if not names:
            raise RefusedError("There are no saved profiles.", "raft-console login saves one.")
        if name := await dialogs.pick_option(
            console, "Switch profile", names, initial_key=console.state.profile
        ):
            console.connect_profile(name)

    async def do_theme(self) -> None:
        console = self._console
        paths = console.setup.paths
        original_theme = console.compiled_theme

        def preview_theme(name: str) -> None:
            try:
                console.apply_theme(themes.load_theme(paths, name))
            except RefusedError as error:
                console.apply_theme(original_theme)
                console.show_notification(str(error), "error")

        # The current theme comes first.
        names = sorted(themes.find_themes(paths), key=lambda name: name != original_theme.name)
        chosen_name = await dialogs.pick_option(console, "Theme", names, preview_theme)
        console.apply_theme(original_theme)
        if chosen_name:
            console.apply_theme(themes.load_theme(paths, chosen_name))
            preferences.save_preference(paths, "theme", chosen_name, console.setup.settings.theme)

    def do_times(self) -> None:
        console = self._console
        console.time_formatter.cycle_style()
        for pane in self._dashboard.panes.values():
            pane.scroller.redraw()
        time_style = console.time_formatter.style
        console.show_notification(f"Times are {time_style.replace('utc', 'UTC')}.")
        preferences.save_preference(console.setup.paths, "times", time_style, console.setup.settings.times)

    async def do_palette(self) -> None:
        console = self._console
        current_scope = self._dashboard.current_pane.scope
        # The focused pane's actions come first, and navigation comes last.
        actions = sorted(
            console.keymap.actions.values(),
            key=lambda action: (action.scope != current_scope, action.scope in ("pane", "show")),
        )
        options = {
            action.id: dialogs.Option(
                action.title, action.first_key, action.id, console.get_disabled_reason(action.id)
            )
            for action in actions
        }
        if action_id := await dialogs.pick_option(console, "Commands", options):
            console.call_later(console.perform_action, action_id)

    async def do_help(self) -> None:
        pane = self._dashboard.current_pane
        await dialogs.show_help(
            self._console, pane.NAME.title(), pane.HELP_TEXT, pane.scope, ("stage", "app", "pane")
        )
