"""`tap`, `tap -- COMMAND` and `traffic`, run as installed commands."""

import gzip
import json
import os
import signal
import sys
from urllib.parse import urlsplit

import brotli
import pytest

from tests.support.polling import wait_until
from tests.support.stub_server import TOKEN, build_response
from tests.tap.tap_process import API_PREFIX, create_agent_client, read_all_files, stop_tap


async def test_calls_are_summarized_and_indexed_by_agent(sandbox, post_message, start_tap, run_cli):
    process, url = await start_tap()
    for _ in range(7):
        post_message()
    async with create_agent_client(
        url + API_PREFIX, sandbox.agent.mint_key(["read", "send"]).token.reveal()
    ) as client:
        await client.get("/context")
        cursor = (await client.get("/events?ack=cursor&since=latest")).json()["last_seen_seq"]
        await client.get(f"/events?ack=cursor&since={cursor}")
        await client.post("/v2/send", json={"target": "#opss", "content": "hi", "idempotencyKey": "k"})
        for _ in range(3):
            await client.get("/wake-hints")
    calls, _ = await stop_tap(process)
    assert [call["summary"] for call in calls[:4]] == [
        "asked who it is",
        "got 5 messages in #ops",
        "acknowledged 5, got 2 more in #ops",
        "send to #opss refused: target_not_found",
    ]
    assert calls[3]["findings"][0]["name"] == "send_refused"
    # The console uses a different key of the same agent, and `doctor` resolves the agent's id.
    await run_cli("doctor")
    request_count = len(sandbox.api.log)
    assert (await run_cli("traffic", "--json")).json_lines == calls
    text = (await run_cli("traffic")).stdout
    assert "✗ send to #opss refused" in text
    assert "and 2 more like that" in text
    assert len(sandbox.api.log) == request_count


async def test_no_secret_is_recorded_or_printed(stub, start_tap, paths):
    events_body = {
        "events": [{"message_id": "m", "seq": 1, "content": f"{TOKEN} https://s3.test/a?X-Signature=s3cr3t"}]
    }
    compressors = {"gzip": gzip.compress, "br": brotli.compress}
    stub.routes |= {
        "/events": [
            build_response(
                compress(json.dumps(events_body).encode()), headers=f"content-encoding: {name}\r\n"
            )
            for name, compress in compressors.items()
        ],
        "/attachments/1": [build_response(b"", 302, "location: https://s3.test/a?s3cr3t\r\n")],
        "/push-webhook": [build_response({"url": "https://hook.test/s3cr3t"})],
        "/integrations/login": [build_response({"code": "approval_needed", "requestId": "s3cr3t"}, 403)],
        "/api/auth/device/token": [build_response({"accessToken": "s3cr3t"})],
    }
    process, url = await start_tap()
    async with create_agent_client(url, TOKEN) as client:
        for _ in compressors:
            assert (await client.get(f"{API_PREFIX}/events?key={TOKEN}")).json() == events_body
        assert (await client.get(f"{API_PREFIX}/attachments/1")).headers["location"].endswith("s3cr3t")
        for path in (
            f"{API_PREFIX}/push-webhook",
            f"{API_PREFIX}/integrations/login?id=s3cr3t",
            "/api/auth/device/token",
        ):
            await client.put(path, json={"secret": "s3cr3t"})
    calls, stderr = await stop_tap(process)
    assert [call["summary"].startswith("got 1 message") for call in calls] == [True] * 2 + [False] * 4
    all_output = json.dumps(calls) + stderr + read_all_files(paths.data_directory).decode()
    assert "approval_needed" in paths.get_tap_record_file(TOKEN).read_text()
    assert "s3cr3t" not in all_output
    assert TOKEN.removeprefix("sk_agent_") not in all_output


async def test_relaying_continues_when_recording_fails_and_stdout_is_blocked(stub, start_tap, paths):
    paths.data_directory.mkdir(parents=True)
    paths.taps_directory.write_text("a file where the directory should be")
    stub.routes["/events"] = [build_response({"events": [], "padding": "x" * 30_000})]
    process, url = await start_tap()
    async with create_agent_client(url + API_PREFIX, TOKEN) as client:
        # The output exceeds the capacity of the stdout pipe, which is not being read.
        for _ in range(30):
            assert (await client.get("/events")).status_code == 200
    _, stderr = await stop_tap(process)
    assert "calls could not be recorded" in stderr


# Prints the mode of its credential file and its bridge directory. On SIGINT, makes one call and exits with 7.
CHILD_SCRIPT = """
import json, os, pathlib, signal, sys, time, urllib.request
credential_file = pathlib.Path(os.environ["RAFT_PROFILE_DIR"], "credential.json")
credential = json.loads(credential_file.read_text())
def call_and_exit(*_):
    headers = {"authorization": "Bearer " + credential["apiKey"]}
    url = credential["serverUrl"] + "/internal/agent-api/server"
    urllib.request.urlopen(urllib.request.Request(url, None, headers))
    sys.exit(7)
signal.signal(signal.SIGINT, call_and_exit)
mode = credential_file.stat().st_mode & 0o777
print(json.dumps([mode, os.environ["RAFT_AGENT_BRIDGE_STATE_DIR"]]), flush=True)
time.sleep(60)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals to forward")
async def test_a_command_gets_a_copy_of_the_profile_its_signals_and_its_exit_code(
    sandbox, start_tap, paths, tmp_path
):
    environment = sandbox.build_child_environment({}, tmp_path / "raft")
    profile_directory = tmp_path / "raft/profiles/sandbox"
    original_contents = read_all_files(profile_directory)
    stale_copy = paths.taps_directory / "profile-of-999999999"
    stale_copy.mkdir(parents=True)
    process, _ = await start_tap(
        *("--profile", "sandbox", "--", sys.executable, "-c", CHILD_SCRIPT),
        RAFT_HOME=environment["RAFT_HOME"],
        http_proxy="http://127.0.0.1:9",
    )
    await process.stderr.readline()
    bridge_directory = profile_directory / "agent-comms-core" / sandbox.agent.id / "default"
    assert json.loads(await process.stderr.readline()) == [0o600, str(bridge_directory)]
    process.send_signal(signal.SIGINT)
    stdout, _ = await process.communicate()
    assert process.returncode == 7
    assert json.loads(stdout)["path"] == "/server"
    assert read_all_files(profile_directory) == original_contents
    assert not stale_copy.exists()
    assert b"sk_agent_" not in read_all_files(paths.data_directory)
    assert any(paths.get_tap_index_directory(sandbox.agent.id).iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no process groups")
async def test_the_copy_of_the_profile_does_not_outlive_a_killed_tap(sandbox, start_tap, paths, tmp_path):
    environment = sandbox.build_child_environment({}, tmp_path / "raft")
    process, _ = await start_tap(
        *("--profile", "sandbox", "--", sys.executable, "-c", CHILD_SCRIPT),
        RAFT_HOME=environment["RAFT_HOME"],
    )
    await wait_until(lambda: list(paths.taps_directory.glob("profile-of-*/credential.json")))
    os.killpg(process.pid, signal.SIGKILL)
    await wait_until(lambda: not list(paths.taps_directory.glob("profile-of-*")))


async def test_a_missing_program_and_a_port_in_use_are_rejected(sandbox, run_cli):
    assert "Cannot run 'no-such-program'" in (await run_cli("tap", "--", "no-such-program")).stderr
    result = await run_cli("tap", "--port", str(urlsplit(sandbox.url).port))
    assert result.exit_code == 2
    assert "Cannot listen" in result.stderr
