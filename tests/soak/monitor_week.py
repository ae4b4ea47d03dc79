"""A monitor through simulated days of outages, flapping and kills. Each outage must alert exactly once."""

import argparse
import asyncio
import gc
import random
from collections import Counter

import psutil
from starlette.responses import Response

from raft_console.alerts.monitor import Monitor
from raft_console.alerts.outbox import AlertOutbox
from raft_console.alerts.rules import AlertRules
from raft_console.alerts.state_file import MonitorStateFile
from raft_console.errors import ConsoleError
from raft_console.protocol.exchanges import Effect
from raft_console.sandbox.server import Sandbox
from raft_console.system.clock import Clock
from raft_console.system.http_server import serve_app
from raft_console.system.paths import AppPaths
from tests.support import fleet_config, isolation
from tests.support.polling import wait_until

SERVER = "the server"


def plan_outages(round_count, names, generator):
    """Return the subject that fails in each round (or None), and the subject of each real outage."""
    failing_by_round = []
    outages = []
    while len(failing_by_round) < round_count:
        subject = generator.choice([*names, SERVER])
        for _ in range(generator.randint(0, 3)):
            failing_by_round += [subject] * generator.randint(1, 2) + [None]
        if not outages or generator.random() < 0.7:
            outages.append(subject)
            failing_by_round += [subject] * generator.randint(3, 25)
        # Long enough for a poll at every tenth interval, and one more.
        failing_by_round += [None] * generator.randint(14, 30)
    return failing_by_round, outages


class RunningMonitor:
    """The parts of one `monitor` process, which the soak polls round by round."""

    def __init__(self, paths, clock, interval_seconds, send):
        state_file = MonitorStateFile(paths.get_monitor_state_file(()), print)
        self.state_file = state_file
        self.fleet = fleet_config.create_fleet_poller(paths, clock=clock, interval_seconds=interval_seconds)
        self.outbox = AlertOutbox({"--exec": send}, state_file, clock, lambda _: None)
        self.monitor = Monitor(
            self.fleet, AlertRules(state_file.incidents), state_file, self.outbox, lambda _: None
        )
        self.delivery_task = asyncio.create_task(self.outbox.run())

    async def kill(self):
        """Stop as SIGKILL would, without saving the state file."""
        self.delivery_task.cancel()
        await asyncio.wait([self.delivery_task])
        await self.fleet.aclose()


async def run_soak(hours, interval_seconds=60, seed=1):
    generator = random.Random(seed)
    paths = AppPaths.for_user()
    clock = Clock()
    sandbox = Sandbox(clock, agents=2)
    delivered_alerts = []
    counts = Counter()
    megabytes = []
    subject = None
    sandbox.api.on_request.append(lambda request: counts.update([request.exchange.effect]))
    names = list(sandbox.workspace.mailboxes)
    failing_by_round, outages = plan_outages(hours * 3600 // interval_seconds, names, generator)

    async def handle_request(scope, receive, send):
        app = Response(status_code=503) if subject == SERVER else sandbox.handle_asgi
        await app(scope, receive, send)

    async def deliver_alert(alert):
        if generator.random() < 0.3:
            counts["failed deliveries"] += 1
            raise ConsoleError("The hook is down.")
        delivered_alerts.append(
            (SERVER if alert.verdict == "server_unreachable" else alert.profile, alert.event)
        )

    async with serve_app(handle_request) as url:
        fleet_config.configure_agents(paths, url, fleet_config.get_tokens(sandbox))
        monitor_run = RunningMonitor(paths, clock, interval_seconds, deliver_alert)
        for round_index, subject in enumerate(failing_by_round):
            for name in names:
                fleet_config.set_agent_status(sandbox, name, "error" if name == subject else "online")
            await monitor_run.fleet.poll_all_agents(monitor_run.monitor.can_call_raft)
            # As the monitor does once a second.
            monitor_run.state_file.save_state()
            if generator.random() < 0.05:
                await monitor_run.kill()
                monitor_run = RunningMonitor(paths, clock, interval_seconds, deliver_alert)
                counts["kills"] += 1
            clock.shift(interval_seconds)
            if round_index % (86_400 // interval_seconds) == 0:
                sandbox.api.log.clear()
                gc.collect()
                megabytes.append(round(psutil.Process().memory_info().rss / 2**20))
        await wait_until(lambda: clock.shift(300) or not monitor_run.state_file.undelivered)
        await monitor_run.kill()
    for expected_subject in (*names, SERVER):
        events = [event for alert_subject, event in delivered_alerts if alert_subject == expected_subject]
        assert events == ["firing", "resolved"] * outages.count(expected_subject)
    assert counts[Effect.WRITES] == counts[Effect.CONSUMES] == 0
    # The first days fill the sandbox's own log.
    assert max(megabytes[2:], default=0) <= min(megabytes[2:], default=0) + 10, megabytes
    return {"outages": len(outages), "alerts": len(delivered_alerts), **counts, "MB each day": megabytes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--every", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with isolation.isolate_process():
        print(asyncio.run(run_soak(arguments.days * 24, arguments.every, arguments.seed)))
