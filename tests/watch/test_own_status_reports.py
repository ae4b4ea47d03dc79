"""Whether the status that Raft serves is attributed to the console's own report."""

import pytest

from raft_console.diagnosis.presence import get_own_report, is_status_ambiguous
from raft_console.protocol import activity, timestamps


def build_report(event_id, status, occurred_at):
    event = {"eventId": event_id, "status": status, "occurredAt": timestamps.format_timestamp(occurred_at)}
    return activity.build_envelope([event])


@pytest.fixture
def open_writable_session(open_session):
    async def open_and_allow_writes():
        session = await open_session()
        session.mode_control.allow_writes()
        return session

    return open_and_allow_writes


async def test_the_result_of_a_report_is_compared_with_the_prediction(sandbox, running_session):
    running_session.mode_control.take_over()
    reports = running_session.status_reports
    event = {"eventId": "a", "occurredAt": reports.generate_timestamps(1)[0], "status": "working"}
    body = activity.build_envelope([event])
    assert reports.may_be_first_report(body)
    first_result = await reports.send_report(body)
    assert first_result.summary.endswith("1 accepted, 0 rejected, as predicted.")
    repeated_result = await reports.send_report(body)
    assert repeated_result.summary.endswith("0 accepted, 1 rejected, as predicted.")
    sandbox.agent.event_ids.add("b")
    body["events"][0]["eventId"] = "b"
    unexpected_result = await reports.send_report(body)
    assert "not the predicted 1 accepted" in unexpected_result.summary
    assert not reports.may_be_first_report(body)


async def test_a_report_is_the_consoles_own_until_raft_serves_another(sandbox, open_writable_session):
    console = await open_writable_session()
    agent = await open_writable_session()
    now = sandbox.clock.now()
    await console.watcher.presence.fetch_presence()
    assert is_status_ambiguous(console.state)

    await console.status_reports.send_report(build_report("a", "working", now - 30))
    await console.status_reports.send_report(build_report("late", "online", now - 60))
    assert get_own_report(console.state).state == "working"

    for age_seconds, status in ((20, "online"), (10, "working")):
        await agent.api.report_activity(build_report(status, status, now - age_seconds))
        await console.watcher.presence.fetch_presence()
        assert get_own_report(console.state) is None

    await console.status_reports.send_report(build_report("b", "offline", now))
    await console.watcher.presence.fetch_presence()
    assert not is_status_ambiguous(console.state)


async def test_an_observed_offline_is_unambiguous_and_a_restored_status_is_not_the_consoles_own(
    sandbox, open_session, open_writable_session
):
    console = await open_writable_session()
    agent = await open_writable_session()
    for send_report, status in (
        (console.status_reports.send_report, "working"),
        (agent.api.report_activity, "offline"),
    ):
        # Timestamps have a resolution of 1 ms, and each report must be newer than the last.
        sandbox.clock.shift(0.002)
        await send_report(build_report(status, status, sandbox.clock.now()))
        await console.watcher.presence.fetch_presence()
    assert not is_status_ambiguous(console.state)
    restarted = await open_session()
    restarted.store.restore_snapshot(console.state.presence)
    assert get_own_report(restarted.state) is None
