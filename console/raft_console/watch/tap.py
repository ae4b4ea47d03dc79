"""Follows the tap's record of the agent's own calls. It sends no request, so it marks nothing as seen."""

import asyncio
from collections import deque
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from raft_console.journal.database import Journal
from raft_console.journal.feed import Feed, FeedEntry
from raft_console.journal.tap_record import TapRecordReader
from raft_console.protocol import json_codec
from raft_console.protocol.exchanges import Effect, Exchange
from raft_console.pubsub import Topic
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.traffic import retention
from raft_console.traffic.aggregator import TrafficAggregator
from raft_console.traffic.annotator import AnnotatedCall, CallAnnotator

_MAX_FEED_ROW_COUNT = 2000
# Yield to the event loop after this many calls.
_CALLS_PER_YIELD = 200
_MAX_RECENT_FIX_COUNT = 3


class TapProgress(NamedTuple):
    """The read position in a tap's record, and the analysis of the calls before it."""

    records: TapRecordReader
    annotator: CallAnnotator
    aggregator: TrafficAggregator


class _BufferedRow(NamedTuple):
    """A row that was added before the feed existed."""

    entry: FeedEntry
    is_repeat: bool


class TapWatch:
    """Keeps `AgentState.traffic` current, and lists the agent's calls in an in-memory feed."""

    def __init__(self, records: TapRecordReader, store: StateStore, clock: Clock) -> None:
        self.records = records
        # Publishes each call of the agent's that changed something in Raft.
        self.agent_writes: Topic[Exchange] = Topic()
        # Publishes the name of `feed` whenever rows were appended to it.
        self.appended: Topic[str] = Topic()
        self._store = store
        self._clock = clock
        self._annotator = CallAnnotator()
        self._aggregator = TrafficAggregator()
        self._recent_fixes: deque[str] = deque(maxlen=_MAX_RECENT_FIX_COUNT)
        # None once `feed` exists.
        self._buffered_rows: deque[_BufferedRow] | None = deque(maxlen=_MAX_FEED_ROW_COUNT)

    @property
    def progress(self) -> TapProgress:
        return TapProgress(self.records, self._annotator, self._aggregator)

    def restore_progress(self, progress: TapProgress) -> None:
        """Continue from where an earlier session with the same token stopped."""
        self.records = progress.records
        self._annotator = progress.annotator
        self._aggregator = progress.aggregator

    def reset_traffic(self) -> None:
        """Discard the analysis of every call so far."""
        self._annotator = CallAnnotator()
        self._aggregator = TrafficAggregator()
        self._store.update(traffic=None)

    def reset_poll_history(self) -> None:
        self._annotator.reset_poll_history()

    @cached_property
    def feed(self) -> Feed:
        """The descriptions of the newest calls, created on first use. Only the tap's record is durable."""
        journal = Journal(None)
        journal.appended.subscribe(self._on_feed_appended)
        buffered_rows = self._buffered_rows or ()
        self._buffered_rows = None
        for row in buffered_rows:
            _write_row(journal.exchanges, row.entry, is_repeat=row.is_repeat)
        return journal.exchanges

    async def read_records(self) -> None:
        """Process the calls that the tap has recorded since the previous read."""
        exchanges = self.records.read_new_exchanges(self._store.state.agent_id)
        retained_calls = self.records.read_retained_calls()
        # The tap records local time, and the state uses the server's.
        skew = self._store.state.clock_skew
        for exchange in exchanges:
            exchange.at += skew
        for retained in retained_calls:
            retained.exchange.at += skew
            retained.findings[:] = [replace(finding, at=finding.at + skew) for finding in retained.findings]
        calls = retention.annotate_calls(self._annotator, exchanges, retained_calls)
        for call_count, (call, is_in_record) in enumerate(calls, 1):
            if is_in_record:
                self._process_call(call)
            else:
                self._aggregator.process_call(call, self._store.state)
            if call_count % _CALLS_PER_YIELD == 0:
                await asyncio.sleep(0)
        self._store.update(traffic=self._aggregator.build_snapshot(self._clock.now()))

    def process_exchange(self, exchange: Exchange) -> None:
        """Process a call that did not come from the record, such as one that the sandbox served."""
        self._process_call(self._annotator.annotate_exchange(exchange))

    def add_row(self, entry: FeedEntry, *, is_repeat: bool = False) -> None:
        """Append `entry` to the feed, or with `is_repeat` count it on the row that it repeats."""
        rows = self._buffered_rows
        if rows is None:
            _write_row(self.feed, entry, is_repeat=is_repeat)
        elif is_repeat and rows and rows[-1].entry.summary == entry.summary:
            last_entry = rows[-1].entry
            rows[-1] = _BufferedRow(last_entry._replace(repeats=last_entry.repeats + 1), is_repeat=False)
        else:
            rows.append(_BufferedRow(entry, is_repeat))

    def _process_call(self, call: AnnotatedCall) -> None:
        exchange = call.exchange
        self._aggregator.process_call(call, self._store.state)
        if call.acknowledged or (exchange.effect is Effect.WRITES and not exchange.was_rejected):
            self.agent_writes.publish(exchange)
        if call.is_shown:
            self._add_call_rows(call)

    def _add_call_rows(self, call: AnnotatedCall) -> None:
        exchange = call.exchange
        kind = "failed" if call.has_failed else exchange.effect
        route = f"{exchange.method} {exchange.path}"
        if call.is_repeat:
            self.add_row(FeedEntry(exchange.at, kind, route, call.description), is_repeat=True)
            return
        raw = json_codec.dumps(exchange)
        self.add_row(FeedEntry(exchange.at, kind, route, call.description, raw=raw))
        for finding in call.findings:
            # Deduplicate a finding that recurs on successful calls.
            if call.has_failed or finding.fix not in self._recent_fixes:
                self._recent_fixes.append(finding.fix)
                self.add_row(FeedEntry(finding.at, "finding", finding.name, finding.evidence, raw=raw))
                self.add_row(FeedEntry(finding.at, "fix", finding.name, finding.fix, raw=raw))

    def _on_feed_appended(self, feed_name: str) -> None:
        _, newest_id = self.feed.get_id_range()
        self.feed.delete_oldest(newest_id, older_than=0, keep_count=_MAX_FEED_ROW_COUNT)
        self.appended.publish(feed_name)


def _write_row(feed: Feed, entry: FeedEntry, *, is_repeat: bool) -> None:
    if is_repeat:
        feed.increment_repeat_count(entry)
    else:
        feed.append_entry(entry)
