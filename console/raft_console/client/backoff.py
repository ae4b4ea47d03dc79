"""The delay before a failed request is retried."""

import random

from raft_console.errors import ConsoleError
from raft_console.protocol import api_errors

# Keeps the power from overflowing after a long outage.
_MAX_EXPONENT = 20


class Backoff:
    """Exponential backoff with jitter. The delay doubles with each consecutive failure."""

    def __init__(self, initial_seconds: float, max_seconds: float, failure_count: int = 0) -> None:
        self._initial_seconds = initial_seconds
        self._max_seconds = max_seconds
        self.failure_count = failure_count

    def get_next_delay(self, error: ConsoleError) -> float:
        """Count `error` as a failure, and return the seconds to wait: at least its Retry-After."""
        exponent = min(self.failure_count, _MAX_EXPONENT)
        delay_seconds = min(self._initial_seconds * 2.0**exponent, self._max_seconds)
        self.failure_count += 1
        return max(delay_seconds * random.uniform(0.5, 1), api_errors.get_retry_after_seconds(error))

    def reset(self) -> None:
        self.failure_count = 0
