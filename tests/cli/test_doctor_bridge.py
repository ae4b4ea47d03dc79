"""The verdicts that `doctor` derives from the lock file and the log of Raft's bridge."""

import os

import pytest

from tests.support.bridge_files import build_wake_event, get_dead_pid

STARTED_EVENT = {"type": "bridge_process_started", "pid": 1, "mode": "stream"}
IDLE_EVENT = {"type": "agent_comms.lifecycle", "state": "listening_idle"}
FATAL_EVENT = {"type": "bridge_fatal", "errorCode": "BRIDGE_WAKE_HINTS_FAILED", "message": "429"}
DRAIN_FAILED_EVENT = {"type": "agent_comms.activity_drain", "outcome": "failed", "errorClass": "HTTP404"}


async def test_a_bridge_whose_process_exited_is_not_running(bridge, run_doctor):
    bridge.write_lock(get_dead_pid())
    bridge.log_event(STARTED_EVENT, age_seconds=900)
    for arguments in ((), ("--local",)):
        report = await run_doctor(*arguments)
        assert report.verdict == "bridge_not_running"
        assert "is gone" in report.explanation


async def test_a_bridge_with_an_old_log_and_no_lock_gets_the_upgrade_advice(bridge, run_doctor):
    bridge.log_event(STARTED_EVENT, age_seconds=9000)
    report = await run_doctor()
    assert report.verdict == "bridge_not_running"
    assert "RAFT_EXPECTED_AGENT_ID" in report.explanation


async def test_a_running_bridge_that_has_stopped_logging_is_stalled(bridge, run_doctor):
    bridge.write_lock(os.getpid())
    bridge.log_event(STARTED_EVENT, age_seconds=200)
    assert "stalled" in (await run_doctor()).explanation


async def test_old_mail_with_a_bridge_that_never_ran_gets_the_path_advice(
    profile_directory, post_old_mention, run_doctor
):
    post_old_mention()
    report = await run_doctor()
    assert report.verdict == "unread_piling_up"
    assert "PATH" in report.explanation


async def test_a_fatal_error_is_the_verdict_until_the_bridge_restarts(bridge, run_doctor):
    bridge.log_event(STARTED_EVENT, age_seconds=60)
    bridge.log_event(FATAL_EVENT, age_seconds=50)
    report = await run_doctor()
    assert report.verdict == "bridge_fatal"
    assert "BRIDGE_WAKE_HINTS_FAILED" in report.explanation
    bridge.write_lock(os.getpid())
    bridge.log_event(STARTED_EVENT)
    assert (await run_doctor()).verdict == "healthy"
    assert (await run_doctor("--local")).verdict == "unknown"


@pytest.mark.parametrize(
    ("failure", "expected_fix"),
    [("no_session", "Start the agent's runtime"), ("auth_revoked", "RAFT_CHANNEL_TOKEN")],
)
async def test_failed_wakes_take_precedence_over_the_old_mail_that_they_cause(
    bridge, post_old_mention, run_doctor, failure, expected_fix
):
    bridge.write_lock(os.getpid())
    bridge.log_event(build_wake_event(post_old_mention().id, failure))
    report = await run_doctor()
    assert report.verdict == "wake_failing"
    assert expected_fix in report.explanation


async def test_repeated_accepted_wakes_for_one_message_mean_that_the_agent_is_not_reading(
    bridge, post_old_mention, run_doctor
):
    bridge.write_lock(os.getpid())
    mention = post_old_mention()
    for age_seconds in (390, 270, 150, 30):
        bridge.log_event(build_wake_event(mention.id), age_seconds)
    assert (await run_doctor()).verdict == "woken_not_reading"
    assert (await run_doctor("--local")).verdict == "woken_not_reading"


async def test_mail_age_uses_the_server_clock_and_log_age_the_local_clock(
    sandbox, post_message, bridge, run_doctor
):
    bridge.write_lock(os.getpid())
    bridge.log_event(STARTED_EVENT)
    post_message()
    await sandbox.scheduler.advance_clock(930)
    report = await run_doctor()
    assert report.verdict == "unread_piling_up"
    assert "for 15 min" in report.explanation


async def test_the_log_is_read_across_partial_lines_and_rotation_and_repeats_are_counted(
    sandbox, profile_directory, bridge, open_session
):
    async def open_profile_session():
        return await open_session(expected_agent_ids=(sandbox.agent.id,), profile_directory=profile_directory)

    async def read_log_entries(session):
        await session.watcher.bridges.read_files()
        session.journal.flush()
        return [(entry.summary, entry.repeats) for entry in session.journal.hints.iter_entries()]

    session = await open_profile_session()
    bridge.log_event(STARTED_EVENT, age_seconds=9)
    for _ in range(3):
        bridge.log_event(DRAIN_FAILED_EVENT, age_seconds=8)
        bridge.log_event(IDLE_EVENT, age_seconds=8)
    bridge.append_text('{"type": "from_a_newer')
    expected_entries = [("started, pid 1", 1), ("activity drain failed: HTTP404", 3)]
    assert await read_log_entries(session) == expected_entries

    bridge.append_text('_bridge"}\n')
    bridge.path.rename(bridge.path.with_name("bridge.log.1"))
    bridge.log_event({"type": "bridge_recovered"})
    expected_entries += [("from_a_newer_bridge", 1), ("recovered", 1)]
    assert await read_log_entries(session) == expected_entries
    assert await read_log_entries(await open_profile_session()) == expected_entries
