"""The record of the mail that this console cleared. Raft cannot undo a read, so the raw mail is saved."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from raft_console.journal.database import Journal
from raft_console.journal.feed import FeedEntry
from raft_console.journal.keys import UNCONFIRMED_CLEAR_PREFIX
from raft_console.protocol import json_codec, messages
from raft_console.protocol.messages import Mail
from raft_console.state.snapshots import CLEARED_KIND
from raft_console.system.clock import Clock

# The methods of clearing, stored as the summary of a row.
DONE = "done"
ACKNOWLEDGED = "acknowledged"
# Mail is recorded before the request is sent. A row with this summary retracts only its latest record.
REFUSED = "refused"
UNCONFIRMED_NOTE = "Raft did not confirm this, so it may still be unread."


class ClearedMail(NamedTuple):
    """A message that was cleared at `at`, by `method` DONE or ACKNOWLEDGED."""

    at: float
    method: str
    mail: Mail
    is_confirmed: bool = True


class ClearAttempt:
    """The write-ahead record of one ack or done. Until it has a result, its mail is listed as unconfirmed."""

    def __init__(self, journal: Journal, clock: Clock, method: str) -> None:
        self._journal = journal
        self._clock = clock
        self._method = method
        # By message id, the value that its UNCONFIRMED_CLEAR_PREFIX key had before this attempt.
        self._previous_values: dict[str, bool | None] = {}

    def record_mail(self, batch: Sequence[Mail]) -> None:
        """Call before the request that clears `batch`, which is not sent until this record is on disk."""
        if not batch:
            return
        for mail in batch:
            self._previous_values[mail.id] = self._journal.get_value(UNCONFIRMED_CLEAR_PREFIX + mail.id, bool)
        self._journal.commit({UNCONFIRMED_CLEAR_PREFIX + mail.id: False for mail in batch})
        self._append_rows(self._method, batch)

    def confirm_mail(self, batch: Sequence[Mail]) -> None:
        """Record that Raft cleared `batch`."""
        if batch:
            self._journal.commit({UNCONFIRMED_CLEAR_PREFIX + mail.id: None for mail in batch}, durable=False)

    def retract_mail(self, batch: Sequence[Mail]) -> None:
        """Record that this attempt did not clear `batch`."""
        if batch:
            self._append_rows(REFUSED, batch)
            changes = {UNCONFIRMED_CLEAR_PREFIX + mail.id: self._previous_values[mail.id] for mail in batch}
            self._journal.commit(changes, durable=False)

    def _append_rows(self, summary: str, batch: Iterable[Mail]) -> None:
        feed = self._journal.cleared
        now = self._clock.now()
        for mail in batch:
            raw = json_codec.dumps(mail.raw)
            feed.append_entry(FeedEntry(now, CLEARED_KIND, mail.target, summary, seq=mail.seq or 0, raw=raw))
        feed.flush()


def update_unconfirmed_clears(journal: Journal, pulled_ids: Collection[str]) -> None:
    """Record which unconfirmed messages the latest pull returned, which `list_cleared` then omits.

    They stay unconfirmed, because Raft can still apply a request that timed out.
    """
    changes = {
        UNCONFIRMED_CLEAR_PREFIX + message_id: not was_in_last_batch
        for message_id, was_in_last_batch in journal.get_values(UNCONFIRMED_CLEAR_PREFIX, bool).items()
        if was_in_last_batch != (message_id in pulled_ids)
    }
    if changes:
        journal.commit(changes)


async def list_cleared(journal: Journal, max_count: int) -> list[ClearedMail]:
    """Return the newest `max_count` messages that were or may have been cleared, oldest first."""
    is_in_last_batch_by_id = journal.get_values(UNCONFIRMED_CLEAR_PREFIX, bool)
    row_limit = max_count
    while True:
        rows = await journal.cleared.search_entries([], row_limit)
        records = [
            record._replace(is_confirmed=record.mail.id not in is_in_last_batch_by_id)
            for record in _apply_retractions(rows)
            if not is_in_last_batch_by_id.get(record.mail.id)
        ]
        if len(records) >= max_count or len(rows) < row_limit:
            return records[-max_count:]
        row_limit *= 2


def _apply_retractions(rows: Iterable[FeedEntry]) -> list[ClearedMail]:
    """Return the latest record of each message that no REFUSED row retracts."""
    records_by_id: dict[str, list[ClearedMail]] = {}
    for row in rows:
        mail = messages.parse_mail(json_codec.parse_or_none(row.raw, dict) or row.raw, row.target)
        records = records_by_id.setdefault(mail.id, [])
        if row.summary != REFUSED:
            records.append(ClearedMail(row.at, row.summary, mail))
        elif records:
            records.pop()
    return [records[-1] for records in records_by_id.values() if records]
