"""`monitor`: polls every agent with no UI, delivers alerts, and optionally serves Prometheus metrics."""

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, aclosing, suppress

import click

from raft_console.alerts import destinations, state_file
from raft_console.alerts.monitor import Monitor
from raft_console.alerts.outbox import AlertOutbox
from raft_console.alerts.rules import Alert, AlertRules
from raft_console.cli import fleet_selection, options, runner
from raft_console.errors import ConsoleError, RefusedError
from raft_console.protocol import timestamps
from raft_console.system.paths import AppPaths
from raft_console.text import format_count
lazy from raft_console.alerts import metrics
lazy from raft_console.cli import terminal

_NOTIFY_VARIABLE = "RAFT_CONSOLE_NOTIFY"


@click.command()
@click.option(
    "--every",
    "interval_seconds",
    type=options.NumberRange(0.1, 86_400),
    default=fleet_selection.DEFAULT_POLL_INTERVAL_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="How often to look at each agent.",
)
@options.only_option
@click.option(
    "--exec", "alert_command", metavar="COMMAND", help="Run this with each alert, as JSON, on its stdin."
)
@click.option(
    "--notify",
    "notify_urls",
    multiple=True,
    envvar=_NOTIFY_VARIABLE,
    metavar="URL",
    help=f"Send each alert to this Apprise URL. Put any that holds a secret in {_NOTIFY_VARIABLE} instead.",
)
@click.option("--metrics-port", type=options.PORT, help="Serve Prometheus metrics here. 0 is any free port.")
@click.option("--warnings", "include_warnings", is_flag=True, help="Alert on warnings too.")
@click.option(
    "--remind",
    "remind_seconds",
    type=click.IntRange(1),
    metavar="SECONDS",
    help="Repeat a firing alert this often.",
)
@options.answer_within_option
@click.option("--test", "is_test", is_flag=True, help="Send a sample alert to each destination, and exit.")
@options.json_option
def monitor(
    interval_seconds: float,
    name_patterns: tuple[str, ...],
    alert_command: str | None,
    notify_urls: tuple[str, ...],
    metrics_port: int | None,
    include_warnings: bool,
    remind_seconds: int | None,
    answer_within_seconds: int | None,
    is_test: bool,
    as_json: bool,
) -> None:
    """Watch every configured agent, and send an alert when one breaks. It takes no mail from them.

    An alert fires when three looks in a row find the agent broken, and resolves after two good ones.
    """
    senders_by_name = destinations.build_destinations(alert_command, notify_urls, os.environ)

    async def run_monitor() -> None:
        settings = runner.load_settings_with_overrides(answer_within_seconds=answer_within_seconds)
        poller = fleet_selection.create_fleet_poller(
            name_patterns, settings, interval_seconds=interval_seconds, prefers_tap=True
        )
        state_path = AppPaths.for_user().get_monitor_state_file(name_patterns)
        async with AsyncExitStack() as stack:
            saved_state = stack.enter_context(state_file.open_state_file(state_path, _print_warning))
            await stack.enter_async_context(aclosing(poller))
            rules = AlertRules(
                saved_state.incidents, include_warnings=include_warnings, remind_seconds=remind_seconds or 0
            )
            metrics_url = None
            if metrics_port is not None:
                metrics_server = metrics.serve_metrics(poller.summaries, rules.is_firing, metrics_port)
                metrics_url = await stack.enter_async_context(metrics_server)
            _print_ready_line(len(poller.summaries), interval_seconds, metrics_url, as_json)
            outbox = AlertOutbox(senders_by_name, saved_state, poller.clock, _print_warning)
            await Monitor(
                poller, rules, saved_state, outbox, lambda alert: _print_alert(alert, as_json)
            ).run()

    if is_test:
        if not senders_by_name:
            raise RefusedError("There is nowhere to send a test.", "Pass --exec or --notify.")
        test_alert = _build_test_alert()
        _print_alert(test_alert, as_json)
        runner.run_command(_send_test_alert(test_alert, senders_by_name))
    else:
        runner.run_command(run_monitor(), until_stopped=True)


def _print_ready_line(
    agent_count: int, interval_seconds: float, metrics_url: str | None, as_json: bool
) -> None:
    line = f"Looking at {format_count(agent_count, 'agent')} every {interval_seconds:g} s."
    if metrics_url:
        line += f" Metrics: {metrics_url}"
    terminal.print_result(as_json, {"metricsUrl": metrics_url}, [line])


def _print_alert(alert: Alert, as_json: bool) -> None:
    title, body = destinations.format_alert(alert)
    line = f"{time.strftime('%F %X')}  {alert.event:<8}  {title}. {body}"
    # A closed stdout must not stop the delivery of alerts.
    with suppress(OSError):
        terminal.print_result(as_json, alert, [line])


def _print_warning(text: str) -> None:
    with suppress(OSError):
        terminal.print_stderr(text)


def _build_test_alert() -> Alert:
    return Alert(
        event="firing",
        profile="example",
        verdict="not_answering",
        severity="broken",
        since=timestamps.format_timestamp(time.time()),
        fix="This is a test of raft-console monitor. Nothing is wrong.",
        server="",
        test=True,
    )


async def _send_test_alert(alert: Alert, senders_by_name: Mapping[str, destinations.SendAlert]) -> int:
    """Send `alert` to every destination once, with no retry. Return 1 if any delivery failed."""

    async def try_delivery(name: str, send_alert: destinations.SendAlert) -> bool:
        try:
            await send_alert(alert)
        except ConsoleError as error:
            terminal.print_stderr(f"{name} did not get it. {error}")
            return False
        terminal.print_stderr(f"{name} got it.")
        return True

    deliveries = [try_delivery(name, send_alert) for name, send_alert in senders_by_name.items()]
    return 0 if all(await asyncio.gather(*deliveries)) else 1
