"""Sends each invalid value in each field of each route. The response must be JSON, and never a 500."""

import json
from urllib.parse import quote

import pytest

from tests.sandbox.driver import API_PREFIX, format_time
from tests.sandbox.receiver import SECRET

INVALID_JSON_VALUES = [
    "null",
    "true",
    "-1",
    "0.5",
    "1e999",
    "9" * 30,
    "9" * 5000,
    '""',
    '" "',
    '"\\u0000"',
    '"\\ud83d"',
    '"#\\ud83d"',
    '"http://["',
    f'"{"x" * 5000}"',
    "[]",
    "[null]",
    '["\\ud83d"]',
    "{}",
    '{"\\ud83d":1e999}',
    "[" * 2000 + "]" * 2000,
]
INVALID_BYTE_STRINGS = [
    b"",
    b" ",
    b"-1",
    b"1e999",
    b"nan",
    b"9" * 5000,
    b"\x00",
    b"\xff",
    b"\xed\xa0\xbd",
    "²".encode(),
    b"#",
]
VALID_EVENT = {
    "eventId": "a",
    "occurredAt": format_time(0),
    "hookEventName": "PreToolUse",
    "toolName": "Read",
}
VALID_SEND = {
    "target": "#ops",
    "content": "hi",
    "idempotencyKey": "k",
    "seenUpToSeq": 9999,
    "seenExactSeqs": [],
}
VALID_BODIES = {
    f"POST {API_PREFIX}/activity": {
        "schema": "raft-agent-activity-ingest.v1",
        "events": [],
        "dropped": 0,
        "turnEnded": {},
    },
    f"POST {API_PREFIX}/v2/send": VALID_SEND | {"reconcileOnly": False, "freshnessContextMode": "withheld"},
    f"POST {API_PREFIX}/tasks": {
        "channel": "#ops",
        "tasks": [{"title": "a"}],
        "assignee": "@mei",
        "idempotencyKey": "",
    },
    f"POST {API_PREFIX}/tasks/claim": {"channel": "#ops", "task_numbers": [1], "message_ids": []},
    f"POST {API_PREFIX}/tasks/unclaim": {"channel": "#ops", "task_number": 1},
    f"POST {API_PREFIX}/tasks/update-status": {
        "channel": "#ops",
        "task_number": 1,
        "status": "done",
        "reason": None,
    },
    f"POST {API_PREFIX}/messages/0a1b2c3d/reactions": {"emoji": "+1"},
    "POST /sandbox/notices": {"target": "#ops", "content": "hi"},
    "PUT /sandbox/workspace": {"historyLimited": True},
    f"PUT {API_PREFIX}/push-webhook": {"url": "https://hooks.example.com/in", "secret": SECRET},
    "POST /sandbox/messages": {
        "target": "#ops",
        "sender": "mei",
        "content": "hi",
        "attachments": [],
        "assignee": None,
        "senderDisplayName": None,
    },
    "POST /sandbox/app-events": {"app": "ci", "summary": "hi", "payload": {}, "lifetimeSeconds": 60},
    "POST /sandbox/clock": {"advanceSeconds": 1},
    "POST /sandbox/faults": {"name": "rate_limit", "on": "/send", "times": 1, "seconds": 1},
    "POST /sandbox/credentials": {"scopes": []},
    "POST /sandbox/revoke": {"credentialId": "x"},
    "PUT /sandbox/agent": {"external": True, "deniedGrants": [], "displayName": None, "unjoinedChannels": []},
}
QUERY_PARAMETERS = {
    f"{API_PREFIX}/events?": ["ack", "since", "limit", "wait_for", "wait_attempt"],
    f"{API_PREFIX}/wake-hints?": ["since", "limit"],
    f"{API_PREFIX}/inbox/conversations?": ["view", "limit", "before_seq", "items"],
    f"{API_PREFIX}/history?channel=%23ops&": [
        "channel",
        "limit",
        "before",
        "after",
        "around",
        "unread",
        "consume",
    ],
    f"{API_PREFIX}/search?q=hello&": [
        "q",
        "after",
        "before",
        "sender",
        "senderId",
        "channel",
        "limit",
        "offset",
        "cursor",
    ],
    f"{API_PREFIX}/mentions?": ["limit", "before_seq"],
    f"{API_PREFIX}/tasks?channel=%23ops&": ["channel", "mine", "status"],
    "/sandbox/messages?target=%23ops&": ["target", "after"],
}


