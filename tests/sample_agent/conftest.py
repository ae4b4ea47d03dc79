"""Fixtures for the tests of the sample agent."""

import sys
from contextlib import aclosing

import pytest

from raft_console.sample_agent.chat_endpoint import ChatEndpoint
from raft_console.system.http_server import serve_app
from tests.sample_agent.agent_driver import AgentDriver
from tests.sample_agent.mock_chat_server import MockChatServer


@pytest.fixture
async def driver(sandbox, open_session, paths):
    agent_driver = AgentDriver(sandbox, open_session, paths)
    yield agent_driver
    if agent_driver.task and not agent_driver.task.done():
        await agent_driver.kill()


@pytest.fixture
async def chat_server(sandbox):
    server = MockChatServer(sandbox.clock)
    async with (
        serve_app(server.handle_request) as origin,
        aclosing(ChatEndpoint(f"{origin}/v1/", 60)) as endpoint,
    ):
        server.origin = origin
        server.endpoint = endpoint
        yield server


@pytest.fixture
def create_python_command(tmp_path):
    """Return a function that writes Python source to a file, and returns the command line that runs it."""

    def write_script(source, file_name="program.py"):
        script_path = tmp_path / file_name
        script_path.write_text(source)
        return f'"{sys.executable}" "{script_path}"'

    return write_script
