"""The outbox: the queue of messages to send. dispatcher.py sends them.

A message gets its idempotency key when it is queued, so no retry can post it twice. Its state is waiting,
held, sent, withdrawn, failed, or "set aside", which marks a dead letter.
"""

import asyncio
import uuid
from typing import NamedTuple

from raft_console.errors import RefusedError
from raft_console.protocol import targets
from raft_console.protocol.json_codec import Json
from raft_console.protocol.send_rules import validate_message_text
from raft_console.sample_agent.store import REJECTION_COUNT_PREFIX, AgentStore

# A held message is sent after this long, even if the brain has not read the newer mail.
HOLD_TIMEOUT_SECONDS = 30
_MAX_RECENT_MESSAGE_COUNT = 10
_IS_UNSENT = "state IN ('waiting', 'held')"
# Only the oldest unsent message of each conversation is eligible. That keeps each conversation in order,
# and a message that keeps failing delays no other conversation.
_SELECT_NEXT_MESSAGE = f"""SELECT id, key, target, text, seen_seq, due_at, attempts, holds, held_seq
    FROM outbox WHERE id IN (SELECT min(id) FROM outbox WHERE {_IS_UNSENT} GROUP BY target)
    ORDER BY due_at, id LIMIT 1"""


class OutboxMessage(NamedTuple):
    """An unsent row of the `outbox` table."""

    id: int
    idempotency_key: str
    target: str
    text: str
    # The newest seq that the brain has seen in the conversation, or 0 if Raft must never hold the message.
    seen_seq: int
    due_at: float
    attempt_count: int
    hold_count: int
    # The value of `seen_seq` when Raft last held the message, or 0.
    held_seq: int


class Outbox:
    """Stores outgoing messages and their state changes. The caller opens the transaction for each write."""

    def __init__(self, store: AgentStore) -> None:
        self._store = store
        # Set when `get_next_message` may have a new result.
        self.changed = asyncio.Event()

    def enqueue_message(self, target: str, text: str, seen_seq: int = 0) -> int:
        """Return the message's id. Raft holds it if `seen_seq` is nonzero and someone has written since."""
        target = targets.validate_target(target)
        validate_message_text(text)
        self.changed.set()
        query = "INSERT INTO outbox (key, target, text, seen_seq) VALUES (?, ?, ?, ?) RETURNING id"
        return int(self._store.query_scalar(query, str(uuid.uuid4()), target, text, seen_seq))

    def list_recent_messages(self, target: str) -> list[Json]:
        """Return the latest messages to `target`, oldest first. The brain sees a dead letter as failed."""
        query = (
            "SELECT id, text, iif(state = 'set aside', 'failed', state) AS state, problem"
            " FROM outbox WHERE target = ? ORDER BY id DESC LIMIT ?"
        )
        rows = self._store.execute(query, target, _MAX_RECENT_MESSAGE_COUNT)
        return [dict(row) for row in reversed(rows)]

    def withdraw_message(self, target: str, message_id: int) -> None:
        """Drop a held message. Raise RefusedError if `target` has no held message `message_id`."""
        query = (
            "UPDATE outbox SET state = 'withdrawn'"
            " WHERE id = ? AND target = ? AND state = 'held' RETURNING id"
        )
        if not self._store.execute(query, message_id, target):
            raise RefusedError(f"Message {message_id} is not held in this conversation.")
        self.changed.set()

    def release_held_messages(self, target: str, seen_seq: int) -> None:
        """Make held replies due, because the brain has read through `seen_seq` and not withdrawn them."""
        self._store.execute(
            "UPDATE outbox SET seen_seq = ?1, due_at = iif(state = 'held', 0, due_at)"
            f" WHERE {_IS_UNSENT} AND target = ?2 AND seen_seq BETWEEN 1 AND ?1 - 1",
            seen_seq,
            target,
        )
        self.changed.set()

    def resolve_dead_letter(self, message_id: int, *, resend: bool) -> None:
        """Requeue a dead letter under its original idempotency key, or withdraw it."""
        query = "UPDATE outbox SET state = ?, problem = '' WHERE id = ? AND state = 'set aside' RETURNING id"
        if not self._store.execute(query, "waiting" if resend else "withdrawn", message_id):
            raise RefusedError("That message has already been resent or withdrawn.")

    def get_next_message(self) -> OutboxMessage | None:
        """Return the eligible message with the earliest `due_at`, which may be in the future."""
        rows = self._store.execute(_SELECT_NEXT_MESSAGE)
        return OutboxMessage(*rows[0]) if rows else None

    def record_attempt(self, message: OutboxMessage) -> None:
        query = "UPDATE outbox SET state = 'waiting', attempts = attempts + 1 WHERE id = ?"
        self._store.execute(query, message.id)

    def mark_sent(self, message: OutboxMessage) -> None:
        self._store.execute("UPDATE outbox SET state = 'sent', problem = '' WHERE id = ?", message.id)

    def mark_held(self, message: OutboxMessage) -> None:
        """Delay `message` until the brain reads the newer mail, unless it did so during the request."""
        self._store.execute(
            "UPDATE outbox SET state = 'held', holds = holds + 1, held_seq = ?1, problem = '',"
            " due_at = iif(seen_seq > ?1, 0, ?2) WHERE id = ?3",
            message.seen_seq,
            self._store.clock.now() + HOLD_TIMEOUT_SECONDS,
            message.id,
        )

    def mark_failed(self, message: OutboxMessage, problem: str) -> None:
        query = "UPDATE outbox SET state = 'failed', problem = ? WHERE id = ?"
        self._store.execute(query, problem, message.id)

    def mark_dead_letter(self, message: OutboxMessage, problem: str) -> None:
        """Keep `message` until the operator resends or withdraws it. `due_at` records when that began."""
        self._store.delete_value(_get_rejection_count_key(message))
        query = "UPDATE outbox SET state = 'set aside', due_at = ?, problem = ? WHERE id = ?"
        self._store.execute(query, self._store.clock.now(), problem, message.id)

    def schedule_retry(self, message: OutboxMessage, due_at: float, problem: str) -> None:
        query = "UPDATE outbox SET due_at = ?, problem = ? WHERE id = ?"
        self._store.execute(query, due_at, problem, message.id)

    def get_rejection_count(self, message: OutboxMessage) -> int:
        return int(self._store.get_value(_get_rejection_count_key(message)) or 0)

    def set_rejection_count(self, message: OutboxMessage, rejection_count: int) -> None:
        self._store.set_value(_get_rejection_count_key(message), str(rejection_count))


def _get_rejection_count_key(message: OutboxMessage) -> str:
    return f"{REJECTION_COUNT_PREFIX}{message.id}"
