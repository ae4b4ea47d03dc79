"""The `latency` option, which delays each Agent API request."""

import asyncio

import pytest

from tests.sandbox.driver import with_sockets
from tests.support.polling import wait_until


class BlockingSleep:
    """Replaces `asyncio.sleep`. It records each duration, and blocks until `released` is set."""

    def __init__(self):
        self.durations = []
        self.released = asyncio.Event()

    async def __call__(self, seconds):
        self.durations.append(seconds)
        await self.released.wait()


@pytest.fixture
def latency_sleep():
    return BlockingSleep()


@with_sockets
async def test_agent_requests_are_delayed_concurrently_and_control_requests_are_not(raft, latency_sleep):
    await raft.get_hint_seqs()
    raft.sandbox.latency = 0.1
    requests = asyncio.gather(*(raft.get_hint_seqs() for _ in range(3)))
    await wait_until(lambda: len(latency_sleep.durations) == 3)
    post = await raft.post_message()
    latency_sleep.released.set()
    assert await requests == [[post["seq"]]] * 3
    assert latency_sleep.durations == [0.1] * 3
