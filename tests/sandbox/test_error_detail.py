"""`GET /server` replaces the detail of a recognized error with a fixed message."""

import re

from raft_console.protocol import activity
from tests.sandbox.driver import format_time


async def test_a_quota_error_is_served_without_its_original_detail(raft):
    event = {
        "eventId": "quota",
        "occurredAt": format_time(0),
        "status": "error",
        "detail": "Quota exceeded on account 4711",
    }
    response = await raft.call_api("POST", "/activity", activity.build_envelope([event]))
    assert response.json()["acceptedCount"] == 1
    server = await raft.get_json("/server")
    detail = server["agents"][0]["activityDetail"]
    assert re.fullmatch(r"[^.]*usage limit[^.]*\. [^.]+\.", detail)
    assert "4711" not in detail
