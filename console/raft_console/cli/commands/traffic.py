"""`traffic`: prints the calls that the tap recorded for the agent."""

import asyncio
from collections import deque
from itertools import chain

import click

from raft_console.cli import options, runner
from raft_console.cli.call_formatter import CallFormatter
from raft_console.session import Session
lazy from raft_console.cli import terminal

_FOLLOW_INTERVAL_SECONDS = 0.2


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Keep printing calls as they are recorded.")
@click.option(
    "--last",
    "max_call_count",
    type=click.IntRange(0),
    metavar="N",
    help="Of the calls already recorded, print only the last N.",
)
@options.json_option
@runner.pass_session(confirm_identity=False)
async def traffic(session: Session, follow: bool, max_call_count: int | None, as_json: bool) -> None:
    """Show the agent's calls that the tap recorded, each in plain words. Makes no call to Raft."""
    formatter = CallFormatter(as_json)
    records = session.watcher.tap.records
    agent_id = session.state.agent_id

    exchanges = records.read_new_exchanges(agent_id)
    # Every exchange is formatted, because the description of a call depends on the calls before it.
    formatted_calls = (formatter.format_exchange(exchange) for exchange in exchanges)
    last_calls = deque((lines for lines in formatted_calls if lines), maxlen=max_call_count)
    terminal.print_lines(*chain.from_iterable(last_calls), *formatter.flush_repeats())
    if not exchanges:
        terminal.print_stderr(
            "No calls are recorded for this agent. Run it with: raft-console tap -- COMMAND"
        )

    while follow:
        await asyncio.sleep(_FOLLOW_INTERVAL_SECONDS)
        exchanges = records.read_new_exchanges(agent_id)
        terminal.print_lines(*chain.from_iterable(map(formatter.format_exchange, exchanges)))
