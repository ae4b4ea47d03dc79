"""Selects the calls that verdicts depend on, which must outlast the rotation of the tap's record.

A retained call carries its findings and acknowledgements, because the calls that they were derived from
may be gone. It must never be annotated among other retained calls: those were not consecutive.
"""

import heapq
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from raft_console.asks.matcher import LOOKBACK_SECONDS
from raft_console.limits import MIB
from raft_console.protocol.activity import STATES
from raft_console.protocol.exchanges import Effect, Exchange
from raft_console.state.traffic import RetainedCall
from raft_console.traffic.annotator import AnnotatedCall, CallAnnotator
from raft_console.traffic.fault_detector import SEND_REFUSED

# Pulls have this budget, and the agent's responses (acks, sends, reactions and claims) have another of the
# same size, so that pulls of chatter cannot evict a response.
_BUDGET_BYTES = 2 * MIB
_CALL_OVERHEAD_BYTES = 400
_ITEM_OVERHEAD_BYTES = 80
# The ask that a refused send was answering is searched for in this many pulls before it.
_PULLS_PER_REFUSED_SEND = 5
_FIRST_UNHANDLED_HINT_KEY = "first hint since a read"
# Calls to any other path are all classified alike.
_DISTINCT_PATHS = ("/events", "/activity", "/history", "/inbox/conversations")


def annotate_calls(
    annotator: CallAnnotator, exchanges: Sequence[Exchange], retained: Iterable[RetainedCall]
) -> Iterator[tuple[AnnotatedCall, bool]]:
    """Merge `exchanges` and `retained` by time. Yields each call once, and whether it is in `exchanges`."""
    retained_by_key = {_get_key(call.exchange): call for call in retained}
    recorded_keys = {_get_key(exchange) for exchange in exchanges} if retained_by_key else set()
    rotated_out_calls = [call for key, call in retained_by_key.items() if key not in recorded_keys]
    rotated_out_calls.sort(key=_get_time)
    calls: Iterable[Exchange | RetainedCall] = heapq.merge(rotated_out_calls, exchanges, key=_get_time)
    for call in calls:
        if isinstance(call, RetainedCall):
            yield AnnotatedCall(call.exchange, call.description, call.acknowledged, call.findings), False
            continue
        annotated_call = annotator.annotate_exchange(call)
        retained_call = retained_by_key.get(_get_key(call)) if retained_by_key else None
        if retained_call:
            findings = annotated_call.findings or retained_call.findings
            acknowledged = annotated_call.acknowledged or retained_call.acknowledged
            annotated_call = replace(annotated_call, findings=findings, acknowledged=acknowledged)
        yield annotated_call, True


def select_retained_calls(calls: Sequence[AnnotatedCall], now: float) -> list[RetainedCall]:
    """Return a size-bounded subset of `calls`, which are oldest first, that gives the same verdicts."""
    recent_indexes = [index for index, call in enumerate(calls) if now - call.exchange.at < LOOKBACK_SECONDS]
    response_indexes, first_complete_index = _select_responses(calls, recent_indexes)
    # A pull whose response was evicted would look unanswered.
    complete_indexes = [index for index in recent_indexes if index >= first_complete_index]
    pull_indexes = _select_pulls(calls, complete_indexes)
    retained = []
    for index in sorted(_select_latest(calls) | response_indexes | pull_indexes):
        call = calls[index]
        exchange = call.exchange
        needs_bodies = index in pull_indexes or (index in response_indexes and not exchange.is_pull)
        if not needs_bodies:
            # The reply to a report holds only its counts.
            reply = exchange.reply if exchange.path == "/activity" else ""
            exchange = replace(exchange, request="", reply=reply)
        retained.append(RetainedCall(exchange, call.description, call.acknowledged, call.findings))
    return retained


def _get_key(exchange: Exchange) -> Hashable:
    return exchange.at, exchange.caller, exchange.url, exchange.summary


def _get_time(call: Exchange | RetainedCall) -> float:
    return call.at if isinstance(call, Exchange) else call.exchange.at


