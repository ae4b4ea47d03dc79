"""The relay with streams, disconnects, slow or invalid peers, and proxies. A fault affects one connection."""

import asyncio
import socket

import pytest

from tests.support.network import (
    accept_http_connect,
    accept_socks_handshake,
    serve_tls,
)
from tests.support.polling import wait_until

GET_REQUEST = b"GET /internal/agent-api/events HTTP/1.1\r\nHost: tap\r\n\r\n"
OK_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
HEAD_END = b"\r\n\r\n"
INVALID_REQUEST = b"\x16\x03\x01" + HEAD_END


class RelayPeers:
    """Both peers of a relay, as raw streams: the agent that connects to it, and the server behind it."""

    def __init__(self):
        self.relay_port = None
        self.server_connections = asyncio.Queue()
        self._writers = []

    def on_server_connection(self, reader, writer):
        self._writers.append(writer)
        self.server_connections.put_nowait((reader, writer))

    async def connect_agent(self, data):
        """Connect to the relay, send `data`, and return the agent's reader and writer."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.relay_port)
        self._writers.append(writer)
        writer.write(data)
        return reader, writer

    async def accept_connection(self):
        """Return the server's reader and writer for the relay's next connection."""
        return await self.server_connections.get()

    async def accept_request(self):
        """Like `accept_connection`, but also consume the head of the first request."""
        reader, writer = await self.accept_connection()
        await reader.readuntil(HEAD_END)
        return reader, writer

    async def wait_for_relay(self):
        """Wait until the relay has handled earlier socket events, by a round trip that it does not record."""
        reader, _ = await self.connect_agent(INVALID_REQUEST)
        await reader.read()

    def abort_connections(self):
        for writer in self._writers:
            writer.transport.abort()


@pytest.fixture
async def peers(start_relay):
    peers = RelayPeers()
    server = await asyncio.start_server(peers.on_server_connection, "127.0.0.1", 0)
    _, server_port = server.sockets[0].getsockname()
    peers.relay_port = await start_relay(f"http://127.0.0.1:{server_port}")
    yield peers
    peers.abort_connections()
    server.close()


async def test_only_host_and_hop_by_hop_headers_are_changed(peers):
    await peers.connect_agent(
        b"GET /x HTTP/1.1\r\nHost: tap\r\nConnection: x-a\r\nX-A: 1\r\nTE: trailers\r\nx-B: 2" + HEAD_END
    )
    server_reader, server_writer = await peers.accept_connection()
    _, server_port = server_writer.get_extra_info("sockname")
    expected_head = b"GET /x HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nx-B: 2" % server_port + HEAD_END
    assert await server_reader.readuntil(HEAD_END) == expected_head


async def test_a_stream_is_forwarded_unbuffered_and_a_disconnect_reaches_the_server(peers, exchanges):
    agent_reader, agent_writer = await peers.connect_agent(
        GET_REQUEST.replace(b"events", b"wake-hints/stream")
    )
    server_reader, server_writer = await peers.accept_request()
    server_writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream" + HEAD_END)
    for chunk in (b": beat\n\n", b'data: {"event_id": "e", ', b'"target": "#ops"}\n\n'):
        server_writer.write(chunk)
        await agent_reader.readuntil(chunk)
    agent_writer.close()
    assert await server_reader.read() == b""
    assert [exchange.summary.stream for exchange in exchanges] == ["opened", "heartbeat", "hint", "closed"]
    assert exchanges[2].summary.delivered[0].target == "#ops"


async def test_a_disconnect_before_the_response_reaches_the_server(peers, exchanges):
    _, agent_writer = await peers.connect_agent(GET_REQUEST)
    server_reader, _ = await peers.accept_request()
    agent_writer.close()
    assert await server_reader.read() == b""
    assert exchanges[0].error == "the agent hung up"
    assert exchanges[0].is_in_doubt is True


@pytest.mark.parametrize(("body", "expected_code"), [(b'{"code":"nope"}', "nope"), (b"", "")])
async def test_an_error_body_is_recorded_after_the_agent_disconnects(peers, exchanges, body, expected_code):
    agent_reader, agent_writer = await peers.connect_agent(GET_REQUEST)
    server_reader, server_writer = await peers.accept_request()
    server_writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 15" + HEAD_END)
    await agent_reader.readuntil(HEAD_END)
    agent_writer.close()
    await agent_writer.wait_closed()
    await peers.wait_for_relay()
    server_writer.write(body)
    assert await server_reader.read() == b""
    assert [(exchange.status, exchange.summary.code) for exchange in exchanges] == [(404, expected_code)]


@pytest.mark.parametrize("final_bytes", [b"", b"HTTP/1.1 408 Timeout\r\nContent-Length: 0" + HEAD_END])
async def test_a_server_close_between_requests_is_not_an_error(peers, exchanges, final_bytes):
    agent_reader, agent_writer = await peers.connect_agent(b"")
    for _ in range(2):
        agent_writer.write(GET_REQUEST)
        server_reader, server_writer = await peers.accept_request()
        server_writer.write(OK_RESPONSE)
        assert await agent_reader.readuntil(b"{}") == OK_RESPONSE
        server_writer.write(final_bytes)
        server_writer.write_eof()
        assert await server_reader.read() == b""
    assert [exchange.succeeded for exchange in exchanges] == [True, True]


async def test_pipelined_requests_are_forwarded_in_order(peers):
    agent_reader, _ = await peers.connect_agent(GET_REQUEST * 2)
    server_reader, server_writer = await peers.accept_connection()
    for _ in range(2):
        await server_reader.readuntil(HEAD_END)
        server_writer.write(OK_RESPONSE)
        assert await agent_reader.readuntil(b"{}") == OK_RESPONSE


@pytest.mark.parametrize(
    "response", [b"HTTP/1.1 100 Continue" + HEAD_END, b"HTTP/1.1 413 No\r\nContent-Length: 0" + HEAD_END]
)
async def test_a_response_before_the_request_body_is_forwarded(peers, response):
    agent_reader, agent_writer = await peers.connect_agent(
        b"PUT /x HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 3" + HEAD_END
    )
    server_reader, server_writer = await peers.accept_request()
    server_writer.write(response)
    assert await agent_reader.readuntil(HEAD_END) == response
    agent_writer.write(b"abc")
    assert await server_reader.readexactly(3) == b"abc"


@pytest.mark.parametrize(
    "invalid_request",
    [
        INVALID_REQUEST,
        GET_REQUEST.replace(b"/internal", b"http://127.0.0.1:9"),
        b"GET / HTTP/1.1\r\n:" + HEAD_END,
    ],
)
async def test_an_invalid_or_proxy_request_gets_no_response(peers, invalid_request):
    agent_reader, _ = await peers.connect_agent(invalid_request)
    assert await agent_reader.read() == b""
    assert peers.server_connections.empty()

    await peers.connect_agent(GET_REQUEST)
    server_reader, _ = await peers.accept_connection()
    assert (await server_reader.readline()).startswith(b"GET /internal")


async def test_a_slow_reader_delays_only_its_own_response(peers):
    slow_agent_reader, _ = await peers.connect_agent(GET_REQUEST)
    _, blocked_server_writer = await peers.accept_connection()
    body_size = 40_000_000
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %d" % body_size + HEAD_END
    blocked_server_writer.write(head + bytes(body_size))
    for _ in range(150):
        agent_reader, _ = await peers.connect_agent(GET_REQUEST)
        _, server_writer = await peers.accept_connection()
        server_writer.write(OK_RESPONSE)
        await agent_reader.readuntil(b"{}")
    assert blocked_server_writer.transport.get_write_buffer_size() > body_size // 4
    await slow_agent_reader.readuntil(HEAD_END)
    await slow_agent_reader.readexactly(body_size)


async def fetch_raw_response(port):
    """Send one request to `port`, and return all that arrives until the connection closes."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(GET_REQUEST.replace(HEAD_END, b"\r\nConnection: close" + HEAD_END))
    response = await reader.read()
    writer.close()
    return response


