"""The base class of the panes that list calls to Raft."""

from collections.abc import Iterator
from typing import NamedTuple, override

from raft_console.journal.feed import Feed, FeedEntry
from raft_console.protocol import json_codec
from raft_console.protocol.exchanges import Exchange
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import CallsBackend
from raft_console.ui.feed_pane import FeedPane
from raft_console.ui.styled_text import Block
lazy from raft_console.ui import dialogs, json_view


class _RowStyle(NamedTuple):
    """How one kind of entry is drawn."""

    mark: str
    mark_style_name: str
    summary_style_name: str


EFFECT_STYLES = frozendict(reads="muted", consumes="warning", writes="accent")
# An entry whose kind is not listed here is a successful call, and its kind is a key of `EFFECT_STYLES`.
_ROW_STYLE_BY_KIND = frozendict(
    failed=_RowStyle("✗", "error", "error"),
    finding=_RowStyle("▲", "warning", "warning"),
    fix=_RowStyle(" ", "", "warning"),
    output=_RowStyle("│", "muted", "muted"),
    process=_RowStyle("●", "accent", "accent"),
    crash=_RowStyle("●", "error", "error"),
    person=_RowStyle("»", "good", "good"),
)
# These entries comment on a call, and are not calls themselves.
_ANNOTATION_KINDS = ("finding", "fix")
_WRAPPED_KINDS = ("failed", *_ANNOTATION_KINDS)
_MIN_ROUTE_COLUMNS = 110
# The cells before the route that are reserved for a gap and the repeat count.
_ROUTE_MARGIN_CELLS = 10


class CallsPane(FeedPane):
    """Lists the agent's calls, one to a row. Opening a row shows its request and response."""

    FEED = "exchanges"

    def __init__(self, backend: CallsBackend) -> None:
        super().__init__()
        self.backend = backend

    @override
    def get_feed(self) -> Feed:
        return self.backend.get_agent_calls()

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "pane.open": ActionHandler(self.do_open, self.get_no_selection_reason),
            "pane.copy": ActionHandler(self.do_copy, self.get_no_selection_reason),
        }

    @override
    def render_entry(self, entry: FeedEntry, width: int) -> Block:
        row_style = _ROW_STYLE_BY_KIND.get(entry.kind)
        if row_style is None:
            row_style = _RowStyle("→", EFFECT_STYLES.get(entry.kind, ""), "")
        time = self.console.time_formatter.format_short(entry.at)
        label = styled_text.build_line((time, "muted"), " ", (row_style.mark, row_style.mark_style_name), " ")
        summary = styled_text.build_line((entry.summary, row_style.summary_style_name))
        left = styled_text.build_line(label, summary)
        if entry.kind in _WRAPPED_KINDS and left.cell_len > width:
            return styled_text.Field(label, summary)
        repeat_count = f"×{entry.repeats:,}" if entry.repeats > 1 else ""
        shows_route = (
            entry.kind not in _ANNOTATION_KINDS
            and width >= _MIN_ROUTE_COLUMNS
            and left.cell_len + len(entry.target) + _ROUTE_MARGIN_CELLS < width
        )
        route = entry.target if shows_route else ""
        right = styled_text.join_parts([(repeat_count, "muted"), (route, "muted")], "  ")
        return styled_text.justify_line(left, right, width)

    async def do_open(self) -> None:
        entry = self.selected_entry
        exchange = json_codec.parse_or_none(entry.raw, Exchange)
        if exchange is None:
            summary = styled_text.build_paragraph(entry.summary)
            await dialogs.show_details(self.console, entry.kind.title(), summary)
            return
        blocks = list(self._render_exchange(entry, exchange))
        response_json = json_codec.pretty_print(exchange.reply)
        await dialogs.show_details(self.console, "Exchange", blocks, raw_json=response_json)

    def _render_exchange(self, entry: FeedEntry, exchange: Exchange) -> Iterator[Block]:
        """Yield everything that goes above the response body."""
        yield styled_text.build_field("time", self.console.time_formatter.format_full(exchange.at))
        yield styled_text.build_field("request", f"{exchange.method} {exchange.url}")
        yield styled_text.build_field("effect", (exchange.effect, EFFECT_STYLES[exchange.effect]))
        summary_label = entry.kind if entry.kind in _ANNOTATION_KINDS else "outcome"
        yield styled_text.build_field(summary_label, entry.summary)
        if exchange.caller and exchange.status:
            yield styled_text.build_field("status", f"{exchange.status} in {exchange.seconds * 1000:,.0f} ms")
        if exchange.request:
            yield styled_text.BLANK
            yield styled_text.build_line(("Sent", "strong"))
            yield styled_text.BLANK
            yield from json_view.render_json(json_codec.pretty_print(exchange.request))
        if exchange.request and exchange.reply:
            yield styled_text.BLANK
            yield styled_text.build_line(("Received", "strong"))

    def do_copy(self) -> None:
        entry = self.selected_entry
        if exchange := json_codec.parse_or_none(entry.raw, Exchange):
            self.console.copy_text(exchange.to_curl(), f"a curl command that {exchange.effect}")
        else:
            self.console.copy_text(entry.summary, "the line")
