"""Runs one check: starts the sandbox and the agent, runs the scenarios in order, and builds the report."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from raft_console.check.evaluator import Evaluator
from raft_console.check.report import CheckFinding, CheckReport, ScenarioResult
from raft_console.check.scenario_context import POLL_INTERVAL_SECONDS, ScenarioContext
from raft_console.check.scenario_run import ScenarioRun
from raft_console.check.scenarios import PLAIN_MAIL, Scenario
from raft_console.check.webhook_registration import WebhookRegistration
from raft_console.harness.sandbox_harness import open_harness
from raft_console.sandbox.server import Sandbox
from raft_console.text import format_count

_SCENARIO_GAP_SECONDS = 0.3
_MAX_WARNING_COUNT = 5
_MAX_OUTPUT_LINES = 20
_CONNECTION_ADVICE = (
    "It must stay in the foreground, and call the URL in RAFT_SERVER_URL with the token in"
    " RAFT_AGENT_CREDENTIAL."
)
_PLAIN_MAIL_PROBLEM = (
    "The agent failed plain mail, where nothing goes wrong. Fix that, and the rest will run."
)


class CheckPlan(NamedTuple):
    """The agent's command, and the scenarios and options with which to check it."""

    command: Sequence[str]
    scenarios: Sequence[Scenario]
    # In seconds: how long the agent may take to start, or to read, acknowledge or answer the next message.
    timeout: float
    # Whether warnings fail the check.
    is_strict: bool = False
    webhook: WebhookRegistration | None = None


async def run_check(plan: CheckPlan, show_progress: Callable[[str], None]) -> CheckReport:
    """Run `plan`. If no scenario could start, `show_progress` also receives the agent's last output."""
    sandbox = Sandbox()
    # The check sends hours of mail within a minute, so only an injected fault may cause a 429.
    sandbox.agent.has_rate_limits = False
    webhook_environment = plan.webhook.environment if plan.webhook else {}
    async with (
        open_harness(sandbox, directory_prefix="raft-check-") as harness,
        harness.open_agent_process(
            plan.command, max_output_lines=_MAX_OUTPUT_LINES, extra_environment=webhook_environment
        ) as process,
    ):
        context = ScenarioContext(sandbox, process, plan.timeout, plan.webhook)
        await context.start_agent()
        return await _CheckRunner(context, plan, show_progress).run()


