"""Writes snapshots and exchanges to the journal's feeds, and decodes snapshots from their rows."""

import hashlib

from msgspec.structs import replace

from raft_console.asks.transcript import Transcript
from raft_console.journal.database import Journal
from raft_console.journal.feed import FeedEntry
from raft_console.journal.filters import FilterTerm
from raft_console.protocol import json_codec
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.exchanges import Exchange
from raft_console.state.snapshots import (
    MESSAGE_KIND,
    SNAPSHOT_TYPES,
    UNREAD_DELTA_KIND,
    Diagnosis,
    PendingBatch,
    Snapshot,
    UnreadDelta,
    UnreadSnapshot,
)

_MAX_BODY_LENGTH = 32_000
_MAX_RESTORED_ROWS = 10_000
_DIGEST_LENGTH = 24


def truncate_body(body: str) -> str:
    excess_length = len(body) - _MAX_BODY_LENGTH
    if excess_length <= 0:
        return body
    return f"{body[:_MAX_BODY_LENGTH]}… ({excess_length:,} more characters were not kept)"


class Recorder:
    """Appends each exchange, and each snapshot that differs from the previous one, to the journal."""

    def __init__(self, journal: Journal, actor: str = "") -> None:
        """`actor` names this process in the Wire pane. It is empty for the dashboard."""
        self._journal = journal
        self._actor = actor
        self._previous_by_kind: dict[str, Snapshot] = {}
        # The total size, in conversations, of the deltas since the last full UnreadSnapshot.
        self._unread_delta_size = 0
        journal.opened.subscribe(lambda _: self._previous_by_kind.clear())

    def record_snapshot(self, snapshot: Snapshot) -> None:
        """Append `snapshot`, unless only its time differs from the previous snapshot of its kind."""
        previous = self._previous_by_kind.get(snapshot.KIND)
        self._previous_by_kind[snapshot.KIND] = snapshot
        if isinstance(snapshot, Transcript):
            self._record_transcript(previous if isinstance(previous, Transcript) else None, snapshot)
            return
        if previous is not None and replace(previous, at=snapshot.at) == snapshot:
            return
        if delta := self._build_unread_delta(previous, snapshot):
            entry = FeedEntry(snapshot.at, UNREAD_DELTA_KIND, raw=json_codec.dumps(delta))
        else:
            summary = snapshot.verdict if isinstance(snapshot, Diagnosis) else ""
            entry = FeedEntry(snapshot.at, snapshot.KIND, summary=summary, raw=json_codec.dumps(snapshot))
        self._journal.snapshots.append_entry(entry)

    def _record_transcript(self, previous: Transcript | None, transcript: Transcript) -> None:
        """Append a row for each new or changed message, and then one for the rest of `transcript`."""
        # An unchanged message is the same object in both transcripts.
        previous_object_ids = set(map(id, previous.messages)) if previous else set()
        new_messages = [message for message in transcript.messages if id(message) not in previous_object_ids]
        for message in new_messages:
            raw = json_codec.dumps(message)
            # The unique index on `ref` rejects a message that an earlier run has stored.
            digest = hashlib.sha256(raw.encode()).hexdigest()[:_DIGEST_LENGTH]
            self._journal.snapshots.append_entry(
                FeedEntry(transcript.at, MESSAGE_KIND, message.target, ref=digest, raw=raw)
            )
        if new_messages or previous is None or previous.read_seqs != transcript.read_seqs:
            raw = json_codec.dumps(replace(transcript, messages=()))
            self._journal.snapshots.append_entry(FeedEntry(transcript.at, Transcript.KIND, raw=raw))

    def _build_unread_delta(self, previous: Snapshot | None, snapshot: Snapshot) -> UnreadDelta | None:
        """Return the delta to store instead of `snapshot`, or None to store it in full.

        An unread list is stored in full once the deltas add up to its size, so that older rows can be pruned.
        """
        if not (isinstance(snapshot, UnreadSnapshot) and isinstance(previous, UnreadSnapshot)):
            return None
        delta = UnreadDelta.from_snapshots(previous, snapshot)
        self._unread_delta_size += 1 + len(delta.changed_snapshot.conversations)
        if self._unread_delta_size < len(snapshot.conversations):
            return delta
        self._unread_delta_size = 0
        return None

    def record_exchange(self, exchange: Exchange) -> None:
        exchange = replace(exchange, reply=truncate_body(exchange.reply))
        entry = FeedEntry(
            exchange.at,
            kind=exchange.effect,
            target=f"{exchange.method} {exchange.route}",
            summary=f"{exchange.error or exchange.status} {exchange.seconds * 1000:.0f} ms",
            ref=self._actor,
            raw=json_codec.dumps(exchange),
        )
        self._journal.exchanges.append_entry(entry)


