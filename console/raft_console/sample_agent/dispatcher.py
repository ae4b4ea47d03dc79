"""Sends the messages in the outbox to Raft, and decides what follows a hold or an error."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from raft_console.client.backoff import Backoff
from raft_console.errors import NoResponseError
from raft_console.operate.sender import MessageSender
from raft_console.protocol import api_errors
from raft_console.protocol.api_errors import RequestRejectedError, UnexpectedResponseError
from raft_console.protocol.send_rules import SendOutcome
from raft_console.sample_agent.outbox import Outbox, OutboxMessage
from raft_console.sample_agent.progress_events import EmitProgress, ProgressKind
from raft_console.sample_agent.store import AgentStore

_MAX_HOLD_COUNT = 3
# With the backoff, this takes about two minutes.
_MAX_REJECTION_COUNT = 8
_INITIAL_BACKOFF_SECONDS = 2
_MAX_BACKOFF_SECONDS = 60
# The dashboard approves a resend by writing to the store, so the store is polled at this interval.
_POLL_INTERVAL_SECONDS = 1
_RETRYABLE_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

type _RequestError = RequestRejectedError | NoResponseError


class Dispatcher:
    """Sends one message at a time, at least `send_gap_seconds` apart.

    `probe_server` makes a request without side effects, to test whether Raft is reachable.
    `on_held` is called when Raft holds a message because its conversation has newer mail.
    """

    def __init__(
        self,
        *,
        store: AgentStore,
        outbox: Outbox,
        sender: MessageSender,
        send_gap_seconds: float,
        probe_server: Callable[[], Awaitable[object]],
        on_held: Callable[[], None],
        emit_progress: EmitProgress,
    ) -> None:
        self._store = store
        self._outbox = outbox
        self._sender = sender
        self._send_gap_seconds = send_gap_seconds
        self._probe_server = probe_server
        self._on_held = on_held
        self._emit_progress = emit_progress

    async def run(self) -> None:
        clock = self._store.clock
        while True:
            next_message = self._outbox.get_next_message()
            delay_seconds = next_message.due_at - clock.now() if next_message else _POLL_INTERVAL_SECONDS
            if delay_seconds > 0:
                await clock.sleep(
                    min(delay_seconds, _POLL_INTERVAL_SECONDS), interrupt_event=self._outbox.changed
                )
            elif message := await self._begin_attempt():
                retry_after_seconds = await self._attempt_send(message)
                await clock.sleep(max(retry_after_seconds, self._send_gap_seconds))

    async def _begin_attempt(self) -> OutboxMessage | None:
        """Record an attempt at the due message, and return the message as it was before that."""
        async with self._store.write_transaction():
            # Select it again, because it may have been withdrawn during the wait for the write lock.
            message = self._outbox.get_next_message()
            if message is None or message.due_at > self._store.clock.now():
                return None
            self._outbox.record_attempt(message)
        return message

    async def _attempt_send(self, message: OutboxMessage) -> float:
        """Send `message` and record the outcome. Return the response's Retry-After in seconds, or 0."""
        try:
            outcome = await self._send_message(message)
        except (RequestRejectedError, NoResponseError) as error:
            await self._handle_error(message, error)
            return api_errors.get_retry_after_seconds(error)
        if outcome is SendOutcome.SENT:
            async with self._store.write_transaction():
                self._outbox.mark_sent(message)
            self._emit_progress(ProgressKind.SENT, message.target, f"message {message.id}")
        else:
            async with self._store.write_transaction():
                self._outbox.mark_held(message)
            description = f"message {message.id} waits for newer mail to be read"
            self._emit_progress(ProgressKind.HELD, message.target, description)
            self._on_held()
        return 0

    async def _send_message(self, message: OutboxMessage) -> SendOutcome:
        # Bypass Raft's freshness check once a hold has timed out, or a busy conversation has caused several.
        is_forced = message.seen_seq == message.held_seq or message.hold_count >= _MAX_HOLD_COUNT
        seen_seq = None if is_forced else message.seen_seq
        may_already_be_posted = message.attempt_count > message.hold_count
        result = await self._sender.send_message(
            message.target, message.text, message.idempotency_key, seen_seq, is_retry=may_already_be_posted
        )
        if isinstance(result.failure, NoResponseError):
            raise result.failure
        return result.outcome

    async def _handle_error(self, message: OutboxMessage, error: _RequestError) -> None:
        """Mark `message` failed, make it a dead letter, or schedule a retry."""
        problem = error.message
        if _is_rejection_by_raft(error):
            async with self._store.write_transaction():
                self._outbox.mark_failed(message, problem)
            self._emit_progress(ProgressKind.UNDELIVERED, message.target, problem)
        elif await self._update_rejection_count(message, error) >= _MAX_REJECTION_COUNT:
            async with self._store.write_transaction():
                self._outbox.mark_dead_letter(message, problem)
            description = f"{problem} Message {message.id} is set aside."
            self._emit_progress(ProgressKind.UNDELIVERED, message.target, description)
        else:
            backoff = Backoff(_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS, message.attempt_count)
            due_at = self._store.clock.now() + backoff.get_next_delay(error)
            async with self._store.write_transaction():
                self._outbox.schedule_retry(message, due_at, problem)
            description = f"{problem} The message will be retried."
            self._emit_progress(ProgressKind.PROBLEM, message.target, description)

    async def _update_rejection_count(self, message: OutboxMessage, error: _RequestError) -> int:
        """Count `error` if it rejects this message in particular, and return the message's total."""
        rejection_count = self._outbox.get_rejection_count(message)
        # If every request is being rejected, that is an outage, and does not count against this message.
        if _is_rejection(error) and await self._can_reach_raft():
            rejection_count += 1
            async with self._store.write_transaction():
                self._outbox.set_rejection_count(message, rejection_count)
        return rejection_count

    async def _can_reach_raft(self) -> bool:
        try:
            await self._probe_server()
        except (RequestRejectedError, NoResponseError) as error:
            return _is_rejection_by_raft(error)
        return True


def _is_rejection(error: _RequestError) -> bool:
    """True for a response, from Raft or a gateway, whose status does not indicate a temporary condition."""
    if isinstance(error, UnexpectedResponseError):
        return error.status < HTTPStatus.INTERNAL_SERVER_ERROR and error.status not in _RETRYABLE_STATUSES
    return isinstance(error, RequestRejectedError) and error.status not in _RETRYABLE_STATUSES


def _is_rejection_by_raft(error: _RequestError) -> bool:
    """Raft's rejections have a JSON body, which a gateway's error page lacks."""
    return isinstance(error, RequestRejectedError) and bool(error.body) and _is_rejection(error)
