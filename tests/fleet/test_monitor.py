"""The monitor command, alert delivery, and the metrics."""

import asyncio
import json
import os
import shlex
import sys
from contextlib import aclosing, asynccontextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request
from starlette.responses import Response

from raft_console.alerts import destinations
from raft_console.alerts.outbox import AlertOutbox
from raft_console.alerts.rules import Alert
from raft_console.alerts.state_file import MonitorStateFile
from raft_console.errors import ConsoleError, RefusedError
from raft_console.journal import tap_record
from raft_console.protocol.exchanges import Effect, Exchange
from raft_console.system.clock import Clock
from raft_console.system.http_server import serve_app
from raft_console.system.process.captured import run_captured
from tests.soak import monitor_week
from tests.support import fleet_config
from tests.support.isolation import COMMAND
from tests.support.polling import wait_until

PRIVATE_TEXT = "the launch code is 0000"


@asynccontextmanager
async def run_monitor(*arguments):
    """Start the monitor, yield a function that reads its next JSON line, and kill it on exit."""
    process = await asyncio.create_subprocess_exec(
        COMMAND, "monitor", "--json", "--every", "0.2", *arguments, stdout=asyncio.subprocess.PIPE
    )

    async def read_json_line():
        return json.loads(await asyncio.wait_for(process.stdout.readline(), 60))

    try:
        yield read_json_line
    finally:
        process.kill()
        await process.wait()


def parse_metrics(text):
    """Return the value of each sample, by its name followed by its label values."""
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def test_an_outage_alerts_once_across_a_kill_and_appears_in_the_metrics(fleet_sandbox, paths, tmp_path):
    alert_log = tmp_path / "alerts"
    fleet_sandbox.post_message("dm:@scout-2", "mei", PRIVATE_TEXT, at=fleet_sandbox.clock.now() - 400)
    arguments = ["--only", "scout-2", "--exec", f"cat >> {shlex.quote(str(alert_log))}"]
    async with run_monitor(*arguments, "--metrics-port", "0") as read_json_line:
        metrics_url = (await read_json_line())["metricsUrl"]
        firing_alert = await read_json_line()
        async with httpx.AsyncClient(trust_env=False) as client:
            metrics_text = (await client.get(metrics_url)).text
        state_path = paths.get_monitor_state_file(["scout-2"])
        await wait_until(lambda: not json.loads(state_path.read_text())["undelivered"])
    assert firing_alert["event"] == "firing"
    assert firing_alert["profile"] == "scout-2"
    assert firing_alert["verdict"] == "unread_piling_up"
    samples = parse_metrics(metrics_text)
    assert samples["raft_agent_severity", "scout-2", "broken"] == 1
    assert samples["raft_agent_unread_messages", "scout-2"] == 1
    assert samples["raft_agent_oldest_ask_age_seconds", "scout-2"] >= 400
    assert ("raft_agent_answer_median_seconds", "scout-2") not in samples

    fleet_sandbox.post_message("dm:@mei", "scout-2", "Noted.")
    mailbox = fleet_sandbox.mailboxes[1]
    for row in mailbox.list_unread_ranges():
        mailbox.mark_read(row.view.channel, row.view.incoming[-1].seq)
    async with run_monitor(*arguments) as read_json_line:
        assert await read_json_line() == {"metricsUrl": None}
        assert await read_json_line() == firing_alert | {"event": "resolved"}
        await wait_until(lambda: alert_log.read_text().count("\n") == 2)
    events = [json.loads(line)["event"] for line in alert_log.read_text().splitlines()]
    assert events == ["firing", "resolved"]
    assert "launch code" not in metrics_text + alert_log.read_text()


