"""`webhook listen` and `webhook verify`: the verification of a notice's exact bytes."""

import asyncio
import json
import os
import shutil
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import asynccontextmanager

import httpx
import pytest

from raft_console import limits
from raft_console.secret import Secret
from raft_console.system.clock import Clock
from raft_console.webhooks.receiver import Receiver
from tests.support.custom_receiver import serve_custom_receiver
from tests.support.isolation import COMMAND
from tests.support.receivers import SECRET, sign_body

# Its spacing, quoting and non-ASCII text change if it is serialized again or quoted incorrectly.
NOTICE = r"""{ "schema" : "raft-agent-inbox-notice.v1", "noticeId":"n", "recipientAgentId":"a",
"occurredAt":"t", "targets":[{"target":"#研发 '%s\\"}]}""".encode()


@pytest.fixture(autouse=True)
def webhook_secret(isolated_environment):
    os.environ["RAFT_WEBHOOK_SECRET"] = SECRET


@asynccontextmanager
async def run_listener(*arguments):
    """Run `webhook listen --json`. Yield a client for it, and a function that reads its next line."""
    process = await asyncio.create_subprocess_exec(
        COMMAND, "webhook", "listen", "--json", *arguments, stdout=PIPE
    )

    async def read_json_line():
        return json.loads(await process.stdout.readline())

    try:
        ready = await read_json_line()
        async with httpx.AsyncClient(base_url=ready["url"]) as http:
            yield http, read_json_line
    finally:
        process.terminate()
    assert await process.wait() == 0


async def run_shell_command(command):
    process = await asyncio.create_subprocess_shell(command, stdout=DEVNULL, stderr=DEVNULL)
    await process.wait()


async def test_listen_reports_a_status_and_a_finding_for_each_kind_of_delivery():
    cases = [
        (NOTICE, sign_body(NOTICE).upper(), 200, "verified"),
        (NOTICE, "", 401, "missing_signature"),
        (NOTICE, "abc", 401, "malformed_signature"),
        (NOTICE + b"\xff", sign_body(NOTICE), 401, "mismatched_signature"),
        (b"[]", sign_body(b"[]"), 400, "invalid_body"),
        (b"x" * (limits.MAX_WEBHOOK_BODY_BYTES + 1), "", 413, "body_too_large"),
    ]
    async with run_listener() as (http, read_json_line):
        for body, signature, expected_status, expected_finding in cases:
            headers = {"x-raft-signature-256": signature, "x-raft-trace-id": "t1"}
            response = await http.post("/", content=body, headers=headers)
            delivery = await read_json_line()
            assert response.status_code == expected_status
            assert delivery["finding"] == expected_finding
            assert delivery["traceId"] == "t1"
            assert response.headers["x-request-id"] == delivery["requestId"]


async def test_listen_forwards_only_verified_notices_and_does_not_change_their_bytes():
    forwarded_requests = []

    def record_request(body, signature):
        forwarded_requests.append((body, signature))
        return 202

    async with serve_custom_receiver(record_request) as url, run_listener("--forward", url) as (http, _):
        await http.post("/", content=b"forged")
        response = await http.post("/", content=NOTICE, headers={"x-raft-signature-256": sign_body(NOTICE)})
    assert response.status_code == 202
    assert forwarded_requests == [(NOTICE, sign_body(NOTICE))]


async def test_an_incomplete_body_times_out():
    receiver = Receiver(Secret(SECRET), Clock(), lambda _delivery: None, read_timeout_seconds=0.05)
    async with receiver.serve_notices() as url:
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
        writer.write(b"POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\n{")
        assert (await reader.read()).startswith(b"HTTP/1.1 408")
        writer.close()


@pytest.mark.parametrize(
    ("captured_body", "expected_exit_code", "expected_message"),
    [
        (NOTICE, 0, "matches"),
        (NOTICE + b"\r\n", 1, "line end"),
        (NOTICE.decode().encode("utf-16"), 1, "encoding"),
        (b"{}", 1, "another secret"),
    ],
)
async def test_verify_explains_how_a_capture_was_altered(
    run_cli, captured_body, expected_exit_code, expected_message
):
    result = await run_cli("webhook", "verify", "--signature", sign_body(NOTICE), stdin=captured_body)
    assert result.exit_code == expected_exit_code
    assert expected_message in result.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_copied_curl_commands_send_the_exact_bytes_and_contain_no_token(
    sandbox, post_message, open_session
):
    deliveries = []
    receiver = Receiver(Secret(SECRET), Clock(), deliveries.append)
    async with receiver.serve_notices() as url, httpx.AsyncClient() as http:
        headers = {"x-raft-signature-256": sign_body(NOTICE), "user-agent": "'$(x)"}
        await http.post(url, content=NOTICE, headers=headers)
        await run_shell_command(deliveries[0].to_curl(url))
    assert len(deliveries) == 2
    for delivery in deliveries:
        assert delivery.raw_body == NOTICE
        assert delivery.is_verified
        assert delivery.headers["user-agent"] == "'$(x)"

    channel = post_message().channel
    exchanges = []
    session = await open_session()
    session.mode_control.take_over()
    session.api.connection.exchanges.subscribe(exchanges.append)
    await session.replies.send_reply("#ops", "it's $(false) `x` 好")
    # Otherwise the sandbox would deduplicate the repeated request by its idempotency key.
    sandbox.mailbox.sent_by_key.clear()
    curl_command = exchanges[-1].to_curl()
    assert sandbox.key.token.reveal() not in curl_command
    await run_shell_command(curl_command)
    assert [post.content for post in channel.posts[1:]] == ["it's $(false) `x` 好"] * 2
