"""An app event in a reply that was lost is fetched by id, or else reported as possibly lost."""

from raft_console.protocol import timestamps
from raft_console.sandbox.faults import Fault, FaultName
from tests.support.inbox_steps import ACK, PULL


def emit_into_lost_reply(sandbox):
    """Emit an app event just after the next listing of hints, and lose the reply that carries it."""
    events = []

    def emit_once(request):
        if request.path == "/wake-hints" and not events:
            events.append(sandbox.mailbox.emit_app_event("ci", "build 88 failed", {}))

    sandbox.api.on_request.append(emit_once)
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "/events"))
    return events


async def test_the_failed_pull_and_its_retry_report_the_interval_in_which_an_app_event_may_be_lost(
    sandbox, run_cli
):
    events = emit_into_lost_reply(sandbox)
    failed_pull = await run_cli(*PULL)
    assert failed_pull.exit_code == 4
    sandbox.clock.shift(3600)
    sandbox.inject_fault(Fault(FaultName.RATE_LIMIT, "/events"))
    assert (await run_cli(*PULL)).exit_code == 1
    retry = await run_cli(*PULL, "--json")
    assert "may be lost" in retry.stderr
    assert "may be lost" in failed_pull.stderr
    interval = retry.json["appEventsMayBeLost"]
    interval_start = timestamps.parse_timestamp(interval["from"])
    interval_end = timestamps.parse_timestamp(interval["to"])
    (event,) = events
    assert interval_start <= event.at <= interval_end < event.at + 600
    assert interval["from"] in retry.stderr
    assert "may be lost" not in (await run_cli(*PULL)).stderr
    assert "may be lost" in (await run_cli("export")).stdout


async def test_a_lost_ack_reply_warns_that_an_app_event_may_be_lost(sandbox, post_message, run_cli):
    post_message()
    await run_cli(*PULL)
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "ack"))
    assert (await run_cli(*ACK)).stderr.count("may be lost") == 1


async def test_a_pull_that_raft_refused_has_no_loss_warning(sandbox, run_cli):
    sandbox.inject_fault(Fault(FaultName.RATE_LIMIT, "/events"))
    assert "may be lost" not in (await run_cli(*PULL)).stderr
    assert "may be lost" not in (await run_cli(*PULL)).stderr
