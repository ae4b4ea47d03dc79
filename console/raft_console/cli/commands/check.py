"""`check`: runs an agent through fault scenarios in a sandbox, and reports the results."""

from pathlib import Path

import click

from raft_console.check import catalog, check_runner, junit
from raft_console.check.report import CheckReport
from raft_console.check.scenarios import Scenario
from raft_console.check.webhook_registration import WebhookRegistration
from raft_console.cli import options, runner
lazy from raft_console.cli import terminal


def _complete_scenario_name(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    return [scenario.name for scenario in catalog.BUILT_IN_SCENARIOS if scenario.name.startswith(prefix)]


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--timeout",
    "timeout_seconds",
    type=options.NumberRange(1, 3600),
    default=15,
    show_default=True,
    metavar="SECONDS",
    help="How long the agent may take to start, or to read, acknowledge or answer the next message.",
)
@click.option(
    "--only",
    "selected_names",
    multiple=True,
    metavar="SCENARIO",
    shell_complete=_complete_scenario_name,
    help="Run only plain-mail and this scenario. --list shows the names. May be repeated.",
)
@click.option(
    "--skip",
    "skipped_names",
    multiple=True,
    metavar="SCENARIO",
    shell_complete=_complete_scenario_name,
    help="Leave this scenario out. May be repeated.",
)
@click.option(
    "--scenario",
    "scenario_files",
    multiple=True,
    type=options.FILE_OR_DASH,
    metavar="FILE",
    help="Also run the conversation in this TOML file. May be repeated.",
)
@click.option("--list", "list_only", is_flag=True, help="List the scenarios that would run, and run none.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--webhook",
    "webhook_url",
    metavar="URL",
    help="Send webhook notices to the agent at this local URL, signed with its RAFT_WEBHOOK_SECRET.",
)
@click.option(
    "--junit",
    "junit_file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write the report to this file, as JUnit XML.",
)
@options.json_option
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
def check(
    timeout_seconds: float,
    selected_names: tuple[str, ...],
    skipped_names: tuple[str, ...],
    scenario_files: tuple[Path, ...],
    list_only: bool,
    strict: bool,
    webhook_url: str | None,
    junit_file: Path | None,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Run an agent through faults in a sandbox, and report mail that it loses, ignores or answers twice.

    COMMAND finds the sandbox's URL in RAFT_SERVER_URL and its token in RAFT_AGENT_CREDENTIAL. It must
    answer each mention in the same conversation. The check kills and restarts it several times, so it
    should keep any state in the folder that RAFT_CHECK_DATA names.
    """
    if not (command or list_only):
        raise click.UsageError("Name the agent's command, as in: raft-console check -- python agent.py")
    scenarios = catalog.select_scenarios(scenario_files, selected_names, skipped_names)
    if list_only:
        _print_scenarios(scenarios, as_json)
        return
    webhook = None if webhook_url is None else WebhookRegistration(webhook_url)
    plan = check_runner.CheckPlan(command, scenarios, timeout_seconds, strict, webhook)
    if junit_file:
        junit.reset_report(junit_file)
    runner.run_command(_run_plan(plan, junit_file, as_json))


async def _run_plan(plan: check_runner.CheckPlan, junit_file: Path | None, as_json: bool) -> int:
    report = await check_runner.run_check(plan, terminal.print_progress)
    if as_json:
        terminal.print_json(report)
        _print_failures(report)
    else:
        wrapped_lines = [*terminal.wrap_line(line, indent=4) for line in report.format_lines()]
        terminal.print_lines(*wrapped_lines)
    if junit_file:
        junit.write_report(junit_file, report)
    return 0 if report.passed else 1


def _print_failures(report: CheckReport) -> None:
    """Explain the failures on stderr, so that a CI log has them even if the JSON is redirected."""
    lines = [*result.format_lines() for result in report.scenarios if result.outcome == "failed"]
    if explanation := "\n".join(line for line in [*lines, report.problem] if line):
        terminal.print_stderr(explanation)


def _print_scenarios(scenarios: list[Scenario], as_json: bool) -> None:
    rows = [("scenario", "a finding", "what happens")]
    json_rows = []
    for scenario in scenarios:
        finding_effect = "warns" if scenario.is_warning_only else "fails"
        rows.append((scenario.name, finding_effect, scenario.title))
        json_rows.append({"name": scenario.name, "onFinding": finding_effect, "title": scenario.title})
    terminal.print_result(as_json, {"scenarios": json_rows}, terminal.format_table(rows))
