"""Styles a message's Markdown. No character is hidden, because the agent receives them all."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from rich.cells import cell_len
from rich.text import Text

from raft_console.text import sanitize_lines
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block, Part

_CODE_FENCE = re.compile(r" {0,3}(```|~~~)")
# The start of a heading, a quote or a list item.
_LINE_PREFIX = re.compile(
    r" *(?:(?P<heading>#{1,6} )|(?P<quote>(?:> ?)+)|(?:[-*+]|\d{1,9}[.)]) (?:\[[ xX]\] )?)"
)
# The named group is the content. The rest of a match is its delimiters.
_INLINE_MARKUP = re.compile(
    r"`(?P<code>[^`]{1,500})`"
    r"|\*\*(?P<asterisk_bold>[^\s*_][^*]{0,500}+)\*\*"
    r"|(?<!\w)__(?P<underscore_bold>[^\s*_](?:[^*_]|_(?!_)){0,500}+)__(?!\w)"
    r"|(?<![\w*])[*_](?P<italic>[^\s*_][^*_]{0,500})[*_](?![\w*])"
    r"|~~(?P<strikethrough>[^~]{1,500})~~"
    r"|\[(?P<link>[^\[\]]{1,500})\]\([^()\s]{1,2000}\)"
    r"|(?<![\w@])(?P<mention>@[\w-]{1,64})"
)
_STYLE_NAME_BY_GROUP = frozendict(
    code="code",
    asterisk_bold="strong",
    underscore_bold="strong",
    italic="italic",
    strikethrough="struck",
    link="accent",
    mention="accent",
)
_CELL_SEPARATOR = " | "
_MAX_ALIGNED_TABLE_CELLS = 100


@lru_cache(maxsize=512)
def render_markdown(text: str) -> Sequence[Block]:
    blocks: list[Block] = []
    # The delimiter of the code block that is open, or "".
    open_fence = ""
    for is_table, lines in groupby(sanitize_lines(text), lambda line: line.startswith("|")):
        if is_table and not open_fence:
            blocks += _render_table(list(lines))
            continue
        for line in lines:
            fence = _CODE_FENCE.match(line)
            if fence and open_fence in ("", fence[1]):
                open_fence = "" if open_fence else fence[1]
                blocks.append(styled_text.build_line((line, "muted")))
            elif open_fence:
                blocks.append(styled_text.build_line((line, "code")))
            else:
                blocks.append(_render_paragraph(line))
    return blocks


def _render_paragraph(line: str) -> Block:
    prefix = _LINE_PREFIX.match(line)
    if prefix is None:
        return _render_inline(line)
    content = line[prefix.end() :]
    if prefix["heading"]:
        return styled_text.build_line((prefix[0], "muted"), (content, "key"))
    label = styled_text.build_line((prefix[0], "muted" if prefix["quote"] else "accent"))
    return styled_text.Field(label, _render_inline(content))


def _render_inline(line: str) -> Text:
    """Style the inline markup of `line`, which must be sanitized already."""
    text = Text(line, end="")
    for match in _INLINE_MARKUP.finditer(line):
        group_name = str(match.lastgroup)
        content_start, content_end = match.span(group_name)
        text.stylize("muted", match.start(), content_start)
        text.stylize(_STYLE_NAME_BY_GROUP[group_name], content_start, content_end)
        text.stylize("muted", content_end, match.end())
    return text


def _render_table(lines: list[str]) -> Iterator[Text]:
    """Yield the table with its columns aligned, unless that would make it too wide to read."""
    rows = [_split_cells(line) for line in lines]
    column_widths = _measure_columns(rows)
    if column_widths is None:
        yield from map(_render_inline, lines)
    else:
        yield from (_render_table_row(row, column_widths) for row in rows)


def _split_cells(line: str) -> list[str]:
    content = line.removeprefix("|").rstrip().removesuffix("|")
    return [cell.strip() for cell in content.split("|")]


def _render_table_row(cells: list[str], column_widths: list[int]) -> Text:
    is_delimiter_row = all(re.fullmatch(":?-+:?", cell) for cell in cells)
    parts: list[Part] = [("| ", "muted")]
    for cell, width in zip(cells, column_widths, strict=False):
        if is_delimiter_row:
            parts.append((cell.ljust(width, "-"), "muted"))
        else:
            parts.append(styled_text.pad_to_width(_render_inline(cell), width))
        parts.append((_CELL_SEPARATOR, "muted"))
    return styled_text.build_line(*parts)


def _measure_columns(rows: list[list[str]]) -> list[int] | None:
    """Return each column's width, or None if the aligned table would exceed `_MAX_ALIGNED_TABLE_CELLS`."""
    widths = [0] * max(map(len, rows))
    for row in rows:
        for index, cell in enumerate(row):
            widths[index] = max(widths[index], cell_len(cell))
    aligned_width = sum(widths) + len(_CELL_SEPARATOR) * len(widths)
    return widths if aligned_width <= _MAX_ALIGNED_TABLE_CELLS else None
