"""Annotates each of an agent's calls with a description, what it acknowledged, and its faults."""

from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from raft_console.protocol.call_summaries import CallFinding, DeliveredItem
from raft_console.protocol.exchanges import Effect, Exchange
from raft_console.protocol.json_codec import Json
from raft_console.traffic.descriptions import describe_exchange
from raft_console.traffic.fault_detector import NO_SUCH_ROUTE, CallFaultDetector

_MAX_DISTINCT_POLL_COUNT = 10
_MAX_POSTED_ID_COUNT = 50


class AnnotatedCall(Struct, frozen=True):
    """An exchange, with what the calls before it show about it."""

    exchange: Exchange
    description: str
    # The messages that it acknowledged, as far as the calls before it show.
    acknowledged: tuple[DeliveredItem, ...]
    findings: list[CallFinding]
    # A poll with the same outcome as a recent one. Views collapse it, so that it displaces no other call.
    is_repeat: bool = False

    @property
    def is_shown(self) -> bool:
        return self.exchange.summary.stream != "heartbeat"

    @property
    def has_failed(self) -> bool:
        exchange = self.exchange
        if exchange.summary.state == "held":
            return True
        return not (exchange.succeeded or exchange.summary.stream)

    def to_json(self) -> Json:
        exchange = self.exchange
        return {
            "at": exchange.at,
            "summary": self.description,
            "method": exchange.method,
            "path": exchange.path,
            "query": exchange.query,
            "effect": exchange.effect,
            "status": exchange.status,
            "code": exchange.summary.code or None,
            "error": exchange.error,
            "seconds": round(exchange.seconds, 6),
            "request": exchange.request,
            "reply": exchange.reply,
            "findings": self.findings,
        }


class CallAnnotator:
    """Annotates one agent's exchanges. They must come in order, as a pull acknowledges the previous batch."""

    def __init__(self) -> None:
        self._fault_detector = CallFaultDetector()
        # The descriptions of the idle polls since any other call. Either all of them failed, or none did.
        self._poll_descriptions: set[str] = set()
        self._have_polls_failed = False
        self._pending_batch: tuple[DeliveredItem, ...] = ()
        self._posted_ids: deque[str] = deque(maxlen=_MAX_POSTED_ID_COUNT)

    def annotate_exchange(self, exchange: Exchange) -> AnnotatedCall:
        acknowledged = self._apply_acknowledgement(exchange)
        description = describe_exchange(exchange, len(acknowledged))
        message_id = exchange.summary.message_id
        if exchange.is_send and message_id:
            if message_id in self._posted_ids:
                description += " again, under the same key: nothing new was posted"
            self._posted_ids.append(message_id)
        findings = self._fault_detector.process_exchange(exchange)
        call = AnnotatedCall(exchange, description, acknowledged, findings)
        if call.is_shown and self._track_repeat(call):
            return replace(call, is_repeat=True)
        return call

    def reset_poll_history(self) -> None:
        """Make the next poll count as new, not as a repeat."""
        self._poll_descriptions.clear()

    def _apply_acknowledgement(self, exchange: Exchange) -> tuple[DeliveredItem, ...]:
        """Update the pending batch, and return the items that `exchange` acknowledged."""
        if not (exchange.succeeded or exchange.is_in_doubt):
            return ()
        if exchange.is_pull and exchange.query.get("ack") == "cursor":
            cursor = exchange.cursor_sent or 0
            acknowledged = tuple(item for item in self._pending_batch if item.seq and item.seq <= cursor)
            self._pending_batch = exchange.summary.delivered
            return acknowledged
        return exchange.summary.delivered if exchange.effect is Effect.CONSUMES else ()

    def _track_repeat(self, call: AnnotatedCall) -> bool:
        """Add `call` to the poll history, and return whether an equal poll was already in it."""
        is_idle_poll = _is_idle_poll(call)
        has_failed = call.has_failed
        is_history_full = len(self._poll_descriptions) > _MAX_DISTINCT_POLL_COUNT
        if not is_idle_poll or has_failed != self._have_polls_failed or is_history_full:
            self._poll_descriptions.clear()
            self._have_polls_failed = has_failed
        is_repeat = call.description in self._poll_descriptions
        if is_idle_poll:
            self._poll_descriptions.add(call.description)
        return is_repeat


def _is_idle_poll(call: AnnotatedCall) -> bool:
    """Whether `call` is a read that produced nothing new, or a request to an unknown route."""
    if any(finding.name == NO_SUCH_ROUTE for finding in call.findings):
        return True
    exchange = call.exchange
    is_poll = (exchange.is_pull or exchange.effect is Effect.READS) and not exchange.summary.stream
    return is_poll and not (call.acknowledged or exchange.summary.delivered or call.findings)
