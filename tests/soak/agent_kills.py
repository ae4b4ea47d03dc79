"""Kills the sample agent at seeded random points, then checks that each event took effect exactly once.

python -m tests.soak.agent_kills --kills 200 --seed 1
"""

import argparse
import asyncio
import itertools
import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from raft_console.protocol import targets
from raft_console.sample_agent.store import AgentStore
from raft_console.sample_agent.store_view import StoreView
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.sandbox.server import Sandbox
from raft_console.system.paths import AppPaths
from tests.support import isolation

_SETTINGS = "think_seconds = 0.03\nburst_seconds = 0.02\nsend_gap_seconds = 0.02\n"
_CONVERSATIONS = ("dm:@mei", "dm:@sam", "#ops", "#deploys")
_START_TIMEOUT_SECONDS = 60
_FINISH_TIMEOUT_SECONDS = 120


class AgentKillSoak:
    """Posts messages, runs and kills the agent, and tracks the effect that each message must have."""

    def __init__(self, sandbox, directory, seed):
        self.sandbox = sandbox
        self.random = random.Random(seed)
        self.environment = sandbox.build_child_environment(isolation.build_environment(directory), directory)
        paths = AppPaths.under_directory(Path(self.environment["RAFT_CONSOLE_HOME"]))
        paths.config_directory.mkdir(parents=True)
        (paths.config_directory / "agent.toml").write_text(_SETTINGS)
        self.store_directory = paths.get_agent_directory(self.sandbox.workspace.id, self.sandbox.agent.id)
        self.view = StoreView(self.store_directory, self.sandbox.clock)
        self.numbers = itertools.count(1)
        self.event_ids = []
        # Texts that must each appear exactly once, and where: a conversation, or "memory".
        self.expected = []
        self.kill_counts = Counter()
        self.sandbox.post_message(targets.parse_target("#general"), "mei", "morning")

    def post_random_message(self):
        target = self.random.choice(_CONVERSATIONS)
        marker = f"<{next(self.numbers)}>"
        text, effects = self.random.choice(
            [
                (f"chatter {marker}", [(target, marker)] if target.startswith("dm:") else []),
                (f"@scout ping {marker}", [(target, marker)]),
                (f"@scout remember that {marker}", [(target, marker), ("memory", marker)]),
                (
                    f"@scout remind me in 1 second to {marker}",
                    [(target, f"s: {marker}"), (target, f"r: {marker}")],
                ),
                (f"@scout announce {marker} in #general", [("#general", marker)]),
            ]
        )
        post = self.sandbox.post_message(targets.parse_target(target), "mei", text)
        self.event_ids.append(post.id)
        self.expected += effects

    async def approve_parked_calls(self):
        snapshot = self.view.get_snapshot()
        if snapshot is None:
            return
        for call in snapshot.parked:
            await self.view.resolve_call(call.id, approved=True)

    def query_column(self, query):
        with closing(AgentStore(self.store_directory, self.sandbox.clock)) as store:
            return [row[0] for row in store.execute(query)]

    async def start_agent(self):
        pipes = {"stdin": asyncio.subprocess.DEVNULL, "stdout": asyncio.subprocess.DEVNULL}
        return await asyncio.create_subprocess_exec(
            isolation.COMMAND, "agent", "run", env=self.environment, **pipes
        )

    async def run_until_killed(self):
        """Run the agent once, and kill it between a request and its reply, or else after a random delay."""
        generator = self.random
        fatal_request = generator.choice([generator.randint(3, 30), None])
        kill_delay_seconds = generator.uniform(0, 0.6)
        post_at_requests = {generator.randint(3, 20) for _ in range(2)}
        for _ in range(generator.randint(0, 2)):
            self.post_random_message()
        # App events are emitted only while the agent is stopped: see "Limits" in docs/agent.md.
        if generator.random() < 0.2:
            self.event_ids.append(self.sandbox.mailbox.emit_app_event("ci-bot", "build failed", {}).id)
        if generator.random() < 0.2:
            self.sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, generator.choice(["send", "ack"])))
        # A separate generator, so that one run's progress does not change the plan of the next.
        self.random = random.Random(generator.random())
        await self.approve_parked_calls()

        request_numbers = itertools.count(1)
        identified = asyncio.Event()
        process = await self.start_agent()

        def on_request(request):
            number = next(request_numbers)
            if request.path == "/context":
                identified.set()
            if number in post_at_requests:
                self.post_random_message()
            if number == fatal_request:
                self.kill_counts[f"during {request.path}"] += 1
                process.kill()

        self.sandbox.api.on_request.append(on_request)
        try:
            await asyncio.wait_for(identified.wait(), _START_TIMEOUT_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 1 if fatal_request else kill_delay_seconds)
        finally:
            self.sandbox.api.on_request.remove(on_request)
            self.random = generator
            with suppress(ProcessLookupError):
                process.kill()
            exit_code = await process.wait()
        assert exit_code == (1 if sys.platform == "win32" else -9), (
            f"the agent exited by itself, with {exit_code}"
        )
        if snapshot := self.view.get_snapshot():
            assert not snapshot.is_running
            self.kill_counts["with a run open"] += bool(
                self.query_column("SELECT 1 FROM runs WHERE outcome = 'running'")
            )
            self.kill_counts["with a reply unsent"] += bool(
                self.query_column("SELECT 1 FROM outbox WHERE state != 'sent'")
            )

    def is_busy(self):
        unfinished_work_query = (
            "SELECT 1 FROM events WHERE state NOT IN ('done', 'set aside')"
            " UNION SELECT 1 FROM outbox WHERE state IN ('waiting', 'held')"
            " UNION SELECT 1 FROM timers WHERE cron = ''"
        )
        return (
            not self.view.get_snapshot()
            or self.sandbox.mailbox.list_hints(None)
            or self.query_column(unfinished_work_query)
        )

    async def run_to_completion(self):
        """Run the agent with no faults until it is idle. A new message makes it release any held replies."""
        self.sandbox.faults.armed.clear()
        self.post_random_message()
        process = await self.start_agent()
        deadline = time.monotonic() + _FINISH_TIMEOUT_SECONDS
        try:
            while self.is_busy() and time.monotonic() < deadline:
                await self.approve_parked_calls()
                await asyncio.sleep(0.1)
        finally:
            process.kill()
            await process.wait()

    def build_report(self):
        posts = [
            post
            for channel in self.sandbox.workspace.channels.values()
            for post in channel.posts
            if post.author.kind == "agent"
        ]
        texts = {"memory": "\n".join(self.query_column("SELECT text FROM memory"))}
        for post in posts:
            target = str(post.channel.target)
            texts[target] = texts.get(target, "") + "\n" + post.content
        counts = {
            f"{text} in {location}": texts.get(location, "").count(text) for location, text in self.expected
        }
        done_ids = set(self.query_column("SELECT source_id FROM events WHERE state = 'done'"))
        lost_events = [event_id for event_id in self.event_ids if f"mail:{event_id}" not in done_ids]
        lost_effects = [name for name, count in counts.items() if count == 0]
        return {
            "events": len(self.event_ids),
            "effects": len(counts),
            "messagesSent": len(posts),
            "killsLanded": dict(sorted(self.kill_counts.items())),
            "lost": lost_events + lost_effects,
            "twice": [name for name, count in counts.items() if count > 1],
        }


async def run_soak(kills, seed):
    with tempfile.TemporaryDirectory() as directory:
        async with Sandbox().serve() as sandbox:
            kill_soak = AgentKillSoak(sandbox, Path(directory), seed)
            for _ in range(kills):
                await kill_soak.run_until_killed()
            await kill_soak.run_to_completion()
            return {"kills": kills, "seed": seed, **kill_soak.build_report()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    # The store retains its newest 10,000 events, and the report needs them all.
    parser.add_argument("--kills", type=int, default=200, choices=range(1, 1001), metavar="1..1000")
    parser.add_argument("--seed", type=int, default=1)
    result = asyncio.run(run_soak(**vars(parser.parse_args())))
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["lost"] or result["twice"]))
