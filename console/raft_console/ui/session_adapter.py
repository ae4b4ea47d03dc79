"""Implements the interfaces of `backends` on whichever session is connected.

The panes are created before the first session and outlive a profile switch, so each adapter looks the
session up on every call. mypy checks each one against its interface in `create_backends`.
"""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from raft_console.errors import RefusedError
from raft_console.state.agent_state import AgentState
from raft_console.ui.backends import Backends, InboxBackends, ProgressCallback
from raft_console.ui.base import NOT_CONNECTED
from raft_console.ui.setup import DashboardSetup
lazy from raft_console.journal import cleared_mail
lazy from raft_console.journal.feed import Feed
lazy from raft_console.operate.ack_result import AckResult
lazy from raft_console.operate.mark_read import MarkReadPlan, MarkReadResult, UnreadScan
lazy from raft_console.operate.replies import ReplyResult
lazy from raft_console.operate.status_draft import StatusDraft
lazy from raft_console.operate.status_reports import ReportResult
lazy from raft_console.protocol.ack import ConfirmedMail
lazy from raft_console.protocol.chat import ChatMessage
lazy from raft_console.protocol.json_codec import Json
lazy from raft_console.protocol.messages import Mail
lazy from raft_console.protocol.prediction import Prediction
lazy from raft_console.secret import Secret
lazy from raft_console.session import Session
lazy from raft_console.state.sample_agent import AgentView
lazy from raft_console.state.snapshots import PendingBatch
lazy from raft_console.watch.fetchers.history import PeekResult, UnreadMail
lazy from raft_console.watch.trace import Trace

_EMPTY_STATE = AgentState()


class SessionHolder:
    """Holds the connected session, if there is one. Implements `StateSource`."""

    def __init__(self) -> None:
        self.session: Session | None = None

    @property
    def is_connected(self) -> bool:
        return self.session is not None

    @property
    def state(self) -> AgentState:
        return self.session.state if self.session else _EMPTY_STATE

    def now(self) -> float:
        return self.session.clock.now() if self.session else time.time()


def create_backends(holder: SessionHolder, setup: DashboardSetup) -> Backends:
    return Backends(
        commands=_CommandsAdapter(holder),
        hints=_HintsAdapter(holder),
        inbox=InboxBackends(
            conversations=_ConversationsAdapter(holder),
            batch=_BatchAdapter(holder),
            replies=_RepliesAdapter(holder),
            mark_read=_MarkReadAdapter(holder),
        ),
        webhook=_WebhookAdapter(holder),
        status=_StatusAdapter(holder),
        calls=_CallsAdapter(holder),
        agent=_AgentAdapter(holder, setup),
    )


class _Adapter:
    """Gives its subclasses the connected session."""

    def __init__(self, holder: SessionHolder) -> None:
        self._holder = holder

    @property
    def _session(self) -> Session:
        if self._holder.session is None:
            raise RefusedError(NOT_CONNECTED)
        return self._holder.session


class _CommandsAdapter(_Adapter):
    """Implements `CommandsBackend`."""

    def get_other_consumer(self) -> str | None:
        return self._session.mode_control.get_other_consumer()

    def take_over(self) -> None:
        self._session.mode_control.take_over()

    def hand_back(self, *, local: bool = False) -> None:
        self._session.mode_control.hand_back(local=local)

    def refresh_webhook_if_stale(self) -> None:
        self._session.watcher.webhook.refresh_if_stale()


class _TraceAdapter(_Adapter):
    """Implements `TraceBackend`."""

    async def trace_message(self, message_id: str, target: str) -> Trace:
        return await self._session.watcher.tracer.trace_message(message_id, target)


class _HintsAdapter(_TraceAdapter):
    """Implements `HintsBackend`."""

    def get_hints(self) -> Feed:
        return self._session.journal.hints


class _CallsAdapter(_Adapter):
    """Implements `CallsBackend`."""

    def get_agent_calls(self) -> Feed:
        return self._session.watcher.tap.feed

    def get_console_calls(self) -> Feed:
        return self._session.journal.exchanges


class _AgentAdapter(_Adapter):
    """Implements `AgentBackend`."""

    def __init__(self, holder: SessionHolder, setup: DashboardSetup) -> None:
        super().__init__(holder)
        self._setup = setup

    def create_view(self) -> AgentView | None:
        return self._setup.create_agent_view(self._session)


