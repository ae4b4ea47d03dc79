"""Timestamp parsing, compared with JavaScript's Date.parse."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol import timestamps
from tests.protocol.strategies import json_values, quick_settings

TEN_UTC = "2027-01-05T10:00:00.000Z"


# What Date.parse gives in Node 20, with the time zone set to UTC.
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-01-05T10:00:00Z", TEN_UTC),
        ("2027-01-05T10:00:00.9999999Z", "2027-01-05T10:00:00.999Z"),
        ("2027-01-05T10:00:00.5Z", "2027-01-05T10:00:00.500Z"),
        ("2027-01-05T18:00:00+08:00", TEN_UTC),
        ("2027-01-05T18:00:00+0800", TEN_UTC),
        ("2027-01-05T04:30:00-05:30", TEN_UTC),
        ("2027-01-05t10:00:00z", TEN_UTC),
        ("2027-01-05 10:00:00Z", TEN_UTC),
        ("2027-01-05 18:00:00+08", TEN_UTC),
        ("2027-01-05 10:00:00 +0000 UTC", TEN_UTC),
        ("2027-01-05T10:00Z", TEN_UTC),
        ("2027-01-05T10:00:00", TEN_UTC),
        ("2027-01-05", "2027-01-05T00:00:00.000Z"),
        ("2027-01", "2027-01-01T00:00:00.000Z"),
        ("2027", "2027-01-01T00:00:00.000Z"),
        ("Tue, 05 Jan 2027 10:00:00 GMT", TEN_UTC),
        ("Tuesday, 05-Jan-27 10:00:00 GMT", TEN_UTC),
        ("Tue Jan  5 10:00:00 2027", TEN_UTC),
        ("Tue Jan  5 05:00:00 EST 2027", TEN_UTC),
        ("Tue Jan 05 2027 18:00:00 GMT+0800 (China Standard Time)", TEN_UTC),
        ("1/5/2027, 10:00:00 AM", TEN_UTC),
        ("Jan 5 2027", "2027-01-05T00:00:00.000Z"),
        ("2027-01-05T24:00:00Z", "2027-01-06T00:00:00.000Z"),
        ("2027-02-30T10:00:00Z", "2027-03-02T10:00:00.000Z"),
        ("1", "2001-01-01T00:00:00.000Z"),
    ],
)
def test_formats_that_javascript_accepts_are_parsed(text, expected):
    assert timestamps.format_timestamp(timestamps.parse_timestamp(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *(1799143200000, "1799143200", "1799143200000", "20270105T100000Z", "2027-01-05T10:00:00+08"),
        *("2027-01-05T10:00:00,5Z", "2027-W01-2", "2027-01-05T23:59:60Z", "2027-01-05T24:00:01Z"),
        *("2027-13-05T10:00:00Z", "2027-01-32T10:00:00Z", f" {TEN_UTC}", f"{TEN_UTC} ", "", "now"),
        *("2027-01-05 13:00 PM", "+275760-09-14", "２０２７"),
    ],
)
def test_formats_that_javascript_rejects_parse_to_none(text):
    assert timestamps.parse_timestamp(text) is None


@quick_settings
@given(st.integers(0, 253_402_300_799_999))
def test_a_timestamp_round_trips_to_the_millisecond(milliseconds):
    text = timestamps.format_timestamp(milliseconds / 1000)
    assert timestamps.to_milliseconds(timestamps.parse_timestamp(text)) == milliseconds


@quick_settings
@given(json_values | st.text("0123456789-:TZ+./ ", max_size=26))
def test_any_value_parses_to_a_date_in_range_or_none(value):
    assert abs(timestamps.parse_timestamp(value) or 0) <= 8.64e12
