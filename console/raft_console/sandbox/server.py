"""The sandbox's entry point: its HTTP server and its Python API."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from raft_console.protocol import json_codec, targets, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.rules import PUBLISHED, Rules
from raft_console.protocol.targets import Target
from raft_console.sandbox.agent import AgentKey
from raft_console.sandbox.agent_api import AgentApi
from raft_console.sandbox.control import ControlApi
from raft_console.sandbox.faults import Fault
from raft_console.sandbox.models import Channel, Member, Post
from raft_console.sandbox.responses import log_unexpected_error
from raft_console.sandbox.workspace import Workspace
from raft_console.secret import Secret
from raft_console.system import files
from raft_console.system.clock import Clock
from raft_console.system.http_server import build_no_proxy_environment, serve_app
from raft_console.system.process.environment import remove_secrets


class Sandbox:
    """A workspace with `agents` agents, served over the Agent API and the control API.

    `agent`, `key`, `mailbox`, `streams` and `webhook` belong to the first agent. `mailboxes` has every agent.
    Each Agent API request is delayed by `latency` seconds of real time, by awaiting `sleep`.
    """

    def __init__(
        self,
        clock: Clock | None = None,
        rules: Rules = PUBLISHED,
        *,
        agents: int = 1,
        latency: float = 0,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.latency = latency
        self._sleep = sleep
        self.clock = clock or Clock()
        self.workspace = Workspace(self.clock, rules, agents)
        self.scheduler = self.workspace.scheduler
        self.faults = self.workspace.faults
        self.mailboxes = list(self.workspace.mailboxes.values())
        self.mailbox = self.workspace.first_mailbox
        self.agent = self.mailbox.agent
        self.key = self.agent.key
        self.streams = self.mailbox.streams
        self.webhook = self.mailbox.webhook
        self.api = AgentApi(self.workspace)
        self.control_token = Secret(secrets.token_hex(24))
        self.url = ""
        self._control = ControlApi(self.workspace, self.api, self.control_token)

    @asynccontextmanager
    async def serve(self, port: int = 0) -> AsyncIterator[Sandbox]:
        """Listen on loopback, set `url`, and run the timers until exit. Port 0 selects a free port."""
        async with serve_app(self.handle_asgi, port) as self.url:
            scheduler_task = asyncio.create_task(self.scheduler.run())
            try:
                yield self
            finally:
                scheduler_task.cancel()
                for mailbox in self.mailboxes:
                    mailbox.streams.close_all()
                    await mailbox.webhook.close()

    def post_message(
        self,
        target: Target | str,
        sender: str,
        content: str,
        *,
        task: bool = False,
        assignee: str | None = None,
        attachments: list[Json] | None = None,
        at: float | None = None,
    ) -> Post:
        """Post as a person, an agent or `system`. When backdating with `at`, post in chronological order."""
        channel = self.workspace.open_channel_for_sender(_to_target(target), sender)
        member = self.workspace.get_member(assignee) if assignee else None
        return self.workspace.post_message(
            channel, sender, content, task=task, assignee=member, attachments=attachments, at=at
        )

    def add_reaction(self, post: Post, emoji: str, *, by: str | None = None) -> None:
        """React as the member `by`. There is no `at`, since Raft returns no time for a reaction."""
        post.add_reaction(emoji, self._get_member_or_first_agent(by))

    def claim_task(self, post: Post, *, by: str | None = None, at: float | None = None) -> None:
        """Claim `post` for the member `by`, converting it to a task if it is not one."""
        task = post.task or post.channel.add_task(post)
        claimed_at = self.clock.now() if at is None else at
        task.claim_for(self._get_member_or_first_agent(by), claimed_at)

    def _get_member_or_first_agent(self, name: str | None) -> Member:
        return self.workspace.get_member(name) if name else self.agent

    def get_channel(self, target: Target | str) -> Channel:
        """Return the channel that the first agent addresses as `target`, creating it if it is missing."""
        return self.workspace.open_channel(_to_target(target))

    def inject_fault(self, fault: Fault) -> None:
        self.workspace.inject_fault(fault)

    def revoke_key(self, key: AgentKey) -> None:
        for mailbox in self.mailboxes:
            mailbox.revoke_key(key)

    def build_child_environment(
        self, inherited: Mapping[str, str], scratch_directory: Path, url: str = ""
    ) -> dict[str, str]:
        """Return `inherited`, changed so that every credential lookup finds the sandbox and no real agent.

        Writes a profile under `scratch_directory`. `url` is that of a relay in front of the sandbox, if the
        child is to use one.
        """
        url = url or self.url
        profile_directory = scratch_directory / "profiles" / "sandbox"
        self._write_profile(profile_directory, url)
        environment = remove_secrets(inherited)
        return environment | {
            "RAFT_SERVER_URL": url,
            "RAFT_AGENT_CREDENTIAL": self.key.token.reveal(),
            "RAFT_EXPECTED_AGENT_ID": self.agent.id,
            "RAFT_PROFILE": profile_directory.name,
            "RAFT_PROFILE_DIR": str(profile_directory),
            "RAFT_HOME": str(scratch_directory),
            "RAFT_CONSOLE_HOME": str(scratch_directory / "console"),
            **build_no_proxy_environment(environment),
        }

    def _write_profile(self, directory: Path, url: str) -> None:
        credential = {
            "schemaVersion": 1,
            "serverUrl": url,
            "agentId": self.agent.id,
            "agentName": self.agent.name,
            "serverId": self.workspace.id,
            "credentialId": self.key.id,
            "scopes": self.key.scopes,
            "apiKey": self.key.token.reveal(),
            "createdAt": timestamps.format_timestamp(self.clock.now()),
        }
        content = json_codec.dumps(credential, indent=2).encode()
        files.write_private_file(directory / "credential.json", content)

    async def handle_asgi(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The ASGI application."""
        request = Request(scope, receive)
        if scope["path"].startswith("/sandbox"):
            response = await self._control.handle_request(request)
        else:
            if self.latency:
                await self._sleep(self.latency)
            response = await self.api.handle_request(request)
        try:
            await response(scope, receive, send)
        except Exception as error:
            # A stream can fail after its status line is sent, and uvicorn's own logging is disabled.
            log_unexpected_error(request, error)
            raise


def _to_target(target: Target | str) -> Target:
    if isinstance(target, Target):
        return target
    if parsed := targets.parse_target(target):
        return parsed
    raise ValueError(f"target must be {targets.SYNTAX_HELP}, got {target!r}.")
