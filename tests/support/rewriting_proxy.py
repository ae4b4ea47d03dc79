"""A loopback proxy that edits bytes, so that the sandbox can stand in for another version of Raft."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


def pass_unchanged(data):
    return data


async def _copy_stream(reader, writer, rewrite):
    with suppress(OSError):
        while data := await reader.read(2**20):
            writer.write(rewrite(data))
            await writer.drain()
    writer.close()


@asynccontextmanager
async def serve_through_proxy(sandbox, rewrite_request=pass_unchanged, rewrite_reply=pass_unchanged):
    """Points RAFT_SERVER_URL at the proxy. `rewrite_reply` must keep the length of a body."""
    upstream = urlsplit(sandbox.url)

    async def relay_connection(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection(upstream.hostname, upstream.port)
        await asyncio.gather(
            _copy_stream(client_reader, server_writer, rewrite_request),
            _copy_stream(server_reader, client_writer, rewrite_reply),
        )

    server = await asyncio.start_server(relay_connection, "127.0.0.1", 0)
    os.environ["RAFT_SERVER_URL"] = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield
    finally:
        server.close()
        server.close_clients()
