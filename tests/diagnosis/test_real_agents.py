"""Faulty and healthy agents, each a separate process, get the same verdict from doctor and the dashboard."""

import asyncio
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from raft_console.cli.dashboard import build_live_setup
from tests.support.bridge_files import BridgeFiles, write_official_profile
from tests.support.dashboard_driver import run_dashboard
from tests.support.polling import wait_until

AGENT_SCRIPT = Path(__file__).parents[1] / "support" / "configurable_agent.py"
MENTION = ("#ops", "@scout is staging green?")
DM = ("dm:@mei", "Can you rotate the key?")
SECOND_MENTION = ("#dev", "@scout and production?")


class Case(NamedTuple):
    """An agent's behavior and environment, with the diagnosis expected after `elapsed_seconds`."""

    behavior: str
    verdict: str
    severity: str = "broken"
    asks: tuple = (MENTION, DM)
    scenario: str = ""
    elapsed_seconds: int = 660


CASES = {
    "reads and says nothing": Case("is silent", "not_answering"),
    "may not send": Case("answers", "not_answering", scenario="message:send"),
    "is silent under pages of chatter": Case("is silent", "not_answering", scenario="chatter"),
    "is silent, with no mentions scope": Case(
        "is silent", "not_answering", asks=(MENTION, SECOND_MENTION), scenario="no scope"
    ),
    "overlooks a mention": Case("answers only DMs", "unanswered", "warning"),
    "answers in the wrong place": Case("answers elsewhere", "unanswered", "warning"),
    "ignores its task": Case("is silent", "unanswered", "warning", asks=(), scenario="task"),
    "reports an error": Case("reports an error", "agent_error"),
    "hangs in a turn": Case("hangs", "stuck"),
    "may not read": Case("answers", "permission_denied", scenario="message:read"),
    "never reads": Case("never reads", "unread_piling_up"),
    "crashes on a message": Case("crashes", "unread_piling_up"),
    "answers and never acknowledges": Case("answers without an ack", "unread_piling_up"),
    "leaves only chatter unread": Case("never reads", "unread_piling_up", "warning", (("#ops", "lunch?"),)),
    "answers": Case("answers", "healthy", "ok"),
    "answers in the thread": Case("answers in the thread", "healthy", "ok", (MENTION, SECOND_MENTION)),
    "answers with a reaction": Case("reacts", "healthy", "ok"),
    "claims its task": Case("claims", "healthy", "ok", asks=(), scenario="task"),
    "is thanked": Case("answers", "healthy", "ok", scenario="thanks"),
    "still has time": Case("is silent", "healthy", "ok", elapsed_seconds=400),
    "answers under pages of chatter": Case("answers", "healthy", "ok", scenario="chatter"),
    "gave up its bridge long ago": Case("answers", "healthy", "ok", scenario="old bridge"),
}


def set_up_sandbox(sandbox, post_message, case):
    sandbox.get_channel("#general")
    for target, text in case.asks:
        post_message(target, text)
    match case.scenario:
        case "message:send" | "message:read":
            sandbox.agent.denied_grants = {case.scenario}
        case "task":
            post_message("#ops", "Rotate the key", task=True, assignee="scout")
        case "no scope":
            scopes = [scope for scope in sandbox.key.scopes if scope != "mentions"]
            os.environ["RAFT_AGENT_CREDENTIAL"] = sandbox.agent.mint_key(scopes).token.reveal()
        case "old bridge":
            os.environ["RAFT_PROFILE"] = "night"
            profile = write_official_profile(sandbox.url, sandbox.key.token.reveal(), sandbox.agent.id)
            BridgeFiles(profile, sandbox.agent.id).log_event(
                {"type": "bridge_fatal"}, age_seconds=90 * 86_400
            )


def post_already_read_messages(sandbox, post_message, scenario):
    """Post the scenario's follow-up messages, and mark them as read by the agent."""
    if scenario == "thanks":
        posts = [post_message("dm:@mei", "thanks!")]
    elif scenario == "chatter":
        posts = [post_message("#busy", f"line {line_number}") for line_number in range(300)]
    else:
        return
    sandbox.mailbox.mark_read(posts[-1].channel, posts[-1].seq)


async def start_agent(behavior):
    """Start the agent, and wait for its first line of output."""
    agent = await asyncio.create_subprocess_exec(
        sys.executable, "-I", AGENT_SCRIPT, behavior, stdout=asyncio.subprocess.PIPE
    )
    await agent.stdout.readline()
    return agent


@pytest.mark.parametrize("name", CASES)
async def test_doctor_and_dashboard_give_the_expected_verdict(
    sandbox, post_message, paths, run_cli, tmp_path, name
):
    case = CASES[name]
    set_up_sandbox(sandbox, post_message, case)
    agent = await start_agent(case.behavior)
    try:
        post_already_read_messages(sandbox, post_message, case.scenario)
        async with run_dashboard(build_live_setup(paths, None, None), (80, 24), "@scout") as dashboard:
            await wait_until(lambda: dashboard.session.state.presence)
            await sandbox.scheduler.advance_clock(case.elapsed_seconds)
            dashboard.session.clock.shift(case.elapsed_seconds)
            dashboard.session.watcher.request_refresh()
            await wait_until(lambda: dashboard.session.state.presence.at >= sandbox.clock.now() - 60)
            await dashboard.wait_for_text(f" {case.verdict.replace('_', ' ')}  ")
            # Only the "stuck" verdict needs the journal, so the other cases run doctor without one.
            environment = (
                {} if case.verdict == "stuck" else {"RAFT_CONSOLE_HOME": str(tmp_path / "first run")}
            )
            doctor = await run_cli("doctor", "--json", "--fail-on", "broken", **environment)
            diagnosis = dashboard.session.state.diagnosis
    finally:
        if agent.returncode is None:
            agent.kill()
        await agent.wait()
    assert (diagnosis.verdict, diagnosis.severity) == (case.verdict, case.severity), diagnosis.evidence
    assert (doctor.json["verdict"], doctor.json["severity"]) == (case.verdict, case.severity), doctor.stdout
    assert doctor.exit_code == (case.severity == "broken")
    assert bool(doctor.json["fix"]) == (case.severity != "ok")
