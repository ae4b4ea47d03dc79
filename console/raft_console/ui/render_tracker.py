"""Records which messages have been on screen in full. Only those may be acknowledged."""

from typing import NamedTuple


class MessageRow(NamedTuple):
    """One screen row of a message that is wrapped to `width`. Row 0 names the sender."""

    message_id: str
    content_hash: str
    row_index: int
    row_count: int
    width: int


class _PartialRender(NamedTuple):
    """The rows of one message that have been painted so far."""

    # Identifies the content and the width to which `row_indexes` apply.
    first_row: MessageRow
    row_indexes: set[int]


class RenderTracker:
    """Accumulates painted rows. A message is fully rendered once every row has been, at one width."""

    def __init__(self) -> None:
        # The hash of the content that was rendered in full, by message id.
        self.fully_rendered: dict[str, str] = {}
        self._partial_renders: dict[str, _PartialRender] = {}

    def is_partly_rendered(self, message_id: str) -> bool:
        """Return whether any of the message's text has been on screen. Row 0 alone does not count."""
        if message_id in self.fully_rendered:
            return True
        partial_render = self._partial_renders.get(message_id)
        return partial_render is not None and any(index > 0 for index in partial_render.row_indexes)

    def get_first_unrendered_row(self, message_id: str, width: int) -> int:
        """Return the first row not yet painted, or 0 unless the message is partly rendered at `width`."""
        partial_render = self._partial_renders.get(message_id)
        if partial_render is None or partial_render.first_row.width != width:
            return 0
        return min(set(range(partial_render.first_row.row_count)) - partial_render.row_indexes)

    def record_row(self, row: MessageRow) -> None:
        if self.fully_rendered.get(row.message_id) == row.content_hash:
            return
        first_row = row._replace(row_index=0)
        partial_render = self._partial_renders.pop(row.message_id, None)
        # Rows of other content, or wrapped to another width, cannot be combined with this one.
        if partial_render is None or partial_render.first_row != first_row:
            partial_render = _PartialRender(first_row, set())
        partial_render.row_indexes.add(row.row_index)
        if len(partial_render.row_indexes) == row.row_count:
            self.fully_rendered[row.message_id] = row.content_hash
        else:
            self._partial_renders[row.message_id] = partial_render
