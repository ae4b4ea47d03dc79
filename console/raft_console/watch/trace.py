"""Traces one message from its post to its answer, and measures how long the agent usually takes."""

import itertools
import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from raft_console.asks.matcher import match_answer
from raft_console.errors import ConsoleError, RefusedError
from raft_console.journal.database import Journal
from raft_console.journal.feed import FeedEntry
from raft_console.journal.filters import FilterTerm
from raft_console.protocol import chat, targets
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.messages import Mail
from raft_console.protocol.modes import Mode
from raft_console.protocol.rules import MAX_HISTORY_PAGE_SIZE
from raft_console.state.store import StateStore
from raft_console.system.concurrency import gather_all
from raft_console.text import format_sparkline
from raft_console.watch import trace_steps
from raft_console.watch.fetchers.history import HistoryReader
from raft_console.watch.fetchers.search import MessageSearch
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.read_latency import WAS_READ
from raft_console.watch.trace_steps import TraceStep

_MAX_SAMPLE_COUNT = 40
_MAX_SAMPLED_CONVERSATION_COUNT = 4
_MAX_HINT_ROW_COUNT = 50
_MAX_READ_ROW_COUNT = 1000
_UUID_LENGTH = 36
_SHORT_ID_LENGTH = 8


class LatencyStats(Struct, rename="camel"):
    """The newest samples of a latency in seconds, oldest first, and their median."""

    typical_seconds: float | None
    samples: list[float]

    @classmethod
    def from_samples(cls, samples: list[float]) -> LatencyStats:
        newest_samples = samples[-_MAX_SAMPLE_COUNT:]
        return cls(statistics.median(newest_samples) if newest_samples else None, newest_samples)

    @property
    def summary(self) -> str:
        if self.typical_seconds is None:
            return "not measured yet"
        return f"{self.typical_seconds:.1f}s  {format_sparkline(self.samples)}  median of {len(self.samples)}"


class Trace(Struct, rename="camel"):
    """The hops of one message, with the agent's usual latencies. `trace --json` prints it."""

    message_id: str
    target: str
    hops: list[TraceStep]
    time_to_read: LatencyStats
    time_to_answer: LatencyStats


class _MessageContext(NamedTuple):
    """A message, what follows it on its page, and the agent's read position. Empty if it was not found."""

    mail: Mail | None = None
    later_mail: Sequence[Mail] = ()
    read_seq: int | None = None


class _Page(NamedTuple):
    """A page of history. Empty if it could not be fetched."""

    mail: Sequence[Mail] = ()
    read_seq: int | None = None