class SnapshotDecoder:
    """Rebuilds snapshots from the rows that a Recorder wrote. The rows must be passed in order."""

    def __init__(self) -> None:
        self._unread: UnreadSnapshot | None = None
        self._messages_by_id: dict[str, ChatMessage] = {}

    def decode_row(self, kind: str, raw: str) -> Snapshot | None:
        """Return the snapshot that this row completes, or None for a message row or an invalid row."""
        if kind == MESSAGE_KIND:
            if message := json_codec.parse_or_none(raw, ChatMessage):
                self._messages_by_id[message.id] = message
            return None
        snapshot = self._parse_snapshot(kind, raw)
        if isinstance(snapshot, UnreadSnapshot):
            self._unread = snapshot
        elif isinstance(snapshot, Transcript):
            return self._attach_messages(snapshot)
        elif isinstance(snapshot, PendingBatch) and not isinstance(snapshot.reply.get("events"), list):
            return None
        return snapshot

    def _parse_snapshot(self, kind: str, raw: str) -> Snapshot | None:
        if kind == UNREAD_DELTA_KIND:
            delta = json_codec.parse_or_none(raw, UnreadDelta)
            return delta.apply_to(self._unread) if delta else None
        return json_codec.parse_or_none(raw, SNAPSHOT_TYPES[kind]) if kind in SNAPSHOT_TYPES else None

    def _attach_messages(self, transcript: Transcript) -> Transcript:
        """Return `transcript` with the newest _MAX_RESTORED_ROWS messages, and evict the older ones."""
        messages = sorted(self._messages_by_id.values(), key=lambda message: (message.at, message.seq))
        newest_messages = messages[-_MAX_RESTORED_ROWS:]
        self._messages_by_id = {message.id: message for message in newest_messages}
        return replace(transcript, messages=newest_messages)


async def load_last_snapshot(journal: Journal, kind: str) -> Snapshot | None:
    """Return the newest stored snapshot of `kind`, with its deltas or messages applied."""
    feed = journal.snapshots
    # A term matches substrings, and UNREAD_DELTA_KIND contains the kind of the full snapshot.
    terms = [_build_kind_term(kind), _build_kind_term(UNREAD_DELTA_KIND, negated=True)]
    rows = await feed.search_entries(terms, 1)
    if not rows:
        return None
    snapshot_id = rows[0].id
    if kind == UnreadSnapshot.KIND:
        delta_terms = [_build_kind_term(UNREAD_DELTA_KIND)]
        rows += await feed.search_entries(delta_terms, _MAX_RESTORED_ROWS, after=snapshot_id)
    elif kind == Transcript.KIND:
        message_terms = [_build_kind_term(MESSAGE_KIND)]
        rows = await feed.search_entries(message_terms, _MAX_RESTORED_ROWS, before=snapshot_id) + rows
    decoder = SnapshotDecoder()
    snapshot = None
    for row in rows:
        snapshot = decoder.decode_row(row.kind, row.raw)
    return snapshot


def _build_kind_term(kind: str, *, negated: bool = False) -> FilterTerm:
    return FilterTerm(["kind"], kind, negated)