def _select_latest(calls: Sequence[AnnotatedCall]) -> set[int]:
    """Return the indexes of the newest call with each finding, and of the newest that can clear one."""
    latest_indexes: dict[Hashable, int] = {}
    # The change before the last one separates the current status from an earlier run of the same status.
    status_changes: deque[int] = deque(maxlen=2)
    status = ""
    for index, call in enumerate(calls):
        exchange = call.exchange
        latest_indexes[_classify_call(call)] = index
        for finding in call.findings:
            latest_indexes[finding.name] = index
        if not exchange.succeeded:
            continue
        is_status_report = exchange.path == "/activity" and exchange.summary.state in STATES
        if is_status_report and exchange.summary.state != status:
            status = exchange.summary.state
            status_changes.append(index)
        elif exchange.summary.stream == "hint":
            latest_indexes.setdefault(_FIRST_UNHANDLED_HINT_KEY, index)
        elif exchange.effect is Effect.CONSUMES:
            latest_indexes.pop(_FIRST_UNHANDLED_HINT_KEY, None)
    return {*latest_indexes.values(), *status_changes}


def _classify_call(call: AnnotatedCall) -> Hashable:
    """Return a key shared by calls that set and clear the same fields of `Traffic`. There are few keys."""
    exchange = call.exchange
    return (
        exchange.path if exchange.path in _DISTINCT_PATHS else "",
        exchange.effect,
        exchange.status,
        exchange.succeeded,
        exchange.is_send,
        exchange.summary.stream,
        bool(exchange.summary.key),
        bool(call.acknowledged),
    )


def _select_responses(calls: Sequence[AnnotatedCall], indexes: Sequence[int]) -> tuple[set[int], int]:
    """Select the newest acks, sends, reactions and claims. Also return the first index of that range."""
    selected: set[int] = set()
    remaining_bytes = _BUDGET_BYTES
    for index in reversed(indexes):
        call = calls[index]
        if not (call.acknowledged or _is_answer(call.exchange)):
            continue
        remaining_bytes -= _estimate_size(call, with_bodies=not call.exchange.is_pull)
        if remaining_bytes < 0:
            return selected, index + 1
        selected.add(index)
    return selected, 0


def _is_answer(exchange: Exchange) -> bool:
    if exchange.method != "POST":
        return False
    if exchange.is_send or exchange.summary.state == "committed":
        return True
    return exchange.path == "/tasks/claim" or exchange.path.endswith("/reactions")


def _select_pulls(calls: Sequence[AnnotatedCall], indexes: Sequence[int]) -> set[int]:
    """Select the pulls that delivered new mail: first those before a refused send, and then the newest."""
    pull_indexes: list[int] = []
    priority_indexes: set[int] = set()
    seen_ids: set[str] = set()
    for index in indexes:
        call = calls[index]
        message_ids = {item.id for item in call.exchange.summary.delivered}
        if call.exchange.is_pull and call.exchange.succeeded and not message_ids <= seen_ids:
            seen_ids |= message_ids
            pull_indexes.append(index)
        if any(finding.name == SEND_REFUSED for finding in call.findings):
            priority_indexes.update(pull_indexes[-_PULLS_PER_REFUSED_SEND:])
    selected: set[int] = set()
    remaining_bytes = _BUDGET_BYTES
    for index in sorted(pull_indexes, key=lambda index: (index in priority_indexes, index), reverse=True):
        remaining_bytes -= _estimate_size(calls[index], with_bodies=True)
        if remaining_bytes < 0:
            break
        selected.add(index)
    return selected


def _estimate_size(call: AnnotatedCall, *, with_bodies: bool) -> int:
    exchange = call.exchange
    item_count = len(exchange.summary.delivered) + len(call.acknowledged)
    size = _CALL_OVERHEAD_BYTES + len(exchange.url) + item_count * _ITEM_OVERHEAD_BYTES
    if with_bodies:
        size += len(exchange.request.encode(errors="replace"))
        size += len(exchange.reply.encode(errors="replace"))
    return size
