"""A TLS server and the handshakes of HTTP and SOCKS proxies, on loopback."""

import asyncio
from contextlib import asynccontextmanager

from tests.support.stub_server import build_response

WHOAMI_RESPONSE = build_response({"agentId": "a1", "agentName": "scout", "serverId": "s1"})


@asynccontextmanager
async def serve_tls(context, proxy_handshake=None):
    """Serve whoami over TLS, and yield the port. With `proxy_handshake`, first do that proxy handshake."""

    async def handle_connection(reader, writer):
        if proxy_handshake:
            await proxy_handshake(reader, writer)
            await writer.start_tls(context)
        await reader.readuntil(b"\r\n\r\n")
        writer.write(WHOAMI_RESPONSE)
        writer.close()

    async with await asyncio.start_server(
        handle_connection, "127.0.0.1", 0, ssl=None if proxy_handshake else context
    ) as server:
        yield server.sockets[0].getsockname()[1]


async def accept_http_connect(reader, writer):
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")


async def accept_socks_handshake(reader, writer):
    await reader.read(100)
    writer.write(b"\x05\x00")
    assert b"raft.invalid" in await reader.read(100)
    writer.write(b"\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00")
