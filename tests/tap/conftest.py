import asyncio
import json
import os
from contextlib import AsyncExitStack, suppress
from urllib.parse import urlsplit

import pytest

from raft_console.system.clock import Clock
from raft_console.tap.exchange_parser import parse_exchanges
from raft_console.tap.relay import serve_relay
from raft_console.tap.upstream import Upstream
from tests.support.isolation import COMMAND


@pytest.fixture
def exchanges():
    """The exchanges captured by every relay that `start_relay` started."""
    return []


@pytest.fixture
async def start_relay(exchanges):
    """Starts a relay in this process, and returns its port."""
    async with AsyncExitStack() as stack:

        async def start_relay(server_url):
            def record_call(call):
                exchanges.extend(parse_exchanges(call, server_url))

            relay_url = await stack.enter_async_context(
                serve_relay(Upstream(server_url), record_call, Clock())
            )
            return urlsplit(relay_url).port

        yield start_relay


@pytest.fixture
async def start_tap():
    """Starts `tap --json` as a subprocess, and returns the process and the relay's URL."""
    processes = []

    async def start_tap(*arguments, **environment):
        process = await asyncio.create_subprocess_exec(
            *(COMMAND, "tap", "--json", *arguments),
            env=os.environ | environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        processes.append(process)
        ready_line = json.loads(await process.stdout.readline())
        return process, ready_line["url"]

    yield start_tap
    for process in processes:
        with suppress(ProcessLookupError):
            process.terminate()
        _, stderr = await process.communicate()
        assert b"Traceback" not in stderr
