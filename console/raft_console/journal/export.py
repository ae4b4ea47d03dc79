"""Exports the journal as JSON Lines: an ExportHeader, then an ExportRecord for each row, in time order."""

import heapq
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from raft_console.errors import ConsoleError
from raft_console.journal import redaction
from raft_console.journal.database import Journal
from raft_console.journal.feed import Feed, FeedEntry
from raft_console.protocol import json_codec
from raft_console.protocol.identity import Identity
from raft_console.state.agent_state import DataSource
from raft_console.state.snapshots import MESSAGE_KIND
from raft_console.state.store import StateStore

FORMAT_VERSION = 1
_RECORD_ENCODER = msgspec.json.Encoder()


class ExportHeader(Struct):
    """The first line of an export."""

    format: Literal["raft-console-export"]
    version: int
    server: str
    agent: Identity
    has_bodies: bool = msgspec.field(name="bodies")


class ExportRecord(Struct, omit_defaults=True):
    """The name of a feed, and one of its entries without the id."""

    feed: str
    at: float
    kind: str
    target: str = ""
    summary: str = ""
    ref: str = ""
    seq: json_codec.Seq = 0
    raw: str = ""
    repeats: json_codec.Seq = 1

    def to_entry(self) -> FeedEntry:
        return FeedEntry(
            self.at, self.kind, self.target, self.summary, self.ref, self.seq, self.raw, self.repeats
        )


def export_lines(journal: Journal, store: StateStore, *, include_bodies: bool) -> Iterator[str]:
    """Yield the lines of an export. They never contain a secret, and contain bodies only if requested."""
    _raise_journal_failure(store)
    identity = store.state.identity
    if identity is None:
        raise ConsoleError(
            "There is no journal for this credential yet.", "Open the dashboard with it first."
        )
    header = ExportHeader("raft-console-export", FORMAT_VERSION, store.state.server, identity, include_bodies)
    yield json_codec.dumps(header)
    streams = [_iter_records(journal, feed, include_bodies=include_bodies) for feed in journal.feeds.values()]
    for record in heapq.merge(*streams, key=lambda record: record.at):
        yield _RECORD_ENCODER.encode(record).decode()
    # A feed reports a read error to the store and then ends early, so the export may be incomplete.
    _raise_journal_failure(store)


def _raise_journal_failure(store: StateStore) -> None:
    if failure := store.state.failures.get(DataSource.JOURNAL):
        raise failure


def _iter_records(journal: Journal, feed: Feed, *, include_bodies: bool) -> Iterator[ExportRecord]:
    # In the export format, cleared mail is part of the snapshots feed.
    feed_name = journal.snapshots.name if feed is journal.cleared else feed.name
    for entry in feed.iter_entries():
        raw = entry.raw if include_bodies else redaction.redact_bodies(feed.name, entry)
        raw = redaction.redact_webhook_path(feed.name, entry, raw)
        # A message's `ref` is a digest of its text, from which a short text could be guessed.
        ref = "" if entry.kind == MESSAGE_KIND else entry.ref
        yield ExportRecord(
            feed_name, entry.at, entry.kind, entry.target, entry.summary, ref, entry.seq, raw, entry.repeats
        )
