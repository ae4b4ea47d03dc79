"""A command whose output is not being read keeps working, stops on a signal, and reports any loss."""

import asyncio
import json
import os

import httpx
import pytest

from tests.support import fleet_config, stub_server
from tests.support.inbox_steps import ACK, PULL
from tests.support.isolation import COMMAND
from tests.support.piped_command import start_command
from tests.support.polling import wait_until
from tests.support.receivers import SECRET, sign_body

NOTICE = json.dumps(
    {
        "schema": "raft-agent-inbox-notice.v1",
        "noticeId": "n",
        "recipientAgentId": "a",
        "occurredAt": "t",
        "targets": [],
    }
).encode()


@pytest.fixture
def listener(isolated_environment):
    os.environ["RAFT_WEBHOOK_SECRET"] = SECRET
    with start_command("webhook", "listen", "--json") as command:
        yield command


@pytest.fixture
def request_log(sandbox):
    requests = []
    sandbox.api.on_request.append(requests.append)
    return requests


async def send_notices(url, notice_count):
    async with httpx.AsyncClient(headers={"x-raft-signature-256": sign_body(NOTICE)}) as http:
        for index in range(notice_count):
            response = await http.post(url, content=NOTICE, headers={"x-raft-trace-id": str(index)})
            assert response.status_code == 200


async def test_listen_answers_while_stdout_is_full_and_prints_every_notice_later(listener):
    ready = await listener.read_ready_line()
    listener.stdout.fill_pipe()
    await send_notices(ready["url"], 30)

    lines = await listener.stdout.wait_for_lines(31)
    assert [int(json.loads(line)["traceId"]) for line in lines[1:]] == list(range(30))
    assert await listener.terminate() == 0
    assert listener.stderr.read_lines() == []


async def test_listen_stops_on_sigterm_and_counts_the_lines_that_it_could_not_print(listener):
    ready = await listener.read_ready_line()
    listener.stdout.fill_pipe()
    await send_notices(ready["url"], 7)

    assert await listener.terminate() == 0
    assert "7 lines could not be printed" in listener.stderr.read_lines()[-1]


async def test_listen_exits_when_its_reader_closes_the_pipe(listener):
    ready = await listener.read_ready_line()
    listener.stdout.close_reader()
    await send_notices(ready["url"], 1)

    assert await listener.wait_for_exit() == 0
    assert listener.stderr.read_lines() == []


async def test_the_sandbox_serves_while_its_request_log_is_blocked():
    with start_command("sandbox", "--json", "--verbose", full_pipes=["stderr"]) as command:
        ready = await command.read_ready_line()
        async with httpx.AsyncClient(headers={"authorization": f"Bearer {ready['credential']}"}) as http:
            for _ in range(3):
                response = await http.get(f"{ready['url']}/internal/agent-api/wake-hints")
                assert response.status_code == 200
        assert await command.terminate() == 0


async def test_the_sample_agent_answers_while_its_output_and_debug_log_are_blocked(post_message):
    conversation = post_message("dm:@mei", "help").channel
    with start_command("agent", "run", "--debug", full_pipes=["stdout", "stderr"]) as command:
        await wait_until(lambda: len(conversation.posts) > 1)
        assert await command.terminate() == 0


async def test_the_monitor_keeps_polling_while_stdout_is_full(sandbox, paths, request_log):
    fleet_config.configure_agents(paths, sandbox.url, fleet_config.get_tokens(sandbox))
    with start_command("monitor", "--every", "0.1", full_pipes=["stdout"]) as command:
        await wait_until(lambda: len(request_log) > 20)
        assert await command.terminate() == 0


def stub_hint_stream(stub, hint_count, padding_length=50_000):
    events = []
    for seq in range(1, hint_count + 1):
        hint = {"event_id": f"e{seq}", "seq": seq, "target": "#ops", "padding": "x" * padding_length}
        events.append(f"event: wake-hint\ndata: {json.dumps(hint)}\n\n".encode())
    stub.routes["/wake-hints/stream"] = [[stub_server.SSE, b"".join(events), stub_server.HANG]]


async def test_following_hints_loses_nothing_to_a_slow_reader(stub):
    hint_count = 400  # 20 MB, which is more than the output queue holds.
    stub_hint_stream(stub, hint_count)
    with start_command("hints", "--follow", "--json") as command:
        lines = await command.stdout.wait_for_lines(hint_count)
        assert [json.loads(line)["seq"] for line in lines] == list(range(1, hint_count + 1))
        assert await command.terminate() == 0


async def test_following_hints_stops_on_sigterm_while_stdout_is_full(stub):
    stub_hint_stream(stub, 1, padding_length=200_000)
    with start_command("hints", "--follow", "--json") as command:
        await wait_until(lambda: command.stdout.has_data)
        assert await command.terminate() == 0
        assert "could not be printed" in command.stderr.read_lines()[-1]


async def test_following_hints_exits_without_a_traceback_when_its_reader_closes_the_pipe(
    sandbox, post_message
):
    read_descriptor, write_descriptor = os.pipe()
    process = await asyncio.create_subprocess_exec(
        COMMAND, "hints", "--follow", "--json", stdout=write_descriptor, stderr=asyncio.subprocess.PIPE
    )
    os.close(write_descriptor)
    await wait_until(lambda: sandbox.streams.connections)
    message = post_message()
    first_line = await asyncio.to_thread(os.read, read_descriptor, 4096)
    assert json.loads(first_line)["message_id"] == message.id
    os.close(read_descriptor)
    post_message()
    _, stderr = await process.communicate()
    assert b"Traceback" not in stderr


async def test_following_traffic_stops_on_sigterm_while_stdout_is_full(sandbox):
    with start_command("tap", "--json") as tap:
        ready = await tap.read_ready_line()
        headers = {"authorization": f"Bearer {sandbox.key.token.reveal()}"}
        async with httpx.AsyncClient(headers=headers) as http:
            for _ in range(300):
                await http.get(f"{ready['url']}/internal/agent-api/wake-hints")
        await tap.stdout.wait_for_lines(301)

    with start_command("traffic", "--follow", "--json") as command:
        await wait_until(lambda: command.stdout.has_data)
        assert await command.terminate() == 0
        assert "could not be printed" in command.stderr.read_lines()[-1]


async def test_mail_that_was_not_written_to_stdout_cannot_be_acknowledged(post_message, run_cli):
    for _ in range(8):
        post_message("dm:@mei", "x\n" * 15_000)
    with start_command(*PULL) as command:
        await wait_until(lambda: command.stdout.has_data)
        assert await command.terminate() == 130

    result = await run_cli(*ACK)
    assert result.exit_code == 2
    assert "has not been shown any mail" in result.stderr
