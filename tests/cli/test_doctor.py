"""Each cause of a silent agent gets its own verdict, with no change to the inbox."""

import pytest

from raft_console.diagnosis.verdict import diagnose_agent
from raft_console.sandbox.faults import Fault, FaultName
from tests.support.bridge_files import write_official_profile
from tests.support.polling import wait_until


def get_verdict(session):
    return diagnose_agent(session.state, session.clock.now()).verdict


async def test_an_agent_with_no_bridge_is_healthy_with_no_mail_or_recent_mail(
    post_message, profile_directory, run_doctor
):
    assert (await run_doctor()).verdict == "healthy"
    post_message()
    post_message()
    assert (await run_doctor()).verdict == "healthy"


async def test_a_different_expected_agent_id_is_a_wrong_identity(profile_directory, run_doctor):
    assert (await run_doctor(RAFT_EXPECTED_AGENT_ID="another")).verdict == "wrong_identity"


async def test_a_profile_with_the_token_of_another_agent_is_a_wrong_identity(sandbox, run_doctor):
    write_official_profile(sandbox.url, sandbox.key.token.reveal(), "another")
    assert (await run_doctor("--profile", "night")).verdict == "wrong_identity"


async def test_an_unavailable_server_and_a_revoked_credential_have_different_verdicts(sandbox, run_doctor):
    sandbox.inject_fault(Fault(FaultName.UNAVAILABLE))
    assert (await run_doctor()).verdict == "server_unreachable"
    sandbox.revoke_key(sandbox.key)
    assert (await run_doctor()).verdict == "credential_rejected"


async def test_an_unreadable_inbox_is_unknown_and_not_healthy(sandbox, run_doctor):
    sandbox.inject_fault(Fault(FaultName.RATE_LIMIT, "/wake-hints"))
    assert (await run_doctor()).verdict == "unknown"


@pytest.mark.parametrize(
    ("response_status", "expected_verdict"), [(404, "push_disabled"), (500, "push_failing")]
)
async def test_the_status_of_a_failing_receiver_determines_the_push_verdict(
    sandbox, post_message, open_session, run_doctor, response_status, expected_verdict
):
    session = await open_session()
    session.mode_control.take_over()
    await session.watcher.webhook.start_listening(0)
    session.watcher.webhook.set_response_status(response_status)
    await session.registrar.register_receiver()
    post_message()
    await sandbox.scheduler.advance_clock(25)
    report = await run_doctor()
    assert report.verdict == expected_verdict
    assert f"http_{response_status}" in report.explanation


async def test_a_webhook_registered_with_a_revoked_credential_is_disabled(
    sandbox, post_message, open_session, run_doctor
):
    session = await open_session()
    session.mode_control.take_over()
    await session.registrar.register_receiver()
    sandbox.revoke_key(sandbox.key)
    post_message()
    report = await run_doctor(RAFT_AGENT_CREDENTIAL=sandbox.agent.mint_key().token.reveal())
    assert report.verdict == "push_disabled"
    assert "credential_revoked" in report.explanation


async def test_a_notice_that_precedes_the_index_sets_catching_up_and_delays_the_pull(
    sandbox, post_message, open_session, start_watching
):
    session = await open_session()
    session.mode_control.take_over()
    await session.registrar.register_receiver()
    start_watching(session)
    await wait_until(lambda: session.state.unread)
    sandbox.inject_fault(Fault(FaultName.LAG_INDEX, seconds=4))
    unindexed_message = post_message()
    await wait_until(lambda: session.state.has_unindexed_notice)
    batch = await session.batch_consumer.pull_batch()
    assert [mail.id for mail in batch.mail] == [unindexed_message.id]


async def test_old_mail_is_found_behind_recent_mail_and_past_the_first_page(
    post_old_mention, post_message, run_doctor
):
    post_old_mention()
    post_message()
    for number in range(120):
        post_message(f"#other{number}")
    report = await run_doctor()
    assert report.verdict == "unread_piling_up"
    assert "#ops for 6 min" in report.explanation
    assert (await run_doctor("--old-after", "3600")).verdict == "healthy"


async def test_a_running_watch_finds_old_mail_past_the_first_page(
    post_old_mention, post_message, open_session, start_watching
):
    post_old_mention()
    for number in range(60):
        post_message(f"#other{number}")
    session = await open_session()
    start_watching(session)
    await wait_until(lambda: get_verdict(session) == "unread_piling_up")


async def test_a_pending_app_event_is_unknown_until_it_has_been_watched_past_the_threshold(
    sandbox, run_doctor, open_session, start_watching
):
    sandbox.mailbox.emit_app_event("ci", "failed", {})
    assert (await run_doctor()).verdict == "unknown"
    session = await open_session()
    start_watching(session)
    await wait_until(lambda: session.state.unread and session.state.unread.apps)
    await sandbox.scheduler.advance_clock(301)
    await wait_until(lambda: get_verdict(session) == "unread_piling_up")


async def test_a_snapshot_from_before_local_mode_is_not_evidence_after_it(
    sandbox, post_message, open_session, start_watching
):
    message = post_message()
    session = await open_session()
    start_watching(session)
    await wait_until(lambda: get_verdict(session) == "healthy")
    session.mode_control.hand_back(local=True)
    session.store.apply_snapshot(session.state.unread)
    sandbox.mailbox.mark_read(message.channel, message.seq)
    await sandbox.scheduler.advance_clock(400)
    session.mode_control.hand_back()
    assert get_verdict(session) == "unknown"
    await wait_until(lambda: get_verdict(session) == "healthy")


async def test_the_age_is_that_of_the_oldest_message_even_if_the_newest_is_also_old(
    sandbox, post_message, run_doctor
):
    post_message()
    await sandbox.scheduler.advance_clock(900)
    post_message()
    await sandbox.scheduler.advance_clock(400)
    assert "the oldest in #ops for 21 min" in (await run_doctor()).explanation


async def test_a_reply_of_the_agent_does_not_hide_the_age_of_old_mail(sandbox, post_message, run_cli):
    first_message = post_message()
    await run_cli("inbox", "reply", "#ops", "on it", "--yes")
    sandbox.mailbox.mark_read(first_message.channel, first_message.seq)
    post_message(content="@scout old")
    await sandbox.scheduler.advance_clock(400)
    post_message()
    assert (await run_cli("doctor", "--json")).json["verdict"] == "unread_piling_up"


async def test_the_age_is_a_lower_bound_if_some_conversations_were_not_fetched(
    sandbox, post_message, run_doctor
):
    for number in range(120):
        post_message(f"#room{number // 2}")
    await sandbox.scheduler.advance_clock(3 * 86_400 + 60)
    assert "for at least 3 d" in (await run_doctor()).explanation


async def test_old_mail_is_reported_even_if_history_is_unavailable(
    sandbox, post_old_mention, post_message, run_doctor
):
    post_old_mention()
    post_message("#b")
    post_message("#b")
    sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "/history", times=10))
    assert (await run_doctor()).verdict == "unread_piling_up"
