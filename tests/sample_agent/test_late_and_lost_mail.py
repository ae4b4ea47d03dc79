"""The sample agent answers late rows, and recovers an app event from a reply that was lost."""

from raft_console.sandbox.faults import Fault, FaultName
from tests.sample_agent.brains import echo_events, ignore_events


async def test_a_late_row_is_answered_once_and_not_reported_as_a_missing_grant(sandbox, post_message, driver):
    sandbox.inject_fault(Fault(FaultName.COMMIT_LATE, seconds=600))
    post_message("dm:@mei", "late")
    await driver.start(echo_events)
    assert await driver.send_and_get_reply("on time") == "on time"
    await driver.wait_until_idle()
    await driver.advance_clock(600)
    await driver.fast_forward_until(lambda: len(driver.list_replies()) == 2)
    await driver.wait_until(lambda: not sandbox.mailbox.late_rows.list_committed_posts())
    assert driver.list_replies() == ["on time", "late"]
    assert not [event for event in driver.progress_events if "inbox:receive" in event.text]


async def test_an_app_event_known_only_from_the_hint_stream_is_recovered(sandbox, post_message, driver):
    app_events = []

    def emit_before_the_ack(request):
        # The second pull that returns the message is the one just before its ack.
        if request.delivered_ids and sum(bool(logged.delivered_ids) for logged in sandbox.api.log) == 2:
            app_events.append(sandbox.mailbox.emit_app_event("ci", "build 88 failed", {}))
            sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "ack"))

    await driver.start(ignore_events)
    await driver.wait_until(lambda: any(request.path == "/wake-hints/stream" for request in sandbox.api.log))
    # The stream must announce the event before a pull takes it.
    sandbox.latency = 0.1
    sandbox.api.on_request.append(emit_before_the_ack)
    post_message()
    await driver.fast_forward_until(lambda: driver.list_progress_texts("received", "app:ci"))
    assert [request.path for request in sandbox.api.log if app_events[0].id in request.delivered_ids] == [
        "/events",
        "/history",
    ]