async def test_a_test_alert_reaches_apprise_and_its_url_is_never_shown(run_cli):
    request_bodies = []

    async def handle_notification(scope, receive, send):
        request_bodies.append(await Request(scope, receive).json())
        await Response(status_code=200 if "good" in scope["path"] else 500)(scope, receive, send)

    async with serve_app(handle_notification) as url:
        apprise_url = url.replace("http", "json")
        notify_urls = f"{apprise_url}/good {apprise_url}/hunter2"
        result = await run_cli("monitor", "--test", "--debug", RAFT_CONSOLE_NOTIFY=notify_urls)
    assert result.exit_code == 1
    assert request_bodies[0]["title"] == "Test: example: not_answering"
    assert "--notify 1 got it" in result.stderr
    assert "--notify 2 did not get it" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_the_error_for_a_missing_apprise_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(RefusedError, match="pip install apprise"):
        destinations.build_destinations(None, ["json://127.0.0.1/an-unused-path"], {})


async def test_a_hook_that_hangs_times_out():
    with pytest.raises(ConsoleError, match="did not end"):
        await run_captured("The hook", "sleep 600; true", os.environ, timeout_seconds=0.1, stdin=b"{}")


@pytest.mark.skipif(sys.platform == "win32", reason="requires a POSIX shell")
async def test_a_hook_can_leave_a_background_process_running(tmp_path):
    marker_file = tmp_path / "done"
    command = f"(sleep 0.3; touch {marker_file}) &"
    await run_captured("The hook", command, os.environ, timeout_seconds=60, stdin=b"{}", max_output_bytes=0)
    await wait_until(marker_file.exists)


async def test_a_failed_delivery_is_retried_in_order_and_delays_no_other_agent(tmp_path):
    clock = Clock()
    delivered_events = []
    warnings = []
    is_destination_up = False

    async def send_alert(alert):
        if alert.profile == "hangs":
            await asyncio.Event().wait()
        if not is_destination_up:
            raise ConsoleError("Down.")
        delivered_events.append(alert.event)

    def load_state_file():
        return MonitorStateFile(tmp_path / "state.json", warnings.append)

    def create_outbox(state_file):
        return AlertOutbox({"--exec": send_alert}, state_file, clock, warnings.append)

    state_file = load_state_file()
    outbox = create_outbox(state_file)
    for event, profile in (("firing", "hangs"), ("firing", "a"), ("resolved", "a")):
        outbox.enqueue_alert(Alert(event, profile, "stuck", "broken", "", "", ""))
    state_file.save_state()

    restarted_outbox = create_outbox(load_state_file())
    outbox_task = asyncio.create_task(restarted_outbox.run())
    await wait_until(lambda: warnings)
    is_destination_up = True
    clock.shift(10)
    await wait_until(lambda: delivered_events == ["firing", "resolved"])
    outbox_task.cancel()


async def test_no_request_is_made_while_the_tap_shows_that_the_agent_is_active(fleet_sandbox, paths):
    url = f"{fleet_sandbox.url}/internal/agent-api/events?ack=cursor&since=latest"
    record_path = paths.get_tap_record_file(fleet_sandbox.key.token.reveal())
    pull = Exchange(fleet_sandbox.clock.now(), "GET", url, Effect.CONSUMES, 200, reply='{"events": []}')
    tap_record.append_exchanges(record_path, [pull])
    poller = fleet_config.create_fleet_poller(paths, clock=fleet_sandbox.clock, prefers_tap=True)
    async with aclosing(poller):
        await poller.poll_agent("scout")
        assert poller.summaries["scout"].verdict == "healthy"
        assert len(fleet_sandbox.api.log) == 0

        fleet_sandbox.clock.shift(400)
        await poller.poll_agent("scout")
        request_count = len(fleet_sandbox.api.log)
        assert request_count > 0

        pull.at = fleet_sandbox.clock.now()
        tap_record.append_exchanges(record_path, [pull])
        await poller.poll_agent("scout")
        assert poller.summaries["scout"].verdict == "healthy"
        assert len(fleet_sandbox.api.log) == request_count


async def test_each_outage_alerts_once_over_hours_of_flapping_and_restarts():
    assert (await monitor_week.run_soak(hours=9, interval_seconds=600))["outages"] >= 1
