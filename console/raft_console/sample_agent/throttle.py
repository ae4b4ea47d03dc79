"""Delays all runs after the brain reports that it is rate limited or overloaded."""

from collections import Counter

from raft_console.system.clock import Clock

_MIN_DELAY_SECONDS = 1
_MAX_BACKOFF_SECONDS = 60
_MAX_RETRY_AFTER_SECONDS = 3600
# With the backoff, this takes about five minutes.
_MAX_BACKOFF_COUNT = 9


class Throttle:
    """Tracks when the brain may next be called. The delay is shared, and the backoff is per conversation."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._resume_at = 0.0
        # By conversation, the number of consecutive busy responses that requested no delay.
        self._backoff_counts: Counter[str] = Counter()

    @property
    def is_active(self) -> bool:
        return self._clock.now() < self._resume_at

    def start_delay(self, conversation: str, retry_after_seconds: float | None) -> float | None:
        """Return the delay in seconds, or None if `conversation` has exceeded `_MAX_BACKOFF_COUNT`."""
        if retry_after_seconds is None:
            self._backoff_counts[conversation] += 1
            backoff_count = self._backoff_counts[conversation]
            if backoff_count > _MAX_BACKOFF_COUNT:
                return None
            delay_seconds = min(2.0**backoff_count, _MAX_BACKOFF_SECONDS)
        else:
            delay_seconds = min(max(retry_after_seconds, _MIN_DELAY_SECONDS), _MAX_RETRY_AFTER_SECONDS)
        self._resume_at = max(self._resume_at, self._clock.now() + delay_seconds)
        return delay_seconds

    def reset_backoff(self, conversation: str) -> None:
        self._backoff_counts.pop(conversation, None)
