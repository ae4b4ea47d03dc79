"""`status check` and the server agree on which bodies are too large."""

import json

import httpx
import pytest

BODY_LIMIT_BYTES = 102_400
SCHEMA = "raft-agent-activity-ingest.v1"
CJK_EVENTS = [
    {"eventId": f"e{index}", "occurredAt": "2027-01-05T10:00:00Z", "status": "working", "detail": "研" * 180}
    for index in range(100)
]
CJK_BODY = {"schema": SCHEMA, "events": CJK_EVENTS}
EMPTY_BODY = json.dumps({"schema": SCHEMA, "events": []})
# Each number is longer once it has been parsed and serialized again.
EXPONENT_BODY = f'{{"schema": "{SCHEMA}", "events": [], "samples": [{",".join(["1e15"] * 10_000)}]}}'


@pytest.mark.parametrize(
    ("body", "expected_status"),
    [
        (json.dumps(CJK_BODY), 413),
        (json.dumps(CJK_BODY, ensure_ascii=False), 200),
        (EMPTY_BODY.ljust(BODY_LIMIT_BYTES), 200),
        (EMPTY_BODY.ljust(BODY_LIMIT_BYTES + 1), 413),
        (EXPONENT_BODY, 200),
    ],
    ids=["escaped", "unescaped", "at-limit", "over-limit", "exponents"],
)
async def test_check_predicts_the_status_of_posting_the_file(sandbox, run_cli, body, expected_status):
    headers = {"authorization": f"Bearer {sandbox.key.token.reveal()}", "content-type": "application/json"}
    async with httpx.AsyncClient(headers=headers, verify=False) as client:
        response = await client.post(f"{sandbox.url}/internal/agent-api/activity", content=body.encode())
    result = await run_cli("status", "check", "-", "--json", stdin=body.encode())
    assert response.status_code == expected_status
    assert result.json["httpStatus"] == expected_status


async def test_check_measures_events_without_an_envelope_as_written(run_cli):
    lines = "\n".join(json.dumps(event) for event in CJK_EVENTS)
    result = await run_cli("status", "check", "-", stdin=lines.encode())
    assert result.exit_code == 1
    assert "413 BODY_TOO_LARGE" in result.stdout
    assert "As compact UTF-8" in result.stdout


async def test_check_measures_a_drain_reply_as_the_bridge_serializes_it(run_cli):
    drain_reply = json.dumps({"schema": "raft-activity-drain.v1", "events": CJK_EVENTS})
    result = await run_cli("status", "check", "-", "--json", stdin=drain_reply.encode())
    assert result.json["httpStatus"] == 200
