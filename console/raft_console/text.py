"""Sanitizing untrusted text for a terminal, and formatting counts, durations and sparklines."""

import re
from collections.abc import Mapping

from raft_console.secret import mask_secrets

# C0 and C1 controls, line and paragraph separators, bidi controls and lone surrogates.
_UNSAFE_CHARACTER = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# C0 and C1 controls, except tab and line feed.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# The Unicode block that has a visible symbol for each C0 control, in the same order.
_CONTROL_PICTURES_START = 0x2400
_TAB_WIDTH = 4
_MINUTE_SECONDS = 60
_HOUR_SECONDS = 3600
_DAY_SECONDS = 86_400
_SPARKLINE_BARS = "▁▂▃▄▅▆▇█"


def _get_visible_replacement(match: re.Match[str]) -> str:
    code_point = ord(match[0])
    if code_point == ord("\n"):
        return "↵"
    if code_point < ord(" "):
        return chr(_CONTROL_PICTURES_START + code_point)
    return f"\\u{code_point:04x}"


def _get_json_escape(match: re.Match[str]) -> str:
    # A raw line feed in JSON is whitespace between tokens, where an escape would be invalid.
    return "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}"


def _split_lines(text: str) -> list[str]:
    """Split at LF and CRLF only. `str.splitlines` would also consume controls that must be made visible."""
    return text.replace("\r\n", "\n").split("\n")


def sanitize_line(text: str) -> str:
    """Return `text` as one line, with secrets masked and control characters replaced by visible ones."""
    return _UNSAFE_CHARACTER.sub(_get_visible_replacement, mask_secrets(text))


def sanitize_lines(text: str) -> list[str]:
    """Split `text` into lines, expand their tabs, and apply `sanitize_line` to each."""
    return [sanitize_line(line.expandtabs(_TAB_WIDTH)) for line in _split_lines(text)]


def sanitize_for_clipboard(text: str) -> str:
    """Sanitize `text` as `sanitize_line` does, but preserve its line breaks and tabs."""
    return "\n".join("\t".join(map(sanitize_line, line.split("\t"))) for line in _split_lines(text))


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters, including the ellipsis that marks the truncation."""
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def escape_unsafe_json(json_text: str) -> str:
    """Return equivalent JSON in which every character that a terminal would interpret is escaped."""
    return _UNSAFE_CHARACTER.sub(_get_json_escape, json_text)


def replace_control_characters(text: str) -> str:
    """Normalize pasted or edited text: no byte order mark, LF line endings, and controls made visible."""
    normalized = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL_CHARACTER.sub(_get_visible_replacement, normalized)


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return "1 message" or "1,200 messages". `plural` defaults to `noun` with an "s"."""
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def format_message_counts(counts: Mapping[str, int]) -> str:
    """Summarize `counts`, keyed by conversation: "5 messages in #ops" or "9 messages in 2 conversations"."""
    location = next(iter(counts)) if len(counts) == 1 else format_count(len(counts), "conversation")
    return f"{format_count(sum(counts.values()), 'message')} in {location}"


def format_duration(seconds: float) -> str:
    """Format `seconds`, rounded down, in the largest unit of which there are at least two."""
    seconds = max(seconds, 0)
    if seconds < 2 * _MINUTE_SECONDS:
        return f"{int(seconds)}s"
    if seconds < 2 * _HOUR_SECONDS:
        return f"{int(seconds // _MINUTE_SECONDS)} min"
    if seconds < 2 * _DAY_SECONDS:
        return f"{int(seconds // _HOUR_SECONDS)} h"
    return f"{int(seconds // _DAY_SECONDS)} days"


def format_sparkline(values: list[float]) -> str:
    """Return one bar for each value, scaled so that the maximum has the full height."""
    max_value = max(values, default=0) or 1
    max_index = len(_SPARKLINE_BARS) - 1
    return "".join(_SPARKLINE_BARS[round(max(value, 0) / max_value * max_index)] for value in values)
