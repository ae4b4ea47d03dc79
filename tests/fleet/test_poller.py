"""Polling many agents: `doctor --all`, duplicate profiles, and the limits that apply to each server."""

import asyncio
import json
import os
from contextlib import aclosing
from pathlib import Path

from raft_console.fleet.server_pools import ServerLimits
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.sandbox.server import Sandbox
from raft_console.system import files
from raft_console.system.http_server import serve_app
from tests.support import fleet_config
from tests.support.polling import wait_until

TOKEN_PREFIX = "sk_agent_" + "a1" * 32


def list_verdicts(poller):
    return [summary.verdict for summary in poller.summaries.values()]


async def poll_verdicts(paths, **poller_options):
    """Poll every configured agent once, and return the verdicts by profile name."""
    async with aclosing(fleet_config.create_fleet_poller(paths, **poller_options)) as poller:
        await poller.poll_all_agents()
    return {profile: summary.verdict for profile, summary in poller.summaries.items()}


async def test_doctor_all_sorts_by_severity_and_exits_with_the_worst_code(fleet_sandbox, paths, run_cli):
    fleet_sandbox.post_message("dm:@scout-3", "mei", "are you there?", at=fleet_sandbox.clock.now() - 400)
    fleet_config.add_agents(paths, {"lost": {"server": fleet_sandbox.url, "token_env": "LOST_TOKEN"}})
    result = await run_cli("doctor", "--all", "--json")
    rows = [(row["profile"], row["verdict"], row["unread"]) for row in result.json["agents"]]
    assert rows == [
        ("scout-3", "unread_piling_up", 1),
        ("lost", "credential_missing", None),
        ("scout", "healthy", 0),
        ("scout-2", "healthy", 0),
    ]
    assert result.exit_code == 1
    assert result.json["agents"][1]["evidence"] == "LOST_TOKEN is not set."
    assert sum(request.exchange.path == "/server" for request in fleet_sandbox.api.log) == 1

    fleet_sandbox.revoke_key(fleet_sandbox.key)
    result = await run_cli("doctor", "--all", "--only", "scout", "--only", "*-2")
    assert result.exit_code == 3
    assert result.stdout.splitlines()[-1] == "2 agents: 1 broken, 1 ok."
    assert (await run_cli("doctor", "--profile", "scout-2")).exit_code == 0


async def test_an_agent_with_several_profiles_is_listed_once(fleet_sandbox, paths):
    fleet_config.configure_agents(paths, fleet_sandbox.url, {"again": fleet_sandbox.key.token.reveal()})
    agent = fleet_sandbox.mailboxes[1].agent
    credential = {"apiKey": agent.key.token.reveal(), "agentId": agent.id, "serverUrl": fleet_sandbox.url}
    for profile in ("cli", "cli-tap"):
        profile_directory = Path(os.environ["HOME"], ".raft", "profiles", profile)
        files.write_private_file(profile_directory / "credential.json", json.dumps(credential).encode())
    assert list(await poll_verdicts(paths)) == ["cli", "scout", "scout-3"]


async def test_a_hanging_server_delays_no_other_and_is_not_called_for_each_agent(fleet_sandbox, paths):
    requested_paths = []
    test_finished = asyncio.Event()

    async def hang_request(scope, receive, send):
        requested_paths.append(scope["path"])
        await test_finished.wait()

    async with serve_app(hang_request) as url:
        tokens = {f"far-{index}": f"{TOKEN_PREFIX}{index}" for index in range(70)}
        fleet_config.configure_agents(paths, url, tokens)
        async with aclosing(fleet_config.create_fleet_poller(paths)) as poller:
            poll_task = asyncio.create_task(poller.poll_all_agents())
            await wait_until(lambda: list_verdicts(poller).count("healthy") == 3)
            assert poller.summaries["far-0"].diagnosis is None
            poll_task.cancel()
            await asyncio.wait([poll_task])
        await wait_until(lambda: requested_paths)
        requested_paths.clear()
        verdicts = await poll_verdicts(paths, server_limits=ServerLimits(reply_timeout_seconds=0.3))
        test_finished.set()
    assert {verdicts[profile] for profile in tokens} == {"server_unreachable"}
    assert len(requested_paths) < 2 * len(tokens)


async def test_a_429_pauses_only_its_own_server(fleet_sandbox, paths):
    async with Sandbox(agents=2).serve() as busy_sandbox:
        fleet_config.configure_agents(paths, busy_sandbox.url, fleet_config.get_tokens(busy_sandbox, "busy-"))
        async with aclosing(fleet_config.create_fleet_poller(paths, clock=busy_sandbox.clock)) as poller:
            busy_sandbox.inject_fault(Fault(FaultName.RATE_LIMIT, seconds=120))
            await poller.poll_agent("busy-scout")
            request_count = len(busy_sandbox.api.log)
            await poller.poll_all_agents()
            assert len(busy_sandbox.api.log) == request_count
            assert list_verdicts(poller) == ["healthy"] * 3 + ["unknown"] * 2
            busy_sandbox.clock.shift(121)
            await poller.poll_agent("busy-scout-2")
            assert poller.summaries["busy-scout-2"].verdict == "healthy"


async def test_agents_on_one_server_share_one_connection_limit(paths):
    sandbox = Sandbox(agents=5)
    in_flight_count = 0
    max_in_flight_count = 0
    client_ports = set()

    async def handle_slowly(scope, receive, send):
        nonlocal in_flight_count, max_in_flight_count
        _, client_port = scope["client"]
        client_ports.add(client_port)
        in_flight_count += 1
        max_in_flight_count = max(max_in_flight_count, in_flight_count)
        await asyncio.sleep(0.005)
        in_flight_count -= 1
        await sandbox.handle_asgi(scope, receive, send)

    sandbox.post_message("dm:@scout-3", "mei", "are you there?")
    sandbox.clock.shift(400)
    async with serve_app(handle_slowly) as url:
        fleet_config.configure_agents(paths, url, fleet_config.get_tokens(sandbox))
        verdicts = await poll_verdicts(paths, server_limits=ServerLimits(max_connections=3))
    assert list(verdicts.values()) == ["healthy", "healthy", "unread_piling_up", "healthy", "healthy"]
    assert max_in_flight_count <= 3
    assert len(client_ports) <= 3