class _WebhookAdapter(_TraceAdapter):
    """Implements `WebhookBackend`."""

    def get_deliveries(self) -> Feed:
        return self._session.journal.deliveries

    def refresh_if_stale(self) -> None:
        self._session.watcher.webhook.refresh_if_stale()

    async def fetch_is_registered(self) -> bool:
        reply = await self._session.watcher.webhook.fetch_registration()
        return bool(reply["registered"])

    async def start_listening(self, port: int) -> str:
        return await self._session.watcher.webhook.start_listening(port)

    async def stop_listening(self) -> None:
        await self._session.watcher.webhook.stop_listening()

    def set_response_status(self, status: int) -> None:
        self._session.watcher.webhook.set_response_status(status)

    async def load_secret(self) -> Secret | None:
        return await self._session.signing_secret.load_current_secret()

    async def generate_secret(self, show_secret: Callable[[Secret], Awaitable[None]]) -> tuple[Secret, bool]:
        return await self._session.registrar.generate_secret(show_secret)

    def validate_url(self, url: str) -> None:
        self._session.registrar.validate_url(url)

    async def register_webhook(self, url: str, secret: Secret) -> None:
        await self._session.registrar.register_webhook(url, secret)

    async def register_receiver(self) -> None:
        await self._session.registrar.register_receiver()

    async def unregister_webhook(self) -> None:
        await self._session.registrar.unregister_webhook()


class _StatusAdapter(_Adapter):
    """Implements `StatusBackend`."""

    def get_draft(self) -> StatusDraft:
        return self._session.status_draft

    def predict_result(self, body: object) -> Prediction:
        return self._session.status_reports.predict_result(body)

    def may_be_first_report(self, body: object) -> bool:
        return self._session.status_reports.may_be_first_report(body)

    def describe_consequence(self, body: object) -> str:
        return self._session.status_reports.describe_consequence(body)

    async def send_report(self, body: Json) -> ReportResult:
        return await self._session.status_reports.send_report(body)


class _ConversationsAdapter(_TraceAdapter):
    """Implements `ConversationsBackend`."""

    async def load_conversation(self, target: str) -> None:
        await self._session.watcher.conversations.load_conversation(target)

    async def peek_conversation(self, target: str) -> PeekResult:
        return await self._session.watcher.history.peek_conversation(target)

    def set_visible_target(self, target: str) -> None:
        self._session.watcher.conversations.visible_target = target

    def request_next_page(self) -> None:
        self._session.watcher.conversations.request_next_page()

    def request_refresh(self) -> None:
        self._session.watcher.conversations.request_refresh()

    def request_full_refresh(self) -> None:
        self._session.watcher.request_refresh(fetch_listing=True)


class _BatchAdapter(_Adapter):
    """Implements `BatchBackend`."""

    async def fetch_pending_app_events(self) -> set[str]:
        reply = await self._session.api.list_hints()
        return {hint.address for hint in reply.hints if hint.is_app_event}

    async def pull_batch(self) -> None:
        await self._session.batch_consumer.pull_batch()

    async def fetch_payloads(self) -> PendingBatch:
        return await self._session.batch_consumer.fetch_payloads()

    async def acknowledge_mail(self, confirmed: ConfirmedMail, skip_through: int) -> AckResult:
        return await self._session.batch_consumer.acknowledge_mail(confirmed, skip_through)


class _RepliesAdapter(_Adapter):
    """Implements `RepliesBackend`."""

    def save_draft(self, target: str, text: str) -> None:
        self._session.replies.save_draft(target, text)

    def record_shown(self, messages: Iterable[Mail | ChatMessage]) -> None:
        self._session.replies.record_shown(messages)

    async def reconcile_pending_sends(
        self, target: str, on_outcome: Callable[[str], None], *, excluded_text: str = ""
    ) -> bool:
        return await self._session.replies.reconcile_pending_sends(
            target, on_outcome, excluded_text=excluded_text
        )

    async def send_reply(self, target: str, text: str) -> ReplyResult:
        return await self._session.replies.send_reply(target, text)


class _MarkReadAdapter(_Adapter):
    """Implements `MarkReadBackend`."""

    async def list_unread_targets(self) -> list[str]:
        return await self._session.watcher.unread.fetch_all_targets()

    async def scan_unread(
        self, targets: Sequence[str], on_progress: ProgressCallback = lambda _: None, *, reuse: bool = False
    ) -> UnreadScan:
        return await self._session.mark_read_service.scan_unread(targets, on_progress, reuse=reuse)

    def publish_unread(self) -> None:
        self._session.watcher.unread.publish_snapshot()

    def build_plan(
        self, unread: UnreadMail, rendered: ConfirmedMail, *, counts_chatter: bool = True
    ) -> MarkReadPlan:
        return self._session.mark_read_service.build_plan(unread, rendered, counts_chatter=counts_chatter)

    def build_chatter_plans(self, scan: UnreadScan) -> list[MarkReadPlan]:
        return self._session.mark_read_service.build_chatter_plans(scan)

    async def execute_plans(
        self, plans: Sequence[MarkReadPlan], on_progress: ProgressCallback
    ) -> list[MarkReadResult]:
        return await self._session.mark_read_service.execute_plans(plans, on_progress)

    def publish_read_positions(self) -> None:
        watcher = self._session.watcher
        watcher.transcript.publish_snapshot()
        watcher.unread.publish_snapshot()
        watcher.conversations.request_refresh()

    async def list_cleared(self, max_count: int) -> list[cleared_mail.ClearedMail]:
        return await cleared_mail.list_cleared(self._session.journal, max_count)
