"""The files in 98c63a7/ were written by that release against its sandbox, and must load without loss.

data/ is its data directory, with the original file names. expected/ is its output for that data.
"""

import asyncio
import json
import os
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from raft_console.cli.commands.replay import build_replay_setup
from raft_console.cli.dashboard import build_live_setup
from tests.released.pending_send import deliver_pending_send
from tests.support.dashboard_driver import run_dashboard
from tests.support.fleet_config import set_agent_status
from tests.support.isolation import COMMAND
from tests.support.polling import wait_until

FIXTURE_DIRECTORY = Path(__file__).with_name("98c63a7")
PENDING_SEND_IDEMPOTENCY_KEY = "aeac7d9a-975a-458b-a6f1-9fcfead18795"


def read_json_lines(name):
    text = (FIXTURE_DIRECTORY / name).read_text()
    return [json.loads(line) for line in text.splitlines()]


def count_records(records):
    return Counter((record["feed"], record["at"], record["kind"], record.get("raw")) for record in records)


def select_keys(actual, expected):
    """Return `actual` without the keys that a later release has added to `expected`."""
    return {key: actual.get(key) for key in expected}


async def identify_agent(run_cli):
    """Offline commands find an agent's files by the identity that an online command has cached."""
    await run_cli("inbox", "list")


@pytest.fixture
def released_data(sandbox, paths):
    """Install the data directory, and give the sandbox the server id and agent id that it was written for."""
    identity = read_json_lines("export.jsonl")[0]["agent"]
    sandbox.workspace.id = identity["server_id"]
    sandbox.agent.id = identity["agent_id"]
    # shutil.copy resets the modification time, by which tap records expire.
    shutil.copytree(FIXTURE_DIRECTORY / "data", paths.data_directory, copy_function=shutil.copy)
    paths.config_directory.mkdir(parents=True)
    paths.settings_file.write_text("journal_days = 3650\n")


async def test_the_journal_keeps_every_row_of_every_feed(released_data, run_cli):
    await identify_agent(run_cli)
    expected = count_records(read_json_lines("export.jsonl")[1:])
    exported = count_records((await run_cli("export", "--bodies")).json_lines[1:])
    expected_kinds = {kind for _feed, _at, kind, _raw in expected}
    assert {"hint", "verified", "missing_signature", "cleared", "batch"} <= expected_kinds
    assert {key: exported[key] for key in expected} == expected


async def test_the_journal_keeps_cleared_mail(released_data, run_cli):
    expected = read_json_lines("expected/cleared.json")[0]["cleared"]
    cleared = (await run_cli("inbox", "cleared", "--json")).json["cleared"]
    assert [select_keys(*pair) for pair in zip(cleared, expected, strict=True)] == expected


async def test_the_journal_keeps_a_pending_send(released_data, sandbox, post_message, run_cli):
    channel = post_message().channel
    await deliver_pending_send(sandbox, PENDING_SEND_IDEMPOTENCY_KEY)

    result = await run_cli("inbox", "reply", "#ops", "Deploy done", "--yes", "--json")
    assert result.json["state"] == "committed"
    assert [message.content for message in channel.posts] == ["hello", "Deploy done"]


async def test_the_journal_keeps_an_unacknowledged_app_event(released_data, run_cli):
    result = await run_cli("inbox", "list")
    assert result.exit_code == 1
    assert "build 88 failed" in result.stdout


async def test_the_dashboard_shows_the_batch_draft_deliveries_and_agent_store(released_data, paths):
    async with run_dashboard(build_live_setup(paths, None, None)) as driver:
        await driver.wait_for_text("seq 1009", "seq 1010", "missing signature")
        assert driver.session.state.reports.event_ids == ["console-ef3f37cb8085b498c97e"]
        await driver.press_keys("W")
        await driver.confirm_prompt()
        await driver.wait_for_text("is staging green?", "build 88 failed", "draft")
        assert driver.session.state.drafts == {"#ops": "half a thought"}
        await driver.press_keys("7")
        await driver.wait_for_text(
            "1 file, 2 transcripts", "1 set", "2 sent", "1 call waiting for you", "announce"
        )


