"""A verdict lasts for its documented duration, however often the tap's record rotates."""

import os
import time

import httpx
import pytest

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.polling import wait_until
from tests.tap.tap_process import API_PREFIX, create_agent_client, stop_tap

DAY_SECONDS = 86_400
PULL_PATH = "/events?ack=cursor&since=latest"


@pytest.fixture
async def tap_url(sandbox, start_tap):
    sandbox.agent.has_rate_limits = False
    sandbox.get_channel("#ops")
    process, url = await start_tap("--quiet")
    yield url + API_PREFIX
    await stop_tap(process)


@pytest.fixture
async def agent(sandbox, tap_url):
    async with create_agent_client(tap_url, sandbox.key.token.reveal()) as client:
        await client.get("/")
        yield client


async def wait_until_recorded(client, record):
    """Make a call, and wait until it and all earlier calls are in `record`."""
    marker = f"marker={time.monotonic_ns()}"
    await client.get(f"/wake-hints?{marker}")

    def is_recorded():
        try:
            return marker.encode() in record.read_bytes()
        except FileNotFoundError:
            return False

    await wait_until(is_recorded)


async def rotate_record(client, paths, count=3):
    """Rotate `count` times. The next call rotates a record that was last written on an earlier day."""
    record = paths.get_tap_record_file(client.headers["authorization"].removeprefix("Bearer "))
    await wait_until_recorded(client, record)
    for _ in range(count):
        yesterday = time.time() - DAY_SECONDS
        os.utime(record, (yesterday, yesterday))
        await wait_until_recorded(client, record)


async def resend_cursor(sandbox, post_message, client):
    """Lose the response to an acknowledging pull and retry it with the same cursor, which loses mail."""
    post_message()
    cursor = (await client.get(PULL_PATH)).json()["last_seen_seq"]
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, on="/events"))
    with pytest.raises(httpx.TransportError):
        await client.get(f"/events?ack=cursor&since={cursor}")
    await client.get(f"/events?ack=cursor&since={cursor}")


async def send_message(client, target, **fields):
    body = {"target": target, "content": "Yes.", "sendDraft": True, "continueAnyway": True, **fields}
    await client.post("/v2/send", json=body)


async def get_local_checks(run_cli):
    """Return the checks of `doctor --local`, by name."""
    result = await run_cli("doctor", "--local", "--json")
    return {check["name"]: check for check in result.json["checks"]}


async def test_losing_mail_survives_rotation_by_size(sandbox, post_message, agent, paths, run_cli):
    await resend_cursor(sandbox, post_message, agent)
    post_message("#ops", "x" * 31_000)
    for _ in range(450):
        await agent.get("/history", params={"channel": "#ops", "consume": "false"})
    await rotate_record(agent, paths, count=0)
    result = await run_cli("doctor", "--local", "--json")
    assert result.json["verdict"] == "losing_mail"
    assert result.json["severity"] == "broken"
    assert sum(path.stat().st_size for path in paths.taps_directory.glob("*.jsonl*")) < 12 * 2**20


async def test_two_readers_with_different_tokens_survive_rotation(sandbox, tap_url, agent, paths, run_cli):
    async with create_agent_client(tap_url, sandbox.agent.mint_key(["read"]).token.reveal()) as second_reader:
        await second_reader.get("/")
        for client in (agent, second_reader, agent):
            await client.get(PULL_PATH)
        await rotate_record(second_reader, paths)
        await rotate_record(agent, paths)
    assert (await get_local_checks(run_cli))["cursor"]["verdict"] == "losing_mail"


async def test_a_refused_send_is_a_warning_until_its_ask_is_answered(
    sandbox, post_message, agent, paths, run_cli
):
    post_message("dm:@mei", "Is staging up?")
    cursor = (await agent.get(PULL_PATH)).json()["last_seen_seq"]
    await agent.get(f"/events?ack=cursor&since={cursor}")
    await send_message(agent, "dm:@meii", idempotencyKey="a")
    await rotate_record(agent, paths)
    assert (await get_local_checks(run_cli))["sends"]["state"] == "broken"
    await send_message(agent, "#ops", idempotencyKey="b")
    await rotate_record(agent, paths)
    assert (await get_local_checks(run_cli))["sends"]["state"] == "warning"
    await send_message(agent, "dm:@mei", idempotencyKey="c")
    await rotate_record(agent, paths)
    assert "sends" not in await get_local_checks(run_cli)


async def test_a_warning_survives_rotation_and_a_cleared_one_stays_cleared(sandbox, agent, paths, run_cli):
    await agent.get("/no-such-route")
    await agent.post("/activity", json={"schema": "wrong"})
    await send_message(agent, "#ops")
    await send_message(agent, "#ops", idempotencyKey="a")
    await rotate_record(agent, paths)
    checks = await get_local_checks(run_cli)
    assert checks["routes"]["state"] == "warning"
    assert checks["reports"]["state"] == "warning"
    assert "send keys" not in checks


async def test_a_running_reader_recovers_a_finding_that_was_rotated_between_its_reads(
    sandbox, post_message, agent, paths, open_session
):
    session = await open_session()
    await rotate_record(agent, paths)
    assert (await session.watcher.refresh_and_diagnose()).verdict != "losing_mail"
    await resend_cursor(sandbox, post_message, agent)
    await rotate_record(agent, paths)
    assert (await session.watcher.refresh_and_diagnose()).verdict == "losing_mail"
    sandbox.clock.shift(DAY_SECONDS - 60)
    assert (await session.watcher.refresh_and_diagnose()).verdict == "losing_mail"
    sandbox.clock.shift(120)
    assert (await session.watcher.refresh_and_diagnose()).verdict != "losing_mail"


async def test_the_start_of_a_status_survives_rotation(sandbox, agent, paths, open_session):
    async def report_status(status):
        event = {"eventId": str(time.monotonic_ns()), "occurredAt": "2027-01-05", "status": status}
        await agent.post("/activity", json={"schema": "raft-agent-activity-ingest.v1", "events": [event]})

    await report_status("working")
    await report_status("online")
    earliest = time.time()
    await report_status("working")
    latest = time.time()
    await report_status("working")
    await rotate_record(agent, paths)
    session = await open_session()
    await session.watcher.tap.read_records()
    assert earliest <= session.state.traffic.status.at <= latest
