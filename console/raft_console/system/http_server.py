"""An HTTP server that runs in the caller's event loop, for the sandbox and the webhook receiver."""

import asyncio
import functools
import logging
import os
import socket
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, cast, override

from starlette.requests import Request
from starlette.types import ASGIApp
from uvicorn.config import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import Server

from raft_console.errors import RefusedError
from raft_console.system.open_files import raise_open_file_limit

LOOPBACK = "127.0.0.1"
_NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy")
_MAX_CONNECTIONS = 16_384
_LISTEN_BACKLOG = 2048
# asyncio accepts this many connections in each iteration of the loop, before any can be evicted.
_ACCEPT_BATCH_SIZE = 16


class _ConnectionPool:
    """A server's connections, least recently active first, kept within `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._connections: OrderedDict[_Connection, None] = OrderedDict()

    def add_connection(self, connection: _Connection) -> None:
        """When full, evict the connection that has waited longest for its client, possibly the new one."""
        self._connections[connection] = None
        if len(self._connections) > self._capacity:
            evicted = next(candidate for candidate in self._connections if candidate.is_waiting_for_client)
            self.remove_connection(evicted)
            evicted.transport.abort()

    def mark_active(self, connection: _Connection) -> None:
        self._connections.move_to_end(connection)

    def remove_connection(self, connection: _Connection) -> None:
        self._connections.pop(connection, None)


class _Connection(H11Protocol):
    """Adds what uvicorn lacks: eviction, a timeout for the request head, and a way for a handler to abort."""

    def __init__(self, pool: _ConnectionPool, request_head_timeout: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._pool = pool
        self._request_head_timeout = request_head_timeout
        self._request_head_timer: asyncio.TimerHandle | None = None

    @property
    def is_waiting_for_client(self) -> bool:
        """True if it has no complete request to answer, or if the client is not reading the response."""
        return self._is_between_requests or self.cycle.more_body or self.flow.write_paused

    @property
    def _is_between_requests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.app_state = {"abort_connection": transport.abort}
        self._start_request_head_timer()
        self._pool.add_connection(self)

    @override
    def data_received(self, data: bytes) -> None:
        self._pool.mark_active(self)
        super().data_received(data)
        if self._is_between_requests:
            self._start_request_head_timer()
        else:
            self._cancel_request_head_timer()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._pool.remove_connection(self)
        self._cancel_request_head_timer()
        super().connection_lost(exc)

    def _start_request_head_timer(self) -> None:
        """A running timer is not restarted, so a client cannot extend it by sending one byte at a time."""
        if self._request_head_timer is None:
            self._request_head_timer = self.loop.call_later(self._request_head_timeout, self.transport.close)

    def _cancel_request_head_timer(self) -> None:
        if self._request_head_timer:
            self._request_head_timer.cancel()
            self._request_head_timer = None


class _EmbeddedServer(Server):
    """A uvicorn server that shares its process with the rest of the application."""

    @override
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Restore the kernel's backlog, which asyncio sets to the same value as its accept batch size."""
        await super().startup(sockets)
        for listener in sockets or []:
            listener.listen(_LISTEN_BACKLOG)

    @override
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no signal handlers, because the application has its own."""
        yield


def build_no_proxy_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that exempt loopback from a child's proxy, in addition to the current hosts."""
    hosts = [LOOPBACK, "localhost"]
    for name in _NO_PROXY_VARIABLES:
        hosts.extend(host.strip() for host in environ.get(name, "").split(","))
    unique_hosts = dict.fromkeys(host for host in hosts if host)
    # Many programs treat "*" as a wildcard only if it is the entire value.
    value = "*" if "*" in unique_hosts else ",".join(unique_hosts)
    return dict.fromkeys(_NO_PROXY_VARIABLES, value)


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise `RefusedError`. Port 0 selects a free port."""
    # asyncio warns of every write to a client that has just disconnected, which is routine for a server.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_LISTEN_BACKLOG)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise RefusedError(f"Cannot listen on {host}:{port}: {reason}.", "Choose another port.") from None


@asynccontextmanager
async def serve_app(
    app: ASGIApp, port: int = 0, host: str = LOOPBACK, *, request_head_timeout: float = 10
) -> AsyncIterator[str]:
    """Serve `app` for the duration of the block, and yield its URL."""
    # Bind here, because uvicorn calls sys.exit if the port is in use.
    listener = create_listener(host, port)
    logging.getLogger("uvicorn").handlers = [logging.NullHandler()]
    # The other half of the descriptors is for the journal, outgoing requests and connections being accepted.
    pool = _ConnectionPool(min(raise_open_file_limit() // 2, _MAX_CONNECTIONS))
    create_connection = functools.partial(_Connection, pool, request_head_timeout)
    config = Config(
        app,
        http=cast("type[asyncio.Protocol]", create_connection),
        backlog=_ACCEPT_BATCH_SIZE,
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=1,
    )
    server = _EmbeddedServer(config)
    url_host = f"[{host}]" if ":" in host else host
    server_task = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://{url_host}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await server_task


async def read_body(request: Request, max_bytes: int) -> bytes | None:
    """Return the request's body, or None as soon as it exceeds `max_bytes`."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)
