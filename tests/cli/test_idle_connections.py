"""Clients that connect and then stall cannot make a server unavailable."""

import asyncio
import os
import socket
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.responses import Response

from raft_console.system.http_server import serve_app
from tests.support import fleet_config
from tests.support.piped_command import start_command
from tests.support.receivers import SECRET

OPEN_FILE_LIMIT = 256
INCOMPLETE_HEADS = [b"", b"POST / HTTP/1.1\r\nhost: local"]
INCOMPLETE_BODY = b"POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{"


@contextmanager
def open_stalled_connections(url, partial_request):
    address = urlsplit(url)
    with ExitStack() as stack:
        for _ in range(OPEN_FILE_LIMIT + 50):
            connection = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            with suppress(ConnectionError):
                connection.sendall(partial_request)
        yield


@pytest.mark.parametrize(
    ("arguments", "url_key", "expected_status"),
    [
        (["webhook", "listen"], "url", 405),
        (["monitor", "--metrics-port", "0"], "metricsUrl", 200),
        (["sandbox"], "url", 401),
    ],
)
async def test_a_server_answers_with_more_stalled_connections_than_file_descriptors(
    sandbox, paths, arguments, url_key, expected_status
):
    os.environ["RAFT_WEBHOOK_SECRET"] = SECRET
    fleet_config.configure_agents(paths, sandbox.url, fleet_config.get_tokens(sandbox))
    with start_command(*arguments, "--json", open_file_limit=OPEN_FILE_LIMIT) as command:
        ready = await command.read_ready_line()
        async with httpx.AsyncClient() as http:
            assert (await http.get(ready[url_key])).status_code == expected_status
        for partial_request in [*INCOMPLETE_HEADS, INCOMPLETE_BODY]:
            with open_stalled_connections(ready[url_key], partial_request):
                async with httpx.AsyncClient() as http:
                    assert (await http.get(ready[url_key])).status_code == expected_status
        assert await command.terminate() == 0
        assert "out of system resource" not in "".join(command.stderr.read_lines())


async def test_stalled_connections_do_not_evict_an_open_hint_stream():
    with start_command("sandbox", "--json", open_file_limit=OPEN_FILE_LIMIT) as command:
        ready = await command.read_ready_line()
        agent_headers = {"authorization": f"Bearer {ready['credential']}"}
        control_headers = {"authorization": f"Bearer {ready['controlToken']}"}
        message = {"target": "#ops", "sender": "mei", "content": "@scout hello"}
        async with (
            httpx.AsyncClient(base_url=ready["url"]) as http,
            http.stream("GET", "/internal/agent-api/wake-hints/stream", headers=agent_headers) as stream,
        ):
            with open_stalled_connections(ready["url"], b""):
                await http.post("/sandbox/messages", json=message, headers=control_headers)
                events = (line async for line in stream.aiter_lines() if line.startswith("event:"))
                assert await anext(events) == "event: wake-hint"


async def test_a_connection_that_sends_no_complete_request_head_is_closed():
    async with serve_app(Response(), request_head_timeout=0.05) as url:
        for partial_request in INCOMPLETE_HEADS:
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            writer.write(partial_request)
            assert await reader.read() == b""
            writer.close()
