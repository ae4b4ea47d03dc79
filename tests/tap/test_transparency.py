"""Generated requests and faults give the same result at both ends with the tap as without it."""

import asyncio
import socket
import struct
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import h11
from hypothesis import given, settings
from hypothesis import strategies as st

from raft_console.system.clock import Clock
from raft_console.tap.exchange_parser import parse_exchanges
from raft_console.tap.relay import serve_relay
from raft_console.tap.upstream import Upstream

# The relay may change these, so they are not compared.
IGNORED_HEADERS = {b"host", b"connection", b"keep-alive", b"transfer-encoding"}
HEADER_NAMES = [
    "Authorization",
    "X-Raft-Client",
    "x-AGENT-id",
    "Set-Cookie",
    "Content-Encoding",
    "Location",
    "x_odd!",
]
HEADER_VALUES = [
    b"",
    b"Bearer sk_agent_" + b"5e" * 32,
    b"gzip",
    b"br",
    b"caf\xe9",
    b"a, b;  c",
    b"/elsewhere",
]
TARGETS = [
    "/internal/agent-api/events?since=7",
    "/internal/agent-api/v2/send",
    "//a/../%2F?x=%ff&&y",
    "/api/x",
]
HEADERS = st.lists(st.tuples(st.sampled_from(HEADER_NAMES), st.sampled_from(HEADER_VALUES)), max_size=4)
BODY_CHUNKS = st.lists(st.binary(min_size=1, max_size=20) | st.just(b'{"a":' * 15_000), max_size=3)
# SO_LINGER with a timeout of zero makes `close` send a TCP reset.
ZERO_LINGER = struct.pack("ii", 1, 0)


class ScriptedCall(NamedTuple):
    """A request for the client to send, and how the server responds to it."""

    method: str
    target: str
    request_headers: list
    request_chunks: list
    is_request_chunked: bool
    status: int
    response_headers: list
    response_chunks: list
    response_framing: str
    fault: str | None


class ReceivedMessage(NamedTuple):
    """What arrived of one request or response. `header_blocks` includes 1xx responses and trailers."""

    header_blocks: list
    body: bytes
    is_complete: bool


SCRIPTED_CALLS = st.builds(
    ScriptedCall,
    method=st.sampled_from(["GET", "POST", "DELETE", "HEAD", "PATCH", "BREW"]),
    target=st.sampled_from(TARGETS),
    request_headers=HEADERS,
    request_chunks=BODY_CHUNKS,
    is_request_chunked=st.booleans(),
    status=st.sampled_from([200, 204, 302, 304, 404, 429, 503, 799]),
    response_headers=HEADERS,
    response_chunks=BODY_CHUNKS,
    response_framing=st.sampled_from(["length", "chunked", "until close"]),
    fault=st.sampled_from(
        [None, None, None, "drop", "reset", "truncated head", "truncated body", "invalid HTTP", "early hints"]
    ),
)


def encode_head_and_body(call):
    body = b"".join(call.response_chunks)
    if call.response_framing == "length":
        framing_header = b"Content-Length: %d" % len(body)
    elif call.response_framing == "chunked":
        framing_header = b"Transfer-Encoding: chunked"
        body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in call.response_chunks)
        body += b"0\r\nX-Sum: 1\r\n\r\n"
    else:
        framing_header = b"Connection: close"
    lines = [b"HTTP/1.1 %d Custom reason" % call.status, framing_header]
    lines += [name.encode() + b": " + value for name, value in call.response_headers]
    head = b"\r\n".join(lines) + b"\r\n\r\n"
    has_body = call.method != "HEAD" and call.status not in (204, 304)
    return head, body if has_body else b""


def encode_response(call):
    """Return the bytes to send, with the fault applied, and whether to close the connection afterwards."""
    head, body = encode_head_and_body(call)
    match call.fault:
        case "drop" | "reset":
            return b"", True
        case "truncated head":
            return head[:-3], True
        case "invalid HTTP":
            return b"junk\r\n\r\n", True
        case "truncated body" if body:
            return head + body[: len(body) // 2], True
        case "early hints":
            head = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + head
    return head + body, call.response_framing == "until close"


def get_start_line(event):
    if isinstance(event, h11.Request):
        return event.method, event.target
    if isinstance(event, h11.Response | h11.InformationalResponse):
        return event.status_code, event.reason
    return None


async def receive_message(connection, reader):
    header_blocks = []
    body = b""
    with suppress(h11.RemoteProtocolError, ConnectionError):
        while True:
            event = connection.next_event()
            if isinstance(event, h11.ConnectionClosed):
                break
            if event is h11.NEED_DATA:
                connection.receive_data(await reader.read(65_536))
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                headers = [
                    (name, value)
                    for name, value in event.headers.raw_items()
                    if name.lower() not in IGNORED_HEADERS
                ]
                header_blocks.append((get_start_line(event), headers))
                if isinstance(event, h11.EndOfMessage):
                    return ReceivedMessage(header_blocks, body, is_complete=True)
    return ReceivedMessage(header_blocks, body, is_complete=False)


def build_request_events(call):
    if call.is_request_chunked:
        framing_header = ("Transfer-Encoding", "chunked")
    else:
        framing_header = ("Content-Length", str(sum(map(len, call.request_chunks))))
    headers = [("Host", "x"), framing_header, *call.request_headers]
    head = h11.Request(method=call.method, target=call.target, headers=headers)
    return [head, *map(h11.Data, call.request_chunks), h11.EndOfMessage()]


async def send_requests(url, calls):
    """Send each request and return the responses, reusing the connection for as long as HTTP allows."""
    responses = []
    connection = None
    writer = None
    for call in calls:
        is_reusable = connection and connection.our_state is connection.their_state is h11.DONE
        if is_reusable and call.response_framing != "until close":
            connection.start_next_cycle()
        else:
            if writer:
                writer.close()
            connection = h11.Connection(h11.CLIENT)
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        for event in build_request_events(call):
            writer.write(connection.send(event))
        responses.append(await receive_message(connection, reader))
    writer.close()
    return responses


async def run_calls(calls, *, use_tap):
    """Return the requests that the server received, and the responses that the client received."""
    requests = []
    exchanges = []
    remaining_calls = iter(calls)

    async def handle_connection(reader, writer):
        with suppress(asyncio.CancelledError):
            while True:
                request = await receive_message(h11.Connection(h11.SERVER), reader)
                if not request.header_blocks:
                    break
                requests.append(request)
                call = next(remaining_calls)
                response, should_close = encode_response(call)
                writer.write(response)
                if call.fault == "reset":
                    writer.get_extra_info("socket").setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, ZERO_LINGER
                    )
                if should_close:
                    break
        writer.close()

    def record_call(captured_call):
        exchanges.extend(parse_exchanges(captured_call, server_url))

    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as server:
        _, port = server.sockets[0].getsockname()
        server_url = f"http://127.0.0.1:{port}"
        async with serve_relay(Upstream(server_url), record_call, Clock()) as tap_url:
            responses = await send_requests(tap_url if use_tap else server_url, calls)
    assert len(exchanges) == (len(calls) if use_tap else 0)
    return requests, responses


@settings(max_examples=120)
@given(st.lists(SCRIPTED_CALLS, min_size=1, max_size=5))
def test_both_ends_receive_the_same_messages_with_and_without_the_tap(calls):
    direct_requests, direct_responses = asyncio.run(run_calls(calls, use_tap=False))
    assert len(direct_requests) == len(calls)
    relayed_requests, relayed_responses = asyncio.run(run_calls(calls, use_tap=True))
    assert relayed_requests == direct_requests
    assert relayed_responses == direct_responses
