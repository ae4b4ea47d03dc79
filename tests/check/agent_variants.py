"""Agent variants, the result that `check` must give for each, and a way to check them all concurrently."""

import asyncio
import json
import random
import shutil
import socket
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.isolation import COMMAND

AGENTS_DIRECTORY = Path(__file__).with_name("agents")
NODE_EXECUTABLE = shutil.which("node")
TIMEOUT_SECONDS = 10
_MAX_CONCURRENT_STARTS = 3


class AgentVariant(NamedTuple):
    """How to check one agent, and the expected result."""

    # The causes of its findings, by scenario name. Any other finding is a misclassification.
    expected_causes: dict
    # Unless this is set, only the scenarios in `expected_causes` and `extra_scenarios` run.
    runs_all_scenarios: bool = False
    extra_scenarios: tuple = ()
    # The names of the scenarios that must be skipped. None accepts any.
    expected_skips: set | None = None
    options: tuple = ()
    # By default, agents/agent.py with the variant's name as its traits.
    command: list | None = None


def build_agent_command(traits=""):
    """Return the command that runs agents/agent.py with the space-separated `traits`."""
    return [sys.executable, str(AGENTS_DIRECTORY / "agent.py"), *traits.split()]


def create_correct_variant(*expected_skips, command=None):
    """Return a variant that has no findings in any scenario. It requests no holds and reports no status."""
    all_skips = {"held-reply", "status-reports", *expected_skips}
    return AgentVariant({}, runs_all_scenarios=True, expected_skips=all_skips, command=command)


def find_free_port():
    """Choose a port below the ephemeral range, so that it stays free while the agent starts."""
    while True:
        port = random.randrange(20_000, 30_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


# These are skipped for an agent that only polls.
WAKE_SCENARIOS = ("duplicate-wakes", "cut-stream")
WEBHOOK_PORT = find_free_port()
CORRECT_VARIANTS = {
    # Its delay is over half the timeout, and a kill makes it wait twice.
    "stores-first posts-progress answer-delay=5.2": AgentVariant(
        {}, extra_scenarios=("killed-before-answer",)
    ),
    "stores-first posts-progress answer-delay=2": AgentVariant(
        {}, extra_scenarios=("killed-before-answer", "killed-after-answer")
    ),
    "": create_correct_variant(*WAKE_SCENARIOS),
    "stream stores-first posts-progress": create_correct_variant(),
    "webhook in-thread": create_correct_variant("cut-stream"),
    "history merges": create_correct_variant(*WAKE_SCENARIOS)._replace(
        expected_causes={"app-event": ["app_event_unread"]}
    ),
    # Its answers exceed Raft's limit of 120 a minute.
    "high-volume": create_correct_variant(*WAKE_SCENARIOS),
    "stream crashes": create_correct_variant(),
    # As with a language model, its text, its timing and the number of its posts all vary.
    "stream rewords varies-post-count": create_correct_variant(),
    "stream asks-for-holds status=online": AgentVariant(
        {}, runs_all_scenarios=True, expected_skips=set(), options=("--strict",)
    ),
    f"webhook={WEBHOOK_PORT}": AgentVariant(
        {},
        extra_scenarios=("backlog", "duplicate-wakes"),
        expected_skips=set(),
        options=("--webhook", f"http://127.0.0.1:{WEBHOOK_PORT}/"),
    ),
}
if NODE_EXECUTABLE:
    CORRECT_VARIANTS["node"] = create_correct_variant(
        *WAKE_SCENARIOS, command=[NODE_EXECUTABLE, str(AGENTS_DIRECTORY / "careful.mjs")]
    )
FAILING_VARIANTS = {
    # Some run every scenario, to show that no other scenario reports their fault.
    "acks-before-storing": AgentVariant(
        {"killed-before-answer": ["acknowledged_before_storing"]}, runs_all_scenarios=True
    ),
    "resends-cursor": AgentVariant({"ack-reply-lost": ["cursor_sent_again"]}, runs_all_scenarios=True),
    "no-key": AgentVariant(
        {"killed-after-answer": ["no_idempotency_key"], "send-reply-lost": ["no_idempotency_key"]},
        runs_all_scenarios=True,
    ),
    "thread-as-channel": AgentVariant({"threads": ["wrong_target"]}, runs_all_scenarios=True),
    "never-answers": AgentVariant({"plain-mail": ["no_answer"]}, runs_all_scenarios=True),
    "posts-progress answer-delay=4 in-memory": AgentVariant(
        {"killed-before-answer": ["acknowledged_before_storing"]}
    ),
    "acks-before-storing posts-progress": AgentVariant(
        {"killed-before-answer": ["acknowledged_before_storing"]}
    ),
    "acks-on-read": AgentVariant({"ack-reply-lost": ["consumed_on_read"]}),
    "random-key in-thread": AgentVariant({"killed-after-answer": ["key_changed"]}),
    "stream random-key rewords": AgentVariant({"killed-after-answer": ["key_changed"]}),
    "stream rewords retries-conflicts": AgentVariant({"killed-after-answer": ["stuck_on_reworded_answer"]}),
    "skips-by-seq": AgentVariant({"backlog": ["skipped_by_seq"]}),
    "filters-by-since": AgentVariant({"backlog": ["acknowledged_unseen", "skipped_by_seq"]}),
    "drops-refused posts-progress": AgentVariant({"rate-limited": ["send_not_retried"]}),
    "stream never-reconnects": AgentVariant({"cut-stream": ["never_read"]}),
    "never-acks": AgentVariant({"backlog": ["never_read"]}),
    "marks-done-early": AgentVariant({"killed-before-answer": ["not_resumed"]}),
    "wrong-dm-target": AgentVariant({"plain-mail": ["send_rejected"]}),
    "stream key-per-conversation": AgentVariant({"second-question": ["key_reused"]}),
    "stream answers-in-parent": AgentVariant({"threads": ["wrong_target"]}),
    "stream task-as-thread": AgentVariant({"threads": ["wrong_target"]}),
    "stream posts-twice": AgentVariant({"plain-mail": ["sent_twice"]}),
    "stream status=online undated": AgentVariant(
        {"status-reports": ["status_refused"]}, options=("--strict",)
    ),
}
# These pass, with warnings.
WARNED_VARIANTS = {
    (
        "webhook trusts-empty asks-for-holds drops-held answers-apps always-answers-agents"
        " ignores-retry-after status=ok"
    ): AgentVariant(
        {
            "lagging-index": ["not_pulled_again"],
            "withheld-rows": ["blocked_by_withheld"],
            "held-reply": ["held_not_sent_again"],
            "app-event": ["app_event_answered"],
            "agent-answers-back": ["endless_exchange"],
            "retry-after": ["retry_after_ignored"],
            "status-reports": ["status_refused"],
        }
    ),
    "stream needs-seq": AgentVariant({"app-event": ["exited_on_app_event"]}),
}
AGENT_VARIANTS = WARNED_VARIANTS | CORRECT_VARIANTS | FAILING_VARIANTS


class CheckResult(NamedTuple):
    """The outcome of one `check --json` process."""

    exit_code: int
    report: dict
    stderr: str

    def get_scenario_names(self, outcome):
        return {scenario["name"] for scenario in self.report["scenarios"] if scenario["outcome"] == outcome}

    def get_scenario(self, name):
        return next(scenario for scenario in self.report["scenarios"] if scenario["name"] == name)


async def run_checks(arguments_by_name):
    """Run the checks concurrently, since they mostly wait. Startup is CPU-bound, so it is throttled."""
    start_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_STARTS)
    checks = [_run_check(arguments, start_semaphore) for arguments in arguments_by_name.values()]
    results = await asyncio.gather(*checks)
    return dict(zip(arguments_by_name, results, strict=True))