class _CheckRunner:
    """Runs the scenarios of a plan against an agent that has been started, and collects their results."""

    def __init__(
        self, context: ScenarioContext, plan: CheckPlan, show_progress: Callable[[str], None]
    ) -> None:
        self._context = context
        self._plan = plan
        self._show_progress = show_progress
        self._runs: dict[Scenario, ScenarioRun] = {}
        # Evaluated when a scenario times out, because a later scenario may wake the agent into answering.
        self._findings_at_timeout: dict[Scenario, list[CheckFinding]] = {}
        self._results = {
            scenario: ScenarioResult(scenario.name, scenario.title) for scenario in plan.scenarios
        }

    async def run(self) -> CheckReport:
        started_at = time.monotonic()
        problem = await self._wait_for_first_request()
        if problem:
            self._show_agent_output()
        else:
            problem = await self._run_scenarios()
        results = list(self._results.values())
        return CheckReport(
            passed=not problem and all(result.outcome != "failed" for result in results),
            scenarios=results,
            problem=problem,
            warnings=self._context.log.warnings[:_MAX_WARNING_COUNT],
            seconds=round(time.monotonic() - started_at, 1),
            caveats=[] if problem else self._context.baseline.list_caveats(self._plan.timeout),
        )

    async def _wait_for_first_request(self) -> str | None:
        """Wait until the agent is ready. Return the problem if it exits or times out first."""
        context = self._context
        webhook = self._plan.webhook
        alternative = f", or to listen at {webhook.url}" if webhook else ""
        self._show_progress(
            f"Waiting for the agent to call the sandbox at {context.sandbox.url}{alternative}"
        )
        deadline = time.monotonic() + context.timeout_seconds
        while not context.is_agent_ready():
            exit_code = context.process.exit_code
            if exit_code is not None:
                await context.process.kill()
                return (
                    f"The command exited with code {exit_code} before it called the sandbox. "
                    f"{_CONNECTION_ADVICE}"
                )
            if time.monotonic() > deadline:
                return self._describe_startup_timeout()
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        await context.wait_until_idle(_SCENARIO_GAP_SECONDS)
        return None

    def _describe_startup_timeout(self) -> str:
        webhook = self._plan.webhook
        webhook_clause = f" and nothing listened at {webhook.url}" if webhook else ""
        return (
            f"Nothing reached the sandbox in {self._plan.timeout:g}s{webhook_clause}, so the command was "
            f"stopped. {_CONNECTION_ADVICE} If it is only slow to start, raise --timeout."
        )

    def _show_agent_output(self) -> None:
        if output := self._context.process.pop_output_lines():
            self._show_progress("\n".join(["The agent's last output:", *(f"  | {line}" for line in output)]))

    async def _run_scenarios(self) -> str | None:
        """Run and evaluate every scenario. Return the problem if the check stops early."""
        required_scenarios = [scenario for scenario in self._plan.scenarios if not scenario.is_warning_only]
        warning_scenarios = [scenario for scenario in self._plan.scenarios if scenario.is_warning_only]
        for scenario in required_scenarios:
            await self._run_scenario(scenario)
            if scenario is PLAIN_MAIL:
                result = self._evaluate_scenario(scenario)
                if result.outcome == "failed":
                    self._results[scenario] = result
                    return _PLAIN_MAIL_PROBLEM
        await self._wait_for_late_answers()
        # These are evaluated now, so that a warning scenario cannot make one of them fail.
        self._record_results(required_scenarios)
        for scenario in warning_scenarios:
            await self._run_scenario(scenario)
        self._record_results(warning_scenarios)
        return None

    async def _run_scenario(self, scenario: Scenario) -> None:
        context = self._context
        started_at = time.monotonic()
        self._show_progress(f"[{len(self._runs) + 1}/{len(self._plan.scenarios)}] {scenario.title}")
        if context.run.needs_restart:
            context.kill_agent("the agent is restarted for the next scenario")
        await context.wait_until_restarted()
        run = context.begin_scenario()
        self._runs[scenario] = run
        await scenario.run(context)
        if run.conversations:
            await context.wait_until_idle(_SCENARIO_GAP_SECONDS)
        context.end_scenario()
        run.duration_seconds = round(time.monotonic() - started_at, 1)
        if run.has_timed_out:
            evaluator = Evaluator(context.log, context.baseline, run)
            self._findings_at_timeout[scenario] = evaluator.find_missing_answers()

    async def _wait_for_late_answers(self) -> None:
        context = self._context
        for run in self._runs.values():
            if not run.has_timed_out:
                await context.wait_until_answered(run)
        # A repeated answer can arrive long after the first.
        await context.wait_until_idle(max(context.timeout_seconds / 10, context.baseline.follow_up_seconds))

    def _record_results(self, scenarios: Sequence[Scenario]) -> None:
        for scenario in scenarios:
            self._results[scenario] = self._evaluate_scenario(scenario)

    def _evaluate_scenario(self, scenario: Scenario) -> ScenarioResult:
        run = self._runs[scenario]
        findings = self._collect_findings(scenario)
        result = ScenarioResult(
            scenario.name, scenario.title, "passed", list(run.notes), findings, run.duration_seconds
        )
        if findings:
            result.outcome = "warned" if scenario.is_warning_only and not self._plan.is_strict else "failed"
        elif scenario.skip_reason and not run.had_fault:
            result.outcome = "skipped"
            result.notes.append(scenario.skip_reason)
        if run.exit_count:
            result.notes.append(
                f"The agent exited {format_count(run.exit_count, 'time')}, and was started again."
            )
        return result

    def _collect_findings(self, scenario: Scenario) -> list[CheckFinding]:
        run = self._runs[scenario]
        evaluator = Evaluator(self._context.log, self._context.baseline, run)
        if scenario in self._findings_at_timeout:
            missing_answers = self._findings_at_timeout[scenario]
        else:
            missing_answers = evaluator.find_missing_answers()
        findings = missing_answers + evaluator.find_repeated_answers()
        if run.get_extra_findings:
            findings += run.get_extra_findings()
        for finding in findings:
            finding.output = finding.output or run.output
        return findings
