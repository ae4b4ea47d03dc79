"""The dashboard's setup under `dev`. The sandbox is not imported until the panes are drawn."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from raft_console.dev import fault_presets, sandbox_dashboard
from raft_console.errors import RefusedError
from raft_console.system.paths import AppPaths
from raft_console.ui.actions import Action
from raft_console.ui.extra_actions import ChatAction, DirectAction, ExtraAction, FormAction, FormField
from raft_console.ui.setup import DashboardSetup
lazy from raft_console.dev.environment import DevEnvironment, open_environment
lazy from raft_console.session import Session


class DevSetup:
    """Builds `setup`, with which the dashboard runs `command` on a sandbox. It implements `AgentChat`."""

    syntax_help = "a DM, or:  #ops @scout text   /thread text   /task text   /app summary"

    def __init__(
        self, paths: AppPaths, command: Sequence[str], rules: str, *, should_reload: bool = False
    ) -> None:
        self._command = command
        self._settings = sandbox_dashboard.load_sandbox_settings(paths, rules)
        self._environment: DevEnvironment | None = None
        self.setup = DashboardSetup(
            paths,
            self._settings,
            self._open_session,
            run=lambda _: self.environment.run(should_reload=should_reload),
            get_badge=lambda: "DEV",
            extra_actions=self._build_actions(),
            chat=self,
            is_persistent=False,
        )

    @property
    def environment(self) -> DevEnvironment:
        if self._environment is None:
            raise RefusedError("The sandbox has not started yet.")
        return self._environment

    def post_message(self, line: str) -> None:
        self.environment.post_message(line)

    def get_process_state(self) -> tuple[str, str]:
        return self._environment.process.state if self._environment else ("starting", "muted")

    @asynccontextmanager
    async def _open_session(self, profile_name: str | None) -> AsyncIterator[Session]:
        async with open_environment(self._command, self._settings) as environment:
            self._environment = environment
            yield environment.session

    def _build_actions(self) -> list[ExtraAction]:
        """Each callback is a lambda, because `environment` does not exist until the sandbox has started."""
        return [
            ChatAction(Action("stage.post", "m", "Dev: write to your agent", footer_label="message")),
            DirectAction(
                Action("stage.agent", "A", "Dev: restart your agent", footer_label="restart"),
                lambda: self.environment.restart_agent(),
            ),
            DirectAction(
                Action("stage.kill", "K", "Dev: kill your agent"), lambda: self.environment.kill_agent()
            ),
            FormAction(
                Action("stage.save", "S", "Dev: save what you did as a scenario", footer_label="save"),
                [FormField("name", "my-scenario"), FormField("file", "scenario.toml")],
                lambda values: self.environment.save_scenario(*values),
            ),
            *sandbox_dashboard.build_clock_actions(
                "Dev", lambda seconds: self.environment.advance_clock(seconds)
            ),
            *sandbox_dashboard.build_fault_actions(
                fault_presets.DEV_FAULTS, lambda preset: self.environment.inject_fault(preset)
            ),
        ]
