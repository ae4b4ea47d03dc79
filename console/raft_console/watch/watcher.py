"""Builds and runs the components that keep one agent's state current."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import NamedTuple

from raft_console.asks.matcher import AskTotals, compute_totals, find_asks
from raft_console.asks.transcript import Transcript
from raft_console.client.api import Api
from raft_console.client.backoff import Backoff
from raft_console.diagnosis.verdict import diagnose_agent
from raft_console.errors import ConsoleError, CredentialRejectedError
from raft_console.journal import keys, recorder
from raft_console.journal.database import Journal
from raft_console.journal.errors import JournalError
from raft_console.protocol import presence
from raft_console.protocol.exchanges import Exchange
from raft_console.protocol.hints import Hint
from raft_console.protocol.identity import Identity
from raft_console.protocol.modes import Mode
from raft_console.protocol.notices import Notice
from raft_console.protocol.stream_state import StreamPhase, StreamState
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import (
    Diagnosis,
    PresenceSnapshot,
    Snapshot,
    StreamSnapshot,
    UnreadSnapshot,
    WebhookSnapshot,
)
from raft_console.state.store import StateChange, StateStore
from raft_console.system.clock import Clock
from raft_console.watch.bridge import BridgeWatch
from raft_console.watch.conversations import ConversationWatch
from raft_console.watch.fetchers.history import HistoryReader
from raft_console.watch.fetchers.search import MessageSearch
from raft_console.watch.fetchers.unread import UnreadFetcher
from raft_console.watch.hints import HintWatch
from raft_console.watch.identity import IdentityWatch
from raft_console.watch.journal_sync import JournalSync
from raft_console.watch.mentions import MentionLookup
from raft_console.watch.poller import RateLimiter
from raft_console.watch.presence import PresenceWatch
from raft_console.watch.read_latency import ReadLatencyTracker
from raft_console.watch.tap import TapWatch
from raft_console.watch.trace import Tracer
from raft_console.watch.transcript import TranscriptBuilder
from raft_console.watch.unread import UnreadWatch
from raft_console.watch.webhook import WebhookWatch
from raft_console.webhooks.signing import SigningSecret

_DIAGNOSIS_INTERVAL_SECONDS = 1
_JOURNAL_RETRY_SECONDS = 5
_MIN_IDENTITY_RETRY_SECONDS = 2
_MAX_IDENTITY_RETRY_SECONDS = 30
_REJECTED_TOKEN_RETRY_SECONDS = 60


class _DiagnosisKey(NamedTuple):
    """The parts of a diagnosis that a replay needs. Its text has durations, which change every second."""

    verdict: str
    unread_count: int | None
    ask_totals: AskTotals | None


class Watcher:
    """Owns the watch of each data source, routes events between them, and diagnoses the resulting state."""

    def __init__(
        self,
        api: Api,
        journal: Journal,
        store: StateStore,
        clock: Clock,
        identity: IdentityWatch,
        bridges: BridgeWatch,
        tap: TapWatch,
        secret: SigningSecret,
    ) -> None:
        self._journal = journal
        self._store = store
        self._clock = clock
        self._identity = identity
        self._secret = secret
        self._journal_sync = JournalSync(journal, store)
        self.bridges = bridges
        self.tap = tap

        self.rate_limiter = RateLimiter()
        search = MessageSearch(api, self.rate_limiter)
        self.history = HistoryReader(api, journal, store, clock)
        self.transcript = TranscriptBuilder(store, clock)
        self.unread = UnreadWatch(
            UnreadFetcher(api, self.rate_limiter),
            self.history,
            self.transcript,
            ReadLatencyTracker(journal.snapshots, store),
            store,
            clock,
            self.rate_limiter,
        )
        self.conversations = ConversationWatch(
            search, self.history, self.transcript, self.unread, store, clock, self.rate_limiter
        )
        self.mentions = MentionLookup(search, self.unread, store, clock)
        self.presence = PresenceWatch(api, journal, store, clock, self.rate_limiter)
        self.webhook = WebhookWatch(api, journal.deliveries, store, clock, self.rate_limiter, secret)
        self.tracer = Tracer(search, self.history, journal, store)
        self._hints = HintWatch(api, journal.hints, store, clock, self._on_hint, self._on_missed_hint)
        self._pollers = (self.conversations.poller, self.presence.poller, self.webhook.poller)

        # The task that sends every background request. It does not run in Local mode.
        self._network_task: asyncio.Task[None] | None = None
        self._restart_requested = asyncio.Event()
        self._evidence_changed = asyncio.Event()

        self.webhook.notices.subscribe(self._on_notice)
        api.connection.exchanges.subscribe(self._on_exchange)
        tap.agent_writes.subscribe(self._on_agent_write)
        store.state_changes.subscribe(self._on_state_change)

    async def confirm_identity(self) -> Identity:
        """Ask Raft whose token this is, and load the secrets to mask even if that fails."""
        try:
            identity = await self._identity.confirm_identity()
        except ConsoleError:
            # The journal and the tap's record are still displayed. A retry does not read the keyring again.
            if DataSource.IDENTITY not in self._store.state.failures:
                await self.load_secrets()
            raise
        await self.load_secrets()
        return identity

    async def load_secrets(self) -> None:
        """Load the agent's webhook secrets from the keyring, so that they are masked in all output."""
        await self._identity.open_pending_journal()
        server_urls: list[str] = []
        with suppress(JournalError):
            server_urls = self._journal.get_value(keys.SERVER_URLS, list[str]) or []
        await self._secret.load_for_masking(server_urls)

    async def refresh_and_diagnose(self) -> Diagnosis:
        """Read once every source that the mode allows, and diagnose the result."""
        await self._identity.open_pending_journal()
        if self._store.state.mode is not Mode.LOCAL:
            await self._refresh_source(DataSource.IDENTITY, self.confirm_identity())
        if self._store.state.is_confirmed:
            await asyncio.gather(
                self._refresh_source(DataSource.WEBHOOK, self.webhook.fetch_registration()),
                self._refresh_source(DataSource.PRESENCE, self.presence.fetch_presence()),
                self.conversations.refresh_all(all_pages=True),
            )
        await self.bridges.read_files()
        await self.tap.read_records()
        if self._store.state.traffic and self._store.state.mode is Mode.LOCAL:
            await self._restore_snapshots()
        return diagnose_agent(self._store.state, self._clock.now())

    def request_refresh(self, *, fetch_listing: bool = False) -> None:
        """Refresh every source in full. `fetch_listing` fetches Raft's unread list even with no backlog."""
        if fetch_listing:
            self.unread.request_listing()
        self.conversations.request_full_refresh()
        for poller in self._pollers:
            poller.request_refresh()

    def restart_requests(self) -> None:
        """Cancel the hint stream and the pollers. They start again, unless the mode is Local."""
        if self._network_task:
            self._network_task.cancel()
        self._restart_requested.set()

    async def run(self) -> None:
        """Keep the state current until cancelled."""
        await self._identity.open_pending_journal()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._run_journal_retry_loop())
            group.create_task(self._run_diagnosis_loop())
            if self._store.state.mode is Mode.LOCAL:
                self._enter_local_mode()
                await self.load_secrets()
                await self._restore_snapshots()
            while True:
                if not self._is_network_task_running() and self._store.state.mode is not Mode.LOCAL:
                    self._network_task = group.create_task(self._run_network_requests())
                await self._restart_requested.wait()
                self._restart_requested.clear()

    def _is_network_task_running(self) -> bool:
        task = self._network_task
        return task is not None and not task.done() and not task.cancelling()

    async def _refresh_source(self, source: DataSource, refresh: Awaitable[object]) -> None:
        with self._store.capture_failure(source):
            await refresh

    async def _run_journal_retry_loop(self) -> None:
        while True:
            await self._clock.sleep(_JOURNAL_RETRY_SECONDS)
            await self._identity.open_pending_journal()

    def _enter_local_mode(self) -> None:
        """Stop all requests, and discard the freshness and the failures of the sources that need them."""
        self.restart_requests()
        journal_failure = self._store.state.failures.get(DataSource.JOURNAL)
        self._store.apply_snapshot(
            StreamSnapshot(self._clock.now(), StreamState(StreamPhase.OFF)),
            fresh_sources=frozenset(),
            failures={DataSource.JOURNAL: journal_failure} if journal_failure else {},
        )

    async def _restore_snapshots(self) -> None:
        """Restore from the journal the last snapshot of each source that has none. Panes show its age."""
        await self._restore_if_missing(self._store.state.transcript, Transcript.KIND)
        await self._restore_if_missing(self._store.state.unread, UnreadSnapshot.KIND)
        await self._restore_if_missing(self._store.state.webhook, WebhookSnapshot.KIND)
        await self._restore_if_missing(self._store.state.presence, PresenceSnapshot.KIND)

    async def _restore_if_missing(self, current: Snapshot | None, kind: str) -> None:
        if current is None:
            stored = await recorder.load_last_snapshot(self._journal, kind)
            if stored:
                self._store.restore_snapshot(stored)

    async def _run_network_requests(self) -> None:
        await self._retry_until_confirmed()
        self.conversations.request_full_refresh()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._hints.run())
            for poller in self._pollers:
                group.create_task(poller.run())

    async def _retry_until_confirmed(self) -> None:
        backoff = Backoff(_MIN_IDENTITY_RETRY_SECONDS, _MAX_IDENTITY_RETRY_SECONDS)
        while not self._store.state.is_confirmed:
            await self._refresh_source(DataSource.IDENTITY, self.confirm_identity())
            failure = self._store.state.failures.get(DataSource.IDENTITY)
            if failure is None:
                continue
            await self._restore_snapshots()
            if isinstance(failure, CredentialRejectedError):
                await self._clock.sleep(_REJECTED_TOKEN_RETRY_SECONDS)
            else:
                await self._clock.sleep(backoff.get_next_delay(failure))

    async def _run_diagnosis_loop(self) -> None:
        stored_key = None
        while True:
            self._journal_sync.sync_external_changes()
            await self.bridges.read_files()
            await self.tap.read_records()
            diagnosis = diagnose_agent(self._store.state, self._clock.now())
            key = _build_diagnosis_key(self._store.state, diagnosis)
            if key == stored_key:
                self._store.update(diagnosis=diagnosis)
            else:
                # Unlike `update`, this also stores it in the journal.
                self._store.apply_snapshot(diagnosis)
                stored_key = key
            await self._clock.sleep(_DIAGNOSIS_INTERVAL_SECONDS, interrupt_event=self._evidence_changed)

    def _on_state_change(self, change: StateChange) -> None:
        if change.has_changed(_select_urgent_evidence):
            self._evidence_changed.set()
        if change.has_changed(lambda state: state.mode):
            self._on_mode_change()
        if change.has_changed(lambda state: state.batch):
            self.conversations.request_refresh()
        if change.has_changed(lambda state: state.reports):
            self.presence.poller.request_refresh()

    def _on_mode_change(self) -> None:
        self._journal_sync.sync_external_changes()
        if self._store.state.mode is Mode.LOCAL:
            self._enter_local_mode()
        else:
            self._restart_requested.set()
        if self._store.state.mode is Mode.OPERATE:
            self.conversations.request_refresh()

    def _on_hint(self, hint: Hint) -> None:
        self.conversations.on_hint(hint)
        self._request_presence_and_webhook_refresh()

    def _on_missed_hint(self) -> None:
        self.conversations.request_refresh()
        self._request_presence_and_webhook_refresh()

    def _request_presence_and_webhook_refresh(self) -> None:
        """New mail is likely to change the agent's status, and the webhook's last delivery."""
        self.presence.poller.request_refresh()
        registration = self._store.state.registration
        if registration and registration.enabled:
            self.webhook.poller.request_refresh()
        else:
            self.webhook.refresh_if_stale()

    def _on_agent_write(self, exchange: Exchange) -> None:
        """Refresh the source that a call of the agent's, recorded by the tap, has changed."""
        if exchange.path == "/activity":
            self.presence.poller.request_refresh(once=True)
        else:
            self.conversations.poller.request_refresh(once=True)

    def _on_notice(self, notice: Notice) -> None:
        self.unread.on_notice(notice)
        self.conversations.request_refresh()

    def _on_exchange(self, exchange: Exchange) -> None:
        """Predict the "seen" time that Raft records for one of the console's own requests."""
        state = self._store.state
        if presence.is_counted_as_seen(
            exchange.status, include_rejections=state.is_confirmed, include_redirects=False
        ):
            last_seen = presence.update_last_seen(state.last_seen, exchange.at, state.rules)
            self._store.update(last_seen=last_seen, clock_skew=self._clock.skew_seconds)


def _select_urgent_evidence(state: AgentState) -> tuple[object, ...]:
    """Return the fields whose change is diagnosed immediately. Any other waits for the next interval."""
    return (
        state.unread,
        state.transcript,
        state.presence,
        state.webhook,
        state.failures,
        state.mode,
        state.undeliverable_mail,
    )


def _build_diagnosis_key(state: AgentState, diagnosis: Diagnosis) -> _DiagnosisKey:
    return _DiagnosisKey(
        diagnosis.verdict,
        unread_count=state.unread.count if state.unread else None,
        ask_totals=compute_totals(find_asks(state.transcript)) if state.transcript else None,
    )
