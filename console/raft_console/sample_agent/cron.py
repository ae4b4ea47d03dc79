"""Computes when a cron schedule is next due, in the local time zone and across daylight saving changes."""

from datetime import datetime, timedelta

from cronsim import CronSim, CronSimError

from raft_console.errors import RefusedError

# When the clocks go back, a local time up to this long ago can occur again.
_MAX_CLOCK_CHANGE = timedelta(hours=3)
_FIELD_COUNT = 5
_HOURS_PER_DAY = 24
_MAX_QUOTED_LENGTH = 80


def get_next_due_time(cron: str, after: float) -> float:
    """Return the first timestamp later than `after` at which `cron` is due, or raise RefusedError."""
    try:
        return _find_next_due_time(cron, after)
    except (CronSimError, StopIteration, ValueError) as error:
        reason = str(error) or "it never comes"
        raise RefusedError(f"“{cron[:_MAX_QUOTED_LENGTH]}” is not a cron schedule: {reason}.") from None


def _find_next_due_time(cron: str, after: float) -> float:
    fields = cron.split()
    if len(fields) != _FIELD_COUNT:
        raise CronSimError("it needs five fields")
    schedule = CronSim(cron, _convert_to_local_time(after) - _MAX_CLOCK_CHANGE)
    get_due_times = _list_occurrences if _is_interval(schedule, fields) else _list_first_occurrence
    future_times: list[float] = []
    while True:
        due_times = get_due_times(next(schedule))
        future_times += [due_at for due_at in due_times if due_at > after]
        # A repeated hour yields timestamps out of order. Once a first occurrence is in the future,
        # no later local time can be due sooner.
        if due_times and due_times[0] > after:
            return min(future_times)


def _is_interval(schedule: CronSim, fields: list[str]) -> bool:
    """True for a schedule such as "*/15 * * * *", and False for a fixed time such as "30 2 * * *"."""
    minute_field, hour_field, *_ = fields
    is_daily = len(schedule.hours) == len(schedule.minutes) == 1
    has_wildcard = minute_field.startswith("*") or hour_field.startswith("*")
    return (has_wildcard or len(schedule.hours) == _HOURS_PER_DAY) and not is_daily


def _list_occurrences(local_time: datetime) -> list[float]:
    """Return the timestamps at which the clock shows `local_time`. A skipped time has none."""
    candidates = (local_time.replace(fold=fold).timestamp() for fold in (0, 1))
    return [timestamp for timestamp in candidates if _convert_to_local_time(timestamp) == local_time]


def _list_first_occurrence(local_time: datetime) -> list[float]:
    """Return one timestamp. If `local_time` is skipped, it is that of the next minute that exists."""
    return _list_occurrences(local_time)[:1] or _list_first_occurrence(local_time + timedelta(minutes=1))


def _convert_to_local_time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp)  # noqa: DTZ006
