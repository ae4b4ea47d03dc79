"""Timers: one-time follow-ups and cron schedules. A due timer only adds an event to the inbox."""

import asyncio
from typing import NamedTuple

from raft_console.errors import RefusedError
from raft_console.protocol import timestamps
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent import backpressure
from raft_console.sample_agent.cron import get_next_due_time
from raft_console.sample_agent.inbox import Inbox
from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.store import AgentStore

# The conversation of the runs in which the brain cleans up its memory.
CLEANUP_CONVERSATION = "(tidy-up)"
_MAX_TIMER_COUNT = 200
# The event loop's clock stops while the machine is suspended, so no sleep is longer than this.
_MAX_SLEEP_SECONDS = 30


class _Timer(NamedTuple):
    """A row of the `timers` table. `cron` is "" for a follow-up."""

    id: int
    conversation: str
    note: str
    due_at: float
    cron: str


class Timers:
    """Stores timers, and fires them while `run` is running."""

    def __init__(self, store: AgentStore, inbox: Inbox, limits: AgentLimits) -> None:
        self._store = store
        self._inbox = inbox
        self._limits = limits
        self._changed = asyncio.Event()

    def add_follow_up(self, conversation: str, note: str, delay_seconds: float) -> Json:
        """Add a timer that fires once, and return its `id` and `dueAt`."""
        self._require_capacity()
        return self._insert_timer(conversation, note, self._store.clock.now() + delay_seconds, cron="")

    def add_schedule(self, conversation: str, note: str, cron: str) -> Json:
        """Add a recurring timer, and return its `id` and first `dueAt`."""
        self._require_capacity()
        return self._insert_timer(conversation, note, get_next_due_time(cron, self._store.clock.now()), cron)

    def cancel_timer(self, conversation: str, timer_id: int) -> None:
        query = "DELETE FROM timers WHERE id = ? AND conversation = ? RETURNING id"
        if not self._store.execute(query, timer_id, conversation):
            raise RefusedError(f"This conversation has no timer {timer_id}.")

    def list_timers(self, conversation: str) -> list[Json]:
        """Return the conversation's timers in the format of the brain's input, earliest first."""
        return [
            {
                "id": timer.id,
                "note": timer.note,
                "dueAt": timestamps.format_timestamp(timer.due_at),
                "cron": timer.cron,
            }
            for timer in self._select_timers("conversation = ?", conversation)
        ]

    async def schedule_cleanup(self, cron: str) -> None:
        """Set the schedule of the memory cleanup, or remove it if `cron` is "".

        An unchanged schedule keeps its row, so a cleanup that was missed while the agent was down still runs.
        """
        async with self._store.write_transaction():
            query = "DELETE FROM timers WHERE conversation = ? AND cron != ?"
            self._store.execute(query, CLEANUP_CONVERSATION, cron)
            if cron and not self.list_timers(CLEANUP_CONVERSATION):
                self.add_schedule(CLEANUP_CONVERSATION, "Tidy the memory.", cron)

    async def run(self) -> None:
        clock = self._store.clock
        while True:
            due_at = self._store.query_scalar("SELECT min(due_at) FROM timers")
            delay_seconds = _MAX_SLEEP_SECONDS if due_at is None else due_at - clock.now()
            if delay_seconds > 0:
                await clock.sleep(min(delay_seconds, _MAX_SLEEP_SECONDS), interrupt_event=self._changed)
            elif backpressure.get_backpressure_reason(self._store, self._limits):
                await clock.sleep(backpressure.POLL_INTERVAL_SECONDS)
            else:
                await self._fire_due_timers()

    async def _fire_due_timers(self) -> None:
        now = self._store.clock.now()
        async with self._store.write_transaction():
            for timer in self._select_timers("due_at <= ?", now):
                self._fire_timer(timer, now)

    def _fire_timer(self, timer: _Timer, now: float) -> None:
        entry_type = "tidy" if timer.conversation == CLEANUP_CONVERSATION else "timer"
        due_timestamp = timestamps.format_timestamp(timer.due_at)
        entry = {"type": entry_type, "id": timer.id, "at": due_timestamp, "text": timer.note}
        self._inbox.add_event(f"timer:{timer.id}:{due_timestamp}", timer.conversation, entry)
        if timer.cron:
            # Computed from `now`, so that any number of missed occurrences fire only once.
            next_due_at = get_next_due_time(timer.cron, now)
            self._store.execute("UPDATE timers SET due_at = ? WHERE id = ?", next_due_at, timer.id)
        else:
            self._store.execute("DELETE FROM timers WHERE id = ?", timer.id)

    def _require_capacity(self) -> None:
        if self._store.query_scalar("SELECT count(*) FROM timers") >= _MAX_TIMER_COUNT:
            raise RefusedError(f"There are already {_MAX_TIMER_COUNT} timers.", "Cancel one first.")

    def _insert_timer(self, conversation: str, note: str, due_at: float, cron: str) -> Json:
        self._changed.set()
        query = "INSERT INTO timers VALUES (NULL, ?, ?, ?, ?) RETURNING id"
        timer_id = self._store.query_scalar(query, conversation, note, due_at, cron)
        return {"id": timer_id, "dueAt": timestamps.format_timestamp(due_at)}

    def _select_timers(self, condition: str, *parameters: object) -> list[_Timer]:
        query = f"SELECT id, conversation, note, due_at, cron FROM timers WHERE {condition} ORDER BY due_at"
        return [_Timer(*row) for row in self._store.execute(query, *parameters)]
