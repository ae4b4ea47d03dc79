"""`doctor`: diagnoses one agent, or all of them, and exits with a code that reflects the verdict."""

from collections.abc import Sequence
from contextlib import aclosing

import click

from raft_console.cli import fleet_selection, options, runner
from raft_console.cli.fleet_report import print_fleet_report
from raft_console.diagnosis.presence import is_kept_online_by_console
from raft_console.diagnosis.summary import sort_by_severity
from raft_console.settings import Settings
from raft_console.state.snapshots import Diagnosis
lazy from raft_console.cli import terminal

# Every other verdict exits with 1.
_EXIT_CODES_BY_VERDICT = frozendict(healthy=0, credential_rejected=3, server_unreachable=4)


@click.command()
@click.option(
    "--old-after",
    "old_unread_seconds",
    type=click.IntRange(1),
    metavar="SECONDS",
    help="Mail that is unread for this long is a fault. [default: 300]",
)
@options.answer_within_option
@click.option(
    "--fail-on",
    type=click.Choice(["warning", "broken"]),
    default="warning",
    show_default=True,
    help="The lowest severity that gives a non-zero exit code.",
)
@click.option("--all", "all_agents", is_flag=True, help="Check every agent, and exit as for the worst.")
@options.only_option
@options.local_option
@options.json_option
@options.add_credential_options
def doctor(
    old_unread_seconds: int | None,
    answer_within_seconds: int | None,
    fail_on: str,
    all_agents: bool,
    name_patterns: tuple[str, ...],
    local: bool,
    as_json: bool,
) -> None:
    """Say why the agent is not answering. Marks nothing read, and exits 0 only if it is healthy."""
    if name_patterns and not all_agents:
        raise click.UsageError("--only goes with --all. For one agent, use --profile.")
    settings = runner.load_settings_with_overrides(
        old_unread_seconds=old_unread_seconds, answer_within_seconds=answer_within_seconds
    )
    if all_agents:
        runner.run_command(_diagnose_fleet(name_patterns, settings, fail_on, local=local, as_json=as_json))
    else:
        runner.run_command(_diagnose_agent(settings, fail_on, local=local, as_json=as_json))


async def _diagnose_agent(settings: Settings, fail_on: str, *, local: bool, as_json: bool) -> int:
    async with runner.start_session(local=local, confirm_identity=False) as session:
        session.store.update(
            old_unread_seconds=settings.old_unread_seconds,
            answer_within_seconds=settings.answer_within_seconds,
        )
        diagnosis = await session.watcher.refresh_and_diagnose()
        _print_diagnosis(diagnosis, as_json)
        if is_kept_online_by_console(session.state, session.clock.now()):
            terminal.print_stderr(
                "These calls make the agent show as Online for two minutes, even if it is down."
            )
            terminal.print_stderr("With --local, doctor makes no calls.")
        return _get_exit_code(diagnosis.verdict, diagnosis.severity, fail_on)


async def _diagnose_fleet(
    name_patterns: Sequence[str], settings: Settings, fail_on: str, *, local: bool, as_json: bool
) -> int:
    """Poll each agent once. Return the first non-zero exit code, in order of severity."""
    async with aclosing(fleet_selection.create_fleet_poller(name_patterns, settings, local=local)) as poller:
        await poller.poll_all_agents()
    summaries = sort_by_severity(poller.summaries.values())
    print_fleet_report(summaries, as_json)
    if not local and any(summary.unread is not None for summary in summaries):
        terminal.print_stderr(
            "Raft now shows them as Online for two minutes, even if dead. --local avoids that."
        )
    for summary in summaries:
        if exit_code := _get_exit_code(summary.verdict, summary.severity, fail_on):
            return exit_code
    return 0


def _print_diagnosis(diagnosis: Diagnosis, as_json: bool) -> None:
    lines = terminal.wrap_line(f"{diagnosis.verdict}: {diagnosis.evidence}")
    if diagnosis.fix:
        lines += terminal.wrap_line(f"Fix: {diagnosis.fix}")
    lines.append("")
    lines += terminal.format_table([(check.name, check.state, check.evidence) for check in diagnosis.checks])
    json_value = {
        "verdict": diagnosis.verdict,
        "severity": diagnosis.severity,
        "evidence": diagnosis.evidence,
        "fix": diagnosis.fix,
        "checks": diagnosis.checks,
    }
    terminal.print_result(as_json, json_value, lines)


def _get_exit_code(verdict: str, severity: str, fail_on: str) -> int:
    if severity == "warning" and fail_on == "broken":
        return 0
    return _EXIT_CODES_BY_VERDICT.get(verdict, 1)
