"""Formats timestamps in the operator's chosen style: local, UTC or relative."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import get_args

from raft_console import limits
from raft_console.settings import TimeStyle
from raft_console.text import format_duration

# The first is the default.
_TIME_STYLES: tuple[str, ...] = get_args(TimeStyle)
# One day after the epoch, so that the local time is not before it in any time zone.
_MIN_TIMESTAMP = 86_400
# An older time of day could be mistaken for today's.
_MAX_TIME_OF_DAY_AGE_SECONDS = 20 * 3600


class TimeFormatter:
    """Holds the current time style. `get_now` returns the time against which ages are measured."""

    def __init__(self, style: str, get_now: Callable[[], float]) -> None:
        self.style = style if style in _TIME_STYLES else _TIME_STYLES[0]
        self._get_now = get_now

    def cycle_style(self) -> None:
        next_index = (_TIME_STYLES.index(self.style) + 1) % len(_TIME_STYLES)
        self.style = _TIME_STYLES[next_index]

    def format_clock(self) -> str:
        """Return the current time of day, for the header."""
        suffix = " UTC" if self.style == "utc" else ""
        return f"{self._to_datetime(self._get_now()):%H:%M:%S}{suffix}"

    def format_short(self, timestamp: float) -> str:
        """Return eight cells: an age, a time of day, or the date of an older `timestamp`."""
        age_seconds = self._get_now() - timestamp
        if self.style == "relative":
            return f"{format_duration(age_seconds):>8}"
        pattern = "%H:%M:%S" if age_seconds < _MAX_TIME_OF_DAY_AGE_SECONDS else "%b %d  "
        return self._to_datetime(timestamp).strftime(pattern)

    def format_exact(self, timestamp: float) -> str:
        """Return the time of day with milliseconds."""
        return self._to_datetime(timestamp).time().isoformat("milliseconds")

    def format_full(self, timestamp: float) -> str:
        """Return the date, the time with milliseconds, and the UTC offset."""
        return self._to_datetime(timestamp).isoformat(" ", "milliseconds")

    def _to_datetime(self, timestamp: float) -> datetime:
        clamped_timestamp = min(max(timestamp, _MIN_TIMESTAMP), limits.MAX_TIMESTAMP_SECONDS)
        utc_time = datetime.fromtimestamp(clamped_timestamp, UTC)
        return utc_time if self.style == "utc" else utc_time.astimezone()
