"""The composition root for one agent. Each component is given its dependencies, and never the session."""

import asyncio
from collections.abc import Mapping
from functools import partial

from raft_console import limits
from raft_console.client.api import Api
from raft_console.client.connection import Connection
from raft_console.client.server_pool import ServerPool
from raft_console.credentials import secret_store
from raft_console.credentials.credential import Credential
from raft_console.journal.database import Journal
from raft_console.journal.errors import JournalError
from raft_console.journal.pruning import Pruner
from raft_console.journal.recorder import Recorder
from raft_console.journal.tap_record import TapRecordReader
from raft_console.operate.batch_consumer import BatchConsumer
from raft_console.operate.mark_read import MarkReadService
from raft_console.operate.mode_control import ModeControl
from raft_console.operate.registration import Registrar
from raft_console.operate.replies import ReplyService
from raft_console.operate.sender import MessageSender
from raft_console.operate.status_draft import StatusDraft
from raft_console.operate.status_reports import StatusReportService
from raft_console.protocol.modes import Mode
from raft_console.protocol.rules import PRESETS
from raft_console.secret import WEBHOOK_SECRET_VARIABLE
from raft_console.settings import Settings
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.system.paths import AppPaths
from raft_console.watch.bridge import BridgeWatch, create_bridge_locator
from raft_console.watch.identity import IdentityWatch
from raft_console.watch.tap import TapWatch
from raft_console.watch.watcher import Watcher
from raft_console.webhooks.signing import SecretStore, SigningSecret


class Session:
    """Creates and connects one agent's client, journal, state, watcher and operations."""

    def __init__(
        self,
        credential: Credential,
        paths: AppPaths,
        settings: Settings,
        *,
        environ: Mapping[str, str] = frozendict(),
        clock: Clock | None = None,
        local: bool = False,
        keyring: SecretStore = secret_store,
        actor: str = "",
        server_pool: ServerPool | None = None,
    ) -> None:
        """`actor` labels this session's requests in the journal.

        `server_pool` is for one poll in a fleet. Such requests would flood the journal, so none is recorded.
        """
        self.paths = paths
        self.clock = clock or Clock()
        self.journal = Journal(None)
        connection = Connection(
            credential,
            self.clock,
            local=local,
            server_pool=server_pool,
            before_mutation=self.journal.wait_until_saved,
        )
        self.api = Api(connection)
        self.store = StateStore(_build_initial_state(credential, settings, self.api.access_policy.mode))
        max_journal_bytes = settings.journal_megabytes * limits.MIB
        self.pruner = Pruner(
            self.journal,
            self.clock,
            settings.journal_days,
            max_journal_bytes,
            lambda: connection.last_reply_at,
        )
        self._start_recording(actor)

        self.signing_secret = SigningSecret(
            keyring,
            credential.server,
            lambda: self.store.state.agent_id,
            environ.get(WEBHOOK_SECRET_VARIABLE, "").strip(),
        )
        self.identity_watch = IdentityWatch(self.api, credential, paths, self.journal, self.store, self.clock)
        self.watcher = self._create_watcher(credential, environ)

        self.mode_control = ModeControl(self.api.access_policy, self.journal, self.store, paths)
        self.batch_consumer = BatchConsumer(self.api, self.journal, self.store, self.clock)
        self.mark_read_service = MarkReadService(
            self.api, self.watcher, self.batch_consumer, self.journal, self.store, self.clock
        )
        self.sender = MessageSender(self.api, self.watcher.history)
        self.replies = ReplyService(self.sender, self.api.access_policy, self.journal, paths, self.clock)
        self.status_reports = StatusReportService(self.api, self.journal, self.store, self.clock)
        self.status_draft = StatusDraft(self.status_reports.generate_timestamps)
        self.registrar = Registrar(self.api, self.signing_secret, self.watcher.webhook)
        self.watcher.webhook.notices.subscribe(self.batch_consumer.record_notice)
        self.identity_watch.restore_cached_identity()

    def _start_recording(self, actor: str) -> None:
        recorder = Recorder(self.journal, actor)
        self.journal.failures.subscribe(partial(self.store.set_failure, DataSource.JOURNAL))
        self.store.snapshots.subscribe(recorder.record_snapshot)
        if self.api.connection.server_pool is None:
            self.api.connection.exchanges.subscribe(recorder.record_exchange)

    def _create_watcher(self, credential: Credential, environ: Mapping[str, str]) -> Watcher:
        bridge_watch = BridgeWatch(create_bridge_locator(credential, environ), self.journal, self.store)
        tap_watch = TapWatch(TapRecordReader(self.paths, credential.token.reveal()), self.store, self.clock)
        return Watcher(
            self.api,
            self.journal,
            self.store,
            self.clock,
            self.identity_watch,
            bridge_watch,
            tap_watch,
            self.signing_secret,
        )

    @property
    def state(self) -> AgentState:
        return self.store.state

    async def run(self) -> None:
        """Keep the state current and the journal within its limits, until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.watcher.run())
            group.create_task(self.pruner.run())

    async def aclose(self) -> None:
        """Close the connection and flush the journal. The consumer lock is released last."""
        await self.watcher.webhook.stop_listening()
        await self.api.connection.close()
        try:
            await self.journal.wait_until_flushed()
            self.pruner.prune_on_exit()
        except JournalError as error:
            self.store.warnings.publish(f"{error.message} The latest changes were not saved.")
        finally:
            self.journal.close()
            self.mode_control.release_lock()


def _build_initial_state(credential: Credential, settings: Settings, mode: Mode) -> AgentState:
    return AgentState(
        server=credential.server,
        is_loopback=credential.is_loopback,
        credential_source=credential.source,
        profile=credential.profile or "",
        expected_agent_ids=credential.expected_agent_ids,
        rules=PRESETS[settings.rules],
        old_unread_seconds=settings.old_unread_seconds,
        answer_within_seconds=settings.answer_within_seconds,
        mode=mode,
    )
