"""The tour's current step, and navigation between steps."""

from raft_console.demo.controller import DemoController
from raft_console.demo.tour_actions import TourActions
from raft_console.demo.tour_steps import TourStep, build_steps
from raft_console.ui.extra_actions import PaneView
from raft_console.ui.setup import Caption

_FOOTER_ACTION_IDS = ("stage.next", "stage.previous", "stage.jump")


class Tour:
    """Runs the steps of the tour in any order, and provides the caption and the pane of the current one."""

    def __init__(self, controller: DemoController) -> None:
        self._controller = controller
        self._actions = TourActions(controller)
        self._steps = build_steps(self._actions)
        # Steps are numbered from 1. 0 is the introduction, and one past the last step is the end.
        self.step_number = 0

    @property
    def headings(self) -> list[str]:
        return [step.heading for step in self._steps]

    @property
    def is_over(self) -> bool:
        return self.step_number > len(self._steps)

    @property
    def caption(self) -> Caption | None:
        if self.step_number == 0:
            introduction = "Each step really happens, on a local Raft. Space begins."
            return Caption("A tour of Raft", introduction, _FOOTER_ACTION_IDS)
        if self.is_over:
            return None
        step = self._get_step(self.step_number)
        return Caption(
            f"{self.step_number}/{len(self._steps)} {step.heading}.", step.text, _FOOTER_ACTION_IDS
        )

    @property
    def view(self) -> PaneView:
        return PaneView("inbox") if self.is_over else self._get_step(self.step_number).view

    async def go_to_step(self, target_number: int) -> str | None:
        """Run step `target_number`, after the steps that it depends on. Return a notification, if any."""
        if target_number > len(self._steps):
            self.step_number = target_number
            self._controller.chat.is_posting = True
            await self._controller.start_agent()
            return "That was the tour. The demo goes on, with faults and incidents among its commands."
        self._controller.chat.is_posting = False
        first_number = self._find_first_step_to_run(target_number)
        if not self._get_step(first_number).depends_on_previous:
            await self._actions.reset_sandbox(is_out_of_order=target_number != self.step_number + 1)
        for number in range(first_number, target_number + 1):
            self.step_number = number
            if action := self._get_step(number).action:
                await action()
        self._controller.session.watcher.request_refresh()
        return None

    def _get_step(self, number: int) -> TourStep:
        return self._steps[number - 1]

    def _find_first_step_to_run(self, target_number: int) -> int:
        """Follow the dependencies of `target_number` back to an independent step, or to the next step."""
        number = target_number
        while self._get_step(number).depends_on_previous and number != self.step_number + 1:
            number -= 1
        return number
