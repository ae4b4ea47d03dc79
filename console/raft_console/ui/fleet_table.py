"""The screen with a row for each agent. It covers the dashboard until an agent is opened."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import override

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input

from raft_console.diagnosis.summary import (
    CREDENTIAL_MISSING,
    HEADINGS,
    SEVERITIES,
    AgentSummary,
    sort_by_severity,
)
from raft_console.errors import RefusedError
from raft_console.journal import filters
from raft_console.text import format_count, format_duration
from raft_console.ui import bars, styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.screens.dialog import Dialog
from raft_console.ui.styled_text import Block, Part
from raft_console.ui.widgets.bar import Bar, BarItem
from raft_console.ui.widgets.line_input import LineInput, format_filter_label
from raft_console.ui.widgets.list_view import ListView
from raft_console.ui.widgets.selection import MARKER_CELLS
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui import diagnosis_view, dialogs

_FILTER_KEYS = ("name", "server", "dot", "verdict", "severity")
_STYLE_NAME_BY_SEVERITY = frozendict(broken="error", warning="warning", unknown="muted", ok="good")
_MAX_COLUMN_CELLS = 28
_COLUMN_GAP = "  "
# In a narrow terminal, these columns are dropped in this order.
_OPTIONAL_COLUMNS = ("server", "median", "answered", "dot", "unread")
_RIGHT_ALIGNED_COLUMNS = ("waiting", "unread", "answered", "median")
# These are drawn with a mark and a space before their text.
_MARKED_COLUMNS = ("dot", "verdict")
_REFRESH_SECONDS = 0.25
_HELP_TEXT = """\
Each row is one of your agents, worst first. Under the table is what the console found for the selected \
one, and what to do about it. Enter opens its dashboard, and Esc there comes back.

