"""Fixtures for the tests of the fleet and the monitor."""

import pytest

from raft_console.protocol.exchanges import Effect
from raft_console.sandbox.server import Sandbox
from tests.support import fleet_config


@pytest.fixture
async def fleet_sandbox(paths):
    """A sandbox with three configured agents. The test fails if any request consumes or writes."""
    async with Sandbox(agents=3).serve() as sandbox:
        fleet_config.configure_agents(paths, sandbox.url, fleet_config.get_tokens(sandbox))
        yield sandbox
    assert {request.exchange.effect for request in sandbox.api.log} <= {Effect.READS}
