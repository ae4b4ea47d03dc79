"""A bug in the sandbox is logged, and the sandbox keeps running."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE

import httpx
import pytest

from tests.sandbox.driver import API_PREFIX, with_sockets

STDERR_TIMEOUT_SECONDS = 20
BROKEN_COMMAND = """
from raft_console.cli.commands.sandbox import sandbox
from raft_console.sandbox.agent import SandboxAgent

def record_seen(self, key, now):
    raise RuntimeError(f"a bug near {key.token.reveal()} \x1b[2J")

SandboxAgent.record_seen = record_seen
sandbox(["--json", "--latency", "1"])
"""


def raise_error(*_):
    raise RuntimeError("a bug")


def get_logged_errors(caplog):
    return [str(record.exc_info[1]) for record in caplog.records if record.name.startswith("raft_console.")]


@with_sockets
async def test_a_route_that_fails_responds_with_500(raft, caplog, monkeypatch):
    monkeypatch.setattr(raft.sandbox.agent, "record_seen", raise_error)
    monkeypatch.setattr(raft.sandbox.agent, "get_dot", raise_error)
    assert (await raft.call_api("GET", "/events")).status_code == 500
    assert (await raft.request_control("GET", "/presence")).status_code == 500
    assert [entry["status"] for entry in await raft.get_request_log()] == [500]
    assert get_logged_errors(caplog) == ["a bug"] * 2


@with_sockets
async def test_timers_keep_firing_after_a_timer_or_a_background_task_fails(raft, caplog):
    async def fail_in_background():
        raise_error()

    fired = []
    scheduler = raft.sandbox.scheduler
    scheduler.start_task(fail_in_background())
    scheduler.call_later(1, raise_error)
    scheduler.call_later(2, lambda: fired.append(True))
    await raft.advance_clock(2)
    assert fired == [True]
    assert get_logged_errors(caplog) == ["a bug"] * 2


@with_sockets
async def test_a_stream_that_fails_once_it_is_open_is_logged(raft, caplog, monkeypatch):
    monkeypatch.setattr(raft.sandbox.mailbox, "select_batch", raise_error)
    with pytest.raises(httpx.TransportError):
        await raft.call_api("GET", "/wake-hints/stream")
    assert get_logged_errors(caplog) == ["a bug"]


async def test_the_command_prints_the_traceback_with_secrets_masked():
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BROKEN_COMMAND, stdout=PIPE, stderr=PIPE
    )
    try:
        ready_line = json.loads(await process.stdout.readline())
        async with httpx.AsyncClient(trust_env=False) as http:
            response = await http.get(
                ready_line["url"] + API_PREFIX,
                headers={"authorization": f"Bearer {ready_line['credential']}"},
            )
        # The command writes stderr from another thread, possibly after the response.
        async with asyncio.timeout(STDERR_TIMEOUT_SECONDS):
            stderr_start = await process.stderr.readuntil(b"RuntimeError: a bug near")
            stderr_start += await process.stderr.readline()
    finally:
        process.kill()
        _, stderr_rest = await process.communicate()
    stderr = (stderr_start + stderr_rest).decode()
    assert response.status_code == 500
    assert "RuntimeError: a bug near" in stderr
    assert ready_line["credential"] not in stderr
    assert "\x1b" not in stderr
