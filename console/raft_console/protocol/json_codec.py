"""Lenient JSON for a JavaScript server: preserves lone surrogates, and replaces too deeply nested values."""

import json
import math
import re
from typing import Annotated, Any, NamedTuple, NoReturn

import msgspec

from raft_console.limits import MAX_JSON_DEPTH

# A seq is a JavaScript number, which is exact up to this value.
MAX_SEQ = 2**53

type Json = dict[str, Any]
type Seq = Annotated[int, msgspec.Meta(ge=0, le=MAX_SEQ)]

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_TOO_DEEP_MESSAGE = f"nested more than {MAX_JSON_DEPTH} levels deep"


class _Span(NamedTuple):
    """The slice `text[start:end]`."""

    start: int
    end: int


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _parse_finite_float(text: str) -> float | None:
    """Return None for a number such as 1e999. JSON has no infinity, and JavaScript writes it as null."""
    number = float(text)
    return number if math.isfinite(number) else None


DECODER = json.JSONDecoder(parse_constant=_reject_constant, parse_float=_parse_finite_float)


def _find_too_deep_spans(text: str) -> list[_Span]:
    """Return the spans of `text` that are nested more than MAX_JSON_DEPTH levels deep."""
    spans: list[_Span] = []
    if text.count("[") + text.count("{") <= MAX_JSON_DEPTH:
        return spans
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token.group() in ("[", "{"):
            depth += 1
            if depth == MAX_JSON_DEPTH + 1:
                # A span that is never closed extends to the end of the text.
                spans.append(_Span(token.start(), len(text)))
        elif token.group() in ("]", "}"):
            if depth == MAX_JSON_DEPTH + 1:
                spans[-1] = _Span(spans[-1].start, token.end())
            depth -= 1
    return spans


def check_depth(text: str) -> None:
    """Raise JSONDecodeError at the first value that is nested more than MAX_JSON_DEPTH levels deep."""
    if spans := _find_too_deep_spans(text):
        raise json.JSONDecodeError(_TOO_DEEP_MESSAGE, text, spans[0].start)


def loads(data: bytes | str) -> Any:
    """Decode `data`, or raise ValueError. A value that is nested too deeply becomes a placeholder string."""
    text = data if isinstance(data, str) else data.decode(errors="replace")
    parts = []
    position = 0
    for span in _find_too_deep_spans(text):
        parts += [text[position : span.start], f'"({_TOO_DEEP_MESSAGE})"']
        position = span.end
    parts.append(text[position:])
    return DECODER.decode("".join(parts))


def dumps(value: Any, indent: int | None = None) -> str:
    """Encode `value`, compactly unless `indent` is set. The result is always encodable as UTF-8."""
    separators = (",", ": ") if indent else (",", ":")
    text = json.dumps(
        value, ensure_ascii=False, indent=indent, separators=separators, default=msgspec.to_builtins
    )
    return text.encode(errors="backslashreplace").decode()


def pretty_print(text: str) -> str:
    """Return `text` indented if it is JSON, and unchanged otherwise."""
    try:
        return dumps(loads(text), indent=2)
    except ValueError:
        return text


def convert_or_none[T](value: Any, schema: type[T]) -> T | None:
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError, UnicodeError:
        return None


def parse_or_none[T](data: bytes | str, schema: type[T]) -> T | None:
    try:
        return convert_or_none(loads(data), schema)
    except ValueError:
        return None


def parse_object(data: bytes | str) -> Json:
    """Return the JSON object in `data`, or an empty dict if `data` is anything else."""
    return parse_or_none(data, dict) or {}


def list_or_empty(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def dict_or_empty(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def count_utf16_units(text: str) -> int:
    """Return JavaScript's `text.length`."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def truncate_utf16(text: str, max_units: int) -> str:
    """Return JavaScript's `text.slice(0, max_units)`, which can split a surrogate pair."""
    return text.encode("utf-16-le", "surrogatepass")[: max_units * 2].decode("utf-16-le", "surrogatepass")
