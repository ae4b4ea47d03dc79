"""The filter language: words, "a phrase", key:value, and ! to negate. A row must match every term."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# The groups are the negation, the key, a quoted phrase and a bare word.
_TERM_PATTERN = re.compile(r'(!?)(?:([a-z]+):)?(?:"([^"]*)"?|(\S*))')
_MAX_TERM_COUNT = 32
_MAX_TERM_LENGTH = 1000
# LIKE ignores the case of ASCII letters only. The Python function casefold() handles the others, but it is
# slow, so it is called only for a value that is not ASCII.
_LIKE_SQL = r"{} LIKE ? ESCAPE '\'"
_CASEFOLDED_LIKE_SQL = r"(length({0}) < length(CAST({0} AS BLOB)) AND casefold({0}) LIKE ? ESCAPE '\')"


class FilterTerm(NamedTuple):
    """Matches if any field in `keys` contains the casefolded `text`, or with `negated` if none does."""

    keys: Sequence[str]
    text: str
    negated: bool


def parse_filter(text: str, keys: Sequence[str]) -> list[FilterTerm]:
    """Parse `text`. A prefix that is not in `keys` is part of the word, so `dm:@mei` matches that target."""
    terms = []
    for negation, key, phrase, word in _TERM_PATTERN.findall(text.casefold().replace("\0", "")):
        value = phrase or word
        term_keys = keys
        if key in keys:
            term_keys = [key]
        elif key:
            value = f"{key}:{value}"
        if value:
            terms.append(FilterTerm(term_keys, value[:_MAX_TERM_LENGTH], negated=bool(negation)))
    return terms[:_MAX_TERM_COUNT]


def matches_filter(terms: Sequence[FilterTerm], fields: Mapping[str, str]) -> bool:
    return all(
        any(term.text in fields[key].casefold() for key in term.keys) != term.negated for term in terms
    )


def build_sql_condition(terms: Sequence[FilterTerm], columns: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return the SQL condition that is equivalent to `matches_filter`, and its parameters.

    `columns` maps each key to a column name. The text of a term appears only in the parameters.
    """
    conditions = ["1"]
    parameters: list[str] = []
    for term in terms:
        template = _CASEFOLDED_LIKE_SQL if _has_non_ascii_cased_letter(term.text) else _LIKE_SQL
        alternatives = " OR ".join(template.format(columns[key]) for key in term.keys)
        conditions.append(f"NOT ({alternatives})" if term.negated else f"({alternatives})")
        parameters += [f"%{_escape_like_pattern(term.text)}%"] * len(term.keys)
    return " AND ".join(conditions), parameters


def _has_non_ascii_cased_letter(text: str) -> bool:
    return any(not character.isascii() and character.upper() != character for character in text)


def _escape_like_pattern(text: str) -> str:
    return re.sub(r"[\\%_]", r"\\\g<0>", text)
