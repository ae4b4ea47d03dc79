"""The `check` command: its options, the agent's environment, and cleanup of the agent's processes."""

import asyncio
import json
import re
import signal
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from raft_console.check.report import CheckReport, ScenarioResult
from tests.check.agent_variants import AGENTS_DIRECTORY, build_agent_command
from tests.support import isolation
from tests.support.polling import wait_until

PROCESS_TREE_COMMAND = [sys.executable, str(AGENTS_DIRECTORY / "process_tree.py")]


@pytest.fixture
def read_pids(tmp_path, monkeypatch):
    """A function that returns the pids that process_tree.py has written so far. It runs in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    pid_file = tmp_path / "pids"
    return lambda: [int(pid) for pid in pid_file.read_text().split()] if pid_file.exists() else []


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "Name the agent's command"),
        (["--", "no-such-agent"], "Cannot run 'no-such-agent'"),
        (["--only", "flood", "--", "agent"], "Choose from plain-mail, backlog"),
        (["--timeout", "nan", "--", "agent"], "not a number"),
        (["--skip", "plain-mail", "--", "agent"], "cannot be skipped"),
        (["--webhook", "https://hooks.invalid/", "--", "agent"], "only to this machine"),
        (["--junit", f"{__file__}/report.xml", "--", "agent"], "Cannot write"),
    ],
)
async def test_invalid_arguments_are_rejected(run_cli, arguments, expected_message):
    result = await run_cli("check", *arguments)
    assert result.exit_code == 2
    assert result.stdout == ""
    assert expected_message in result.stderr


async def test_list_shows_the_selected_scenarios(run_cli):
    result = await run_cli("check", "--list", "--skip", "backlog", "--json")
    effects = {scenario["name"]: scenario["onFinding"] for scenario in result.json["scenarios"]}
    assert effects["threads"] == "fails"
    assert effects["app-event"] == "warns"
    assert "backlog" not in effects


async def test_command_that_exits_immediately_is_reported_with_its_last_output(run_cli, tmp_path):
    script = "print('line\\n' * 99 + 'word ' * 9999); print('no config'); raise SystemExit(7)"
    result = await run_cli(
        "check", "--json", "--junit", tmp_path / "report.xml", "--", sys.executable, "-c", script
    )
    assert "exited with code 7" in ElementTree.parse(tmp_path / "report.xml").find(".//error").get("message")
    assert result.exit_code == 1
    assert result.json["passed"] is False
    assert "exited with code 7 before it called the sandbox" in result.json["problem"]
    assert {scenario["outcome"] for scenario in result.json["scenarios"]} == {"not_run"}
    assert "word …\n  | no config" in result.stderr
    assert result.stderr.count("| line") == 18


async def test_command_that_makes_no_request_is_stopped(run_cli):
    result = await run_cli(
        "check", "--timeout", 1, "--", sys.executable, "-c", "import time; time.sleep(300)"
    )
    assert result.exit_code == 1
    assert "Nothing reached the sandbox in 1s" in result.stdout


async def test_a_failure_in_plain_mail_fits_one_screen(run_cli):
    result = await run_cli("check", "--timeout=3", "--", *build_agent_command("never-answers"))
    lines = [*(textwrap.wrap(line, 80) or [""]) for line in result.stdout.splitlines()]
    assert lines[0].split()[:3] == ["✗", "failed", "plain-mail"]
    assert len(lines) < 24
    assert "- not run 18 other scenarios" in lines


def test_findings_are_printed_after_the_passes():
    outcomes = ["passed", "failed", "skipped", "warned", "passed"]
    results = [ScenarioResult(str(index), "", outcome) for index, outcome in enumerate(outcomes)]
    report = CheckReport(passed=False, scenarios=results, problem=None, warnings=[], seconds=1, caveats=[])
    lines = list(report.format_lines())
    assert [line.split()[2] for line in lines[:5]] == ["0", "2", "4", "3", "1"]


async def test_agent_inherits_directory_and_environment_but_no_credential(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "import json, os; json.dump(dict(os.environ), open('environment.json', 'w'))"
    real_credentials = {"RAFT_AGENT_CREDENTIAL": "the-real-one", "SLOCK_PROFILE": "the-real-one"}
    await run_cli("check", "--", sys.executable, "-c", script, MODEL="inherited", **real_credentials)
    environment = json.loads((tmp_path / "environment.json").read_text())
    assert "the-real-one" not in environment.values()
    assert environment["RAFT_SERVER_URL"].startswith("http://127.0.0.1:")
    assert environment["MODEL"] == "inherited"
    assert not await asyncio.to_thread(Path(environment["RAFT_CHECK_DATA"]).exists)


async def test_each_kill_and_the_final_cleanup_end_the_whole_process_tree(run_cli, read_pids):
    result = await run_cli(
        "check",
        "--timeout=6",
        "--only",
        "killed-after-answer",
        "--",
        *PROCESS_TREE_COMMAND,
        *build_agent_command("no-key"),
    )
    assert len(read_pids()) == 8
    assert not [pid for pid in read_pids() if is_alive(pid)]
    assert result.exit_code == 1
    for expected_text in (
        "✓ passed  plain-mail",
        "1 message answered twice",
        "(the agent is killed",
        "Fix: Give",
    ):
        assert expected_text in result.stdout
    assert re.search(r"The agent's output:\n +\| agent up with \[secret\] ␛\[2J\n +Fix: Give", result.stdout)
    assert "agent up" not in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals to one process")
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
async def test_signal_ends_the_whole_process_tree(read_pids, stop_signal):
    command = [isolation.COMMAND, "check", "--", *PROCESS_TREE_COMMAND, *build_agent_command()]
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    try:
        pids = await wait_until(read_pids)
        assert all(map(is_alive, pids))
    finally:
        process.send_signal(stop_signal)
        _, stderr = await process.communicate()
    assert process.returncode == 130
    assert b"Traceback" not in stderr
    assert not [pid for pid in read_pids() if is_alive(pid)]
