"""Formats an agent's recorded calls as the lines that `tap` and `traffic` print."""

import time
from collections import defaultdict

from raft_console.protocol import json_codec
from raft_console.protocol.exchanges import Exchange
from raft_console.text import sanitize_line
from raft_console.traffic.annotator import AnnotatedCall, CallAnnotator
lazy from raft_console.cli import terminal

_INDENT = " " * 12
_HANGING_INDENT_WIDTH = len(_INDENT) + 2
_MIN_FIX_INTERVAL_SECONDS = 60


class CallFormatter:
    """Formats a sequence of calls, in the order in which they were made.

    JSON output has a line for every call. Text output replaces repeated calls, such as empty polls, with a
    count, and includes each fix at most once in `_MIN_FIX_INTERVAL_SECONDS`.
    """

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        # Several agents can share a tap, so each agent's record has its own annotator.
        self._annotators_by_record: defaultdict[str, CallAnnotator] = defaultdict(CallAnnotator)
        self._repeat_count = 0
        self._printed_at_by_fix: dict[str, float] = {}

    def format_exchange(self, exchange: Exchange, record_name: str = "") -> list[str]:
        """Return the lines for `exchange`: none if it is hidden, or is counted as a repeat."""
        call = self._annotators_by_record[record_name].annotate_exchange(exchange)
        if not call.is_shown:
            return []
        if self._as_json:
            return [terminal.sanitize_json_line(json_codec.dumps(call.to_json()))]
        if call.is_repeat:
            self._repeat_count += 1
            return []
        lines = [
            *self.flush_repeats(),
            _format_summary(exchange, call),
            *self._format_findings(call, exchange.at),
        ]
        return [*terminal.wrap_line(sanitize_line(line), _HANGING_INDENT_WIDTH) for line in lines]

    def flush_repeats(self) -> list[str]:
        """Return the line that counts the repeats since the last printed call, and reset the count."""
        if not self._repeat_count:
            return []
        line = f"{_INDENT}… and {self._repeat_count:,} more like that"
        self._repeat_count = 0
        return [line]

    def _format_findings(self, call: AnnotatedCall, called_at: float) -> list[str]:
        lines = []
        for finding in call.findings:
            if called_at - self._printed_at_by_fix.get(finding.fix, 0) >= _MIN_FIX_INTERVAL_SECONDS:
                self._evict_expired_fixes(called_at)
                self._printed_at_by_fix[finding.fix] = called_at
                lines.append(f"{_INDENT}▲ {finding.evidence}")
                lines.append(f"{_INDENT}  {finding.fix}")
        return lines

    def _evict_expired_fixes(self, now: float) -> None:
        self._printed_at_by_fix = {
            fix: printed_at
            for fix, printed_at in self._printed_at_by_fix.items()
            if now - printed_at < _MIN_FIX_INTERVAL_SECONDS
        }


def _format_summary(exchange: Exchange, call: AnnotatedCall) -> str:
    local_time = time.strftime("%H:%M:%S", time.localtime(exchange.at))
    failure_marker = "✗" if call.has_failed else " "
    return f"{local_time}  {failure_marker} {call.description}  ({exchange.seconds * 1000:,.0f} ms)"