async def test_the_agent_answers_from_its_stored_notes_and_timers(released_data, post_message):
    channel = post_message("dm:@mei", "What do you remember?").channel
    post_message("dm:@mei", "What is scheduled?")

    def has_answered():
        text = "\n".join(message.content for message in channel.posts)
        return "the canary is in eu-2" in text and "triage" in text

    process = await asyncio.create_subprocess_exec(COMMAND, "agent", "run", stdout=asyncio.subprocess.DEVNULL)
    try:
        await wait_until(has_answered)
    finally:
        process.terminate()
        await process.wait()


async def test_the_export_plays_to_its_end(paths):
    setup = build_replay_setup(paths, FIXTURE_DIRECTORY / "export.jsonl", 1024)
    async with run_dashboard(setup, ready_text="ended") as driver:
        await driver.wait_for_text(
            "is staging green?", "agent-event:d473dabf", "seq 1010", "missing signature"
        )


async def test_the_tap_record_keeps_every_call(released_data, run_cli):
    await identify_agent(run_cli)
    expected = read_json_lines("expected/traffic.jsonl")
    calls = (await run_cli("traffic", "--json")).json_lines
    for call in (*calls, *expected):
        # The summary is generated on output, and is not stored.
        del call["summary"]
    assert [select_keys(*pair) for pair in zip(calls, expected, strict=True)] == expected


async def test_the_monitor_delivers_its_queued_alert_and_resolves_it(sandbox, paths, tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY / "data" / "monitors", paths.data_directory / "monitors")
    paths.config_directory.mkdir(parents=True)
    set_agent_status(sandbox, "scout", "online")
    os.environ["SCOUT_TOKEN"] = os.environ.pop("RAFT_AGENT_CREDENTIAL")
    del os.environ["RAFT_SERVER_URL"]
    paths.settings_file.write_text(f'[agents.scout]\nserver = "{sandbox.url}"\ntoken_env = "SCOUT_TOKEN"\n')
    alert_log = tmp_path / "alerts.jsonl"
    alert_log.touch()
    source = "import sys; print(sys.stdin.read().strip(), file=open(sys.argv[1], 'a'))"
    hook = shlex.join([sys.executable, "-c", source, str(alert_log)])
    arguments = ["monitor", "--every", "0.1", "--exec", hook]
    process = await asyncio.create_subprocess_exec(COMMAND, *arguments, stdout=asyncio.subprocess.DEVNULL)
    try:
        await wait_until(lambda: alert_log.read_text().count("\n") >= 2)
    finally:
        process.terminate()
        await process.wait()
    alerts = [json.loads(line) for line in alert_log.read_text().splitlines()]
    assert [(alert["event"], alert["verdict"], alert["since"]) for alert in alerts] == [
        ("firing", "credential_rejected", "2027-01-08T14:35:41.070Z"),
        ("resolved", "credential_rejected", "2027-01-08T14:35:41.070Z"),
    ]


async def test_the_scenario_file_is_accepted(run_cli):
    result = await run_cli("check", "--list", "--scenario", FIXTURE_DIRECTORY / "scenario.toml")
    assert result.exit_code == 0
    assert "every kind of step" in result.stdout


async def test_a_scenario_that_dev_saved_runs_every_step(run_cli):
    agent_script = Path(__file__).parents[1] / "check" / "agents" / "agent.py"
    scenario_file = FIXTURE_DIRECTORY / "dev-scenario.toml"
    options = ["--json", "--timeout", "10", "--scenario", scenario_file, "--only", "saved by dev"]
    result = await run_cli("check", *options, "--", sys.executable, agent_script, "stream")
    outcomes = {scenario["name"]: scenario["outcome"] for scenario in result.json["scenarios"]}
    assert outcomes["saved by dev"] == "passed"
