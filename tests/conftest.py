"""The fixtures that every test directory shares."""

import asyncio
import json
import os
import ssl
from contextlib import AsyncExitStack, aclosing, suppress
from typing import NamedTuple
from unittest import mock

import hypothesis
import pytest
import trustme

from raft_console.credentials.credential import Credential
from raft_console.protocol import targets
from raft_console.sandbox.server import Sandbox
from raft_console.secret import Secret
from raft_console.session import Session
from raft_console.settings import Settings
from raft_console.system.paths import AppPaths
from tests.support import isolation, stub_server

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path):
    with mock.patch.dict(os.environ, isolation.build_environment(tmp_path), clear=True):
        yield


@pytest.fixture
def paths(isolated_environment):
    return AppPaths.for_user()


@pytest.fixture
async def sandbox():
    """A sandbox on loopback, which the environment's credential names."""
    async with Sandbox().serve() as running:
        os.environ.update(RAFT_SERVER_URL=running.url, RAFT_AGENT_CREDENTIAL=running.key.token.reveal())
        yield running


@pytest.fixture
def post_message(sandbox):
    def post_to_target(target="#ops", content="hello", sender="mei", **options):
        return sandbox.post_message(targets.parse_target(target), sender, content, **options)

    return post_to_target


@pytest.fixture
async def open_session(sandbox, paths):
    """Opens identified sessions in Watch, on the sandbox's clock."""
    async with AsyncExitStack() as stack:

        async def open_identified_session(home=paths, **credential_fields):
            credential = Credential(sandbox.key.token, sandbox.url, "a test", **credential_fields)
            session = Session(credential, home, Settings(), clock=sandbox.clock)
            await stack.enter_async_context(aclosing(session))
            await session.watcher.confirm_identity()
            return session

        yield open_identified_session


class CommandResult(NamedTuple):
    """The exit code and the output of one command."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]


@pytest.fixture
def run_cli(isolated_environment):
    """Runs the installed command in a process of its own, with no terminal."""

    async def run_command(*arguments, stdin=b"", own_shell=False, **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            isolation.COMMAND,
            *map(str, arguments),
            env=os.environ | environment,
            start_new_session=own_shell,
            **pipes,
        )
        try:
            stdout, stderr = await process.communicate(stdin)
        finally:
            if process.returncode is None:
                process.kill()
        assert b"Traceback" not in stderr, stderr.decode()
        return CommandResult(process.returncode, stdout.decode(), stderr.decode())

    return run_command


@pytest.fixture
async def stub():
    """A stub server on loopback, which the environment's credential names."""
    async with stub_server.serve_stub() as running:
        os.environ.update(RAFT_SERVER_URL=running.url, RAFT_AGENT_CREDENTIAL=stub_server.TOKEN)
        yield running


@pytest.fixture
async def stub_session(stub, paths):
    credential = Credential(Secret(stub_server.TOKEN), stub.url, "a test")
    async with aclosing(Session(credential, paths, Settings())) as session:
        await session.watcher.confirm_identity()
        yield session


@pytest.fixture
async def start_watching(open_session):
    """Keeps sessions current, as the dashboard does, until the test ends."""
    tasks = []
    yield lambda session: tasks.append(asyncio.create_task(session.run()))
    for task in tasks:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@pytest.fixture
def authority(tmp_path):
    """A server's TLS context, and the file that makes a client trust it."""
    issuer = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    issuer.issue_cert("localhost", "raft.invalid").configure_cert(context)
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, str(tmp_path / "ca.pem")
