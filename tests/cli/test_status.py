"""`status check`, `status send` and `presence simulate`."""

import json

import pytest

EVENT = {"eventId": "a", "occurredAt": "2027-01-05T10:00:00Z", "status": "working", "detail": "研发"}
EVENT_JSON = json.dumps(EVENT, ensure_ascii=False, indent=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_check_reads_each_common_encoding_with_crlf_line_ends(run_cli, tmp_path, encoding):
    events_file = tmp_path / "events.json"
    events_file.write_text(f"\n{EVENT_JSON}\n\n", encoding, newline="\r\n")
    result = await run_cli("status", "check", events_file, "--json")
    assert result.exit_code == 0
    assert result.json["httpStatus"] == 200
    assert result.json["acceptedCount"] == 1


async def test_check_identifies_the_invalid_event_in_a_drain_reply(run_cli):
    drain_reply = {
        "schema": "raft-activity-drain.v1",
        "events": [EVENT, {"hookEventName": "Stop", "status": "ok"}],
    }
    result = await run_cli("status", "check", "-", "--json", stdin=json.dumps(drain_reply).encode())
    assert result.exit_code == 1
    assert result.json["httpStatus"] == 400
    assert result.json["code"] == "status_invalid"
    assert [event["outcome"] for event in result.json["events"]] == ["not_applied", "status_invalid"]


@pytest.mark.parametrize(
    ("content", "expected_exit_code", "expected_message"),
    [
        (b'{\n"status": oops}', 1, "Line 2"),
        (b"[" * 100_000, 1, "levels deep"),
        (b" " * 9_000_000, 2, "8 MiB"),
        (b'\n"\xe9"', 2, "line 2"),
    ],
    ids=["invalid-json", "too-deep", "too-large", "latin-1"],
)
async def test_check_explains_an_invalid_file(
    run_cli, tmp_path, content, expected_exit_code, expected_message
):
    events_file = tmp_path / "events.json"
    events_file.write_bytes(content)
    result = await run_cli("status", "check", events_file)
    assert result.exit_code == expected_exit_code
    assert expected_message in result.stdout + result.stderr


async def test_send_updates_the_dot_and_never_sends_an_invalid_detail(sandbox, run_cli):
    invalid_result = await run_cli("status", "send", "working", "--detail", "🚀" * 101, "--yes", "--json")
    assert invalid_result.exit_code == 1
    assert invalid_result.json["code"] == "detail_too_long"
    assert not [request for request in sandbox.api.log if request.path == "/activity"]
    valid_result = await run_cli("status", "send", "working", "--detail", "Indexing", "--yes", "--json")
    assert valid_result.json["acceptedCount"] == 1
    assert sandbox.agent.get_dot(sandbox.clock.now()).label == "Indexing"


@pytest.mark.parametrize(("rules_preset", "offline_at"), [("published", 179), ("source", 120)])
async def test_simulate_prints_a_line_for_each_change(run_cli, rules_preset, offline_at):
    steps = b'{"at": 0, "do": "report", "status": "working"}\n{"at": 59, "do": "call"}'
    result = await run_cli("presence", "simulate", "-", "--rules", rules_preset, "--json", stdin=steps)
    changes = [(line["at"], line["state"]) for line in result.json_lines]
    assert changes == [(0, "working"), (offline_at, "offline")]
