"""Drives a sandbox through its HTTP routes only, as a client in any language would."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

API_PREFIX = "/internal/agent-api"
START_TIME = datetime(2027, 1, 5, 10, tzinfo=UTC).timestamp()

both_presets = pytest.mark.parametrize("preset", ["published", "source"])
source_preset = pytest.mark.parametrize("preset", ["source"])
with_sockets = pytest.mark.parametrize("over_http", [True], ids=["http"])


def format_time(offset_seconds):
    """Format the time `offset_seconds` after `START_TIME` as Raft does."""
    time = datetime.fromtimestamp(START_TIME + offset_seconds, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def get_status_and_code(response):
    return response.status_code, response.json().get("code")


def get_seqs(items):
    return [item.get("seq") for item in items]


def _parse_ok_response(response):
    assert response.status_code == 200, response.text
    return response.json()


class SandboxDriver:
    """A client of both APIs. It calls the Agent API with `token`, which is initially the first agent's."""

    def __init__(self, sandbox, http):
        self.sandbox = sandbox
        self.http = http
        self.token = sandbox.key.token.reveal()

    def create_agent_driver(self, agent_index):
        driver = SandboxDriver(self.sandbox, self.http)
        driver.token = self.sandbox.mailboxes[agent_index].agent.key.token.reveal()
        return driver

    def _build_headers(self, token, extra_headers=None):
        return {"authorization": f"Bearer {token or self.token}"} | (extra_headers or {})

    async def call_api(self, method, path, json=None, *, token=None, headers=None, content=None, **query):
        """Return the response of an Agent API route, whatever its status."""
        headers = self._build_headers(token, headers)
        return await self.http.request(
            method, API_PREFIX + path, json=json, content=content, params=query or None, headers=headers
        )

    async def get_json(self, path, **query):
        """Return the body of an Agent API route, which must respond with 200."""
        return _parse_ok_response(await self.call_api("GET", path, **query))

    async def request_control(self, method, path, json=None, *, content=None, **query):
        """Return the response of a control route, whatever its status."""
        headers = self._build_headers(self.sandbox.control_token.reveal())
        return await self.http.request(
            method, "/sandbox" + path, json=json, content=content, params=query or None, headers=headers
        )

    async def call_control(self, method, path, json=None, **query):
        """Return the body of a control route, which must respond with 200."""
        return _parse_ok_response(await self.request_control(method, path, json, **query))

    async def post_message(self, target="#ops", content="hello", sender="mei", **fields):
        """Post as a person, and return the message's `id` and `seq`."""
        body = {"target": target, "sender": sender, "content": content, **fields}
        return await self.call_control("POST", "/messages", body)

    async def post_messages(self, target, count):
        """Post `count` messages as a person, and return their seqs."""
        return [(await self.post_message(target))["seq"] for _ in range(count)]

    async def emit_app_event(self, **fields):
        """Return the new event's id."""
        body = {"app": "ci-bot", "summary": "build 88 failed", **fields}
        return (await self.call_control("POST", "/app-events", body))["id"]

    async def advance_clock(self, seconds=0):
        """Advance the clock. This also waits for the webhook deliveries that are in flight."""
        await self.call_control("POST", "/clock", {"advanceSeconds": seconds})

    async def inject_fault(self, name, **fields):
        await self.call_control("POST", "/faults", {"name": name, **fields})

    async def mint_key(self, *scopes):
        return await self.call_control("POST", "/credentials", {"scopes": scopes})

    async def get_presence(self):
        return await self.call_control("GET", "/presence")

    async def get_request_log(self):
        return (await self.call_control("GET", "/requests"))["requests"]

    async def pull_batch(self, since="latest", **query):
        return await self.get_json("/events", ack="cursor", since=since, **query)

    async def pull_seqs(self, since="latest", **query):
        reply = await self.pull_batch(since, **query)
        return get_seqs(reply["events"])

    async def get_hint_seqs(self, **query):
        reply = await self.get_json("/wake-hints", **query)
        return get_seqs(reply["wake_hints"])

    async def get_unread_seqs(self, target="#ops"):
        page = await self.get_json("/history", channel=target, unread="true", consume="false", limit=100)
        return get_seqs(page["messages"])

    async def send_message(self, target="#ops", content="on it", **fields):
        """Send as the agent, and return the response."""
        return await self.call_api("POST", "/v2/send", {"target": target, "content": content, **fields})

    @asynccontextmanager
    async def open_stream(self, *, token=None, headers=None, **query):
        url = API_PREFIX + "/wake-hints/stream"
        headers = self._build_headers(token, headers)
        async with self.http.stream("GET", url, params=query, headers=headers) as response:
            stream = FrameReader(response)
            assert await stream.read_frame() == b": connected\n\n"
            yield stream


class FrameReader:
    """Splits a streaming response into server-sent event frames."""

    def __init__(self, response):
        self.headers = response.headers
        self._chunks = response.aiter_raw()
        self._buffer = b""

    async def read_frame(self):
        """Return the next frame's bytes, or None at the end of the stream."""
        while b"\n\n" not in self._buffer:
            chunk = await anext(self._chunks, None)
            if chunk is None:
                return self._buffer or None
            self._buffer += chunk
        frame, terminator, self._buffer = self._buffer.partition(b"\n\n")
        return frame + terminator

    async def read_summaries(self, count):
        """Read `count` frames. Return the `id:` line of each hint, and the whole text of any other frame."""
        return [_summarize_frame((await self.read_frame()).decode()) for _ in range(count)]


def _summarize_frame(frame):
    if frame.startswith("event: wake-hint\n"):
        _event_line, id_line, *_ = frame.split("\n")
        return id_line
    return frame.strip()
