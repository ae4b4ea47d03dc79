"""Detects faults in one agent's own calls, as the tap or the sandbox recorded them."""

from collections import deque
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

lazy from cachetools import FIFOCache

from raft_console.protocol import api_errors, targets
from raft_console.protocol.call_summaries import CallFinding
from raft_console.protocol.exchanges import Exchange
from raft_console.protocol.rules import API_PREFIX

# The values of `CallFinding.name`.
CURSOR_SENT_AGAIN = "cursor_sent_again"
TWO_READERS = "two_readers"
SEND_REFUSED = "send_refused"
SEND_HELD = "send_held"
NO_IDEMPOTENCY_KEY = "no_idempotency_key"
RETRY_AFTER_IGNORED = "retry_after_ignored"
STATUS_REFUSED = "status_refused"
NEVER_ACKNOWLEDGES = "never_acknowledges"
NO_SUCH_ROUTE = "no_such_route"

FIXES = frozendict(
    {
        CURSOR_SENT_AGAIN: (
            "Send a numeric since once. After any error or restart, pull with since=latest. "
            "Make sure that your HTTP library does not retry the request by itself."
        ),
        TWO_READERS: "Stop all but one of the programs that read this agent's mail.",
        SEND_REFUSED: "Correct what Raft's error message names, and send again.",
        SEND_HELD: (
            "Read the newer messages, then resend with the same idempotencyKey and a newer seenUpToSeq."
        ),
        NO_IDEMPOTENCY_KEY: (
            "Give every send an idempotencyKey made from the id of the message that it answers."
        ),
        RETRY_AFTER_IGNORED: "After a 429 or 503, wait for as many seconds as Retry-After says.",
        NEVER_ACKNOWLEDGES: "Send each reply's last_seen_seq as the next since, with ack=cursor.",
        NO_SUCH_ROUTE: f"Check the method and the path. An agent's routes are under {API_PREFIX}.",
        STATUS_REFUSED: "Try the report with `raft-console status check`, which says what is wrong with it.",
    }
)
_INVALID_TARGET_CODES = ("target_not_found", "peer_not_found", "target_required", "self_dm")
_TRANSIENT_SEND_FIX = "Wait out any Retry-After, and send again under the same idempotencyKey."
_SEND_FIXES_BY_CODE = frozendict(
    target_forbidden="Add the agent to that channel.",
    idempotency_key_reused="Give each message an idempotencyKey of its own.",
)
# Pulls that are further apart than this indicate one consumer replacing another.
_CONCURRENT_PULL_WINDOW_SECONDS = 600
# Timers can fire slightly early, and the agent's clock differs from the recorder's.
_RETRY_TOLERANCE_SECONDS = 0.2
_MAX_THROTTLED_REQUEST_COUNT = 100
# Both thresholds must be reached, because a correct agent may pull the same batch again while processing it.
_MIN_UNACKNOWLEDGED_PULL_COUNT = 5
_MIN_UNACKNOWLEDGED_SECONDS = 10


class _RequestKey(NamedTuple):
    """Identifies a request, so that its retry can be recognized."""

    method: str
    path: str
    target: str


def detect_faults(exchanges: Iterable[Exchange]) -> list[CallFinding]:
    """Return a finding for each occurrence of a fault in one agent's `exchanges`, which are oldest first."""
    detector = CallFaultDetector()
    return [finding for exchange in exchanges for finding in detector.process_exchange(exchange)]


