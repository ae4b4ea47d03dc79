"""The inbox: the agent's only work queue. Messages, due timers and the operator's decisions are its events.

An event's state is waiting, running, parked, done, or "set aside", which marks a dead letter.
"""

import asyncio
from itertools import takewhile
from typing import Literal, NamedTuple

from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.store import AgentStore

MAX_EVENTS_PER_RUN = 50
_MAX_RETRY_DELAY_SECONDS = 3600
_SELECT_EVENTS = "SELECT id, source_id, conversation, entry, attempts, run FROM events"
# Matches the oldest waiting event of each conversation that has no run in progress.
# Its one parameter is whether to include events that have failed before.
_IS_QUEUE_HEAD = """id IN (SELECT min(id) FROM events WHERE state = 'waiting' GROUP BY conversation)
    AND conversation NOT IN (SELECT conversation FROM events WHERE state = 'running')
    AND (? OR NOT attempts)"""


class Event(NamedTuple):
    """A row of the `events` table."""

    id: int
    # A unique key, such as "mail:ID", that deduplicates an event that is delivered twice.
    source_id: str
    conversation: str
    entry_json: str
    failed_attempt_count: int
    # The unfinished run that the event belongs to.
    run_id: int | None


class Inbox:
    """Queues events, and hands them out in order within each conversation."""

    def __init__(self, store: AgentStore) -> None:
        self._store = store
        # Set when `get_next_batch` may have a new result.
        self.changed = asyncio.Event()

    def add_event(
        self,
        source_id: str,
        conversation: str,
        entry: Json,
        *,
        delay_seconds: float = 0,
        run_id: int | None = None,
    ) -> bool:
        """Return False if `source_id` already exists, in any state. The event resumes the run `run_id`."""
        self.changed.set()
        inserted_rows = self._store.execute(
            "INSERT OR IGNORE INTO events (source_id, conversation, entry, ready_at, seq, run)"
            " VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
            source_id,
            conversation,
            json_codec.dumps(entry),
            self._store.clock.now() + delay_seconds,
            entry.get("seq"),
            run_id,
        )
        return bool(inserted_rows)

    def get_next_ready_time(self, *, include_retries: bool) -> float | None:
        """Return when the next batch becomes ready, or None if no event is eligible."""
        query = f"SELECT min(ready_at) FROM events WHERE {_IS_QUEUE_HEAD}"
        ready_at: float | None = self._store.query_scalar(query, include_retries)
        return ready_at

    def get_next_batch(self, *, include_retries: bool = True) -> list[Event]:
        """Return an unfinished run's events, one event that has failed, or a conversation's new events."""
        ready_events = self._select_events(
            f"{_IS_QUEUE_HEAD} AND ready_at <= ? ORDER BY id LIMIT 1",
            include_retries,
            self._store.clock.now(),
        )
        if not ready_events:
            return []
        head = ready_events[0]
        if head.run_id:
            return self._select_events("run = ? ORDER BY id", head.run_id)
        if head.failed_attempt_count:
            return [head]
        return self.list_new_events(head.conversation, MAX_EVENTS_PER_RUN)

    def list_new_events(self, conversation: str, max_count: int) -> list[Event]:
        """Return the oldest waiting events. To keep the order, stop at the first that has been in a run."""
        waiting_events = self._select_events(
            "state = 'waiting' AND conversation = ? ORDER BY id LIMIT ?", conversation, max(max_count, 0)
        )
        return list(takewhile(lambda event: not (event.run_id or event.failed_attempt_count), waiting_events))

    def get_seen_seq(self, conversation: str) -> int:
        """Return the seq of the newest message that any run has passed to the brain, or 0."""
        query = "SELECT max(seq) FROM events WHERE conversation = ? AND (state != 'waiting' OR attempts)"
        return int(self._store.query_scalar(query, conversation) or 0)

    def assign_events(self, events: list[Event], run_id: int) -> None:
        for event in events:
            self._store.execute("UPDATE events SET state = 'running', run = ? WHERE id = ?", run_id, event.id)

    def set_run_state(self, run_id: int, state: Literal["waiting", "parked", "set aside"]) -> None:
        """Set the state of all the run's events."""
        self._store.execute("UPDATE events SET state = ? WHERE run = ?", state, run_id)

    def finish_run(self, run_id: int) -> None:
        """Mark the run's events done and clear their entries. The rows remain, for deduplication."""
        self._store.execute("UPDATE events SET state = 'done', run = NULL, entry = '' WHERE run = ?", run_id)

    def retry_run(self, run_id: int, max_attempts: int, *, split_events: bool) -> bool:
        """Requeue a failed run with backoff. At `max_attempts`, make it a dead letter and return False.

        With `split_events`, each event is requeued for a run of its own, regardless of `max_attempts`.
        """
        attempt_count = self._store.query_scalar("SELECT max(attempts) + 1 FROM events WHERE run = ?", run_id)
        if attempt_count >= max_attempts and not split_events:
            self.set_run_state(run_id, "set aside")
            return False
        delay_seconds = min(4**attempt_count / 2, _MAX_RETRY_DELAY_SECONDS)
        self._store.execute(
            "UPDATE events SET state = 'waiting', attempts = ?, ready_at = ?, run = ? WHERE run = ?",
            attempt_count,
            self._store.clock.now() + delay_seconds,
            None if split_events else run_id,
            run_id,
        )
        return True

    def resolve_dead_letter(self, run_id: int, *, retry: bool) -> bool:
        """Retry a dead-letter run, or drop its events. Return False if `run_id` is not a dead letter."""
        store = self._store
        with store.write_transaction_nowait():
            if not store.execute("SELECT 1 FROM events WHERE run = ? AND state = 'set aside'", run_id):
                return False
            if retry:
                store.execute("UPDATE events SET state = 'waiting', attempts = 0 WHERE run = ?", run_id)
            else:
                self.finish_run(run_id)
        return True

    def _select_events(self, where_clause: str, *parameters: object) -> list[Event]:
        rows = self._store.execute(f"{_SELECT_EVENTS} WHERE {where_clause}", *parameters)
        return [Event(*row) for row in rows]
