"""The Agent pane: the sample agent's components, its runs, and the tool calls that await approval."""

from collections.abc import Iterator
from typing import NamedTuple, override

from rich.text import Text
from textual.app import ComposeResult

from raft_console.errors import ConsoleError
from raft_console.protocol import json_codec
from raft_console.state.sample_agent import RETRY_TOOL_NAME, AgentSnapshot, AgentView, ParkedCall, RunSummary
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import AgentBackend
from raft_console.ui.pane import Pane
from raft_console.ui.styled_text import Block, StyledString
from raft_console.ui.widgets.list_view import ListView
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui import dialogs, json_view

type _AgentItem = ParkedCall | RunSummary


class _Decision(NamedTuple):
    """The approval or denial of a parked call, with the text of its confirmation prompt."""

    is_approval: bool
    verb: str
    tool_call_consequence: str
    retry_consequence: str


_APPROVE = _Decision(
    is_approval=True,
    verb="Approve",
    tool_call_consequence="The agent makes this call, once.",
    retry_consequence="The agent takes this run up again, and repeats none of its calls.",
)
_DENY = _Decision(
    is_approval=False,
    verb="Deny",
    tool_call_consequence="The agent is told no, and goes on without it.",
    retry_consequence="The agent drops these messages, and does not answer them.",
)
# Any other outcome is drawn as an error.
_STYLE_NAME_BY_OUTCOME = frozendict(running="accent", done="good", decided="muted", parked="warning")
_MIN_SIDE_BY_SIDE_COLUMNS = 120
_COMPONENT_LABEL_CELLS = 13
_STEP_LABEL_CELLS = 4


