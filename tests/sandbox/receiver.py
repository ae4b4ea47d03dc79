"""A webhook receiver on loopback that records the bytes it receives. It shares no code with the product."""

import asyncio
import json
from contextlib import asynccontextmanager
from typing import NamedTuple

from tests.sandbox.driver import START_TIME

SECRET = "0a61ce8753e7af7b6c63ab54e40595910df41b9920442968447ea71fe05a0b37"
DISCONNECT = "disconnect"


class Delivery(NamedTuple):
    """One received request. `offset_seconds` is its time after `START_TIME`."""

    offset_seconds: float
    request_line: str
    headers: dict
    body: bytes

    @property
    def notice(self):
        return json.loads(self.body)

    @property
    def targets(self):
        return self.notice["targets"]


class Receiver:
    """Records each delivery, waits for `can_respond`, and sends the next of `responses`."""

    def __init__(self, clock):
        self.url = ""
        self.deliveries = []
        # Each is a status, a status with more header lines, or DISCONNECT. The last repeats.
        self.responses = [200]
        self.can_respond = asyncio.Event()
        self.can_respond.set()
        self._clock = clock

    @property
    def times(self):
        return [delivery.offset_seconds for delivery in self.deliveries]

    @asynccontextmanager
    async def listen(self):
        async with await asyncio.start_server(self._handle_connection, "127.0.0.1", 0) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/in?k=1"
            try:
                yield self
            finally:
                self.can_respond.set()

    async def _handle_connection(self, reader, writer):
        request_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        body = await reader.readexactly(int(headers["content-length"]))
        self.deliveries.append(
            Delivery(round(self._clock.now() - START_TIME, 3), request_line, headers, body)
        )
        await self.can_respond.wait()
        response = self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]
        if response != DISCONNECT:
            status, *extra_headers = response if isinstance(response, tuple) else (response,)
            head_lines = [f"HTTP/1.1 {status} X", "content-length: 0", "connection: close", *extra_headers]
            writer.write("\r\n".join([*head_lines, "", ""]).encode())
        writer.close()
