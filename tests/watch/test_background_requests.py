"""How many requests a running session sends, and what it stores."""

from collections import Counter

from raft_console.diagnosis.presence import is_kept_online_by_console
from raft_console.state.snapshots import Diagnosis
from tests.support.polling import wait_until


async def test_an_idle_console_sends_at_most_six_requests_a_minute(sandbox, running_session, simulate_time):
    running_session.watcher.rate_limiter.interval_seconds = 0
    initial_request_count = len(sandbox.api.log)
    for _ in range(120):
        await simulate_time(5, real_seconds=0.01)
    assert 20 <= len(sandbox.api.log) - initial_request_count <= 60


async def test_a_burst_of_hints_causes_few_refreshes_and_lists_dms_and_mentions_first(
    sandbox, post_message, running_session
):
    initial_request_count = len(sandbox.api.log)
    post_message("dm:@mei")
    post_message("#asked", "@scout?")
    for index in range(30):
        post_message(f"#c{index}")
    await wait_until(lambda: running_session.state.unread and running_session.state.unread.total == 32)
    first_rows = running_session.state.unread.conversations[:3]
    assert [row.target for row in first_rows] == ["#asked", "dm:@mei", "#c29"]
    counts_by_path = Counter(call.path for call in list(sandbox.api.log)[initial_request_count:])
    assert max(counts_by_path.values()) <= 2


async def test_local_mode_stops_every_request_so_the_agent_is_no_longer_seen(sandbox, running_session):
    session = running_session
    session.mode_control.hand_back(local=True)
    await wait_until(lambda: not sandbox.streams.connections)
    request_count = len(sandbox.api.log)
    await sandbox.scheduler.advance_clock(130)
    await wait_until(lambda: session.state.diagnosis.verdict == "unknown")
    assert len(sandbox.api.log) == request_count
    assert sandbox.agent.get_dot(sandbox.clock.now()).seen is False
    assert not is_kept_online_by_console(session.state, session.clock.now())
    session.mode_control.hand_back()
    await wait_until(lambda: sandbox.streams.connections)


async def test_the_diagnosis_is_stored_again_when_the_unread_count_changes(post_message, running_session):
    def list_stored_diagnoses():
        rows = running_session.journal.snapshots.iter_entries()
        return [row.raw for row in rows if row.kind == Diagnosis.KIND]

    await wait_until(lambda: any("Nothing is unread" in raw for raw in list_stored_diagnoses()))
    post_message()
    await wait_until(lambda: "1 unread" in list_stored_diagnoses()[-1])