class AgentPane(Pane):
    """Polls the sample agent's files on each tick, and lists its parked calls above its runs."""

    NAME = "agent"
    HELP_TEXT = """\
This shows the sample agent (raft-console agent run) from its files on this machine. To see your own \
agent's calls, use Wire.

It mostly sleeps. Hints, notices and timers put events into its inbox, and a worker turns each into a \
short run. A run loads its memory, calls the tools that it is allowed, and leaves any reply in its outbox.

Some tools need your consent. Such a run is parked until you approve or deny the call, and the agent goes \
on with other work. A run that keeps failing is parked too, until you say whether to try again."""

    def __init__(self, backend: AgentBackend) -> None:
        super().__init__()
        self._backend = backend
        self._components = TextView(self._render_components, "components")
        self.rows: ListView[_AgentItem] = ListView(_get_item_key, self._render_item, self._build_empty_state)
        self._agent_view: AgentView | None = None
        self._snapshot: AgentSnapshot | None = None
        self._snapshot_error: ConsoleError | None = None
        self._max_subject_cells = 0

    @override
    def compose(self) -> ComposeResult:
        yield self._components
        yield self.rows

    @property
    @override
    def scroller(self) -> TextView:
        return self.rows

    @override
    def reload_content(self) -> None:
        self._agent_view = self._backend.create_view() if self.console.is_connected else None
        super().reload_content()

    @override
    def handle_tick(self) -> None:
        self._snapshot_error = None
        try:
            snapshot = self._agent_view.get_snapshot() if self._agent_view else None
        except ConsoleError as error:
            snapshot = None
            self._snapshot_error = error
        if snapshot != self._snapshot:
            self._apply_snapshot(snapshot)
        self.set_class(self.outer_size.width >= _MIN_SIDE_BY_SIDE_COLUMNS, "-wide")
        self.set_class(snapshot is None, "-empty")
        self._components.fit_height()
        super().handle_tick()

    def _apply_snapshot(self, snapshot: AgentSnapshot | None) -> None:
        """List the items of `snapshot`. A selection on the first row stays there as new items arrive."""
        self._snapshot = snapshot
        was_first_selected = self.rows.selected_index == 0
        self.rows.set_items([*snapshot.parked, *snapshot.runs] if snapshot else [])
        self._max_subject_cells = styled_text.get_max_width(item.subject for item in self.rows.items)
        if was_first_selected:
            self.rows.selected_index = 0

    @override
    def get_badge(self) -> StyledString:
        if self._snapshot and self._snapshot.parked:
            return f"{len(self._snapshot.parked)} waiting for you", "warning"
        if self._snapshot and self._snapshot.is_running:
            return "running", "good"
        return "not running", "muted"

    @override
    def get_footnote(self) -> str:
        return self._snapshot.activity if self._snapshot else ""

    def _render_components(self) -> Iterator[Block]:
        if self._snapshot is None:
            return
        for component in self._snapshot.components:
            summary = (component.summary, "warning" if component.needs_attention else "")
            yield styled_text.build_field(component.name, summary, width=_COMPONENT_LABEL_CELLS)

    def _build_empty_state(self) -> list[Block]:
        keymap = self.console.keymap
        if self._snapshot:
            text = "No runs yet. Write to the agent and one appears here."
        elif "stage.agent" in keymap.actions:
            return [styled_text.build_key_hint(keymap.get_key("stage.agent"), "starts the sample agent.")]
        elif self._snapshot_error:
            return styled_text.render_error(self._snapshot_error)
        else:
            text = "This pane is for the sample agent, which raft-console agent run starts."
        return [styled_text.build_line((text, "muted"))]

    def _render_item(self, item: _AgentItem, width: int) -> list[Text]:
        if isinstance(item, ParkedCall):
            timestamp = item.parked_at
            status = "approve?"
            style_name = "warning strong"
            description = f"{item.tool} {item.arguments[:width]}"
        else:
            timestamp = item.started_at
            status = item.outcome
            style_name = _STYLE_NAME_BY_OUTCOME.get(item.outcome, "error")
            description = " → ".join(item.steps)[:width]
        time = (self.console.time_formatter.format_short(timestamp), "muted")
        subject = styled_text.pad_to_width((item.subject, "accent"), min(self._max_subject_cells, width // 3))
        return [styled_text.build_line(time, (f" {status:<12}", style_name), subject, "  ", description)]

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "pane.open": ActionHandler(self.do_open, self._get_no_selection_reason),
            "pane.copy": ActionHandler(self.do_copy, self._get_no_selection_reason),
            "agent.approve": ActionHandler(self.do_approve, self._get_no_parked_call_reason),
            "agent.deny": ActionHandler(self.do_deny, self._get_no_parked_call_reason),
        }

    def _get_no_selection_reason(self) -> str:
        return "There is no run yet." if self.rows.selection is None else ""

    def _get_no_parked_call_reason(self) -> str:
        return "" if self._snapshot and self._snapshot.parked else "Nothing is waiting for your approval."

    async def do_open(self) -> None:
        if item := self.rows.selection:
            await dialogs.show_details(self.console, f"Run for {item.subject}", _render_details(item))

    def do_copy(self) -> None:
        if item := self.rows.selection:
            self.console.copy_text(styled_text.to_plain_text(_render_details(item)), "the run")

    async def do_approve(self) -> None:
        await self._confirm_and_resolve(_APPROVE)

    async def do_deny(self) -> None:
        await self._confirm_and_resolve(_DENY)

    async def _confirm_and_resolve(self, decision: _Decision) -> None:
        """Apply `decision` to the selected parked call, or to the first one if a run is selected."""
        assert self._snapshot, "_get_no_parked_call_reason must guard this action"
        assert self._agent_view, "a snapshot comes only from a view"
        selection = self.rows.selection
        call = selection if isinstance(selection, ParkedCall) else self._snapshot.parked[0]
        title = f"{decision.verb} {call.tool}"
        consequence = (
            decision.retry_consequence if call.tool == RETRY_TOOL_NAME else decision.tool_call_consequence
        )
        is_confirmed = await dialogs.confirm_action(
            self.console, title, consequence, decision.verb, _render_details(call), requires_full_scroll=True
        )
        if is_confirmed:
            await self._agent_view.resolve_call(call.id, approved=decision.is_approval)


def _get_item_key(item: _AgentItem) -> str:
    """A call and a run can have the same id, so the key includes the type."""
    return f"{type(item).__name__}:{item.id}"


def _render_details(item: _AgentItem) -> list[Block]:
    if isinstance(item, ParkedCall):
        return [
            styled_text.build_field("for", item.subject),
            styled_text.build_field("tool", item.tool),
            *json_view.render_json(json_codec.pretty_print(item.arguments)),
        ]
    return [
        styled_text.build_field(str(number), step, width=_STEP_LABEL_CELLS)
        for number, step in enumerate(item.steps, start=1)
    ]
