"""Loads the state fields that are stored in the journal, where other processes can change them too."""

from collections.abc import Collection
from contextlib import suppress

from raft_console.journal import keys
from raft_console.journal.database import Journal
from raft_console.journal.errors import JournalError
from raft_console.protocol import messages
from raft_console.protocol.messages import Mail
from raft_console.state.agent_state import DataSource, OwnReports
from raft_console.state.snapshots import EMPTY_BATCH, PendingBatch
from raft_console.state.store import StateStore

_LOST_APP_EVENT_TEXT = "A pull may have taken this app event. Pull again to see it."


class JournalSync:
    """Copies the pending batch, the drafts and the status reports into the store whenever they change."""

    def __init__(self, journal: Journal, store: StateStore) -> None:
        self._journal = journal
        self._store = store
        self._data_version = 0
        journal.opened.subscribe(lambda _: self._load_all_values())
        journal.committed.subscribe(self._load_values)

    def sync_external_changes(self) -> None:
        """Reload every value if another process has written to the journal."""
        with suppress(JournalError):
            data_version = self._journal.get_data_version()
            if data_version != self._data_version:
                self._data_version = data_version
                self._load_all_values()

    def _load_all_values(self) -> None:
        self._load_values([keys.PENDING_BATCH, keys.DRAFT_PREFIX, keys.STATUS_REPORTS])

    def _load_values(self, changed_keys: Collection[str]) -> None:
        try:
            if keys.PENDING_BATCH in changed_keys or keys.APP_EVENTS_AT_RISK in changed_keys:
                batch = self._journal.get_value(keys.PENDING_BATCH, PendingBatch)
                undeliverable_mail = self._load_undeliverable_mail(batch or EMPTY_BATCH)
                self._store.update(batch=batch, undeliverable_mail=undeliverable_mail)
            if any(key.startswith(keys.DRAFT_PREFIX) for key in changed_keys):
                self._store.update(drafts=self._journal.get_values(keys.DRAFT_PREFIX, str))
            if keys.STATUS_REPORTS in changed_keys:
                reports = self._journal.get_value(keys.STATUS_REPORTS, OwnReports)
                self._store.update(reports=reports or OwnReports())
        except JournalError as error:
            self._store.set_failure(DataSource.JOURNAL, error)

    def _load_undeliverable_mail(self, batch: PendingBatch) -> list[Mail]:
        """Return the app events in `batch`, and a placeholder for each that a lost reply may have held."""
        # The sample agent processes what it pulled when it next runs.
        if self._journal.get_value(keys.PULLED_FOR_SAMPLE_AGENT, bool):
            return []
        once_only_mail = [batch.with_payload(mail) for mail in batch.mail if mail.id in batch.once_only_ids]
        at_risk_ids = self._journal.get_value(keys.APP_EVENTS_AT_RISK, list[str]) or []
        lost_mail = [
            _build_placeholder(event_id) for event_id in at_risk_ids if event_id not in batch.once_only_ids
        ]
        return [*once_only_mail, *lost_mail]


def _build_placeholder(event_id: str) -> Mail:
    return messages.parse_mail(
        {"message_id": event_id, "content": _LOST_APP_EVENT_TEXT, "third_party_event": {}}
    )
