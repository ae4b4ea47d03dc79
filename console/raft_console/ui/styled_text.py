"""Builds lines of styled text. Every string on screen is sanitized here, and none is parsed as markup.

A style name is a key of `CompiledTheme.styles`, such as "muted". Several can be joined with spaces.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from raft_console.errors import ConsoleError
from raft_console.text import sanitize_line, sanitize_lines


class Field(NamedTuple):
    """A value that wraps beside its label."""

    label: Text
    value: Text


# A string and its style name.
type StyledString = tuple[str, str]
# A part of a line. A Text is taken to be sanitized already.
type Part = str | StyledString | Text
# One paragraph of a view, before it is wrapped.
type Block = Text | Field
type BlockSource = Callable[[], Iterable[Block]]

_DOT_STYLE_BY_STATE = frozendict(
    online="dot-online", thinking="dot-busy", working="dot-busy", error="dot-error"
)
# `justify_line` omits the right side if that would leave less than this for the left.
_MIN_LEFT_CELLS = 8


def build_line(*parts: Part) -> Text:
    line = Text(end="")
    for part in parts:
        if isinstance(part, Text):
            line.append_text(part)
        elif isinstance(part, str):
            line.append(sanitize_line(part))
        else:
            text, style_name = part
            line.append(sanitize_line(text), style_name)
    return line


BLANK = Text()
LOADING = build_line(("loading…", "muted"))
UNKNOWN_DOT = build_line(("○ status unknown", "muted"))


def build_paragraph(text: str, style_name: str = "") -> list[Text]:
    """Return one Text for each line of `text`."""
    return [build_line((line, style_name)) for line in sanitize_lines(text)]


def build_field(label: str, *value: Part, width: int = 10) -> Field:
    """Return `value` beside a muted `label`, which is padded to `width` and always ends in a space."""
    return Field(build_line((label.ljust(width - 1) + " ", "muted")), build_line(*value))


def build_marked_field(mark: str, style_name: str, *value: Part) -> Field:
    """Return `value` beside a one-character `mark`. `style_name` applies to the mark only."""
    return Field(build_line((f"{mark} ", style_name)), build_line(*value))


def build_key_hint(key: str, description: str) -> Text:
    return build_line((key, "key"), (f" {description}", "muted"))


def render_error(error: ConsoleError | None) -> list[Block]:
    """Return the message and advice of `error`, or no blocks for None."""
    if error is None:
        return []
    return [build_marked_field("✗", "error", (error.message, "error"), (f" {error.advice}", "muted"))]


def render_dot(state: str) -> Text:
    """Return a dot in Raft's colour for `state`, and its name, which shows without colour too."""
    return build_line(("● ", get_dot_style(state)), state)


def get_dot_style(state: str) -> str:
    return _DOT_STYLE_BY_STATE.get(state, "dot-offline")


def join_parts(parts: Iterable[Part], separator: Part = (" · ", "muted")) -> Text:
    """Join the `parts` that are not empty."""
    joined_parts: list[Part] = []
    for part in parts:
        if _is_empty(part):
            continue
        if joined_parts:
            joined_parts.append(separator)
        joined_parts.append(part)
    return build_line(*joined_parts)


def _is_empty(part: Part) -> bool:
    if isinstance(part, tuple):
        text, _ = part
        return not text
    return not part


def fit_to_width(text: Text, width: int) -> Text:
    """Return a copy of `text` that is truncated or padded to exactly `width` cells."""
    fitted_text = text.copy()
    fitted_text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return fitted_text


def pad_to_width(part: Part, width: int) -> Text:
    """Return `part` padded to at least `width` cells. It is never truncated."""
    text = build_line(part)
    return build_line(text, " " * (width - text.cell_len))


def get_max_width(strings: Iterable[str]) -> int:
    """Return the width in cells of the widest of `strings`, once sanitized."""
    return max((cell_len(sanitize_line(string)) for string in strings), default=0)


def disable_wrapping(text: Text) -> Text:
    """Mark `text`, in place, to be truncated at the edge of a view and not wrapped. Returns it."""
    text.no_wrap = True
    return text


def justify_line(left: Text, right: Text, width: int) -> Text:
    """Return `right` aligned with the right edge, after as much of `left` as fits."""
    if not right or right.cell_len + _MIN_LEFT_CELLS > width:
        return left
    return build_line(fit_to_width(left, width - right.cell_len - 1), " ", right)


def to_plain_text(blocks: Iterable[Block]) -> str:
    return "\n".join(
        block.plain if isinstance(block, Text) else block.label.plain + block.value.plain for block in blocks
    )


def build_segments(line: Text, width: int, resolve_style: Callable[[str], Style]) -> list[Segment]:
    """Return `line` as exactly `width` cells. `resolve_style` converts style names to a Style.

    The spans of `line` must be in order and must not overlap. Its own style applies to the whole width.
    """
    if cell_len(line.plain) > width:
        line = fit_to_width(line, width)
    text = line.plain
    line_style = resolve_style(str(line.style))
    segments = []
    position = 0
    for start, end, style_name in line.spans:
        segments.append(Segment(text[position:start], line_style))
        segments.append(Segment(text[start:end], resolve_style(f"{line.style} {style_name}")))
        position = end
    segments.append(Segment(text[position:] + " " * (width - cell_len(text)), line_style))
    return [segment for segment in segments if segment.text]
