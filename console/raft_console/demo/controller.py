"""The demo's actions: running the sample agent, posting messages, and injecting faults and incidents."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from raft_console.demo.bridge_files import BridgeFileWriter
from raft_console.demo.incident_simulator import IncidentSimulator
from raft_console.demo.incidents import DemoIncident
from raft_console.dev import sandbox_session
from raft_console.dev.fault_presets import FaultPreset
from raft_console.errors import ConsoleError, RefusedError
from raft_console.harness.sandbox_harness import SandboxHarness, open_harness
from raft_console.protocol import targets
from raft_console.protocol.modes import Mode
from raft_console.protocol.rules import PRESETS
from raft_console.sample_agent.settings import AgentSettings
from raft_console.sandbox import sample_data
from raft_console.sandbox.server import Sandbox
from raft_console.session import Session
from raft_console.settings import Settings
from raft_console.system.paths import AppPaths
lazy from raft_console.sample_agent.factory import create_sample_agent

# Lets the first screen be drawn before the agent starts.
_AGENT_START_DELAY_SECONDS = 0.5
_BACKLOG_MESSAGE_COUNT = 60
_BACKLOG_TARGETS = (sample_data.OPS, sample_data.GENERAL, sample_data.RESEARCH, sample_data.MEI)


class DemoController:
    """Owns the dashboard's session and the sample agent's task, and changes the sandbox that they share.

    The methods that return a string return the notification to show.
    """

    def __init__(self, harness: SandboxHarness, settings: Settings, think_seconds: float) -> None:
        sandbox = harness.sandbox
        self.sandbox = sandbox
        self._settings = settings
        self._agent_settings = AgentSettings(think_seconds=think_seconds)
        self._paths = AppPaths.under_directory(harness.scratch_directory)
        self._credential = sandbox_session.build_credential(
            sandbox, sandbox.agent, sandbox.key, profile_directory=harness.scratch_directory
        )
        self.session = self._create_session()
        self.chat = sample_data.SampleChat(sandbox)
        bridge_files = BridgeFileWriter(sandbox, harness.scratch_directory)
        self._incident_simulator = IncidentSimulator(sandbox, self.chat, self.session, bridge_files)
        self._agent_task: asyncio.Task[None] | None = None

    async def start(self, *, with_chat: bool) -> None:
        """Connect the session. `with_chat` also posts a history, and starts the sample chat and the agent."""
        self.chat.report_session_start()
        await self.session.watcher.confirm_identity()
        self.chat.is_posting = with_chat
        self.chat.schedule_posts()
        if with_chat:
            self.chat.post_history()
            self._agent_task = asyncio.create_task(self._run_agent(_AGENT_START_DELAY_SECONDS))

    async def start_agent(self) -> str:
        if self._agent_task and not self._agent_task.done():
            return "The sample agent is running already."
        self.session.mode_control.hand_back()
        self._agent_task = asyncio.create_task(self._run_agent())
        self.session.watcher.request_refresh()
        return "The sample agent is running, so the console is in Watch."

    async def kill_agent(self) -> str:
        """Cancel the agent's task. As in a crash, it neither cleans up nor reports a status."""
        if self._agent_task is None or not self._agent_task.cancel():
            return "The agent is not running."
        await asyncio.wait([self._agent_task])
        return "Killed. Raft still shows its last status. Start it again, and it carries on."

    async def post_message(self, raw_target: str, sender: str, text: str) -> None:
        target = targets.parse_target(raw_target)
        if target is None or not (sender.strip() and text.strip()):
            raise RefusedError("A post needs a sender, some text and a target:", f"{targets.SYNTAX_HELP}.")
        self.sandbox.post_message(target, sender.strip().removeprefix("@"), text)

    async def advance_clock(self, raw_seconds: str) -> str:
        return await sandbox_session.advance_clock(self.sandbox, self.session, raw_seconds)

    async def emit_app_event(self) -> None:
        self.sandbox.mailbox.emit_app_event("ci-bot", "nightly build finished", {"result": "passed"})

    async def post_backlog(self) -> str:
        for index in range(_BACKLOG_MESSAGE_COUNT):
            target = _BACKLOG_TARGETS[index % len(_BACKLOG_TARGETS)]
            sender = "mei" if target.is_dm else "tomas"
            self.sandbox.post_message(target, sender, f"Backlog item {index + 1} of {_BACKLOG_MESSAGE_COUNT}")
        return f"Posted {_BACKLOG_MESSAGE_COUNT} messages. One pull fetches at most 20."

    async def toggle_chat(self) -> str:
        self.chat.is_posting = not self.chat.is_posting
        return "The colleagues are talking again." if self.chat.is_posting else "The colleagues are silent."

    async def inject_fault(self, preset: FaultPreset) -> str:
        self.sandbox.inject_fault(preset.to_fault())
        self.session.watcher.request_refresh()
        return f"Fault set: {preset.title}."

    async def simulate_incident(self, incident: DemoIncident) -> str:
        """Kill the agent, revert any earlier fault or incident, and simulate `incident`."""
        await self.kill_agent()
        await self.revert_faults_and_incidents()
        if incident is DemoIncident.PUSH_DISABLED:
            await self.register_receiver(response_status=404)
        await self._incident_simulator.simulate_incident(incident)
        self.session.watcher.request_refresh()
        return "It has happened. The second line of the screen says what the console makes of it."

    async def register_receiver(self, response_status: int | None = None) -> None:
        """Register the console's receiver as the webhook. `response_status` overrides its HTTP status."""
        session = self.session
        original_mode = session.state.mode
        await session.watcher.webhook.start_listening(0)
        session.watcher.webhook.set_response_status(response_status)
        session.mode_control.allow_writes()
        try:
            await session.registrar.register_receiver()
        finally:
            if original_mode is not Mode.OPERATE:
                session.mode_control.hand_back(local=original_mode is Mode.LOCAL)

    async def revert_faults_and_incidents(self) -> str:
        """Revert every fault and incident."""
        self.sandbox.faults.armed.clear()
        if not self.sandbox.webhook.status.enabled:
            self.sandbox.webhook.unregister_endpoint()
        self.session.watcher.webhook.set_response_status(None)
        if self.sandbox.key.revoked and self.session.state.mode is not Mode.LOCAL:
            self.session.watcher.restart_requests()
        self.sandbox.key.revoked = False
        await self._incident_simulator.revert_incident()
        self.session.watcher.request_refresh()
        return "Repaired. What was waiting is read and answered."

    def _create_session(self, actor: str = "") -> Session:
        return Session(
            self._credential,
            self._paths,
            self._settings,
            clock=self.sandbox.clock,
            keyring=sandbox_session.DisabledKeyring(),
            actor=actor,
        )

    async def _run_agent(self, delay_seconds: float = 0) -> None:
        await asyncio.sleep(delay_seconds)
        try:
            async with aclosing(self._create_session(actor="agent run")) as agent_session:
                await agent_session.watcher.confirm_identity()
                await create_sample_agent(agent_session, self._agent_settings).run()
        except ConsoleError as error:
            self.session.store.warnings.publish(f"The agent stopped. {error}")


@asynccontextmanager
async def open_demo(settings: Settings, think_seconds: float) -> AsyncIterator[DemoController]:
    """Start a sandbox, and yield its controller. Call `DemoController.start` next."""
    async with open_harness(Sandbox(rules=PRESETS[settings.rules]), directory_prefix="raft-demo-") as harness:
        controller = DemoController(harness, settings, think_seconds)
        async with aclosing(controller.session):
            try:
                yield controller
            finally:
                await controller.kill_agent()
