"""The dashboard's setup under `demo`. The sandbox is not imported until the panes are drawn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from raft_console.demo.incidents import INCIDENT_TITLES, DemoIncident
from raft_console.dev import fault_presets, sandbox_dashboard
from raft_console.system.paths import AppPaths
from raft_console.ui.actions import Action
from raft_console.ui.extra_actions import (
    ChoiceAction,
    Choices,
    DirectAction,
    ExtraAction,
    FormAction,
    FormField,
    PaneView,
)
from raft_console.ui.setup import Caption, DashboardSetup
lazy from raft_console.demo.controller import DemoController, open_demo
lazy from raft_console.demo.tour import Tour
lazy from raft_console.sample_agent import store_view
lazy from raft_console.session import Session

# Long enough to watch the status dot change, and to kill the agent in the middle of a run.
_DEFAULT_THINK_SECONDS = 1.2
_POST_FIELDS = (
    FormField("target", "#ops"),
    FormField("sender", "mei"),
    FormField("text", "@scout are you there?"),
)


class DemoSetup:
    """Builds `setup`, with which the dashboard runs the demo, or its guided tour if `with_tour`.

    The callbacks are lambdas, because `controller` and `tour` are not set until the sandbox has started.
    """

    controller: DemoController
    tour: Tour

    def __init__(
        self,
        paths: AppPaths,
        rules: str,
        *,
        with_tour: bool = False,
        think_seconds: float = _DEFAULT_THINK_SECONDS,
    ) -> None:
        """`think_seconds` is how long the sample agent pauses before each of its decisions."""
        self._think_seconds = think_seconds
        self._settings = sandbox_dashboard.load_sandbox_settings(paths, rules)
        self._has_tour = with_tour
        self._is_tour_loaded = False
        tour_actions = self._build_tour_actions() if with_tour else []
        self.setup = DashboardSetup(
            paths,
            self._settings,
            self._open_session,
            get_badge=lambda: "DEMO",
            extra_actions=[*tour_actions, *self._build_demo_actions()],
            get_caption=self._get_caption,
            create_agent_view=lambda session: store_view.create_store_view(
                session.paths, session.state, session.clock
            ),
            stop_own_consumer=lambda: self.controller.kill_agent(),
            is_persistent=False,
        )

    @asynccontextmanager
    async def _open_session(self, profile_name: str | None) -> AsyncIterator[Session]:
        async with open_demo(self._settings, self._think_seconds) as controller:
            self.controller = controller
            await controller.start(with_chat=not self._has_tour)
            if self._has_tour:
                self.tour = Tour(controller)
                self._is_tour_loaded = True
            yield controller.session

    def _get_caption(self) -> Caption | None:
        if not self._has_tour:
            return None
        return self.tour.caption if self._is_tour_loaded else Caption("Tour", "loading…")

    def _build_demo_actions(self) -> list[ExtraAction]:
        return [
            DirectAction(
                Action("stage.agent", "A", "Demo: start the sample agent", footer_label="agent"),
                lambda: self.controller.start_agent(),
                get_view=lambda: PaneView("agent"),
            ),
            DirectAction(
                Action("stage.kill", "K", "Demo: kill the sample agent"), lambda: self.controller.kill_agent()
            ),
            FormAction(
                Action("stage.post", "m", "Demo: post as a person", footer_label="post"),
                _POST_FIELDS,
                lambda values: self.controller.post_message(*values),
            ),
            *sandbox_dashboard.build_clock_actions(
                "Demo", lambda seconds: self.controller.advance_clock(seconds), footer_label="+1 min"
            ),
            DirectAction(
                Action("stage.app_event", "", "Demo: send an app event"),
                lambda: self.controller.emit_app_event(),
            ),
            DirectAction(
                Action("stage.backlog", "", "Demo: post a backlog of 60 messages"),
                lambda: self.controller.post_backlog(),
            ),
            DirectAction(
                Action("stage.cast", "", "Demo: silence the colleagues, or let them talk"),
                lambda: self.controller.toggle_chat(),
            ),
            *sandbox_dashboard.build_fault_actions(
                fault_presets.DEMO_FAULTS, lambda preset: self.controller.inject_fault(preset)
            ),
            *map(self._build_incident_action, DemoIncident),
            DirectAction(
                Action("stage.repair", "", "Demo: repair every fault and incident"),
                lambda: self.controller.revert_faults_and_incidents(),
            ),
        ]

    def _build_incident_action(self, incident: DemoIncident) -> ExtraAction:
        return DirectAction(
            Action(f"stage.{incident}", "", f"Incident: {INCIDENT_TITLES[incident]}"),
            lambda: self.controller.simulate_incident(incident),
        )

    def _build_tour_actions(self) -> list[ExtraAction]:
        return [
            DirectAction(
                Action("stage.next", "space", "Tour: go to the next step", footer_label="next step"),
                lambda: self.tour.go_to_step(self.tour.step_number + 1),
                get_view=lambda: self.tour.view,
                get_disabled_reason=lambda: "The tour is over." if self.tour.is_over else "",
            ),
            DirectAction(
                Action(
                    "stage.previous",
                    "backspace",
                    "Tour: go back a step",
                    footer_label="back",
                    is_key_optional=True,
                ),
                lambda: self.tour.go_to_step(self.tour.step_number - 1),
                get_view=lambda: self.tour.view,
                get_disabled_reason=lambda: "There is no earlier step." if self.tour.step_number < 2 else "",
            ),
            ChoiceAction(
                Action("stage.jump", "#", "Tour: jump to a step", footer_label="jump", is_key_optional=True),
                lambda: Choices(self.tour.headings, self.tour.step_number),
                lambda step_number: self.tour.go_to_step(step_number),
                get_view=lambda: self.tour.view,
            ),
        ]