class Tracer:
    """Collects the evidence about a message from the journal, Raft, the bridge's log and the tap."""

    def __init__(
        self, search: MessageSearch, history: HistoryReader, journal: Journal, store: StateStore
    ) -> None:
        self._search = search
        self._history = history
        self._journal = journal
        self._store = store

    async def trace_message(self, raw_message_id: str, target: str = "") -> Trace:
        """Trace the message with this id or id prefix. Without `target`, its conversation is looked up."""
        message_id = _parse_message_id(raw_message_id)
        self._journal.flush()
        hint_rows = await self._journal.hints.search_entries(
            [_build_term("id", message_id)], _MAX_HINT_ROW_COUNT, forwards=True
        )
        hint = next((row for row in hint_rows if row.kind == "hint"), None)
        delivery = await self._find_delivery(message_id)
        if not target and hint:
            target = hint.target
        target = target or await self._find_target(message_id)
        context = await self._fetch_context(message_id, target)
        mail = context.mail
        if not (mail or hint_rows or delivery or target):
            raise ConsoleError(
                f"Message {message_id} is not in the journal or the bridge's log, and Raft did not find it.",
                "Check the id, or name its conversation with --target.",
            )
        reads = await self._journal.snapshots.search_entries(
            [_build_term("kind", WAS_READ)], _MAX_READ_ROW_COUNT
        )
        recent_targets = list(dict.fromkeys([target, *(row.target for row in reversed(reads))]))
        answered_step, time_to_answer = await gather_all(
            [
                self._fetch_answered_step(context),
                self._measure_time_to_answer(recent_targets[:_MAX_SAMPLED_CONVERSATION_COUNT]),
            ]
        )
        seq_source = mail or hint
        read_step = trace_steps.build_read_step(
            seq_source.seq if seq_source else None,
            context.read_seq,
            [row for row in reads if row.target == target],
            answered_step.at,
        )
        state = self._store.state
        hops = [
            trace_steps.build_posted_step(mail),
            trace_steps.build_hinted_step(hint),
            trace_steps.build_pushed_step(delivery),
            trace_steps.build_wake_step(state, message_id),
            trace_steps.refine_read_step(read_step, state.traffic, message_id, answered_step.at),
            answered_step,
        ]
        trace_steps.set_intervals(hops)
        time_to_read = LatencyStats.from_samples([float(row.summary) for row in reads])
        return Trace(mail.id if mail else message_id, target, hops, time_to_read, time_to_answer)

    async def _find_delivery(self, message_id: str) -> FeedEntry | None:
        """Return the first verified webhook delivery that named the message."""
        terms = [_build_term("id", message_id), _build_term("kind", "verified")]
        deliveries = await self._journal.deliveries.search_entries(terms, 1, forwards=True)
        return deliveries[0] if deliveries else None

    async def _find_target(self, message_id: str) -> str:
        """Look in the pending batch and the tap's record, and then ask Raft. Return "" if none has it."""
        state = self._store.state
        pending_mail = state.batch.mail if state.batch else ()
        tapped_messages = state.traffic.mail.transcript.messages if state.traffic else ()
        local_targets = [mail.target for mail in pending_mail if mail.id.startswith(message_id)]
        local_targets += [message.target for message in tapped_messages if message.id.startswith(message_id)]
        if local_targets and local_targets[0]:
            return local_targets[0]
        if state.mode is not Mode.LOCAL:
            with suppress(RequestRejectedError):
                mail = await self._search.fetch_message(Priority.INTERACTIVE, _normalize_id(message_id))
                return mail.target if mail else ""
        return ""

    async def _fetch_page(self, target: str, **window: str | int) -> _Page:
        if self._store.state.mode is not Mode.LOCAL and targets.parse_target(target):
            with suppress(RequestRejectedError):
                page = await self._history.fetch_page(target, **window)
                return _Page(page.mail, page.read_seq)
        return _Page()

    async def _fetch_context(self, message_id: str, target: str) -> _MessageContext:
        page = await self._fetch_page(target, around=_normalize_id(message_id), limit=MAX_HISTORY_PAGE_SIZE)
        for index, mail in enumerate(page.mail):
            if mail.id.startswith(message_id):
                return _MessageContext(mail, page.mail[index + 1 :], page.read_seq)
        return _MessageContext()

    async def _fetch_answered_step(self, context: _MessageContext) -> TraceStep:
        mail = context.mail
        if mail is None:
            return trace_steps.build_unfetched_step("answered")
        thread = await self._fetch_page(f"{mail.target}:{mail.id[:_SHORT_ID_LENGTH]}", after=0)
        state = self._store.state
        later_messages = [
            chat.build_chat_message(later, state.agent) for later in (*context.later_mail, *thread.mail)
        ]
        ask = match_answer(chat.build_chat_message(mail, state.agent), later_messages)
        return trace_steps.build_answered_step(ask, state.traffic)

    async def _measure_time_to_answer(self, sampled_targets: Sequence[str]) -> LatencyStats:
        """Measure the delay between each incoming message and an agent post that directly follows it."""
        pages = await gather_all(
            self._fetch_page(target, limit=MAX_HISTORY_PAGE_SIZE) for target in sampled_targets
        )
        agent_id = self._store.state.agent_id
        samples = []
        for page in pages:
            for question, answer in itertools.pairwise(page.mail):
                is_reply = answer.is_from(agent_id) and not question.is_from(agent_id)
                if is_reply and answer.posted_at and question.posted_at:
                    samples.append((answer.posted_at, answer.posted_at - question.posted_at))
        return LatencyStats.from_samples([round(seconds, 3) for _answered_at, seconds in sorted(samples)])


def _parse_message_id(raw_message_id: str) -> str:
    message_id = raw_message_id.strip().lower().removeprefix("wake-hint:")
    if not re.fullmatch(r"[\w-]{8,64}", message_id):
        raise RefusedError("A message id is a UUID, or at least its first 8 characters.")
    return message_id


def _normalize_id(message_id: str) -> str:
    """Raft accepts a whole UUID or its first 8 characters, and no length in between."""
    return message_id if len(message_id) == _UUID_LENGTH else message_id[:_SHORT_ID_LENGTH]


def _build_term(key: str, value: str) -> FilterTerm:
    return FilterTerm([key], value.casefold(), negated=False)
