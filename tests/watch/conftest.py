"""Sessions that run in the background, as the dashboard's does."""

import asyncio

import pytest

from raft_console.state.agent_state import DataSource
from tests.support.polling import wait_until


@pytest.fixture
async def running_session(sandbox, open_session, start_watching):
    """A running session that has its hint stream open, and has completed its first refresh."""
    session = await open_session()
    start_watching(session)
    await wait_until(
        lambda: (
            sandbox.streams.connections
            and session.state.presence
            and DataSource.TRANSCRIPT in session.state.fresh_sources
        )
    )
    return session


@pytest.fixture
def start_unthrottled_session(open_session, start_watching):
    """Starts a session whose background requests are not rate limited."""

    async def start_session():
        session = await open_session()
        session.watcher.rate_limiter.interval_seconds = 0
        start_watching(session)
        return session

    return start_session


@pytest.fixture
def simulate_time(sandbox):
    """Advances the clock by `seconds`, and then leaves `real_seconds` for the requests that became due."""

    async def advance_clock(seconds, real_seconds):
        await sandbox.scheduler.advance_clock(seconds)
        await asyncio.sleep(real_seconds)

    return advance_clock


@pytest.fixture
def mark_read(sandbox):
    """Advances the agent's read position to a message."""
    return lambda message: sandbox.mailbox.mark_read(message.channel, message.seq)
