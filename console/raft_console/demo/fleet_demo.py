"""The dashboard's setup under `demo --fleet`: a sandbox with several agents, some of which are failing."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

from raft_console.credentials.credential import Credential
from raft_console.credentials.profiles import CredentialSource
from raft_console.demo import fleet_history
from raft_console.dev import sandbox_dashboard, sandbox_session
from raft_console.fleet.poller import FleetPoller
from raft_console.harness.sandbox_harness import open_harness
from raft_console.protocol.rules import PRESETS
from raft_console.sandbox.server import Sandbox
from raft_console.session import Session
from raft_console.system.paths import AppPaths
from raft_console.ui.setup import DashboardSetup

_POLL_INTERVAL_SECONDS = 5


class DemoFleet:
    """Builds `setup`, with which the dashboard opens on the table of the sandbox's agents."""

    # Set by `_open_fleet`, which the dashboard calls before it opens a session.
    _sandbox: Sandbox
    _scratch_paths: AppPaths

    def __init__(self, paths: AppPaths, rules: str) -> None:
        self._settings = sandbox_dashboard.load_sandbox_settings(paths, rules)
        self._keyring = sandbox_session.DisabledKeyring()
        self.setup = DashboardSetup(
            paths,
            self._settings,
            self._open_session,
            get_badge=lambda: "DEMO",
            is_persistent=False,
            open_fleet=self._open_fleet,
        )

    @asynccontextmanager
    async def _open_fleet(self) -> AsyncIterator[FleetPoller]:
        self._sandbox = Sandbox(rules=PRESETS[self._settings.rules], agents=fleet_history.AGENT_COUNT)
        async with open_harness(self._sandbox, directory_prefix="raft-demo-") as harness:
            self._scratch_paths = AppPaths.under_directory(harness.scratch_directory)
            overdue_seconds = max(self._settings.answer_within_seconds, self._settings.old_unread_seconds)
            fleet_history.populate_sandbox(self._sandbox, overdue_seconds)
            async with aclosing(self._create_poller()) as poller:
                yield poller

    @asynccontextmanager
    async def _open_session(self, agent_name: str | None) -> AsyncIterator[Session]:
        credential = await self._load_credential(agent_name or self._sandbox.agent.name)
        session = Session(credential, self._scratch_paths, self._settings, keyring=self._keyring)
        async with aclosing(session):
            yield session

    def _create_poller(self) -> FleetPoller:
        sources = [
            CredentialSource(agent_name, self._sandbox.url, "", partial(self._load_credential, agent_name))
            for agent_name in self._sandbox.workspace.mailboxes
        ]
        return FleetPoller(
            sources,
            self._scratch_paths,
            self._settings,
            interval_seconds=_POLL_INTERVAL_SECONDS,
            keyring=self._keyring,
        )

    async def _load_credential(self, agent_name: str) -> Credential:
        agent = self._sandbox.workspace.mailboxes[agent_name].agent
        return sandbox_session.build_credential(self._sandbox, agent, agent.key)
