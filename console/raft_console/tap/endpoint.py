"""One end of the relay: a socket and its HTTP state machine."""

import asyncio
import socket
from typing import Protocol, cast, override

import h11

from raft_console.limits import KIB
from raft_console.tap.captured_call import Headers

_MAX_HEAD_BYTES = 256 * KIB
_HOP_BY_HOP_HEADERS = frozenset(
    b"connection keep-alive proxy-connection proxy-authorization proxy-authenticate te upgrade".split()
)
# h11 requires these headers, so they are kept even if the Connection header lists them.
_FRAMING_HEADERS = frozenset((b"host", b"content-length", b"transfer-encoding"))


class EndpointOwner(Protocol):
    """The callbacks through which an `Endpoint` reports to its owner."""

    def on_data(self, endpoint: Endpoint) -> None: ...
    def on_close(self, endpoint: Endpoint, error: Exception | None) -> None: ...
    def apply_backpressure(self) -> None: ...


class Endpoint(asyncio.Protocol):
    """A connection to the agent (role SERVER) or to Raft (role CLIENT), with buffered writes."""

    def __init__(self, owner: EndpointOwner, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.http = h11.Connection(role, _MAX_HEAD_BYTES)
        self.transport: asyncio.Transport | None = None
        # Bytes received since the owner last drained the parser.
        self.unparsed_bytes = 0
        self.is_write_paused = False
        self._owner = owner
        self._write_buffer: list[bytes] = []

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)
        # asyncio sets this only on sockets that it created itself.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @override
    def data_received(self, data: bytes) -> None:
        self.unparsed_bytes += len(data)
        self.http.receive_data(data)
        self._owner.on_data(self)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._owner.on_close(self, exc)

    @override
    def pause_writing(self) -> None:
        self.is_write_paused = True

    @override
    def resume_writing(self) -> None:
        self.is_write_paused = False
        self._owner.apply_backpressure()

    def queue_event(self, event: h11.Event) -> None:
        """Serialize `event` into the write buffer, which `flush` sends."""
        self._write_buffer += self.http.send_with_data_passthrough(event) or ()

    def flush(self) -> None:
        """Send the buffered events in one write, so that a head and its body can share a packet."""
        if self._write_buffer and self.transport and not self.transport.is_closing():
            self.transport.write(b"".join(self._write_buffer))
        self._write_buffer.clear()

    def set_reading(self, should_read: bool) -> None:
        transport = self.transport
        if transport is None or transport.is_closing() or should_read == transport.is_reading():
            return
        if should_read:
            transport.resume_reading()
        else:
            transport.pause_reading()

    def close(self) -> None:
        """Send the buffered events, and then close the connection."""
        self.flush()
        if self.transport:
            self.transport.close()


def remove_hop_by_hop_headers(headers: Headers) -> list[tuple[bytes, bytes]]:
    """Remove the standard hop-by-hop headers, and those that a Connection header names."""
    removed_names = _HOP_BY_HOP_HEADERS
    for name, value in headers:
        if name.lower() == b"connection":
            removed_names |= {option.strip() for option in value.lower().split(b",")} - _FRAMING_HEADERS
    return [(name, value) for name, value in headers if name.lower() not in removed_names]
