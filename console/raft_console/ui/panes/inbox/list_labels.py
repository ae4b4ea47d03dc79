"""The text around the Inbox's list: the badge, the footnote, the heading and the empty state."""

from collections.abc import Iterator

from rich.text import Text

from raft_console.errors import ConsoleError
from raft_console.protocol import ack
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import DataSource
from raft_console.state.snapshots import PendingBatch, UnreadSnapshot
from raft_console.text import format_count, format_duration
from raft_console.ui import styled_text
from raft_console.ui.pane import Pane
from raft_console.ui.panes.inbox.list_state import ListState
from raft_console.ui.styled_text import Block, StyledString
lazy from raft_console.asks.matcher import describe_coverage_gaps, format_totals

# The footnote shows the age of an unread list that is older than this.
_STALE_SECONDS = 90


class ListLabels:
    """Describes whichever list `list_state` has chosen."""

    def __init__(self, pane: Pane, list_state: ListState) -> None:
        self._pane = pane
        self._list_state = list_state

    @property
    def _load_error(self) -> ConsoleError | None:
        state = self._pane.state
        return state.get_failure(DataSource.UNREAD) or state.get_failure(DataSource.TRANSCRIPT)

    def get_badge(self) -> StyledString:
        if self._list_state.batch_mail:
            return f"{len(self._list_state.batch_mail)} pulled, not acknowledged", "warning"
        if self._load_error:
            return "not current", "error"
        transcript = self._pane.state.transcript
        return "" if transcript is None else format_totals(transcript), "muted"

    def get_tab_count(self) -> str:
        if self._list_state.batch_mail:
            return str(len(self._list_state.batch_mail))
        unread = self._pane.state.unread
        return unread.count_label if unread and unread.count else ""

    def get_footnote(self, selection_label: str) -> str:
        """`selection_label` is the row number and row count, such as "2/5". It is shown only for a batch."""
        if batch := self._list_state.batch:
            return _format_batch_footnote(batch, selection_label)
        unread = self._pane.state.unread
        return "" if unread is None else _format_unread_footnote(unread, self._pane.console.now())

    def build_warnings(self) -> Iterator[Block]:
        state = self._pane.state
        yield from styled_text.render_error(state.failures.get(DataSource.JOURNAL))
        yield from styled_text.render_error(self._load_error)
        if state.transcript and not self._list_state.batch:
            coverage_gaps = describe_coverage_gaps(state.transcript)
            if coverage_gaps:
                yield styled_text.build_line((coverage_gaps, "muted"))
        if state.has_unindexed_notice:
            warning = "Raft announced a message that it does not hand out yet. Trying again."
            yield styled_text.build_line((warning, "warning"))
        if self._list_state.withheld_through:
            skip_hint = self._build_key_hint("inbox.ack", "skips them.")
            yield styled_text.build_line((f"{ack.WITHHELD_EXPLANATION} ", "warning"), skip_hint)
        if state.batch and state.batch.once_only_ids and not self._list_state.can_show_batch:
            item_count = format_count(len(state.batch.once_only_ids), "item")
            warning = f"You pulled {item_count} that Raft will not send again. Take over to see that."
            yield styled_text.build_line((warning, "warning"))

    def build_next_batch_hint(self) -> Iterator[Block]:
        """Yield the key that gets the next batch, if there is unread mail beyond the listed one."""
        state = self._pane.state
        batch = self._list_state.batch
        batch_mail = self._list_state.batch_mail
        if state.mode is not Mode.OPERATE or state.unread is None or not (batch and batch_mail):
            return
        unread_count = sum(row.unread for row in state.unread.conversations)
        pulled_count = sum(not mail.is_app_event for mail in batch_mail)
        remaining_count = unread_count - pulled_count
        is_count_current = state.unread.at >= batch.at
        remainder = f"{remaining_count:,} more unread. " if remaining_count > 0 and is_count_current else ""
        if batch.reply.get("has_more"):
            ack_hint = self._build_key_hint("inbox.ack", "acknowledges these and pulls the next.")
            yield styled_text.build_line((remainder, "muted"), ack_hint)
        elif remainder:
            pull_hint = self._build_key_hint("inbox.pull", "pulls again.")
            yield styled_text.build_line((remainder, "muted"), pull_hint)

    def build_empty_state(self) -> list[Block]:
        state = self._pane.state
        if self._pane.filter_text:
            text = "Nothing matches the filter."
        elif batch := self._list_state.batch:
            return [self._describe_empty_batch(batch)]
        elif state.unread and state.transcript:
            text = "Nothing was said in the last day. Conversations appear here when someone writes."
        elif state.mode is Mode.LOCAL:
            text = "Local mode makes no calls to Raft, so it cannot show conversations."
        else:
            return [] if self._load_error else [styled_text.LOADING]
        return [styled_text.build_line((text, "muted"))]

    def _describe_empty_batch(self, batch: PendingBatch) -> Text:
        unread = self._pane.state.unread
        text = "The batch is empty"
        if unread and unread.at >= batch.at and unread.count:
            text += f", with {unread.count_label} unread"
        pull_hint = self._build_key_hint("inbox.pull", "pulls the next.")
        return styled_text.build_line((f"{text}. ", "muted"), pull_hint)

    def _build_key_hint(self, action_id: str, description: str) -> Text:
        return styled_text.build_key_hint(self._pane.console.keymap.get_key(action_id), description)


def _format_batch_footnote(batch: PendingBatch, selection_label: str) -> str:
    parts = [
        selection_label,
        f"acknowledged up to {batch.acked_through}" if batch.acked_through else "",
        f"cursor {batch.reply.get('last_seen_seq') or 'none'}",
        "Raft has more" if batch.reply.get("has_more") else "",
    ]
    return styled_text.join_parts(parts).plain


def _format_unread_footnote(unread: UnreadSnapshot, now: float) -> str:
    footnote = f"{unread.count_label} unread" if unread.count else "nothing unread"
    if unread.total:
        loaded_prefix = f"{len(unread.conversations)} of " if unread.has_more else ""
        footnote += f" in {loaded_prefix}{format_count(unread.total, 'conversation')}"
    age_seconds = now - unread.at
    if age_seconds > _STALE_SECONDS:
        footnote += f" · {format_duration(age_seconds)} old"
    return footnote
