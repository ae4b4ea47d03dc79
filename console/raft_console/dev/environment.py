"""Assembles `dev`: an empty sandbox, the user's agent behind a tap, and a session that watches the agent."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from raft_console.dev import sandbox_session
from raft_console.dev.agent_process import DevProcess
from raft_console.dev.fault_presets import FaultPreset
from raft_console.dev.scenario_recorder import ScenarioRecorder
from raft_console.dev.timeline import Timeline
from raft_console.harness.sandbox_harness import SandboxHarness, open_harness
from raft_console.protocol.rules import PRESETS
from raft_console.sandbox.server import Sandbox
from raft_console.session import Session
from raft_console.settings import Settings
from raft_console.system.paths import AppPaths

# If the agent prints more lines than this between two polls of its output, the oldest are dropped.
_MAX_OUTPUT_LINES = 500


class DevEnvironment:
    """The user's actions under `dev`. Each is applied, shown in the timeline and recorded as a step.

    The methods that return a string return the notification to show.
    """

    def __init__(self, sandbox: Sandbox, session: Session, process: DevProcess, timeline: Timeline) -> None:
        self.sandbox = sandbox
        self.session = session
        self.process = process
        self._timeline = timeline
        self._recorder = ScenarioRecorder(sandbox)

    async def run(self, *, should_reload: bool) -> None:
        """Run the session and supervise the agent, until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.session.run())
            group.create_task(self.process.poll_output_and_exit())
            if should_reload:
                group.create_task(self.process.reload_on_change())

    def post_message(self, line: str) -> None:
        description = self._recorder.post_message(line)
        self._timeline.add_row("person", description)

    async def restart_agent(self) -> None:
        """Restart the agent, and revert a `revoke` fault."""
        if self.process.is_running:
            self._recorder.record_kill()
        self.sandbox.key.revoked = False
        await self.process.start("restarted")

    async def kill_agent(self) -> str:
        if not self.process.is_running:
            return "Your agent is not running."
        await self.process.kill()
        self._recorder.record_kill()
        self._timeline.add_row("person", "killed it")
        return "Killed, with no warning. Restart it to see whether it carries on."

    async def inject_fault(self, preset: FaultPreset) -> str:
        self._recorder.inject_fault(preset.to_fault())
        self._timeline.add_row("person", f"fault: {preset.title}")
        return f"Fault set: {preset.title}."

    async def advance_clock(self, raw_seconds: str) -> str:
        message = await sandbox_session.advance_clock(self.sandbox, self.session, raw_seconds)
        self._recorder.record_advance(int(raw_seconds))
        self._timeline.add_row("person", message)
        return message

    async def save_scenario(self, name: str, raw_path: str) -> str:
        return self._recorder.save_scenario(name, raw_path)


@asynccontextmanager
async def open_environment(command: Sequence[str], settings: Settings) -> AsyncIterator[DevEnvironment]:
    """Start a sandbox and run `command` on it. At the end of the block, stop both."""
    sandbox = Sandbox(rules=PRESETS[settings.rules])
    async with AsyncExitStack() as stack:
        harness = await stack.enter_async_context(open_harness(sandbox, directory_prefix="raft-dev-"))
        session = await stack.enter_async_context(aclosing(_create_session(harness, settings)))
        timeline = Timeline(session.watcher.tap, sandbox.clock)
        sandbox.api.on_request.append(timeline.add_sandbox_warning)

        # The process needs the tap's URL, so it is created afterwards. The tap sees no call until it starts.
        def record_request() -> None:
            process.record_request()

        tap_url = await stack.enter_async_context(
            sandbox_session.serve_tap(sandbox, session, before_call=record_request)
        )
        child = await stack.enter_async_context(
            harness.open_agent_process(command, max_output_lines=_MAX_OUTPUT_LINES, relay_url=tap_url)
        )
        process = DevProcess(child, timeline, session.store.warnings.publish)
        stack.push_async_callback(process.stop)
        await process.start()
        yield DevEnvironment(sandbox, session, process, timeline)


def _create_session(harness: SandboxHarness, settings: Settings) -> Session:
    sandbox = harness.sandbox
    # The console has a key of its own, so that it can still make requests after the agent's is revoked.
    credential = sandbox_session.build_credential(sandbox, sandbox.agent, sandbox.agent.mint_key())
    paths = AppPaths.under_directory(harness.scratch_directory / "dashboard")
    return Session(
        credential, paths, settings, clock=sandbox.clock, keyring=sandbox_session.DisabledKeyring()
    )
