"""Wraps a long line lazily, in time that is linear in its length."""

from collections.abc import Callable, Iterator

from rich.text import Text

from raft_console.ui import styled_text


def wrap_text_in_chunks(
    text: Text, wrap_chunk: Callable[[Text], list[Text]], chunk_length: int = 4000
) -> Iterator[Text]:
    """Yield the rows of `text`. `wrap_chunk` gets about `chunk_length` characters at a time."""
    if len(text) <= chunk_length:
        yield from wrap_chunk(text)
        return
    unfinished_row = Text()
    for chunk in text.divide(range(chunk_length, len(text), chunk_length)):
        *rows, unfinished_row = wrap_chunk(styled_text.build_line(unfinished_row, chunk))
        yield from rows
        # Zero-width characters can make one row most of a chunk, and it would then grow with each chunk.
        if len(unfinished_row) >= chunk_length // 2:
            yield unfinished_row
            unfinished_row = Text()
    if unfinished_row:
        yield unfinished_row
