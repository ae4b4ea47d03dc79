"""The what-if view, in which each key runs one step of the presence simulator. It sends nothing."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from raft_console.protocol.rules import PUBLISHED, SOURCE, Rules
from raft_console.protocol.simulator import MAX_RUN_SECONDS, Simulator, Step
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.styled_text import Block
lazy from raft_console.ui.panes.presence import gauges
lazy from raft_console.ui.panes.presence.gauges import StateChange


class _SampleReport(NamedTuple):
    """The content of a simulated status report."""

    status: str
    detail: str | None = None


class _SampleHook(NamedTuple):
    """The content of a simulated hook event."""

    event_name: str
    tool_name: str | None = None


_SAMPLE_REPORTS = (
    _SampleReport("working", "Reading logs"),
    _SampleReport("thinking"),
    _SampleReport("error", "Disk full"),
    _SampleReport("online"),
)
_SAMPLE_HOOKS = (
    _SampleHook("PreToolUse", "Grep"),
    _SampleHook("Stop"),
    _SampleHook("SessionEnd"),
    _SampleHook("SessionStart"),
)
_MAX_CHANGE_COUNT = 200
# Every step advances the clock, so that no two reports have the same time.
_STEP_SECONDS = 1
_SHORT_WAIT_SECONDS = 15
_LONG_WAIT_SECONDS = 60
_LATE_REPORT_AGE_SECONDS = 60
_FUTURE_REPORT_LEAD_SECONDS = 3600


class WhatIfView:
    """Runs and renders the simulator. Every step opens the view, so that the palette can run one too."""

    def __init__(self) -> None:
        self.is_open = False
        self.simulator = _create_simulator(PUBLISHED)
        self._sample_reports = itertools.cycle(_SAMPLE_REPORTS)
        self._sample_hooks = itertools.cycle(_SAMPLE_HOOKS)

    @property
    def _is_stream_open(self) -> bool:
        return self.simulator.next_heartbeat is not None

    def build_blocks(self, width: int) -> Iterator[Block]:
        simulator = self.simulator
        changes = list(simulator.changes)
        reason = next((change.reason for change in reversed(changes) if change.changed), "never seen")
        yield from gauges.render_dot(simulator.dot, reason)
        yield gauges.render_countdown(simulator.last_seen, simulator.now, width)
        state_changes = [StateChange(change.at, change.dot.state) for change in changes]
        yield gauges.render_timeline(state_changes, simulator.now, width)
        stream_status = " · stream open" if self._is_stream_open else " · stream closed"
        yield gauges.render_field("clock", (_format_clock(simulator.now), "strong"), (stream_status, "muted"))
        hook_effect = "no longer move the dot" if simulator.activity.reports_status else "move the dot"
        yield gauges.render_field("hooks", hook_effect)
        yield styled_text.BLANK
        # The first entry is the initial state.
        for change in reversed(changes[1:]):
            style_name = "" if change.changed else "muted"
            yield gauges.render_field(_format_clock(change.at), (change.reason, style_name))

    def build_handlers(self) -> ActionHandlers:
        return {
            "whatif.call": ActionHandler(self.do_call),
            "whatif.stream": ActionHandler(self.do_stream),
            "whatif.report": ActionHandler(self.do_report),
            "whatif.wait": ActionHandler(self.do_wait),
            "whatif.wait_long": ActionHandler(self.do_wait_long),
            "whatif.late": ActionHandler(self.do_late),
            "whatif.future": ActionHandler(self.do_future),
            "whatif.hook": ActionHandler(self.do_hook),
            "whatif.offline": ActionHandler(self.do_offline),
            "whatif.rules": ActionHandler(self.do_rules),
            "whatif.reset": ActionHandler(self.do_reset),
            "whatif.live": ActionHandler(self.do_live, self._get_not_open_reason),
        }

    def _get_not_open_reason(self) -> str:
        return "" if self.is_open else "The simulator is not open."

    def _get_step_time(self, delay_seconds: float = _STEP_SECONDS) -> float:
        return min(self.simulator.now + delay_seconds, MAX_RUN_SECONDS)

    def _run_step(self, step: Step) -> None:
        self.is_open = True
        self.simulator.run_step(step)

    def _run_sample_report(self, occurred_at: float | None = None) -> None:
        """Simulate the next sample report. By default `occurred_at` is the time of the step."""
        status, detail = next(self._sample_reports)
        self._run_step(Step(self._get_step_time(), "report", status, detail, occurred_at=occurred_at))

    def _restart_simulator(self, rules: Rules) -> None:
        self.is_open = True
        self.simulator = _create_simulator(rules)

    def do_live(self) -> None:
        self.is_open = False

    def do_call(self) -> None:
        self._run_step(Step(self._get_step_time(), "call"))

    def do_stream(self) -> None:
        self._run_step(Step(self._get_step_time(), "close" if self._is_stream_open else "open"))

    def do_report(self) -> None:
        self._run_sample_report()

    def do_late(self) -> None:
        self._run_sample_report(occurred_at=self.simulator.now - _LATE_REPORT_AGE_SECONDS)

    def do_future(self) -> None:
        self._run_sample_report(occurred_at=self.simulator.now + _FUTURE_REPORT_LEAD_SECONDS)

    def do_offline(self) -> None:
        self._run_step(Step(self._get_step_time(), "report", status="offline"))

    def do_hook(self) -> None:
        event_name, tool_name = next(self._sample_hooks)
        self._run_step(Step(self._get_step_time(), "hook", hook_event_name=event_name, tool_name=tool_name))

    def do_wait(self) -> None:
        self._run_step(Step(self._get_step_time(_SHORT_WAIT_SECONDS), "wait"))

    def do_wait_long(self) -> None:
        self._run_step(Step(self._get_step_time(_LONG_WAIT_SECONDS), "wait"))

    def do_reset(self) -> None:
        self._restart_simulator(self.simulator.rules)

    def do_rules(self) -> None:
        self._restart_simulator(SOURCE if self.simulator.rules is PUBLISHED else PUBLISHED)


def _create_simulator(rules: Rules) -> Simulator:
    return Simulator(rules, _MAX_CHANGE_COUNT)


def _format_clock(seconds: float) -> str:
    return f"{int(seconds // 60)}:{int(seconds % 60):02}"