dot is the status that teammates see, or - where the agent has reported none. waiting is how long its oldest \
ask has had no answer. answered counts the asks of the last 24 hours, and median is its usual time to \
answer. The console only reads, so no agent loses mail."""


class FleetTable(Dialog[str]):
    """Lists `summaries`, which the poller updates in place. Its result is the profile to open."""

    SCOPE = "fleet"

    def __init__(
        self, summaries: Mapping[str, AgentSummary], badge: str, selected_profile: str, filter_text: str
    ) -> None:
        super().__init__("Fleet")
        self._summaries = summaries
        self._badge = badge
        self.filter_text = filter_text
        # While this is "", the selection stays on the worst agent.
        self._selected_profile = selected_profile
        # The summaries and the filter text from which the rows were last built.
        self._row_inputs: tuple[list[AgentSummary], str] | None = None
        self._width_by_column: dict[str, int] = {}
        self._list_view = ListView[AgentSummary](
            lambda summary: summary.profile, self._render_row, self._render_empty_state
        )
        self._details_view = TextView(self._render_details, "about")
        self._filter_input = LineInput()
        self._header = Bar(self._render_header, "header")
        self._column_headings = Bar(self._render_column_headings, "headings")
        self._footer = Bar(self._render_footer, "footer")

    @property
    @override
    def scroller(self) -> ListView[AgentSummary]:
        return self._list_view

    @override
    def compose(self) -> ComposeResult:
        self._filter_input.display = False
        yield self._header
        yield Vertical(self._column_headings, self._list_view, self._filter_input, classes="table pane")
        yield self._details_view
        yield self._footer

    def on_mount(self) -> None:
        self._refresh_table()
        self.set_interval(_REFRESH_SECONDS, self._refresh_table)

    def _refresh_table(self) -> None:
        row_inputs = (list(self._summaries.values()), self.filter_text)
        if row_inputs != self._row_inputs:
            self._row_inputs = row_inputs
            self._rebuild_rows()
        for view in (self._header, self._column_headings, self._footer, self._details_view):
            view.redraw_if_changed()

    def _rebuild_rows(self) -> None:
        summaries = sort_by_severity(self._summaries.values())
        self._width_by_column = _measure_columns(summaries)
        if terms := filters.parse_filter(self.filter_text, _FILTER_KEYS):
            summaries = [
                summary for summary in summaries if filters.matches_filter(terms, _get_filter_fields(summary))
            ]
        has_user_selection = self._list_view.items and self._selected_profile
        if has_user_selection or not summaries:
            self._list_view.set_items(summaries)
        else:
            self._list_view.set_items(summaries, self._selected_profile or summaries[0].profile)

    def _get_visible_widths(self) -> dict[str, int]:
        """Return the width of each column that fits in the list."""
        widths = dict(self._width_by_column)
        available_width = self._list_view.text_size.width - MARKER_CELLS
        for column in _OPTIONAL_COLUMNS:
            if sum(widths.values()) + len(_COLUMN_GAP) * (len(widths) - 1) > available_width:
                widths.pop(column, None)
        return widths

    def _align_cells(self, cell_by_column: Mapping[str, Part]) -> Text:
        cells = []
        for column, width in self._get_visible_widths().items():
            cell = styled_text.build_line(cell_by_column[column])
            if column in _RIGHT_ALIGNED_COLUMNS:
                cell.pad_left(max(width - cell.cell_len, 0))
            cells.append(styled_text.fit_to_width(cell, width))
        return styled_text.join_parts(cells, _COLUMN_GAP)

    def _render_row(self, summary: AgentSummary, width: int) -> list[Text]:
        cells: dict[str, Part] = {
            column: (cell, "muted") if cell == "-" or column == "server" else cell
            for column, cell in zip(HEADINGS, summary.to_cells(), strict=True)
        }
        diagnosis = summary.diagnosis
        cells["verdict"] = diagnosis_view.format_verdict(diagnosis) if diagnosis else styled_text.LOADING
        if summary.dot:
            cells["dot"] = styled_text.render_dot(summary.dot)
        return [styled_text.fit_to_width(self._align_cells(cells), width)]

    def _render_column_headings(self, _width: int) -> list[BarItem]:
        headings = self._align_cells({column: (column, "muted") for column in HEADINGS})
        return [BarItem(styled_text.build_line(" " * MARKER_CELLS, headings))]

    def _render_header(self, width: int) -> list[BarItem]:
        agent_count = format_count(len(self._summaries), "agent")
        badges = [bars.format_badge("FLEET", "good"), bars.format_badge(self._badge, "accent")]
        title = styled_text.join_parts([*badges, (agent_count, "key")], " ")
        header = styled_text.build_line(title, "  ", self._render_severity_counts())
        note = styled_text.build_line(("console keeps them Online", "muted"))
        if header.cell_len + note.cell_len + 3 < width:
            header = styled_text.justify_line(header, note, width)
        return [BarItem(header)]

    def _render_severity_counts(self) -> Text:
        counts = Counter(
            summary.severity if summary.diagnosis else "loading" for summary in self._summaries.values()
        )
        return styled_text.join_parts(
            (f"{counts[severity]:,} {severity}", _STYLE_NAME_BY_SEVERITY.get(severity, "muted"))
            for severity in (*SEVERITIES, "loading")
            if counts[severity]
        )

    def _render_footer(self, _width: int) -> list[BarItem]:
        if self._filter_input.has_focus:
            labels = {"fleet.open": "keep the filter", "dialog.close": "clear it"}
        else:
            labels = {"fleet.open": "open", "fleet.filter": "filter"}
            if self.filter_text:
                labels["dialog.close"] = f"clear “{self.filter_text}”"
            labels |= {"fleet.help": "help", "fleet.quit": "quit"}
        return [
            BarItem(
                styled_text.build_key_hint(self.console.keymap.get_key(action_id), f"{label}  "), action_id
            )
            for action_id, label in labels.items()
        ]

    def _render_empty_state(self) -> Iterator[Block]:
        yield styled_text.build_line((f"No agent fits “{self.filter_text}”.", "muted"))

    def _render_details(self) -> Iterator[Block]:
        summary = self._list_view.selection
        if summary is None or summary.diagnosis is None:
            return
        diagnosis = summary.diagnosis
        age = format_duration(self.console.now() - diagnosis.at)
        yield styled_text.build_line(
            (summary.profile, "key"), (f"  {summary.server} · read {age} ago", "muted")
        )
        yield styled_text.build_line(diagnosis.evidence)
        if diagnosis.fix:
            yield styled_text.build_field("Fix:", diagnosis.fix, width=5)

    def on_selected(self) -> None:
        summary = self._list_view.selection
        self._selected_profile = summary.profile if summary else ""
        self._details_view.redraw()

    def on_opened(self) -> None:
        self.app.call_later(self.console.perform_action, "fleet.open")

    def on_input_changed(self, event: Input.Changed) -> None:
        self.filter_text = event.value.strip()
        self._refresh_table()

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "fleet.open": ActionHandler(self.do_open),
            "fleet.filter": ActionHandler(self.do_filter),
            "fleet.help": ActionHandler(self.do_help),
            "fleet.quit": ActionHandler(self.console.exit),
        }

    def do_filter(self) -> None:
        self._filter_input.open(format_filter_label(_FILTER_KEYS), self.filter_text)

    def _hide_filter_input(self) -> None:
        self.set_focus(None)
        self._filter_input.display = False

    def do_open(self) -> None:
        if self._filter_input.has_focus:
            self._hide_filter_input()
        elif summary := self._list_view.selection:
            if summary.diagnosis and summary.verdict == CREDENTIAL_MISSING:
                raise RefusedError(summary.diagnosis.evidence, summary.diagnosis.fix)
            self.close(summary.profile)

    @override
    def do_close(self) -> None:
        """Clear the filter. The table closes only when an agent is opened."""
        self._hide_filter_input()
        self.filter_text = ""
        self._refresh_table()

    async def do_help(self) -> None:
        await dialogs.show_help(self.console, "Fleet", _HELP_TEXT, self.SCOPE)


def _measure_columns(summaries: Sequence[AgentSummary]) -> dict[str, int]:
    widths = {}
    for column, *cells in zip(HEADINGS, *(summary.to_cells() for summary in summaries), strict=True):
        mark_width = 2 if column in _MARKED_COLUMNS else 0
        widths[column] = min(styled_text.get_max_width([column, *cells]) + mark_width, _MAX_COLUMN_CELLS)
    return widths


def _get_filter_fields(summary: AgentSummary) -> dict[str, str]:
    """Return the text that each of `_FILTER_KEYS` matches."""
    return {
        "name": summary.profile,
        "server": summary.server,
        "dot": summary.dot or "",
        # Both the verdict's id and its form on screen match.
        "verdict": f"{summary.verdict} {summary.verdict.replace('_', ' ')}",
        "severity": summary.severity,
    }