async def _run_check(arguments, start_semaphore):
    process = None
    try:
        async with start_semaphore:
            process = await asyncio.create_subprocess_exec(
                COMMAND,
                "check",
                "--json",
                f"--timeout={TIMEOUT_SECONDS}",
                *arguments,
                stdout=PIPE,
                stderr=PIPE,
            )
            # The second line of progress names the first scenario, so the agent has started by then.
            first_lines = await process.stderr.readline() + await process.stderr.readline()
        stdout, remaining_lines = await process.communicate()
    finally:
        if process and process.returncode is None:
            process.terminate()
    stderr = (first_lines + remaining_lines).decode()
    assert stdout, stderr
    return CheckResult(process.returncode, json.loads(stdout), stderr)


def build_arguments(name):
    """Return the arguments of `check` for the variant `name`."""
    variant = AGENT_VARIANTS[name]
    options = list(variant.options)
    if not variant.runs_all_scenarios:
        options += [f"--only={scenario}" for scenario in (*variant.expected_causes, *variant.extra_scenarios)]
    command = variant.command or build_agent_command(name)
    return [*options, "--", *command]


def is_classified_correctly(name, result):
    variant = AGENT_VARIANTS[name]
    should_fail = name in FAILING_VARIANTS
    actual_causes = {
        scenario["name"]: sorted(finding["cause"] for finding in scenario["findings"])
        for scenario in result.report["scenarios"]
        if scenario["findings"]
    }
    expected_exit_code = 1 if should_fail else 0
    expected_outcome = "failed" if should_fail else "warned"
    return (
        actual_causes == variant.expected_causes
        and result.exit_code == expected_exit_code
        and result.report["passed"] == (not should_fail)
        and result.get_scenario_names(expected_outcome) == set(variant.expected_causes)
        and variant.expected_skips in (None, result.get_scenario_names("skipped"))
    )
