"""The Wire pane: the agent's calls as a tap recorded them, or the console's own requests."""

import textwrap
from collections.abc import Iterable
from enum import Enum, auto
from typing import override

from raft_console.journal.feed import Feed, FeedEntry
from raft_console.state.agent_state import AgentState
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import CallsBackend
from raft_console.ui.calls_pane import EFFECT_STYLES, CallsPane
from raft_console.ui.styled_text import Block

# A request's result is truncated to a third of the row, but never to less than this.
_MIN_RESULT_CHARACTERS = 20


class _Caller(Enum):
    """Whose requests the pane lists."""

    AGENT = auto()
    CONSOLE = auto()


class WirePane(CallsPane):
    """Lists the agent's calls if a tap has recorded any, and otherwise the console's. A key switches."""

    NAME = "wire"
    HELP_TEXT = """\
This lists the console's own requests to Raft. If you run the agent with raft-console tap -- COMMAND, it \
lists the agent's calls too, in plain words.

A request reads, consumes (it can take mail away from the agent) or writes. Watch allows only those that \
read, and Local allows none.

On Raft even a GET can consume. GET /events replaces the batch that the agent is about to acknowledge, and \
GET /history marks messages read unless it has consume=false.

You can copy a row as a curl command, which takes its token from $RAFT_AGENT_CREDENTIAL. The console's \
mode does not protect the agent from that command."""

    def __init__(self, backend: CallsBackend) -> None:
        super().__init__(backend)
        self._listed_caller = _Caller.CONSOLE
        # None until the operator switches the view.
        self._requested_caller: _Caller | None = None

    @property
    def _lists_agent_calls(self) -> bool:
        return self._listed_caller is _Caller.AGENT

    @override
    def select_state(self, state: AgentState) -> tuple[object, ...]:
        return (state.traffic,)

    @override
    def get_feed(self) -> Feed:
        return super().get_feed() if self._lists_agent_calls else self.backend.get_console_calls()

    @override
    def update_content(self) -> None:
        default_caller = _Caller.CONSOLE if self.state.traffic is None else _Caller.AGENT
        caller = self._requested_caller or default_caller
        if caller is not self._listed_caller:
            self._listed_caller = caller
            self.reload_content()
        super().update_content()

    @override
    def get_footnote(self) -> str:
        return "the agent's calls" if self._lists_agent_calls else "this console's requests"

    @override
    def build_empty_state(self) -> Iterable[Block]:
        if self._lists_agent_calls:
            text = "To see the agent's calls, run it with: raft-console tap -- COMMAND"
        else:
            text = "No requests yet. Each call to Raft appears here with its reply."
        return styled_text.build_paragraph(text, "muted")

    @override
    def render_entry(self, entry: FeedEntry, width: int) -> Block:
        if self._lists_agent_calls:
            return super().render_entry(entry, width)
        return self._render_console_request(entry, width)

    def _render_console_request(self, entry: FeedEntry, width: int) -> Block:
        time = self.console.time_formatter.format_short(entry.at)
        effect = (f"{entry.kind:<9}", EFFECT_STYLES.get(entry.kind, ""))
        label = styled_text.build_line((time, "muted"), " ", effect)
        # The summary is "<result> <duration> ms". The result starts with the HTTP status, if there was one.
        result, _, duration_ms = entry.summary.removesuffix(" ms").rpartition(" ")
        has_status = result[:1].isdigit()
        if not has_status:
            return styled_text.Field(label, styled_text.build_line(entry.target, "  ", (result, "error")))
        short_result = textwrap.shorten(result, max(width // 3, _MIN_RESULT_CHARACTERS), placeholder="…")
        outcome = (f"{short_result} {duration_ms:>4} ms", "muted" if result.startswith("2") else "error")
        origin = f"by {entry.ref}" if entry.ref else ""
        left = styled_text.build_line(label, entry.target)
        right = styled_text.join_parts([(origin, "accent"), outcome])
        return styled_text.justify_line(left, right, width)

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "wire.follow": ActionHandler(self.do_follow),
            "wire.view": ActionHandler(self.do_view),
        }

    def do_view(self) -> None:
        self._requested_caller = _Caller.CONSOLE if self._lists_agent_calls else _Caller.AGENT
        self.update_content()