async def test_an_unreachable_server_closes_the_connection_with_no_response(start_relay, exchanges):
    # A socket that is bound but not listening refuses connections.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        _, server_port = bound_socket.getsockname()
        relay_port = await start_relay(f"http://127.0.0.1:{server_port}")
        assert await fetch_raw_response(relay_port) == b""
    await wait_until(lambda: exchanges)
    assert exchanges[0].was_sent is False
    assert exchanges[0].is_in_doubt is False
    assert "connection refused" in exchanges[0].error


@pytest.mark.parametrize(
    ("handshake", "scheme"), [(accept_http_connect, "http"), (accept_socks_handshake, "socks")]
)
async def test_the_relay_uses_the_configured_proxy(start_relay, monkeypatch, authority, handshake, scheme):
    ssl_context, ca_file = authority
    async with serve_tls(ssl_context, handshake) as port:
        monkeypatch.setenv("SSL_CERT_FILE", ca_file)
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://127.0.0.1:{port}")
        assert b"scout" in await fetch_raw_response(await start_relay("https://raft.invalid"))


async def test_the_relay_verifies_the_server_certificate(start_relay, monkeypatch, authority, exchanges):
    ssl_context, ca_file = authority
    async with serve_tls(ssl_context) as port:
        server_url = f"https://localhost:{port}"
        assert await fetch_raw_response(await start_relay(server_url)) == b""
        assert "SSL_CERT_FILE" in exchanges[0].error
        monkeypatch.setenv("SSL_CERT_FILE", ca_file)
        assert b"scout" in await fetch_raw_response(await start_relay(server_url))
