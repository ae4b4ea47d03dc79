"""Cron schedules across daylight saving changes."""

import sys
import time
from datetime import datetime

import pytest

from raft_console.sample_agent.cron import get_next_due_time

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It sets the zone with tzset.")

NEW_YORK = "EST5EDT,M3.2.0,M11.1.0"
HAVANA = "CST5CDT,M3.2.0/0,M11.1.0/1"


@pytest.fixture
def set_time_zone(monkeypatch):
    def apply_rule(tz_rule):
        monkeypatch.setenv("TZ", tz_rule)
        time.tzset()

    yield apply_rule
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("tz_rule", "cron", "start", "expected_gap_minutes"),
    [
        (NEW_YORK, "*/15 * * * *", "2026-11-01T01:50-04:00", [10, 15, 15, 15, 15, 15]),
        (NEW_YORK, "0 * * * *", "2026-11-01T00:30-04:00", [30, 60, 60]),
        (NEW_YORK, "30 1 * * *", "2026-11-01T01:00-04:00", [30, 25 * 60]),
        (NEW_YORK, "30 1 * * *", "2026-11-01T01:10-05:00", [24 * 60 + 20]),
        (HAVANA, "0 */24 * * *", "2026-10-31T23:00-04:00", [60, 25 * 60]),
        (NEW_YORK, "*/15 * * * *", "2026-03-08T01:40-05:00", [5, 15, 15]),
        (NEW_YORK, "30 * * * *", "2026-03-08T01:00-05:00", [30, 60, 60]),
        (NEW_YORK, "30 2 * * *", "2026-03-08T01:00-05:00", [60, 23 * 60 + 30]),
        (NEW_YORK, "15,45 2,3 * * *", "2026-03-08T01:00-05:00", [60, 15, 30]),
    ],
)
def test_due_times_across_a_clock_change(set_time_zone, tz_rule, cron, start, expected_gap_minutes):
    set_time_zone(tz_rule)
    previous_due_at = datetime.fromisoformat(start).timestamp()
    gap_minutes = []
    for _ in expected_gap_minutes:
        due_at = get_next_due_time(cron, previous_due_at)
        gap_minutes.append((due_at - previous_due_at) / 60)
        previous_due_at = due_at
    assert gap_minutes == expected_gap_minutes
