"""The Hints pane: Raft's hint stream, merged with the events of a local bridge."""

from collections.abc import Iterable
from typing import override

from rich.text import Text

from raft_console.journal.feed import Feed, FeedEntry
from raft_console.protocol import json_codec
from raft_console.protocol.modes import Mode
from raft_console.protocol.stream_state import StreamPhase
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.text import format_duration
from raft_console.ui import bars, styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import HintsBackend
from raft_console.ui.feed_pane import FeedPane
from raft_console.ui.styled_text import Block
lazy from raft_console.ui import dialogs

# A narrower row omits the seq of a hint and the source of a bridge event.
_MIN_DETAILED_ROW_COLUMNS = 36
_HEADER_PADDING_CELLS = 2
_STYLE_NAME_BY_KIND = frozendict(
    {"gap": "warning", "skipped": "warning", "malformed": "error", "bridge": "muted", "bridge-error": "error"}
)


class HintsPane(FeedPane):
    """Lists hints, gaps in the stream and bridge events. The heading shows any problem with the stream."""

    NAME = "hints"
    FEED = "hints"
    HELP_TEXT = """\
Raft sends a hint when a message reaches the agent. It names the conversation and has no text. Listening \
to hints takes nothing away from the agent, but it does keep the agent Online.

Raft hints only at the oldest 5 unread messages of a conversation, and 20 in all, so hints are no count of \
the mail. It also sends a heartbeat every 25 s. When two are missed, the console connects again and adds a \
row for the gap.

If raft agent bridge runs on this machine, its starts, wake-ups and errors are listed here too."""

    def __init__(self, backend: HintsBackend) -> None:
        super().__init__()
        self._backend = backend

    @override
    def select_state(self, state: AgentState) -> tuple[object, ...]:
        return (state.stream,)

    @override
    def get_feed(self) -> Feed:
        return self._backend.get_hints()

    @override
    def build_heading(self) -> Iterable[Block]:
        stream = self.state.stream.state if self.state.stream else None
        if stream is None or not stream.problem:
            return styled_text.render_error(self.state.get_failure(DataSource.IDENTITY))
        style_name = "warning" if stream.phase is StreamPhase.POLLING else "error"
        retry = ""
        if stream.retry_at:
            retry = f" Next try in {format_duration(stream.retry_at - self.console.now())}."
        return [
            styled_text.build_marked_field("▲", style_name, (stream.problem, style_name), (retry, "muted"))
        ]

    @override
    def build_empty_state(self) -> Iterable[Block]:
        if self.state.mode is not Mode.LOCAL and self.state.stream_active_at is None:
            shows_problem = any(self.build_heading())
            return [] if shows_problem else [styled_text.LOADING]
        text = "No hints yet. One appears here for each message that reaches the agent."
        return styled_text.build_paragraph(text, "muted")

    @override
    def render_entry(self, entry: FeedEntry, width: int) -> Text:
        time = (f"{self.console.time_formatter.format_short(entry.at)} ", "muted")
        is_detailed = width >= _MIN_DETAILED_ROW_COLUMNS
        if entry.kind == "hint":
            reason = "" if entry.summary == "message" else entry.summary
            seq = f"seq {entry.seq}" if entry.seq and is_detailed else ""
            left = styled_text.build_line(time, entry.target)
            right = styled_text.join_parts([(reason, "accent"), (seq, "muted")], " ")
        else:
            source = "bridge " if entry.kind.startswith("bridge") and is_detailed else ""
            style_name = _STYLE_NAME_BY_KIND.get(entry.kind, "")
            repeat_count = f"×{entry.repeats}" if entry.repeats > 1 else ""
            left = styled_text.build_line(time, (source, "muted"), (entry.summary, style_name))
            right = styled_text.build_line((repeat_count, "warning"))
        return styled_text.justify_line(left, right, width)

    @override
    def get_footnote(self) -> str:
        """Return the stream's status, unless the header is wide enough to show it."""
        if self.console.size.width - _HEADER_PADDING_CELLS >= bars.WIDE_LAYOUT_COLUMNS:
            return ""
        return bars.render_stream_status(self.state, self.console.now()).plain

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "pane.open": ActionHandler(self.do_open, self.get_no_selection_reason),
            "pane.copy": ActionHandler(self.do_copy, self.get_no_selection_reason),
            "hints.follow": ActionHandler(self.do_follow),
            "hints.trace": ActionHandler(self.do_trace, self._get_trace_disabled_reason),
        }

    def _get_trace_disabled_reason(self) -> str:
        if self.view.selection and not self.selected_entry.ref:
            return "This row is not about a message."
        return self.get_no_selection_reason()

    async def do_open(self) -> None:
        entry = self.selected_entry
        fields = {
            "time": self.console.time_formatter.format_full(entry.at),
            "target": entry.target,
            "reason": entry.summary,
        }
        blocks = [styled_text.build_field(label, value) for label, value in fields.items() if value]
        raw_json = json_codec.pretty_print(entry.raw)
        await dialogs.show_details(self.console, entry.kind.title(), blocks, raw_json=raw_json)

    def do_copy(self) -> None:
        self.console.copy_text(self.selected_entry.raw, "the raw JSON")

    async def do_trace(self) -> None:
        entry = self.selected_entry
        await dialogs.show_trace(self.console, self._backend, entry.ref, entry.target)
