"""`trace`: prints each step that one message went through, from posted to answered."""

import time

import click

from raft_console.cli import options, runner
from raft_console.session import Session
from raft_console.watch.trace import Trace
from raft_console.watch.trace_steps import TraceStep
lazy from raft_console.cli import terminal

_HAPPENED_LABELS = frozendict({True: "yes", False: "no", None: "unknown"})


@click.command()
@click.argument("message_id")
@click.option("--target", default="", help="The message's conversation, if the console cannot find it.")
@options.local_option
@options.json_option
@runner.pass_session()
async def trace(session: Session, message_id: str, target: str, as_json: bool) -> None:
    """Follow one message from posted to answered. Marks nothing read."""
    await session.watcher.bridges.read_files()
    await session.watcher.tap.read_records()
    message_trace = await session.watcher.tracer.trace_message(message_id, target)
    terminal.print_result(as_json, message_trace, _format_trace(message_trace))


def _format_trace(message_trace: Trace) -> list[str]:
    latency_rows = [
        ("time to read", message_trace.time_to_read.summary),
        ("time to answer", message_trace.time_to_answer.summary),
    ]
    return [
        f"{message_trace.message_id} {message_trace.target}",
        *terminal.format_table([_build_step_row(step) for step in message_trace.hops]),
        "",
        *terminal.format_table(latency_rows),
    ]


def _build_step_row(step: TraceStep) -> list[str]:
    local_time = time.strftime("%X", time.localtime(step.at)) if step.at else ""
    return [step.name, _HAPPENED_LABELS[step.happened], local_time, step.interval_label, step.note]
