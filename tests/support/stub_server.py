"""A server that answers with literal bytes, so that the wire is pinned apart from our own sandbox."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

SSE = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
TOKEN = "sk_agent_" + "5e" * 32
# As the last chunk, keeps the socket open and silent.
HANG = object()


def build_response(body, status=200, headers=""):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"HTTP/1.1 {status} X\r\ncontent-length: {len(data)}\r\nconnection: close\r\n{headers}\r\n"
    return head.encode() + data


class StubServer:
    """Serves the responses in `routes[path]` in order, repeating the last. Each is bytes or a chunk list."""

    def __init__(self):
        self.url = ""
        self.requests = []
        self.routes = {
            "/": [build_response({"agentId": "a1", "agentName": "scout", "serverId": "s1"})],
            "/context": [build_response({"agent": {"external": True}, "server": {"slug": "acme"}})],
            "/wake-hints": [build_response({"wake_hints": []})],
            "/search": [build_response({"results": []})],
            "/mentions": [build_response({"mentions": []})],
            "/tasks": [build_response({"tasks": []})],
        }

    def get_requests(self, path):
        return [request for request in self.requests if _get_path(request) == path]

    async def handle_connection(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            request = (await reader.readuntil(b"\r\n\r\n")).decode()
            self.requests.append(request)
            for chunk in self._pop_response_chunks(_get_path(request)):
                if chunk is HANG:
                    await reader.read()
                else:
                    writer.write(chunk)
                    await writer.drain()
                    # The pause keeps TCP from joining this chunk to the next.
                    await asyncio.sleep(0.002)
        writer.close()

    def _pop_response_chunks(self, path):
        if path not in self.routes:
            return [build_response({"code": "auth_policy_unregistered_path"}, 401)]
        responses = self.routes[path]
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        return response if isinstance(response, list) else [response]


def _get_path(request):
    return request.split()[1].partition("?")[0].removeprefix("/internal/agent-api")


@asynccontextmanager
async def serve_stub():
    stub = StubServer()
    server = await asyncio.start_server(stub.handle_connection, "127.0.0.1", 0)
    stub.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield stub
    finally:
        server.close()
