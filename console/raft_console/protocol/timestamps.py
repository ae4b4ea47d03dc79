"""Formats timestamps as Raft does, and parses them as JavaScript's Date.parse does. No zone means UTC."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE_OFFSET_HOURS = frozendict(est=-5, edt=-4, cst=-6, cdt=-5, mst=-7, mdt=-6, pst=-8, pdt=-7)
_GREGORIAN_CYCLE_YEARS = 400
_GREGORIAN_CYCLE_SECONDS = timedelta(days=146_097).total_seconds()

_ISO_FORMAT = (
    r"(?P<year>\d{4}|[+-]\d{6})(?:-(?P<month>\d\d)(?:-(?P<day>\d\d))?)?"
    r"(?:t(?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?"
    r"(?:z|(?P<sign>[+-])(?P<zone_hour>[01]\d|2[0-3]):?(?P<zone_minute>[0-5]\d))?)?"
)
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_LOOSE_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?",
    r"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
    rf"(?:[a-z]+,? +)?(?P<day>\d\d?)[ -]{_MONTH_NAME}[ ,-]+(?P<year>\d{{4}}|\d\d)",
    rf"(?:[a-z]+,? +)?{_MONTH_NAME} +(?:(?P<day>\d\d?),? +)?(?P<year>\d{{4}})",
    r"(?P<month>0?[1-9]|1[0-2])",
    r"(?P<year>0|3[2-9]|[4-9]\d|\d{3,6})",
)
_ZONE = "z|utc?|gmt|[ecmp][sd]t"
_LOOSE_TIME = (
    r",? +(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:\.(?P<fraction>\d+))?)?"
    rf"(?: +(?P<meridiem>[ap]m))? *(?P<zone>{_ZONE})?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?"
    rf"(?: +(?P<trailing_zone>{_ZONE}))?)?"
)
_FORMATS = (
    _ISO_FORMAT,
    *(rf" *{date}(?:{_LOOSE_TIME}|z)?(?: +\(.*\))? *" for date in _LOOSE_DATES),
    # As asctime and `date` write it, with the year last.
    rf" *(?:[a-z]+,? +)?{_MONTH_NAME} +(?P<day>\d\d?){_LOOSE_TIME} +(?P<year>\d{{4}}) *",
)
# The range of a JavaScript Date, in either direction from the epoch.
_MAX_EPOCH_SECONDS = 100_000_000 * 86_400
# Bounds the backtracking of _FORMATS on runs of spaces.
_MAX_TIMESTAMP_LENGTH = 200


def to_milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def format_timestamp(seconds: float) -> str:
    date_time = _EPOCH + timedelta(milliseconds=to_milliseconds(seconds))
    return date_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_timestamp(text: object) -> float | None:
    """Return epoch seconds, truncated to the millisecond, or None where Date.parse returns NaN."""
    if not isinstance(text, str) or len(text) > _MAX_TIMESTAMP_LENGTH:
        return None
    for pattern in _FORMATS:
        if match := re.fullmatch(pattern, text.lower(), re.ASCII):
            return _compute_epoch_seconds({name: value for name, value in match.groupdict().items() if value})
    return None


def _compute_epoch_seconds(groups: Mapping[str, str]) -> float | None:
    """Convert the non-empty `groups` of a match of _FORMATS. Return None if a value is out of range."""
    day_start = _compute_day_start(groups)
    time_of_day = _compute_time_of_day(groups)
    if day_start is None or time_of_day is None:
        return None
    seconds = day_start + time_of_day - _compute_utc_offset(groups)
    return seconds if abs(seconds) <= _MAX_EPOCH_SECONDS else None


def _compute_day_start(groups: Mapping[str, str]) -> float | None:
    """Return the epoch seconds of midnight UTC. A day past the end of its month overflows into the next."""
    year_text = groups.get("year", "2001")
    year = int(year_text)
    if len(year_text) <= 2:
        year += 2000 if year < 50 else 1900
    month_text = groups.get("month", "1")
    month = _MONTHS.index(month_text) + 1 if month_text in _MONTHS else int(month_text)
    day = int(groups.get("day", 1))
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    # The calendar repeats every 400 years, which covers the years outside datetime's range.
    cycle_count, year_in_cycle = divmod(year - 2000, _GREGORIAN_CYCLE_YEARS)
    month_start = datetime(2000 + year_in_cycle, month, 1, tzinfo=UTC).timestamp()
    return month_start + cycle_count * _GREGORIAN_CYCLE_SECONDS + (day - 1) * 86_400


def _compute_time_of_day(groups: Mapping[str, str]) -> float | None:
    """Return the seconds since midnight. 24:00:00 is valid."""
    hour = int(groups.get("hour", 0))
    minute = int(groups.get("minute", 0))
    second = int(groups.get("second", 0))
    if "meridiem" in groups:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if groups["meridiem"] == "pm" else 0)
    milliseconds = int(groups.get("fraction", "0")[:3].ljust(3, "0"))
    seconds = hour * 3600 + minute * 60 + second + milliseconds / 1000
    return seconds if minute < 60 and second < 60 and seconds <= 86_400 else None


def _compute_utc_offset(groups: Mapping[str, str]) -> int:
    """Return the seconds by which the timestamp's zone is ahead of UTC."""
    # A zone name after the numeric offset, as Go writes it, overrides that offset.
    if "trailing_zone" in groups:
        return _ZONE_OFFSET_HOURS.get(groups["trailing_zone"], 0) * 3600
    offset = int(groups.get("zone_hour", 0)) * 3600 + int(groups.get("zone_minute", 0)) * 60
    if groups.get("sign") == "-":
        offset = -offset
    return offset + _ZONE_OFFSET_HOURS.get(groups.get("zone", ""), 0) * 3600
