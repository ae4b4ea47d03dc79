"""Moves mail from Raft to the inbox. Each batch is committed to the store before it is acknowledged."""

import asyncio
import math

from raft_console.client.api import Api
from raft_console.client.hint_stream import HintStream
from raft_console.errors import ConsoleError, CredentialRejectedError, RefusedError
from raft_console.operate.batch_consumer import BatchConsumer
from raft_console.protocol import ack, addressing
from raft_console.protocol.hints import Hint
from raft_console.protocol.identity import Identity
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Mail
from raft_console.protocol.stream_state import StreamState
from raft_console.sample_agent import backpressure
from raft_console.sample_agent.inbox import Inbox
from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.progress_events import EmitProgress, ProgressKind
from raft_console.sample_agent.settings import AgentSettings
from raft_console.sample_agent.store import AgentStore, AgentStoreError
from raft_console.watch.poller import Poller, RateLimiter

_BACKPRESSURE_WARNING_INTERVAL_SECONDS = 600


class FatalConsumerError(Exception):
    """Propagates its `__cause__` through the poller, which would retry after any ConsoleError."""


class MailConsumer:
    """Pulls mail on each hint, at each poll interval, and on `request_pull`."""

    def __init__(
        self,
        *,
        identity: Identity,
        api: Api,
        batch_consumer: BatchConsumer,
        store: AgentStore,
        inbox: Inbox,
        settings: AgentSettings,
        limits: AgentLimits,
        emit_progress: EmitProgress,
    ) -> None:
        self._identity = identity
        self._batch_consumer = batch_consumer
        self._store = store
        self._inbox = inbox
        self._burst_seconds = settings.burst_seconds
        self._limits = limits
        self._emit_progress = emit_progress
        self._poller = Poller(
            store.clock, RateLimiter(), settings.poll_seconds, self._drain_mail, self._on_poll_outcome
        )
        self._hint_stream = HintStream(api, store.clock, self._on_hint, self._on_stream_state)
        self._next_backpressure_warning_at = 0.0
        self._last_error_message = ""
        # Set by the first pull that succeeds.
        self.has_pulled = asyncio.Event()

    def request_pull(self) -> None:
        self._poller.request_refresh()

    async def run(self) -> None:
        """Consume mail until cancelled. Raise FatalConsumerError for an error that no retry can fix."""
        self.request_pull()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._poller.run())
            group.create_task(self._hint_stream.run())

    def _on_poll_outcome(self, error: ConsoleError | None) -> None:
        """Report an error once, however many consecutive polls fail with it."""
        message = error.message if error else ""
        if message and message != self._last_error_message:
            self._emit_progress(ProgressKind.PROBLEM, "", message)
        self._last_error_message = message

    def _on_hint(self, hint: Hint | None, _raw_data: str) -> None:
        self._batch_consumer.record_hint(hint)
        self.request_pull()

    def _on_stream_state(self, state: StreamState) -> None:
        # Hints may have been missed while the stream was disconnected.
        if state.gap is not None:
            self.request_pull()

    async def _drain_mail(self) -> None:
        try:
            await self._consume_batches()
        except (CredentialRejectedError, RefusedError, AgentStoreError) as error:
            raise FatalConsumerError from error

    async def _consume_batches(self) -> None:
        """Save and acknowledge batches until none is left, or an ack makes no progress."""
        batch = await self._batch_consumer.pull_batch()
        self.has_pulled.set()
        # The reply to an ack can have no mail while withheld messages remain, so `has_more` counts too.
        while batch.mail or batch.withheld_through or batch.reply.get("has_more"):
            await self._wait_for_capacity()
            await self._save_mail(batch.mail)
            confirmations = ack.build_confirmations(batch.mail)
            ack_result = await self._batch_consumer.acknowledge_mail(confirmations, skip_through=math.inf)
            if ack_result.skip_notice:
                self._emit_progress(ProgressKind.PROBLEM, "", ack_result.skip_notice)
            elif ack_result.batch.mail == batch.mail:
                break
            batch = ack_result.batch

    async def _wait_for_capacity(self) -> None:
        """Wait until the backlog is below its limits. Unacknowledged mail stays at Raft meanwhile."""
        clock = self._store.clock
        while reason := backpressure.get_backpressure_reason(self._store, self._limits):
            now = clock.now()
            if now >= self._next_backpressure_warning_at:
                self._next_backpressure_warning_at = now + _BACKPRESSURE_WARNING_INTERVAL_SECONDS
                self._emit_progress(ProgressKind.PROBLEM, "", reason)
            await clock.sleep(backpressure.POLL_INTERVAL_SECONDS)

    async def _save_mail(self, batch_mail: list[Mail]) -> None:
        new_mail = []
        async with self._store.write_transaction():
            for mail in batch_mail:
                is_new = self._inbox.add_event(
                    f"mail:{mail.id}",
                    _get_conversation(mail),
                    _build_entry(mail, self._identity),
                    delay_seconds=self._burst_seconds,
                )
                if is_new:
                    new_mail.append(mail)
        for mail in new_mail:
            description = f"{mail.id[:8]} from {mail.sender}"
            self._emit_progress(ProgressKind.RECEIVED, _get_conversation(mail), description)


def _get_conversation(mail: Mail) -> str:
    """Raft gives each app event a target of its own. Here, all events of one app share a conversation."""
    return f"app:{mail.sender}" if mail.is_app_event else mail.target


def _build_entry(mail: Mail, identity: Identity) -> Json:
    message = mail.message
    return {
        "type": "app_event" if mail.is_app_event else "message",
        "id": mail.id,
        "seq": mail.seq,
        "at": message.timestamp if message else None,
        "sender": mail.sender,
        "senderType": message.sender_type if message else None,
        "addressed": addressing.is_addressed(mail, identity),
        "text": mail.text,
    }
