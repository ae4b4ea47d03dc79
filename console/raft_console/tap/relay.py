"""Relaying HTTP/1.1 between an agent and Raft. The relay never retries, and never generates a response."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import h11

from raft_console.limits import KIB
from raft_console.protocol.exchanges import CLIENT_DISCONNECTED
from raft_console.system.clock import Clock
from raft_console.system.http_server import LOOPBACK, create_listener
from raft_console.system.open_files import raise_open_file_limit
from raft_console.tap.captured_call import CapturedBody, CapturedCall, Headers, get_header
from raft_console.tap.endpoint import Endpoint, remove_hop_by_hop_headers
from raft_console.tap.upstream import Upstream, UpstreamConnectionError

# Reading from the agent pauses while this much of its data cannot be forwarded yet.
_MAX_UNPARSED_BYTES = 256 * KIB
_ERROR_BODY_TIMEOUT_SECONDS = 1
_LISTEN_BACKLOG = 1024
_KEEP_ALIVE_TIMEOUT = re.compile(r"timeout=([0-9]{1,6})")
_KEEP_ALIVE_MARGIN_SECONDS = 1
_SERVER_DISCONNECTED = "Raft dropped the connection"


@asynccontextmanager
async def serve_relay(
    upstream: Upstream, on_call: Callable[[CapturedCall], None], clock: Clock, port: int = 0
) -> AsyncIterator[str]:
    """Relay to `upstream` for the duration of the block, and yield the URL to use instead of the server's.

    `on_call` receives each call when it ends, and each phase of an event stream. It must not block.
    """
    # Each connection takes two descriptors.
    raise_open_file_limit()
    listener = create_listener(LOOPBACK, port)
    open_connections: set[_RelayConnection] = set()

    def create_agent_endpoint() -> Endpoint:
        return _RelayConnection(upstream, on_call, clock, open_connections).agent

    loop = asyncio.get_running_loop()
    server = await loop.create_server(create_agent_endpoint, sock=listener, backlog=_LISTEN_BACKLOG)
    try:
        yield f"http://{LOOPBACK}:{listener.getsockname()[1]}{upstream.path_prefix}"
    finally:
        server.close()
        for connection in tuple(open_connections):
            connection.close("the tap stopped")


class _RelayConnection:
    """One connection from the agent, paired with a dedicated connection to Raft that is opened on demand.

    It is a member of `open_connections` until it is closed.
    """

    def __init__(
        self,
        upstream: Upstream,
        on_call: Callable[[CapturedCall], None],
        clock: Clock,
        open_connections: set[_RelayConnection],
    ) -> None:
        self._upstream = upstream
        self._on_call = on_call
        self._clock = clock
        self._open_connections = open_connections
        self.agent = Endpoint(self, h11.SERVER)
        self._raft: Endpoint | None = None
        self._connect_task: asyncio.Task[None] | None = None
        # Never read. The reference keeps a proxy's stream from being garbage-collected.
        self._upstream_handle: object = None
        # The call in progress, if any.
        self._call: CapturedCall | None = None
        # Both are monotonic times.
        self._call_started_at = 0.0
        self._raft_reusable_until = 0.0
        self._has_agent_disconnected = False
        open_connections.add(self)

    def on_data(self, endpoint: Endpoint) -> None:
        if endpoint is self._raft and endpoint.http.our_state is h11.IDLE and not self._connect_task:
            # Unsolicited data, such as a 408 before a close, must not be taken for the next response.
            self._disconnect_raft()
        elif endpoint in (self.agent, self._raft):
            self._forward_events()

    def on_close(self, endpoint: Endpoint, error: Exception | None) -> None:
        if endpoint is self.agent:
            self._handle_agent_close()
        elif endpoint is self._raft and not self._connect_task:
            self._handle_raft_close(endpoint, error)

    def close(self, reason: str) -> None:
        """Close both connections. A call that is in progress is reported with `reason` as its error."""
        self._open_connections.discard(self)
        if self._connect_task:
            self._connect_task.cancel()
        self._disconnect_raft()
        self.agent.close()
        self._finish_call(reason)

    def apply_backpressure(self) -> None:
        """Pause reading from each endpoint while the other cannot accept more data."""
        agent = self.agent
        raft = self._raft
        agent.set_reading(agent.unparsed_bytes < _MAX_UNPARSED_BYTES and not (raft and raft.is_write_paused))
        if raft:
            raft.set_reading(not agent.is_write_paused)

    def _handle_agent_close(self) -> None:
        if self._call and (self._call.status or 0) >= 400:
            # Many clients never read an error's body. Wait briefly for it, so that the reason is recorded.
            self._has_agent_disconnected = True
            loop = asyncio.get_running_loop()
            loop.call_later(_ERROR_BODY_TIMEOUT_SECONDS, self.close, CLIENT_DISCONNECTED)
        else:
            self.close(CLIENT_DISCONNECTED)

    def _handle_raft_close(self, raft: Endpoint, error: Exception | None) -> None:
        if raft.http.our_state is h11.IDLE:
            self._disconnect_raft()
            return
        if error is None:
            # EOF completes a response that has no declared length.
            raft.http.receive_data(b"")
            self._forward_events()
        # If the response was complete, forwarding it has already released this endpoint.
        if raft is self._raft and not self._connect_task:
            self.close(_SERVER_DISCONNECTED)

    def _forward_events(self) -> None:
        """Forward all available data in both directions, including pipelined requests."""
        while self in self._open_connections:
            try:
                self._forward_request()
            except h11.ProtocolError:
                self.close("the request was not valid HTTP")
                return
            try:
                self._forward_response()
            except h11.ProtocolError:
                self.close(self._describe_response_error())
                return
            self.agent.flush()
            if self._has_agent_disconnected and not self._call:
                self.close(CLIENT_DISCONNECTED)
                return
            if not self._start_next_cycle():
                self.apply_backpressure()
                return

    def _describe_response_error(self) -> str:
        if self._raft is not None:
            _, is_closed = self._raft.http.trailing_data
            if is_closed:
                return _SERVER_DISCONNECTED
        return "the reply was not valid HTTP"

    def _forward_request(self) -> None:
        agent = self.agent
        while not self._connect_task:
            event = agent.http.next_event()
            if event is h11.PAUSED:
                break
            if event is h11.NEED_DATA:
                agent.unparsed_bytes = 0
                break
            if isinstance(event, h11.Request):
                self._begin_call(event)
            elif self._raft and isinstance(event, h11.Data | h11.EndOfMessage):
                if self._call and isinstance(event, h11.Data):
                    self._call.request.append_chunk(event.data)
                self._raft.queue_event(event)
        if self._raft:
            self._raft.flush()

    def _begin_call(self, request: h11.Request) -> None:
        """Send the request's head to Raft, on a new connection if the current one cannot be reused."""
        is_local_target = request.target.startswith(b"/") or request.target == b"*"
        if not is_local_target or request.method == b"CONNECT":
            raise h11.RemoteProtocolError("The tap does not proxy to other servers.")
        original_headers = request.headers.raw_items()
        call = CapturedCall(self._clock.now(), request.method, request.target, original_headers)
        self._call = call
        self._call_started_at = time.monotonic()
        headers = [(b"Host", self._upstream.host_header)]
        for name, value in remove_hop_by_hop_headers(original_headers):
            if name.lower() != b"host":
                headers.append((name, value))
        head = h11.Request(method=request.method, target=request.target, headers=headers)
        if self._raft and self._call_started_at < self._raft_reusable_until:
            self._raft.queue_event(head)
            call.was_sent = True
        else:
            self._disconnect_raft()
            self._connect_task = asyncio.create_task(self._connect_and_send(call, head))

    async def _connect_and_send(self, call: CapturedCall, head: h11.Request) -> None:
        raft = Endpoint(self, h11.CLIENT)
        self._raft = raft
        try:
            self._upstream_handle = await self._upstream.open_connection(raft)
        except UpstreamConnectionError as error:
            self._connect_task = None
            self.close(f"Raft could not be reached: {error}")
            return
        self._connect_task = None
        if raft.transport is None or raft.transport.is_closing():
            self.close(_SERVER_DISCONNECTED)
            return
        raft.queue_event(head)
        call.was_sent = True
        self._forward_events()

    def _forward_response(self) -> None:
        raft = self._raft
        call = self._call
        if raft is None or call is None or not call.was_sent:
            return
        while True:
            event = raft.http.next_event()
            if isinstance(event, h11.Response | h11.InformationalResponse):
                original_headers = event.headers.raw_items()
                headers = remove_hop_by_hop_headers(original_headers)
                head = type(event)(status_code=event.status_code, reason=event.reason, headers=headers)
                self.agent.queue_event(head)
                if isinstance(event, h11.Response):
                    self._capture_response_head(call, event.status_code, original_headers)
            elif isinstance(event, h11.Data):
                self.agent.queue_event(event)
                call.reply.append_chunk(event.data)
                if call.stream_phase:
                    self._report_complete_frames(call)
            elif isinstance(event, h11.EndOfMessage):
                self.agent.queue_event(event)
                self._finish_call(error=None)
                return
            else:
                return

    def _capture_response_head(self, call: CapturedCall, status: int, headers: Headers) -> None:
        call.status = status
        call.reply_headers = headers
        if status == 200 and get_header(headers, b"content-type").startswith("text/event-stream"):
            call.stream_phase = "opened"
            call.duration_seconds = time.monotonic() - self._call_started_at
            self._on_call(replace(call))

    def _report_complete_frames(self, call: CapturedCall) -> None:
        """Report the complete frames in `call.reply`, and leave the incomplete remainder there."""
        buffered = b"".join(call.reply.chunks).replace(b"\r\n", b"\n")
        frames, separator, remainder = buffered.rpartition(b"\n\n")
        # The chunks are empty if a frame exceeded MAX_BODY_BYTES. Capturing then restarts.
        if separator or not call.reply.chunks:
            call.reply = CapturedBody(len(remainder), [remainder])
            body = CapturedBody(len(frames), [frames])
            self._on_call(
                replace(call, at=self._clock.now(), stream_phase="frames", reply=body, duration_seconds=0)
            )

    def _finish_call(self, error: str | None) -> None:
        """Report the call in progress, if there is one."""
        call = self._call
        if call is None:
            return
        self._call = None
        call.error = error
        call.duration_seconds = time.monotonic() - self._call_started_at
        if call.stream_phase:
            call.at = self._clock.now()
            call.stream_phase = "closed"
            call.reply = CapturedBody()
        # The agent never sees Keep-Alive, so the tap must avoid reusing a connection that is about to close.
        if match := _KEEP_ALIVE_TIMEOUT.search(get_header(call.reply_headers, b"keep-alive")):
            self._raft_reusable_until = time.monotonic() + int(match[1]) - _KEEP_ALIVE_MARGIN_SECONDS
        else:
            self._raft_reusable_until = math.inf
        self._on_call(call)

    def _start_next_cycle(self) -> bool:
        """If the request and its response are both complete, prepare for the next request and return True.

        A connection that HTTP does not allow to be reused is closed instead.
        """
        if self._call or self._raft is None:
            return False
        agent_http = self.agent.http
        if agent_http.our_state is h11.IDLE or agent_http.their_state is h11.SEND_BODY:
            return False
        raft_http = self._raft.http
        trailing_bytes, is_closed = raft_http.trailing_data
        if raft_http.our_state is raft_http.their_state is h11.DONE and not (trailing_bytes or is_closed):
            raft_http.start_next_cycle()
        else:
            self._disconnect_raft()
        if agent_http.our_state is agent_http.their_state is h11.DONE:
            agent_http.start_next_cycle()
            return True
        self.close(CLIENT_DISCONNECTED)
        return False

    def _disconnect_raft(self) -> None:
        raft = self._raft
        self._raft = None
        if raft:
            raft.close()
