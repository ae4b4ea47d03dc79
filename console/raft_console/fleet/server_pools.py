"""Divides the fleet's connections and concurrent polls among its servers."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from raft_console.client.server_pool import ServerPool
from raft_console.system.clock import Clock

# Servers share these in proportion to their agent counts, which keeps the process within 1,024 open files.
_MAX_TOTAL_CONNECTIONS = 400
_MIN_CONNECTIONS_PER_SERVER = 4
# Keeps a slow server from delaying the polls of the other servers.
_MAX_CONCURRENT_POLLS_PER_SERVER = 16
# With more servers than this, a server's connections are closed whenever none of its agents is being polled.
_MAX_KEEP_ALIVE_SERVERS = 8


class ServerLimits(NamedTuple):
    """The limits that apply to each server."""

    max_connections: int = 48
    # None selects the connection's default.
    reply_timeout_seconds: float | None = None


@dataclass
class _Server:
    """One server's connection pool, and the polls that use it."""

    pool: ServerPool
    poll_semaphore: asyncio.Semaphore
    # Includes the polls that are waiting for `poll_semaphore`.
    poll_count: int = 0


class ServerPools:
    """One ServerPool for each server URL, created on first use."""

    def __init__(
        self, agent_urls: Iterable[str], clock: Clock, roster_cache_seconds: float, limits: ServerLimits
    ) -> None:
        """`agent_urls` has the server URL of each agent, so a URL can occur many times."""
        self._agent_counts = Counter(agent_urls)
        self._clock = clock
        self._roster_cache_seconds = roster_cache_seconds
        self._limits = limits
        self._servers: dict[str, _Server] = {}

    @asynccontextmanager
    async def acquire_pool(self, url: str) -> AsyncIterator[ServerPool]:
        """Wait until the server at `url` is below its limit of concurrent polls, and yield its pool."""
        if url not in self._servers:
            self._servers[url] = self._create_server(url)
        server = self._servers[url]
        server.poll_count += 1
        try:
            async with server.poll_semaphore:
                yield server.pool
        finally:
            server.poll_count -= 1
            if server.poll_count == 0 and len(self._servers) > _MAX_KEEP_ALIVE_SERVERS:
                await server.pool.transport.close_idle()

    async def close_idle_connections(self) -> None:
        for server in self._servers.values():
            await server.pool.transport.close_idle()

    def _create_server(self, url: str) -> _Server:
        share = _MAX_TOTAL_CONNECTIONS * self._agent_counts[url] // self._agent_counts.total()
        max_connections = min(max(share, _MIN_CONNECTIONS_PER_SERVER), self._limits.max_connections)
        pool = ServerPool(
            url,
            self._clock,
            max_connections,
            self._roster_cache_seconds,
            reply_timeout_seconds=self._limits.reply_timeout_seconds,
        )
        return _Server(pool, asyncio.Semaphore(_MAX_CONCURRENT_POLLS_PER_SERVER))
