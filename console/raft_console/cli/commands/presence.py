"""`presence simulate`: predicts an agent's online status from a script of steps, offline."""

from pathlib import Path

import click
from msgspec.structs import asdict

from raft_console.cli import options
from raft_console.errors import RefusedError
from raft_console.protocol import event_files
from raft_console.protocol.rules import PRESETS
from raft_console.protocol.simulator import DotChange, Simulator
from raft_console.system import files
lazy from raft_console.cli import terminal


@click.group()
def presence() -> None:
    """Predict the online status that teammates would see."""


@presence.command(short_help="Print how its online status would change over a file of steps.")
@click.argument("file", type=options.FILE_OR_DASH)
@options.rules_option
@options.json_option
def simulate(file: Path, rules_preset: str, as_json: bool) -> None:
    """Print how the agent's online status would change over the steps in FILE (- is stdin). Offline.

    \b
    FILE is JSON Lines or an array. "at" is seconds from the start:
      {"at": 0, "do": "report", "status": "working", "detail": "Indexing"}
      {"at": 59, "do": "call"}
    "do" is call, open, close (the stream), report, hook or wait. A report or hook also takes
    occurredAt (seconds), eventId, hookEventName and toolName.
    """
    try:
        steps = event_files.parse_simulator_script(files.read_text(file))
    except ValueError as error:
        raise RefusedError(f"{file}: {error}", "Run presence simulate --help for the format.") from None
    simulator = Simulator(PRESETS[rules_preset])
    for step in steps:
        simulator.run_step(step)
    simulator.run_until_idle()
    for change in simulator.changes:
        _print_change(change, as_json)


def _print_change(change: DotChange, as_json: bool) -> None:
    elapsed_time = f"{change.at:>9g}s"
    if change.changed:
        dot = change.dot
        line = f"{elapsed_time}  {dot.state:<8}  “{dot.label}”  ({change.reason})"
        terminal.print_result(as_json, {"at": change.at, **asdict(dot), "why": change.reason}, [line])
    elif change.was_rejected:
        terminal.print_stderr(f"{elapsed_time}  no change  ({change.reason})")