async def assert_json_response(raft, method, url, content=None, headers=None):
    token = raft.sandbox.control_token.reveal() if url.startswith("/sandbox") else raft.token
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"} | (headers or {})
    response = await raft.http.request(method, url, content=content, headers=headers)
    assert response.status_code != 500, (url, content)
    return json.loads(response.content.decode(), parse_constant=pytest.fail)


async def assert_routes_still_respond(raft):
    """An invalid value that was accepted must not break the routes that return it."""
    await raft.call_control("DELETE", "/faults")
    raft.token = (await raft.mint_key("read", "tasks"))["credential"]
    for hint in (await assert_json_response(raft, "GET", f"{API_PREFIX}/wake-hints"))["wake_hints"]:
        await assert_json_response(
            raft, "GET", f"{API_PREFIX}/history?channel=agent-event:{hint['message_id']}"
        )
    for path in ("/server", "/inbox/conversations", "/events", "/history?channel=%23ops", "/push-webhook"):
        await assert_json_response(raft, "GET", API_PREFIX + path)
    for path in ("/search?after=2000-01-01", "/tasks?channel=%23ops"):
        await assert_json_response(raft, "GET", API_PREFIX + path)
    await assert_json_response(raft, "GET", "/sandbox/requests")


def build_invalid_bodies(body, field):
    return [
        json.dumps(body | {field: "PLACEHOLDER"}).replace('"PLACEHOLDER"', value)
        for value in INVALID_JSON_VALUES
    ]


@pytest.mark.parametrize("route", VALID_BODIES)
async def test_invalid_bodies_cause_no_internal_error(raft, route):
    await raft.post_message(task=True)
    body = VALID_BODIES[route]
    for content in [
        *INVALID_JSON_VALUES,
        *INVALID_BYTE_STRINGS,
        *(text for field in body for text in build_invalid_bodies(body, field)),
    ]:
        await assert_json_response(raft, *route.split(), content)
    await assert_routes_still_respond(raft)


async def test_invalid_activity_events_cause_no_internal_error(raft):
    for field in [*VALID_EVENT, "errorClass", "subagent", "\ud83d", "detail", "status"]:
        for event in build_invalid_bodies(VALID_EVENT, field):
            body = f'{{"schema":"raft-agent-activity-ingest.v1","events":[{event}]}}'
            await assert_json_response(raft, "POST", f"{API_PREFIX}/activity", body)
    await assert_routes_still_respond(raft)


@pytest.mark.parametrize("url_prefix", QUERY_PARAMETERS)
async def test_invalid_queries_cause_no_internal_error(raft, url_prefix):
    await raft.post_messages("#ops", 3)
    for name in QUERY_PARAMETERS[url_prefix]:
        for text in INVALID_BYTE_STRINGS:
            await assert_json_response(raft, "GET", f"{url_prefix}{name}={quote(text)}")
    await assert_routes_still_respond(raft)


@pytest.mark.parametrize("url_prefix", [API_PREFIX, "/sandbox"])
async def test_invalid_paths_and_headers_cause_no_internal_error(raft, url_prefix):
    for text in INVALID_BYTE_STRINGS:
        await assert_json_response(raft, "GET", f"{url_prefix}/{quote(text)}")
        await assert_json_response(raft, "GET", f"{url_prefix}/messages/{quote(text)}/resolve")
    for name in ("host", "authorization", "content-type", "x-slock-agent-active-capabilities"):
        for value in (b"[", b"\xff\xfe", b""):
            await assert_json_response(raft, "GET", f"{url_prefix}/context", headers={name: value})
