"""Kills the console at seeded random points of pull, ack and reply, with lost replies and server restarts.

python -m tests.soak.console_kills --kills 1000 --seed 1
"""

import argparse
import asyncio
import json
import random
import re
import signal
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from raft_console.protocol import targets
from raft_console.sandbox.faults import FaultName
from raft_console.sandbox.server import Sandbox
from raft_console.system.paths import AppPaths
from tests.support import isolation
from tests.support.terminal import Terminal

_TARGETS = [targets.parse_target(name) for name in ("dm:@mei", *(f"#room{number}" for number in range(10)))]
_STEPS_BETWEEN_RESTARTS = 10
_STEP_WEIGHTS = frozendict(pull=4, ack=9, reply=6, dashboard=1)
# A pull makes two requests. With a limit of three it survives, so an ack has mail to clear.
_MAX_REQUESTS_UNTIL_KILL = frozendict(pull=3, ack=5, reply=2, dashboard=7)


class ConsoleKillSoak:
    """Runs inbox commands and kills them, and tracks which mail the operator has confirmed."""

    def __init__(self, sandbox, directory, seed):
        self.sandbox = sandbox
        self.generator = random.Random(seed)
        self.environment = isolation.build_environment(directory)
        self.counts = Counter()
        # The batch that the command line printed last.
        self.printed_ids = set()
        # The mail that the operator was shown and chose to acknowledge.
        self.confirmed_ids = set()
        # The target and the text of a reply that has not been reported as sent.
        self.unsent_reply = None
        self.replies = []
        self.process = None
        self.requests_until_kill = 0
        self.is_verifying = False
        sandbox.api.on_request.append(self._on_request)

    def _on_request(self, request):
        if self.is_verifying:
            return
        if request.path in ("/events", "/v2/send", "/history") and self.generator.random() < 0.15:
            request.fault = FaultName.LOSE_REPLY
            self.counts["lost replies"] += 1
        if request.path in ("/events", "/v2/send", "/wake-hints"):
            self.requests_until_kill -= 1
            if self.requests_until_kill == 0:
                delay_seconds = self.generator.choice([0, self.generator.random() / 100])
                asyncio.get_running_loop().call_later(delay_seconds, self._kill_process, self.process)

    def _kill_process(self, process):
        with suppress(ProcessLookupError):
            process.kill()

    def _record_exit(self, exit_code, step):
        if exit_code == -signal.SIGKILL:
            self.counts.update(["kills", f"kills in {step}"])

    async def run_inbox_command(self, step, *arguments):
        process = await asyncio.create_subprocess_exec(
            isolation.COMMAND,
            "inbox",
            step,
            *arguments,
            "--yes",
            "--json",
            env=self.environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        self.process = process
        stdout, stderr = await process.communicate()
        assert b"Traceback" not in stderr, stderr.decode()
        assert b"journal" not in stderr, stderr.decode()
        self._record_exit(process.returncode, step)
        return json.loads(stdout) if stdout.endswith(b"\n") else None

    async def run_batch_command(self, step):
        if step == "ack":
            self.confirmed_ids |= self.printed_ids
        if batch := await self.run_inbox_command(step):
            # After a kill between printing a batch and recording it, the earlier batch still counts.
            earlier = self.printed_ids if self.process.returncode == -signal.SIGKILL else set()
            self.printed_ids = earlier | {event["message_id"] for event in batch["events"]}

    async def send_reply(self):
        """Send a new reply, or repeat the last one until the command reports it as sent."""
        if self.unsent_reply is None:
            text = f"reply {len(self.replies)}"
            self.unsent_reply = (str(self.generator.choice(_TARGETS)), text)
            self.replies.append(text)
        result = await self.run_inbox_command("reply", *self.unsent_reply, "--anyway")
        if result and result["state"] in ("sent", "committed"):
            self.unsent_reply = None

    def run_dashboard(self):
        with Terminal([isolation.COMMAND], self.environment) as terminal:
            self.process = terminal.process
            self._acknowledge_in(terminal)
            self._record_exit(terminal.process.poll(), "the dashboard")

    def _acknowledge_in(self, terminal):
        with suppress(TimeoutError):
            has_app_event = bool(self.sandbox.mailbox.list_pending_app_events())
            pull_steps = [("r", "Cancel"), ("\t\r", "cursor")] if has_app_event else [("r", "cursor")]
            for keys, expected_text in (
                ("", "stream live"),
                ("W", "Cancel"),
                ("\t\r", "OPERATE"),
                *pull_steps,
                ("a", "Cancel"),
            ):
                terminal.send_keys(keys)
                terminal.wait_for_text(expected_text, timeout_seconds=3)
            terminal.read_output(0.05)
            listed = set(re.findall(r"│ +(\d{4,}) |app  agent-event:(\w{8})", terminal.screen))
            posts = (
                post
                for channel in self.sandbox.workspace.channels.values()
                for post in channel.views["scout"].incoming
            )
            self.confirmed_ids |= {post.id for post in posts if (str(post.seq), "") in listed}
            self.confirmed_ids |= {
                event_id for event_id in self.sandbox.mailbox.app_events if ("", event_id[:8]) in listed
            }
            terminal.send_keys("\t\r")
            terminal.wait_for_text("Acknowledged", timeout_seconds=1)

    async def run_step(self):
        generator = self.generator
        while sum(row.end - row.start for row in self.sandbox.mailbox.list_unread_ranges()) < 30:
            channel = generator.choice(_TARGETS)
            for _ in range(generator.randint(1, 9)):
                self.sandbox.post_message(channel, "mei", generator.choice(["hello", "@scout"]))
        if generator.random() < 0.05:
            self.sandbox.mailbox.emit_app_event("ci", "built", {})
        [step] = generator.choices(list(_STEP_WEIGHTS), list(_STEP_WEIGHTS.values()))
        self.requests_until_kill = generator.randint(1, _MAX_REQUESTS_UNTIL_KILL[step])
        if step == "dashboard":
            await asyncio.to_thread(self.run_dashboard)
        elif step == "reply":
            await self.send_reply()
        else:
            await self.run_batch_command(step)

    async def verify_outcome(self):
        self.is_verifying = True
        if self.unsent_reply:
            await self.send_reply()
        batch = await self.run_inbox_command("pull")
        held_ids = {event["message_id"] for event in batch["events"]}
        channels = self.sandbox.workspace.channels.values()
        acknowledged_ids = {
            post.id
            for channel in channels
            for post in channel.views["scout"].incoming
            if post.seq <= channel.views["scout"].read_seq
        }
        sent = Counter(
            post.content for channel in channels for post in channel.posts if post.sender == "scout"
        )
        lost_message_ids = acknowledged_ids - held_ids - self.confirmed_ids
        assert not lost_message_ids, f"acknowledged and never shown: {lost_message_ids}"
        lost_event_ids = set(self.sandbox.mailbox.app_events) - held_ids - self.confirmed_ids
        assert not lost_event_ids, f"app events were lost: {lost_event_ids}"
        assert sent == Counter(self.replies), "a reply was sent twice, or not at all"
        paths = AppPaths.under_directory(Path(self.environment["RAFT_CONSOLE_HOME"]))
        journal_file = paths.get_journal_file(self.sandbox.workspace.id, self.sandbox.agent.id)
        with closing(sqlite3.connect(journal_file)) as journal:
            assert journal.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        self.counts.update({"messages acknowledged": len(acknowledged_ids), "replies": len(sent)})


async def run_soak(kills, seed, directory):
    sandbox = Sandbox()
    port = 0
    kill_soak = ConsoleKillSoak(sandbox, directory, seed)
    for channel in _TARGETS:
        sandbox.post_message(channel, "mei", "hello")
    while True:
        async with sandbox.serve(port):
            port = int(sandbox.url.rpartition(":")[2])
            kill_soak.environment |= {
                "RAFT_SERVER_URL": sandbox.url,
                "RAFT_AGENT_CREDENTIAL": sandbox.key.token.reveal(),
            }
            if kill_soak.counts["kills"] >= kills:
                await kill_soak.verify_outcome()
                return dict(kill_soak.counts)
            for _ in range(_STEPS_BETWEEN_RESTARTS):
                await kill_soak.run_step()
            # The server goes down under a command that is just starting to talk to it.
            last_step = asyncio.create_task(kill_soak.run_step())
            await asyncio.sleep(kill_soak.generator.uniform(0.05, 0.25))
        await last_step
        kill_soak.counts["server restarts"] += 1
        assert kill_soak.counts["server restarts"] <= kills, "too few commands were killed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        print(asyncio.run(run_soak(arguments.kills, arguments.seed, Path(scratch_directory))))
