"""The `raft` fixture, and the fixtures that a test overrides to configure it."""

import asyncio
from contextlib import AsyncExitStack

import httpx
import pytest

from raft_console.protocol.rules import PRESETS
from raft_console.sandbox.server import Sandbox
from raft_console.system.clock import Clock
from tests.sandbox.driver import START_TIME, SandboxDriver


@pytest.fixture
def preset():
    return "published"


@pytest.fixture
def over_http():
    """Streams, lost replies and push need sockets. Other tests call the ASGI app directly, for speed."""
    return False


@pytest.fixture
def agents():
    return 1


@pytest.fixture
def latency_sleep():
    return asyncio.sleep


@pytest.fixture
async def raft(preset, over_http, agents, latency_sleep):
    """The driver of a sandbox whose clock is frozen at `START_TIME` until the test advances it."""
    sandbox = Sandbox(Clock(base=lambda: START_TIME), PRESETS[preset], agents=agents, sleep=latency_sleep)
    async with AsyncExitStack() as stack:
        if over_http:
            await stack.enter_async_context(sandbox.serve())
            transport = httpx.AsyncHTTPTransport(verify=False)
        else:
            transport = httpx.ASGITransport(sandbox.handle_asgi)
        http = httpx.AsyncClient(base_url=sandbox.url or "http://127.0.0.1", transport=transport, timeout=60)
        yield SandboxDriver(sandbox, await stack.enter_async_context(http))
