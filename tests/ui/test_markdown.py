"""Markdown is styled, and none of its source is hidden."""

import pytest
from hypothesis import given, strategies

from raft_console.ui import markdown, styled_text

MARKDOWN_TOKENS = [*"*_`~[]()|#>- \nab@", "```", "<!-- x -->", "[/b]"]


def collect_styles(source):
    """Return the style name of each styled substring in the rendering of `source`."""
    styles = {}
    for block in markdown.render_markdown(source):
        texts = block if isinstance(block, tuple) else [block]
        for text in texts:
            styles |= {text.plain[span.start : span.end]: span.style for span in text.spans}
    return styles


def render_plain_text(source):
    return styled_text.to_plain_text(markdown.render_markdown(source))


def remove_padding(text):
    """Remove the characters that the alignment of a table can add."""
    return "".join(text.split()).replace("-", "").replace("|", "")


@pytest.mark.parametrize(
    ("source", "substring", "expected_style"),
    [
        ("a **bold** word", "bold", "strong"),
        ("an _aside_", "aside", "italic"),
        ("run `make **all**`", "make **all**", "code"),
        ("```\n# a comment\n| a |\n```", "# a comment", "code"),
        ("## Summary", "Summary", "key"),
        ("- one", "- ", "accent"),
        ("[docs](https://evil.invalid)", "](https://evil.invalid)", "muted"),
    ],
)
def test_each_construct_gets_its_style(source, substring, expected_style):
    assert collect_styles(source)[substring] == expected_style


def test_identifiers_and_arithmetic_are_not_emphasis():
    assert collect_styles("snake_case_name, 2*3*4 and a@b.invalid") == {}


def test_table_columns_are_aligned_by_cell_width():
    assert render_plain_text("|a|long|\n|-|-|\n|研发|b|").split(" \n") == [
        "| a    | long |",
        "| ---- | ---- |",
        "| 研发 | b    | ",
    ]


@given(strategies.lists(strategies.sampled_from(MARKDOWN_TOKENS)).map("".join))
def test_no_source_character_is_hidden(source):
    assert remove_padding(render_plain_text(source)) == remove_padding(source)