class CallFaultDetector:
    """Processes one agent's exchanges in order, in bounded memory."""

    def __init__(self) -> None:
        self._recent_pulls: deque[Exchange] = deque(maxlen=4)
        # The conversations of the last batch, newest first.
        self._last_batch_targets: list[str] = []
        # The cursor of a pull whose reply was lost.
        self._cursor_in_doubt: int | None = None
        # The first pull of the message that now leads each batch, and how many pulls have delivered it.
        self._first_unacknowledged_pull: Exchange | None = None
        self._unacknowledged_pull_count = 0
        # The rejections that had a Retry-After header, until the request is retried.
        self._throttled_requests = FIFOCache[_RequestKey, Exchange](_MAX_THROTTLED_REQUEST_COUNT)

    def process_exchange(self, exchange: Exchange) -> list[CallFinding]:
        """Return the faults that `exchange` shows. One that is still in flight is ignored."""
        if exchange.status is None and exchange.error is None:
            return []
        if exchange.summary.delivered:
            self._last_batch_targets = [item.target for item in reversed(exchange.summary.delivered)]
        findings = list(self._detect_early_retry(exchange))
        if exchange.summary.code == api_errors.UNKNOWN_PATH_CODE:
            evidence = f"Raft has no route {exchange.method} {exchange.path}."
            findings.append(_build_finding(NO_SUCH_ROUTE, exchange, evidence))
        elif exchange.is_pull:
            findings += self._detect_resent_cursor(exchange)
            if exchange.succeeded:
                findings += self._detect_concurrent_consumers(exchange)
                findings += self._detect_missing_ack(exchange)
        elif exchange.is_send:
            findings += _detect_send_faults(exchange, self._last_batch_targets)
        elif exchange.was_rejected and exchange.path == "/activity" and not _is_transient(exchange):
            evidence = f"A status report was refused: {_describe_rejection(exchange)}"
            findings.append(_build_finding(STATUS_REFUSED, exchange, evidence))
        return findings

    def _detect_resent_cursor(self, pull: Exchange) -> Iterator[CallFinding]:
        if not (pull.succeeded or pull.is_in_doubt):
            return
        cursor = pull.cursor_sent
        if cursor is not None and cursor == self._cursor_in_doubt:
            evidence = (
                f"The reply to since={cursor} was lost, and since={cursor} was sent again. "
                "That can acknowledge mail which the agent never saw."
            )
            yield _build_finding(CURSOR_SENT_AGAIN, pull, evidence)
        if pull.succeeded:
            self._cursor_in_doubt = None
        elif cursor is not None:
            self._cursor_in_doubt = cursor

    def _detect_concurrent_consumers(self, pull: Exchange) -> Iterator[CallFinding]:
        self._recent_pulls.append(pull)
        pulls = [
            earlier
            for earlier in self._recent_pulls
            if pull.at - earlier.at < _CONCURRENT_PULL_WINDOW_SECONDS
        ]
        if _has_alternating_callers(pulls) or _has_alternating_cursors(pulls):
            evidence = (
                "Two programs pull this agent's mail in turn. Each can acknowledge what only the other saw."
            )
            yield _build_finding(TWO_READERS, pull, evidence)

    def _detect_missing_ack(self, pull: Exchange) -> Iterator[CallFinding]:
        delivered = pull.summary.delivered
        first_pull = self._first_unacknowledged_pull
        if (
            first_pull is None
            or pull.cursor_sent is not None
            or delivered[:1] != first_pull.summary.delivered[:1]
        ):
            first_pull = pull
            self._first_unacknowledged_pull = pull
            self._unacknowledged_pull_count = 0
        self._unacknowledged_pull_count += 1
        pull_count = self._unacknowledged_pull_count
        is_overdue = pull.at - first_pull.at >= _MIN_UNACKNOWLEDGED_SECONDS
        if delivered and pull_count >= _MIN_UNACKNOWLEDGED_PULL_COUNT and is_overdue:
            evidence = (
                f"It has pulled the same message in {delivered[0].target} {pull_count:,} times, "
                "and not acknowledged it. Newer mail will wait behind it."
            )
            yield _build_finding(NEVER_ACKNOWLEDGES, pull, evidence)

    def _detect_early_retry(self, exchange: Exchange) -> Iterator[CallFinding]:
        if not (self._throttled_requests or exchange.retry_after):
            return
        key = _RequestKey(exchange.method, exchange.path, exchange.summary.target)
        rejection = self._throttled_requests.get(key)
        if rejection and not exchange.summary.is_reconcile_only:
            delay_seconds = exchange.at - rejection.at - rejection.seconds
            # A request that was sent before the rejection arrived is not a retry.
            if delay_seconds >= 0:
                del self._throttled_requests[key]
                yield from _check_retry_delay(exchange, delay_seconds, rejection.retry_after or 0)
        if exchange.retry_after and exchange.was_rejected and exchange.error is None:
            self._throttled_requests[key] = exchange


def _check_retry_delay(retry: Exchange, delay_seconds: float, retry_after: float) -> Iterator[CallFinding]:
    if delay_seconds < retry_after - _RETRY_TOLERANCE_SECONDS:
        evidence = (
            f"Raft asked for a wait of {retry_after:g}s, "
            f"and {retry.method} {retry.path} came again after {delay_seconds:.1f}s."
        )
        yield _build_finding(RETRY_AFTER_IGNORED, retry, evidence)


def _has_alternating_callers(pulls: list[Exchange]) -> bool:
    """Whether the callers of the last three pulls are A, B, A."""
    if len(pulls) < 3:
        return False
    first, second, third = pulls[-3:]
    return first.caller == third.caller != second.caller


def _has_alternating_cursors(pulls: list[Exchange]) -> bool:
    """Whether pulls 3 and 4 sent the cursors of replies 1 and 2. One consumer would send those of 2 and 3."""
    if len(pulls) < 4 or any(pull.query.get("ack") != "cursor" for pull in pulls):
        return False
    first, second, third, fourth = pulls[-4:]
    return (
        first.summary.cursor == third.cursor_sent != second.summary.cursor
        and second.summary.cursor == fourth.cursor_sent != third.summary.cursor
    )


def _detect_send_faults(send: Exchange, last_batch_targets: list[str]) -> Iterator[CallFinding]:
    subject = f"A send to {send.summary.target}" if send.summary.target else "A send"
    if send.was_rejected:
        evidence = f"{subject} was refused: {_describe_rejection(send)}"
        yield CallFinding(SEND_REFUSED, send.at, evidence, _get_send_fix(send, last_batch_targets))
    elif send.summary.state == "held":
        evidence = f"{subject} was held, as newer messages had come. Nothing was posted."
        yield _build_finding(SEND_HELD, send, evidence)
    if send.summary.target and not send.summary.key:
        evidence = f"{subject} had no idempotencyKey, so a retry would post it twice."
        yield _build_finding(NO_IDEMPOTENCY_KEY, send, evidence)


def _get_send_fix(rejected_send: Exchange, last_batch_targets: list[str]) -> str:
    summary = rejected_send.summary
    if summary.code in _INVALID_TARGET_CODES:
        conversations = [target for target in last_batch_targets if targets.parse_target(target)]
        closest_targets = get_close_matches(summary.target, conversations, n=1, cutoff=0)
        suggestion = f"Did it mean {closest_targets[0]}? " if closest_targets else ""
        return f"{suggestion}Answer where the message came from. A target is {targets.SYNTAX_HELP}."
    if _is_transient(rejected_send):
        return _TRANSIENT_SEND_FIX
    return _SEND_FIXES_BY_CODE.get(summary.code, FIXES[SEND_REFUSED])


def _is_transient(rejection: Exchange) -> bool:
    return rejection.status == 429 or (rejection.status or 0) >= 500


def _describe_rejection(rejection: Exchange) -> str:
    return f"{rejection.rejection_code}. {rejection.summary.reason}".strip()


def _build_finding(name: str, exchange: Exchange, evidence: str) -> CallFinding:
    return CallFinding(name, exchange.at, evidence, FIXES[name])
