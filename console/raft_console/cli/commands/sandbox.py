"""`sandbox`: serves an empty sandbox, and prints its URL and tokens.

The tokens bypass `terminal`, which would mask them. They grant access only to this process, and printing
them is the purpose of the command.
"""

import asyncio
import json

import click

from raft_console.cli import options, runner, streams
from raft_console.protocol.rules import PRESETS
from raft_console.sandbox.requests import LoggedRequest
from raft_console.sandbox.server import Sandbox
lazy from raft_console.cli import terminal

_POST_MESSAGE_EXAMPLE = """\
  curl -s -H "Authorization: Bearer $SANDBOX_CONTROL_TOKEN" "$RAFT_SERVER_URL/sandbox/messages" \\
    -d '{"target": "#ops", "sender": "mei", "content": "@scout are you there?"}'"""


@click.command()
@options.port_option
@options.rules_option
@click.option("--verbose", "-v", is_flag=True, help="Log every request on stderr.")
@click.option(
    "--latency",
    "latency_milliseconds",
    type=click.IntRange(0, 60_000),
    default=0,
    metavar="MS",
    help="Make each Agent API request take this many milliseconds longer.",
)
@click.option(
    "--agents",
    "agent_count",
    type=click.IntRange(1, 10_000),
    default=1,
    metavar="N",
    help="How many agents it has. The first is scout, and the next scout-2.",
)
@options.json_option
def sandbox(
    port: int, rules_preset: str, agent_count: int, latency_milliseconds: int, verbose: bool, as_json: bool
) -> None:
    """Run an empty stand-in for Raft on this machine, to test any client against."""

    def log_request(request: LoggedRequest) -> None:
        if verbose:
            terminal.print_stderr(request.format_line())
        if request.warning:
            terminal.print_stderr(request.warning)

    async def serve_sandbox() -> None:
        server = Sandbox(rules=PRESETS[rules_preset], agents=agent_count, latency=latency_milliseconds / 1000)
        async with server.serve(port):
            server.api.on_request.append(log_request)
            if as_json:
                _print_ready_json(server)
            else:
                _print_shell_setup(server, rules_preset)
            await asyncio.Event().wait()

    runner.run_command(serve_sandbox(), until_stopped=True, stop_on_stdout_error=True)


def _print_ready_json(server: Sandbox) -> None:
    agents = [mailbox.agent for mailbox in server.mailboxes]
    connection_details = {
        "url": server.url,
        "credential": server.key.token.reveal(),
        "controlToken": server.control_token.reveal(),
        "agentId": server.agent.id,
        "agents": [
            {"name": agent.name, "agentId": agent.id, "credential": agent.key.token.reveal()}
            for agent in agents
        ],
    }
    streams.write_stdout(json.dumps(connection_details) + "\n")


def _print_shell_setup(server: Sandbox, rules_preset: str) -> None:
    shell_lines = [
        f"export RAFT_SERVER_URL={server.url}",
        f"export RAFT_AGENT_CREDENTIAL={server.key.token.reveal()}",
        f"export SANDBOX_CONTROL_TOKEN={server.control_token.reveal()}",
        "unset RAFT_PROFILE SLOCK_PROFILE",
    ]
    _, *other_agents = (mailbox.agent for mailbox in server.mailboxes)
    for agent in other_agents:
        variable_prefix = agent.name.upper().replace("-", "_")
        shell_lines.append(f"export {variable_prefix}_TOKEN={agent.key.token.reveal()}")
    streams.write_stdout("\n".join(shell_lines) + "\n")
    terminal.print_stderr(f"The sandbox is up ({rules_preset} rules). Paste those lines into another shell.")
    terminal.print_stderr(f"To write to its agent, @scout, from there:\n{_POST_MESSAGE_EXAMPLE}")
