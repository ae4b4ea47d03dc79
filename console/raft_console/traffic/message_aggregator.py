"""Reconstructs conversations from an agent's own calls: what it received, sent, and failed to send."""

from collections import deque
from difflib import SequenceMatcher

from msgspec.structs import replace
lazy from cachetools import FIFOCache

from raft_console.asks.matcher import LOOKBACK_SECONDS, get_sort_key
from raft_console.asks.transcript import Transcript
from raft_console.protocol import chat, json_codec, messages, targets
from raft_console.protocol.call_summaries import CallSummary
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.exchanges import Exchange
from raft_console.protocol.identity import Identity
from raft_console.state.traffic import FailedSend, TappedMail
from raft_console.traffic.annotator import AnnotatedCall
from raft_console.traffic.fault_detector import SEND_HELD, SEND_REFUSED

_MAX_MESSAGE_COUNT = 2000
_MAX_FAILED_SEND_COUNT = 100
# The look-back window moves with the clock, so even an unchanged snapshot expires.
_MAX_SNAPSHOT_AGE_SECONDS = 60


class MessageAggregator:
    """Processes one agent's calls in order, in bounded memory, and builds `TappedMail` snapshots."""

    def __init__(self) -> None:
        # These three are keyed by message id.
        self.pulled_at = FIFOCache[str, float](_MAX_MESSAGE_COUNT)
        self._acknowledged_at = FIFOCache[str, float](_MAX_MESSAGE_COUNT)
        self._messages = FIFOCache[str, ChatMessage](_MAX_MESSAGE_COUNT)
        # The highest acknowledged seq, by target.
        self._read_seqs = FIFOCache[str, int](_MAX_MESSAGE_COUNT)
        self._failed_sends: deque[FailedSend] = deque(maxlen=_MAX_FAILED_SEND_COUNT)
        self._failing_send: FailedSend | None = None
        # The addressed messages of the last pull that had any.
        self._latest_asks: list[ChatMessage] = []
        self._first_call_at: float | None = None
        # Reset by every change. Readers compare snapshots by identity, so an unchanged one is reused.
        self._cached_snapshot: TappedMail | None = None

    def process_call(self, call: AnnotatedCall, agent: Identity) -> None:
        exchange = call.exchange
        self._first_call_at = self._first_call_at or exchange.at
        if exchange.summary.stream:
            return
        if exchange.succeeded and exchange.summary.delivered:
            self._record_delivery(exchange, agent)
        if call.acknowledged:
            self._record_acknowledgements(call)
        if exchange.is_send or exchange.summary.state == "committed":
            self._record_send(call, agent)
        elif exchange.succeeded and exchange.method == "POST":
            self._record_reaction_or_claim(exchange)

    def build_snapshot(self, now: float) -> TappedMail:
        """Return the current snapshot, which is the same object until a change or its expiry."""
        snapshot = self._cached_snapshot
        if snapshot is None or now - snapshot.transcript.at >= _MAX_SNAPSHOT_AGE_SECONDS:
            snapshot = TappedMail(
                transcript=self._build_transcript(now),
                pulled_at=dict(self.pulled_at),
                acknowledged_at=dict(self._acknowledged_at),
                failed_sends=tuple(self._failed_sends),
                failing_send=self._failing_send,
            )
            self._cached_snapshot = snapshot
        return snapshot

    def _build_transcript(self, now: float) -> Transcript:
        chat_messages = list(self._messages.values())
        earliest_at = min([self._first_call_at or now, *(message.at for message in chat_messages)])
        covered_since = max(earliest_at, now - LOOKBACK_SECONDS)
        read_seqs = {message.target: 0 for message in chat_messages} | dict(self._read_seqs)
        return Transcript(
            now,
            sorted(chat_messages, key=get_sort_key),
            read_seqs,
            asks_since=covered_since,
            dms_since=covered_since,
        )

    def _record_delivery(self, exchange: Exchange, agent: Identity) -> None:
        new_ids = {item.id for item in exchange.summary.delivered if item.id not in self.pulled_at}
        if not new_ids:
            return
        self._cached_snapshot = None
        received_at = exchange.at + exchange.seconds
        for item in exchange.summary.delivered:
            self.pulled_at.setdefault(item.id, received_at)
        # Messages from a history read are left out, as they may have been answered before the tap ran.
        if not exchange.is_pull:
            return
        asks = []
        for event in json_codec.list_or_empty(json_codec.parse_object(exchange.reply).get("events")):
            mail = messages.parse_mail(event)
            if mail.id not in new_ids or not mail.seq:
                continue
            message = chat.build_chat_message(mail, agent)
            # The local clock may be behind Raft's, and an answer must sort after its ask.
            self._messages[mail.id] = replace(message, at=min(message.at or received_at, received_at))
            if message.is_addressed:
                asks.append(message)
        if asks:
            self._latest_asks = asks

    def _record_acknowledgements(self, call: AnnotatedCall) -> None:
        self._cached_snapshot = None
        for item in call.acknowledged:
            self._acknowledged_at.setdefault(item.id, call.exchange.at)
            self._read_seqs[item.target] = max(item.seq or 0, self._read_seqs.get(item.target, 0))

    def _record_send(self, call: AnnotatedCall, agent: Identity) -> None:
        send = call.exchange
        target = str(targets.parse_target(send.summary.target) or send.summary.target)
        content = json_codec.parse_object(send.request).get("content")
        text = content if isinstance(content, str) else ""
        failures = [finding for finding in call.findings if finding.name in (SEND_REFUSED, SEND_HELD)]
        if failures:
            rejection_code = send.rejection_code if send.was_rejected else ""
            ask_id = self._guess_answered_ask_id(send.summary)
            self._failing_send = FailedSend(send.at, target, text, rejection_code, failures[0], ask_id)
            self._failed_sends.append(self._failing_send)
            self._cached_snapshot = None
        elif send.succeeded or send.is_in_doubt:
            # A send in doubt counts as posted, so that no ask is reported as unanswered without proof.
            message = ChatMessage(
                id=send.summary.message_id or f"in doubt {send.at}",
                seq=0,
                at=send.at + send.seconds,
                target=target,
                sender=agent.name,
                text=text,
                is_own=True,
            )
            self._messages.setdefault(message.id, message)
            self._failing_send = None
            self._cached_snapshot = None

    def _guess_answered_ask_id(self, send: CallSummary) -> str:
        """Pick among the latest asks: by an id in the send's key, then by the closest target, then by seq."""

        def rank_ask(ask: ChatMessage) -> tuple[bool, float, int]:
            return ask.id in send.key, SequenceMatcher(None, ask.target, send.target).ratio(), ask.seq

        return max(self._latest_asks, key=rank_ask).id if self._latest_asks else ""

    def _record_reaction_or_claim(self, exchange: Exchange) -> None:
        path = exchange.path
        if path.startswith("/messages/") and path.endswith("/reactions"):
            message_id, _, _ = path.removeprefix("/messages/").partition("/")
            if message := self._messages.get(message_id):
                self._update_message(replace(message, has_own_reaction=True))
        elif path == "/tasks/claim":
            for message_id in _list_claimed_message_ids(exchange):
                if message := self._messages.get(message_id):
                    self._update_message(replace(message, is_claimed=True, claimed_at=exchange.at))

    def _update_message(self, message: ChatMessage) -> None:
        self._messages[message.id] = message
        self._cached_snapshot = None


def _list_claimed_message_ids(claim: Exchange) -> list[str]:
    results = json_codec.list_or_empty(json_codec.parse_object(claim.reply).get("results"))
    return [
        str(result.get("messageId"))
        for result in results
        if isinstance(result, dict) and result.get("success")
    ]
