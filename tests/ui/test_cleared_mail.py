"""The dashboard loses no mail when the response to an ack never arrives."""

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.polling import wait_until


async def test_mail_is_listed_as_cleared_after_an_ack_that_ended_in_an_outage(
    sandbox, post_message, open_in_operate
):
    post_message(content="@scout deploy")

    def start_outage(request):
        if request.acknowledged_ids:
            request.fault = FaultName.LOSE_REPLY
            sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "/events"))

    sandbox.api.on_request.append(start_outage)
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await wait_until(lambda: driver.app.state.batch)
        await driver.press_keys("a")
        await driver.confirm_prompt("Acknowledge 1 of")
        await driver.wait_for_text("503")
        await driver.press_keys("c")
        await driver.wait_for_text("Cleared here: 1 message", "@scout deploy")


async def test_an_app_event_announced_only_by_the_hint_stream_is_recovered(
    sandbox, post_message, open_in_operate, run_cli
):
    app_events = []

    def emit_before_ack(request):
        if request.path == "/events" and not app_events:
            app_events.append(sandbox.mailbox.emit_app_event("ci", "build 88 failed", {}))
            sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "ack"))

    post_message()
    async with open_in_operate() as driver:
        await driver.press_keys("r")
        await wait_until(lambda: driver.app.state.batch)
        # The stream must announce the event before the ack consumes it.
        sandbox.latency = 0.1
        sandbox.api.on_request.append(emit_before_ack)
        await driver.press_keys("a")
        await driver.confirm_prompt("Acknowledge 1 of")
        await driver.wait_for_text("build 88 failed")
    result = await run_cli("inbox", "peek", f"agent-event:{app_events[0].id}")
    assert "build 88 failed" in result.stdout
