"""The filter language, and the agreement of its SQL and Python implementations."""

import asyncio
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.journal import filters
from raft_console.journal.database import Journal
from raft_console.journal.feed import FILTER_COLUMNS, FeedEntry

FILTER_KEYS = tuple(FILTER_COLUMNS)
TEXTS = st.text("aAéÉ研%_\\'\": !#@", max_size=6)
TERMS = TEXTS | TEXTS.map(lambda text: f"target:{text}")


async def search_with_sql(rows, terms):
    """Return the (target, text) pairs of `rows` that a feed's search returns for `terms`."""
    with closing(Journal(None)) as journal:
        for target, text in rows:
            journal.hints.append_entry(FeedEntry(0, "", target, text))
        journal.flush()
        return [(entry.target, entry.summary) for entry in await journal.hints.search_entries(terms, 9)]


@given(rows=st.lists(st.tuples(TEXTS, TEXTS), max_size=6), filter_text=st.lists(TERMS).map(" ".join))
def test_a_filter_matches_the_same_rows_in_sql_and_in_python(rows, filter_text):
    terms = filters.parse_filter(filter_text, FILTER_KEYS)
    expected = [
        (target, text)
        for target, text in rows
        if filters.matches_filter(terms, {"target": target, "text": text, "kind": "", "id": ""})
    ]
    assert asyncio.run(search_with_sql(rows, terms)) == expected


@pytest.mark.parametrize(
    ("filter_text", "expected"),
    [
        ("MEI", True),
        ("dm:@mei", True),
        ("target:mei !task", True),
        ("text:mei", False),
        ('"a b"', True),
        ("!mei", False),
        ("!", True),
    ],
)
def test_a_filter_supports_words_phrases_keys_and_negation(filter_text, expected):
    fields = {"target": "dm:@mei", "text": "a b", "kind": "hint", "id": ""}
    assert filters.matches_filter(filters.parse_filter(filter_text, FILTER_KEYS), fields) is expected
