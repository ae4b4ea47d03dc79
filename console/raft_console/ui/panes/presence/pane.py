"""Shows the dot as Raft serves it, or in Local mode as predicted from the recorded calls."""

from collections import deque
from collections.abc import Iterator
from typing import override

from rich.text import Text
from textual.app import ComposeResult

from raft_console.diagnosis.presence import (
    get_own_report,
    get_served_dot,
    infer_dot_from_traffic,
    is_kept_online_by_console,
    is_status_ambiguous,
)
from raft_console.protocol import presence
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import PresenceSnapshot
from raft_console.text import format_duration
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers, create_disabled_handler
from raft_console.ui.pane import Pane
from raft_console.ui.panes.presence.what_if import WhatIfView
from raft_console.ui.styled_text import Block, StyledString
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui.panes.presence import gauges
lazy from raft_console.ui.panes.presence.gauges import StateChange

_MAX_CHANGE_COUNT = 200


class PresencePane(Pane):
    """Shows the live dot and its history, or the what-if simulator while that is open."""

    NAME = "presence"
    HELP_TEXT = """\
This is the dot that teammates see beside the agent's name. It shows the agent's newest status report or, \
if it has never sent one, a status guessed from its newest hook event.

That holds only while the agent is seen: it has called Raft in the last two minutes, or has the hint \
stream open. Otherwise teammates see "Last active". Raft notes a call at most every 30 s (60 s in its \
source), so calls two minutes apart are not enough.

The console calls with the agent's token, so a dead agent stays Online while you watch. Raft does not say \
when it last saw the agent. Times marked "predicted" are worked out from the calls that the console knows \
of."""

    def __init__(self) -> None:
        super().__init__()
        self._text_view = TextView(self._build_blocks)
        self._what_if = WhatIfView()
        # The changes that this pane has observed, oldest first.
        self._state_changes: deque[StateChange] = deque(maxlen=_MAX_CHANGE_COUNT)

    @override
    def compose(self) -> ComposeResult:
        yield self._text_view
        yield self.summary_view

    @property
    @override
    def scroller(self) -> TextView:
        return self._text_view

    @property
    @override
    def scope(self) -> str:
        return "whatif" if self._what_if.is_open else self.NAME

    @override
    def select_state(self, state: AgentState) -> tuple[object, ...]:
        return (state.presence,)

    @override
    def reset_view(self) -> None:
        self._what_if.is_open = False

    @override
    def reload_content(self) -> None:
        self._state_changes.clear()
        super().reload_content()

    @override
    def handle_tick(self) -> None:
        if snapshot := self.state.presence:
            dot_state = "" if is_status_ambiguous(self.state) else snapshot.state
            if not self._state_changes or self._state_changes[-1].state != dot_state:
                self._state_changes.append(StateChange(snapshot.at, dot_state))
        super().handle_tick()
        self._text_view.redraw_if_changed()

    @override
    def get_badge(self) -> StyledString:
        return ("what-if", "accent") if self._what_if.is_open else ("", "muted")

    @override
    def get_footnote(self) -> str:
        return f"{self._what_if.simulator.rules.name} rules · sends nothing" if self._what_if.is_open else ""

    @override
    def build_summary(self) -> Iterator[Text]:
        state = self.state
        now = self.console.now()
        dot = None if state.get_failure(DataSource.PRESENCE) else get_served_dot(state, now)
        if dot is None:
            yield self.build_placeholder(DataSource.PRESENCE)
            return
        dot_label = (
            styled_text.UNKNOWN_DOT if is_status_ambiguous(state) else styled_text.render_dot(dot.state)
        )
        yield styled_text.join_parts([dot_label, (dot.detail, "muted")], "  ")
        yield gauges.render_sparkline(self._state_changes, now, self.size.width)

    def _build_blocks(self) -> Iterator[Block]:
        if self._what_if.is_open:
            yield from self._what_if.build_blocks(self._text_view.text_size.width)
            return
        error = self.state.get_failure(DataSource.PRESENCE)
        yield from styled_text.render_error(error)
        if self.state.mode is Mode.LOCAL and not self.state.is_replay:
            yield from self._render_predicted_presence()
        elif snapshot := self.state.presence:
            yield from self._render_served_presence(snapshot)
        elif not error:
            yield styled_text.LOADING

    def _render_predicted_presence(self) -> Iterator[Block]:
        """Predict the dot from the tap's record, or else from the last snapshot that Raft served."""
        state = self.state
        now = self.console.now()
        yield styled_text.build_line(
            "In Local mode the console makes no calls, so only the agent can keep itself Online."
        )
        traffic = state.traffic
        inferred_dot = infer_dot_from_traffic(state, now) if traffic else None
        if traffic and inferred_dot:
            reason = f"By the tap, its last call was {format_duration(now - traffic.last_call.at)} ago."
            yield styled_text.BLANK
            yield from gauges.render_dot(inferred_dot, reason)
            yield self._render_countdown(max(traffic.last_seen or 0, state.last_seen or 0), now)
        elif state.presence and state.last_seen:
            dot = presence.build_dot(state.presence.state, state.presence.detail, state.last_seen, now)
            yield styled_text.BLANK
            if dot.seen and is_status_ambiguous(state):
                yield styled_text.UNKNOWN_DOT
            else:
                yield from gauges.render_dot(
                    dot, "Predicted, supposing that the agent makes no calls either."
                )
            yield self._render_countdown(state.last_seen, now)

    def _render_served_presence(self, snapshot: PresenceSnapshot) -> Iterator[Block]:
        now = self.console.now()
        yield from self._render_served_dot(snapshot, now)
        yield self._render_countdown(self.state.last_seen or snapshot.at, now)
        yield gauges.render_timeline(self._state_changes, now, self._text_view.text_size.width)
        age = format_duration(now - snapshot.at)
        yield gauges.render_field("read", (f"{age} ago, from GET /server", "muted"))
        yield styled_text.BLANK
        if caveats := self._list_caveats(now):
            yield styled_text.build_line((" ".join(caveats), "muted"))
            yield styled_text.BLANK
        for change in reversed(self._state_changes):
            time = self.console.time_formatter.format_short(change.at)
            dot_label = styled_text.render_dot(change.state) if change.state else styled_text.UNKNOWN_DOT
            yield styled_text.build_line((time, "muted"), " ", dot_label)

    def _render_served_dot(self, snapshot: PresenceSnapshot, now: float) -> Iterator[Block]:
        if is_status_ambiguous(self.state):
            yield styled_text.UNKNOWN_DOT
            yield gauges.render_field(
                "why",
                "It is offline, or has never reported a status: Raft answers the same for both. "
                "If it never reported, teammates may see Online.",
            )
        elif dot := get_served_dot(self.state, now):
            yield from gauges.render_dot(dot, self._describe_dot_source(snapshot, now))
        else:
            yield styled_text.build_line((f"It was {snapshot.state} when last read.", "muted"))

    def _render_countdown(self, last_seen: float, now: float) -> Block:
        return gauges.render_countdown(last_seen, now, self._text_view.text_size.width, ", predicted")

    def _describe_dot_source(self, snapshot: PresenceSnapshot, now: float) -> str:
        if own_report := get_own_report(self.state):
            return f"Your report of {format_duration(now - own_report.occurred_at)} ago is the newest."
        age = format_duration(now - snapshot.since)
        return f"Its newest status report or hook event, first noticed {age} ago."

    def _list_caveats(self, now: float) -> list[str]:
        caveats = []
        if is_kept_online_by_console(self.state, now):
            caveats.append("This console's calls keep it Online, so Online is no sign of life.")
        if self.state.registration and self.state.registration.enabled:
            caveats.append("Its webhook alone would not keep it Online.")
        return caveats

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "pane.open": create_disabled_handler("There is nothing to open here."),
            "pane.copy": ActionHandler(self.do_copy),
            "presence.what_if": ActionHandler(self.do_what_if),
            **self._what_if.build_handlers(),
        }

    def do_copy(self) -> None:
        self.console.copy_text(styled_text.to_plain_text(self._build_blocks()), "the pane's text")

    def do_what_if(self) -> None:
        self._what_if.is_open = True

    @override
    def go_back(self) -> bool:
        was_open = self._what_if.is_open
        self._what_if.is_open = False
        return was_open
