"""The webhook registration, its secret, and what Raft does after a delivery fails."""

import re
from typing import NamedTuple

from msgspec import Struct

from raft_console.protocol import timestamps
from raft_console.protocol.rules import Rules

DELIVERY_TIMEOUT_SECONDS = 10
UNREAD_SWEEP_INTERVAL_SECONDS = 60
REMINDER_DELAY_SECONDS = 300
PROBE_INTERVALS_SECONDS = tuple(hours * 3600 for hours in (1, 2, 4, 8, 16, 24))
PROBE_DURATION_SECONDS = 30 * 86_400
REJECTIONS_TO_DISABLE = 3

# The delay after the first, second, ... consecutive failure. The last one repeats.
_RETRY_DELAYS_SECONDS = (5, 15, 60, 300)
_RETRY_DELAYS_AFTER_400_SECONDS = (300, 900, 3600, 3 * 3600, 6 * 3600)
# Raft honors Retry-After only for these errors.
_MAX_RETRY_AFTER_SECONDS = frozendict(http_429=3600, http_503=300)
GONE_ERRORS = ("http_404", "http_410")
UNAUTHORIZED_ERROR = "http_401"


class Registration(Struct, rename="camel", kw_only=True):
    """The reply of `GET /push-webhook`."""

    registered: bool
    url: str | None = None
    enabled: bool = False
    disabled_reason: str | None = None
    disabled_at: str | None = None
    last_attempt_at: str | None = None
    last_delivery_at: str | None = None
    last_error: str | None = None
    consecutive_failures: int = 0
    next_attempt_at: str | None = None
    probe_stopped_at: str | None = None
    recovery: str | None = None


class _SecretRule(NamedTuple):
    """The minimum strength of one kind of secret."""

    subject: str
    min_length: int
    min_distinct_count: int


_HEX_SECRET_RULE = _SecretRule("A hex secret", min_length=64, min_distinct_count=10)
_TEXT_SECRET_RULE = _SecretRule("A secret", min_length=43, min_distinct_count=16)


def validate_secret(secret: str) -> str | None:
    """Return why Raft would reject `secret`, or None if it is valid."""
    if not re.fullmatch(r"[\x21-\x7e]{0,512}", secret):
        return "A secret is at most 512 printable ASCII characters, with no spaces."
    rule = _HEX_SECRET_RULE if re.fullmatch("[0-9a-fA-F]+", secret) else _TEXT_SECRET_RULE
    if len(secret) < rule.min_length:
        return f"{rule.subject} needs {rule.min_length} characters; this has {len(secret)}."
    distinct_count = len(set(secret))
    if distinct_count < rule.min_distinct_count:
        return (
            f"{rule.subject} needs {rule.min_distinct_count} different characters; this has {distinct_count}."
        )
    return None


def get_delivery_error(status: int) -> str | None:
    """Return the `lastError` for a receiver's HTTP `status`, or None for a success."""
    return None if 200 <= status < 300 else f"http_{status}"


class FailureStreak(Struct, frozen=True):
    """Counts consecutive delivery failures.

    `run_length` counts the latest of them that have the same `rejection_kind`. Such a run can disable push.
    """

    failures: int = 0
    # "unauthorized" or "rejected". None if the latest failure is of a kind that never disables push.
    rejection_kind: str | None = None
    run_length: int = 0
    run_started_at: float = 0


def apply_failure(
    streak: FailureStreak, error: str, retry_after: str | None, now: float, rules: Rules
) -> tuple[FailureStreak, float | None]:
    """Return the new streak, and the seconds until the next attempt, which is None if push is disabled."""
    rejection_kind = None
    grace_seconds = 0.0
    if error == UNAUTHORIZED_ERROR and rules.unauthorized_grace_seconds is not None:
        rejection_kind = "unauthorized"
        grace_seconds = rules.unauthorized_grace_seconds
    elif error in (*GONE_ERRORS, UNAUTHORIZED_ERROR):
        rejection_kind = "rejected"
    is_same_run = rejection_kind == streak.rejection_kind
    streak = FailureStreak(
        failures=streak.failures + 1,
        rejection_kind=rejection_kind,
        run_length=streak.run_length + 1 if is_same_run else 1,
        run_started_at=streak.run_started_at if is_same_run else now,
    )
    is_past_grace = now - streak.run_started_at >= grace_seconds
    if rejection_kind and streak.run_length >= REJECTIONS_TO_DISABLE and is_past_grace:
        return streak, None
    return streak, _get_retry_delay(error, streak.failures, retry_after, now)


def _get_retry_delay(error: str, failure_count: int, retry_after: str | None, now: float) -> float:
    if error in _MAX_RETRY_AFTER_SECONDS:
        requested_seconds = parse_retry_after(retry_after, now)
        if requested_seconds is not None:
            return min(max(requested_seconds, 1), _MAX_RETRY_AFTER_SECONDS[error])
    delays = _RETRY_DELAYS_AFTER_400_SECONDS if error == "http_400" else _RETRY_DELAYS_SECONDS
    return delays[min(failure_count, len(delays)) - 1]


def parse_retry_after(retry_after: str | None, now: float) -> float | None:
    """Return the delay in seconds that a Retry-After header requests, as a number or as a date."""
    text = (retry_after or "").strip()
    if re.fullmatch("[0-9]+", text):
        return float(text)
    retry_at = timestamps.parse_timestamp(text) if text else None
    return None if retry_at is None else retry_at - now
