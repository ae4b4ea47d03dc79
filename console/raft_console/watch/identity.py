"""Determines which agent the credential belongs to, and opens that agent's journal."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from raft_console.client.api import Api
from raft_console.credentials.credential import Credential
from raft_console.journal import migration
from raft_console.journal.database import Journal, migrate_file
from raft_console.journal.errors import JournalError, JournalLockedError, JournalOutdatedError
from raft_console.protocol import json_codec
from raft_console.protocol.identity import Identity
from raft_console.state.agent_state import DataSource
from raft_console.state.store import StateStore
from raft_console.system import files
from raft_console.system.clock import Clock
from raft_console.system.locks import retry_while_locked
from raft_console.system.paths import AppPaths


class IdentityWatch:
    """Keeps `AgentState.identity` and the open journal consistent, from the cache until Raft confirms it."""

    def __init__(
        self,
        api: Api,
        credential: Credential,
        paths: AppPaths,
        journal: Journal,
        store: StateStore,
        clock: Clock,
    ) -> None:
        self._api = api
        self._credential = credential
        self._paths = paths
        self._journal = journal
        self._store = store
        self._clock = clock
        self._cache_file = paths.get_identity_file(credential.server, credential.token.reveal())
        # The agent whose journal has yet to be opened, because it is locked or needs a migration.
        self._pending_identity: Identity | None = None
        self._open_lock = asyncio.Lock()

    def restore_cached_identity(self) -> None:
        """Set the identity that Raft last confirmed, or else the one that the profile claims, if any."""
        identity = None
        with suppress(OSError):
            identity = json_codec.parse_or_none(self._cache_file.read_bytes(), Identity)
        claimed_ids = self._credential.expected_agent_ids
        if identity:
            self.set_identity(identity)
        elif claimed_ids:
            self.set_identity(Identity(claimed_ids[0], self._credential.agent_name or "?"))

    async def confirm_identity(self) -> Identity:
        """Fetch the identity from Raft, cache it, and open its journal."""
        identity = await self._api.confirm_identity()
        if identity != self._store.state.identity:
            # The cache only serves an offline start. The journal reports an unwritable directory.
            with suppress(OSError):
                files.write_private_file(self._cache_file, json_codec.dumps(identity).encode())
        self.set_identity(identity)
        await self.open_pending_journal()
        self._store.update(is_confirmed=True)
        return identity

    def set_identity(self, identity: Identity) -> None:
        """Set `identity`. If it is another agent, discard the snapshots and switch to its journal."""
        previous = self._store.state.identity
        if previous is None or not _is_same_agent(previous, identity):
            self._store.update(transcript=None, unread=None, webhook=None, presence=None)
            self._open_or_defer_journal(identity)
        self._store.update(identity=identity)

    async def open_pending_journal(self) -> None:
        """Open the journal that `set_identity` had to defer. After a lock timeout, a later call retries."""
        async with self._open_lock:
            identity = self._pending_identity
            if identity is None:
                return
            try:
                await self._migrate_and_open(identity)
            except JournalLockedError as error:
                self._report_failure(error)
                return
            except JournalError as error:
                self._report_failure(error)
            if self._pending_identity is identity:
                self._pending_identity = None

    def _open_or_defer_journal(self, identity: Identity) -> None:
        """Open the journal without waiting. One that is locked or needs a migration becomes pending."""
        self._pending_identity = None
        try:
            may_need_migration = identity.server_id and self._paths.list_legacy_journal_files()
            if not may_need_migration:
                self._open_journal(identity)
                return
        except JournalLockedError, JournalOutdatedError:
            pass
        except JournalError as error:
            self._report_failure(error)
            return
        self._pending_identity = identity
        self._journal.fall_back_to_memory(JournalError("The journal is still being opened.", "Try again."))

    async def _migrate_and_open(self, identity: Identity) -> None:
        path = self._get_journal_path(identity)
        await migrate_file(path)
        if identity.server_id:
            server = self._credential.server
            await migration.migrate_journals(path, self._paths, server, identity.agent_id, self._clock.now())
        await retry_while_locked(partial(self._open_if_pending, identity), JournalLockedError)

    def _open_if_pending(self, identity: Identity) -> None:
        # Raft may have named another agent during the migration.
        if self._pending_identity is identity:
            self._open_journal(identity)

    def _open_journal(self, identity: Identity) -> None:
        self._store.set_failure(DataSource.JOURNAL, None)
        self._journal.open(self._get_journal_path(identity))
        if identity.server_id:
            migration.record_server_url(self._journal, self._credential.server)

    def _get_journal_path(self, identity: Identity) -> Path:
        if identity.server_id:
            return self._paths.get_journal_file(identity.server_id, identity.agent_id)
        return self._paths.get_legacy_journal_file(self._credential.server, identity.agent_id)

    def _report_failure(self, failure: JournalError) -> None:
        self._journal.fall_back_to_memory(failure)
        self._store.set_failure(DataSource.JOURNAL, failure)


def _is_same_agent(first: Identity, second: Identity) -> bool:
    return first.server_id == second.server_id and first.agent_id == second.agent_id
