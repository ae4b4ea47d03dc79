"""A minimal HTTP server and load generator. Both use less CPU than the relay that they measure."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.isolation import COMMAND

HEAD = b" HTTP/1.1\r\nHost: x\r\nAccept: */*\r\nAuthorization: Bearer sk_agent_" + b"5e" * 32 + b"\r\n"
PULL = b"GET /internal/agent-api/events?ack=cursor&since=7" + HEAD + b"\r\n"
_MESSAGE = {
    "seq": 7,
    "message_id": "3fa85f64-5717-4562-b3fc-2c963f66afa6",
    "content": "@scout is staging green?",
    "channel_type": "channel",
    "channel_name": "ops",
    "sender_name": "mei",
    "sender_type": "human",
    "timestamp": "2027-01-02T09:15:04.120Z",
    "mentioned": True,
}
_BODY = json.dumps({"events": [_MESSAGE], "last_seen_seq": 7, "has_more": False}).encode() + b"\n"
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
    len(_BODY),
    _BODY,
)
LAST_BYTES = _BODY[-8:]


class _InstantResponder(asyncio.Protocol):
    """Sends the same response as soon as each request's body has arrived."""

    def connection_made(self, transport):
        self.transport = transport
        self.remaining_body_bytes = 0

    def data_received(self, data):
        if not self.remaining_body_bytes:
            head, _, data = data.partition(b"\r\n\r\n")
            length_match = re.search(rb"Content-Length: (\d+)", head)
            self.remaining_body_bytes = int(length_match[1]) if length_match else 0
        self.remaining_body_bytes -= len(data)
        if not self.remaining_body_bytes:
            self.transport.write(_RESPONSE)


async def _serve_forever(port):
    server = await asyncio.get_running_loop().create_server(_InstantResponder, "127.0.0.1", port)
    await server.serve_forever()


@contextmanager
def start_listener(command, environment):
    """Run `command(port)`, and yield its process and port once it listens. Its stderr is saved on exit."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    process = subprocess.Popen(
        list(map(str, command(port))), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    try:
        while True:
            assert process.poll() is None, process.stderr.read()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield process, port
    finally:
        process.terminate()
        process.stderr_text = process.communicate()[1].decode()


def build_server_command(port):
    return [sys.executable, "-m", "tests.support.load", port]


def build_tap_command(upstream):
    return lambda port: [COMMAND, "tap", "--port", port, "--server", f"http://127.0.0.1:{upstream}"]


async def measure_pulls(port, connections, requests_per_connection):
    """Return the duration of every request, in seconds."""

    async def pull_repeatedly():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        durations = []
        for _ in range(requests_per_connection):
            started = time.perf_counter()
            writer.write(PULL)
            await reader.readuntil(LAST_BYTES)
            durations.append(time.perf_counter() - started)
        writer.close()
        return durations

    results = await asyncio.gather(*(pull_repeatedly() for _ in range(connections)))
    return [*durations for durations in results]


if __name__ == "__main__":
    asyncio.run(_serve_forever(int(sys.argv[1])))
