"""A simulated week in the dashboard, with mail, reconnects and outages. Nothing may grow with time.

python -m tests.soak.week --days 7
"""

import argparse
import asyncio
import gc
import random

import psutil

from raft_console.demo.setup import DemoSetup
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.system.paths import AppPaths
from tests.support import isolation
from tests.support.dashboard_driver import run_dashboard
from tests.support.polling import wait_until

_FAULTS = (FaultName.CUT_STREAM, FaultName.SILENCE_STREAM, FaultName.UNAVAILABLE, FaultName.LOSE_REPLY)
_MAX_ROW_AGE_SECONDS = 25 * 3600


def is_pruned(journal, now):
    """Whether the pruner has caught up with the clock: no row is much older than one day."""
    oldest_rows = [feed.get_oldest() for feed in (journal.hints, journal.exchanges, journal.deliveries)]
    return all(now - row.at < _MAX_ROW_AGE_SECONDS for row in oldest_rows if row)


async def run_soak(days, seed, steps_per_day=144):
    """The journal keeps one day, so that it has to level off within the run."""
    paths = AppPaths.for_user()
    generator = random.Random(seed)
    samples = []
    paths.config_directory.mkdir(parents=True)
    paths.settings_file.write_text("journal_days = 1")
    demo = DemoSetup(paths, "published")
    async with run_dashboard(demo.setup) as driver:
        controller = demo.controller
        sandbox = controller.sandbox
        journal = driver.session.journal
        controller.chat.is_posting = False
        await controller.kill_agent()
        await controller.register_receiver()
        requests = []
        sandbox.api.on_request.append(lambda request: requests.append(request.number))
        for _ in range(days):
            requests.clear()
            for _ in range(steps_per_day):
                sandbox.mailbox.acknowledge_posts(sandbox.mailbox.select_batch().posts)
                controller.chat.post_next_message()
                if generator.random() < 0.3:
                    sandbox.inject_fault(Fault(generator.choice(_FAULTS)))
                # Real time in which the dashboard meets the message and the fault.
                await asyncio.sleep(0.15)
                await sandbox.scheduler.advance_clock(86_400 / steps_per_day)
            await wait_until(lambda: sandbox.streams.connections or sandbox.clock.shift(1))
            await wait_until(lambda: is_pruned(journal, sandbox.clock.now()) or sandbox.clock.shift(1))
            gc.collect()
            process = psutil.Process()
            sample = {
                "MB": round(process.memory_info().rss / 1e6),
                "tasks": len(asyncio.all_tasks()),
                "files": process.num_fds(),
                "requests": len(requests),
            }
            samples.append(sample | {"journal kB": journal.get_size_bytes() // 1000})
            print(samples[-1], flush=True)
    settled = samples[1]
    last = samples[-1]
    assert last["MB"] <= settled["MB"] * 1.1
    # The journal holds one day's requests, and a slow machine fits more of them into a simulated day.
    traffic_ratio = max(last["requests"] / settled["requests"], 1)
    assert last["journal kB"] <= settled["journal kB"] * traffic_ratio * 1.5
    assert last["tasks"] <= settled["tasks"] + 10
    assert last["files"] <= settled["files"] + 8
    return samples


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with isolation.isolate_process():
        asyncio.run(run_soak(arguments.days, arguments.seed))
