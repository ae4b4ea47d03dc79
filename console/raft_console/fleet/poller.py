"""Polls many agents. Each poll opens and closes a session, so only the agent's summary stays in memory."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import aclosing
from http import HTTPStatus
from typing import NamedTuple

from raft_console.client.server_pool import ServerPool
from raft_console.credentials.credential import Credential
from raft_console.credentials.profiles import CredentialSource
from raft_console.diagnosis.summary import (
    AgentSummary,
    is_tap_sufficient,
    summarize_missing_credential,
    summarize_poll,
    summarize_skipped_poll,
)
from raft_console.errors import ConsoleError
from raft_console.fleet.keyring import BackingOffKeyring
from raft_console.fleet.server_pools import ServerLimits, ServerPools
from raft_console.protocol.api_errors import RequestRejectedError, UnexpectedResponseError
from raft_console.pubsub import Topic
from raft_console.session import Session
from raft_console.settings import Settings
from raft_console.state.agent_state import AgentState
from raft_console.state.snapshots import Diagnosis
from raft_console.system.clock import Clock
from raft_console.system.paths import AppPaths
from raft_console.watch.tap import TapProgress
from raft_console.webhooks.signing import SecretStore

# Each poll holds three files and some sockets open.
_MAX_CONCURRENT_POLLS = 64
_MAX_CONCURRENT_CREDENTIAL_LOADS = 32
# If a 429 asks for a longer delay, the poll does not wait, and its verdict is "unknown".
_MAX_BACKOFF_SECONDS = 10
_MAX_ROSTER_CACHE_SECONDS = 5
_log = logging.getLogger(__name__)


class _PollResult(NamedTuple):
    """The final state of one poll's session, and its diagnosis."""

    state: AgentState
    diagnosis: Diagnosis


class _TapProgressKey(NamedTuple):
    """Local polls have their own progress, because their clock is not corrected to the server's time."""

    credential: Credential
    is_local: bool


class _SavedTapProgress(NamedTuple):
    """How far a poll read the tap's record, and the agent that it was read for."""

    agent_id: str
    progress: TapProgress


def _allow_every_call(_profile: str) -> bool:
    return True


def _is_rate_limited(state: AgentState) -> bool:
    return any(
        isinstance(error, RequestRejectedError | UnexpectedResponseError)
        and error.status == HTTPStatus.TOO_MANY_REQUESTS
        for error in state.failures.values()
    )


class FleetPoller:
    """Polls each of `sources`, and keeps its latest summary in `summaries`, by profile name."""

    def __init__(
        self,
        sources: Sequence[CredentialSource],
        paths: AppPaths,
        settings: Settings,
        *,
        interval_seconds: float = 60,
        clock: Clock | None = None,
        keyring: SecretStore | None = None,
        local: bool = False,
        prefers_tap: bool = False,
        server_limits: ServerLimits | None = None,
    ) -> None:
        """With `local`, no request is made. With `prefers_tap`, none is made if the tap's record suffices."""
        self.interval_seconds = interval_seconds
        self.clock = clock or Clock()
        self.summaries = {
            source.name: AgentSummary(profile=source.name, server=source.server) for source in sources
        }
        self.polled: Topic[AgentSummary] = Topic()
        # Publishes (removed profile, retained profile) when two profiles prove to be the same agent.
        self.merged: Topic[tuple[str, str]] = Topic()
        self._sources = {source.name: source for source in sources}
        self._source_indexes = {source.name: index for index, source in enumerate(sources)}
        self._paths = paths
        self._settings = settings
        self._keyring = keyring or BackingOffKeyring()
        self._is_local = local
        self._prefers_tap = prefers_tap
        self._credentials: dict[str, Credential] = {}
        # By (server id, agent id).
        self._profiles_by_agent: dict[tuple[str, str], str] = {}
        self._tap_progress: dict[_TapProgressKey, _SavedTapProgress] = {}
        self._server_pools = ServerPools(
            [source.server for source in sources],
            self.clock,
            roster_cache_seconds=min(_MAX_ROSTER_CACHE_SECONDS, interval_seconds / 2),
            limits=server_limits or ServerLimits(),
        )
        self._poll_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_POLLS)
        self._credential_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CREDENTIAL_LOADS)

    async def aclose(self) -> None:
        await self._server_pools.close_idle_connections()

    async def run(self, can_call_raft: Callable[[str], bool] = _allow_every_call) -> None:
        """Poll every agent now, and then once per interval at evenly staggered times, until cancelled."""
        async with asyncio.TaskGroup() as group:
            for profile in self.summaries:
                group.create_task(self._run_poll_loop(profile, can_call_raft))

    async def poll_all_agents(self, can_call_raft: Callable[[str], bool] = _allow_every_call) -> None:
        polls = [self.poll_agent(profile, can_call_raft=can_call_raft(profile)) for profile in self.summaries]
        await asyncio.gather(*polls)

    async def poll_agent(self, profile: str, *, can_call_raft: bool = True) -> None:
        """Update and publish one summary. Without `can_call_raft`, only the tap's record can update it."""
        try:
            summary = await self._fetch_summary(profile, can_call_raft=can_call_raft)
        except Exception as error:  # One agent's failure must not stop the polling of the others.
            _log.exception("The poll of %s failed.", profile)
            reason = f"The poll failed: {type(error).__name__}."
            summary = summarize_skipped_poll(profile, self._sources[profile].server, reason, self.clock.now())
        if summary and profile in self.summaries:
            self.summaries[profile] = summary
            self.polled.publish(summary)

    async def _run_poll_loop(self, profile: str, can_call_raft: Callable[[str], bool]) -> None:
        offset_seconds = self.interval_seconds * self._source_indexes[profile] / len(self._source_indexes)
        scheduled_at = self.clock.now() + offset_seconds
        while profile in self.summaries:
            await self.poll_agent(profile, can_call_raft=can_call_raft(profile))
            now = self.clock.now()
            delay_seconds = scheduled_at + self.interval_seconds - now
            if not 0 < delay_seconds <= 2 * self.interval_seconds:
                # Skip the polls that were missed, and avoid a long delay after the clock was set back.
                delay_seconds %= self.interval_seconds
            scheduled_at = now + delay_seconds
            await self.clock.sleep(delay_seconds)

    async def _fetch_summary(self, profile: str, *, can_call_raft: bool) -> AgentSummary | None:
        try:
            credential = await self._load_credential(profile)
        except ConsoleError as error:
            server = self._sources[profile].server
            return summarize_missing_credential(profile, server, error, self.clock.now())
        if self._is_local or (self._prefers_tap and self._paths.taps_directory.is_dir()):
            state, diagnosis = await self._run_session(credential, pool=None)
            if self._is_local or is_tap_sufficient(state, diagnosis):
                return summarize_poll(profile, state, diagnosis)
        if not can_call_raft:
            return None
        state, diagnosis = await self._poll_server(credential)
        if diagnosis.verdict == "credential_rejected":
            self._evict_credential(profile, credential)
        self._merge_duplicate_profile(profile, state)
        return summarize_poll(profile, state, diagnosis)

    async def _load_credential(self, profile: str) -> Credential:
        if profile not in self._credentials:
            async with self._credential_semaphore:
                self._credentials[profile] = await self._sources[profile].load()
        return self._credentials[profile]

    def _evict_credential(self, profile: str, credential: Credential) -> None:
        """Make the next poll load the credential again, since it may have been replaced by then."""
        self._credentials.pop(profile, None)
        for is_local in (True, False):
            self._tap_progress.pop(_TapProgressKey(credential, is_local), None)

    async def _poll_server(self, credential: Credential) -> _PollResult:
        """Poll through the server's shared pool, and retry once after a 429."""
        async with self._server_pools.acquire_pool(credential.server) as pool:
            result = await self._poll_after_backoff(credential, pool)
            if _is_rate_limited(result.state):
                result = await self._poll_after_backoff(credential, pool)
            return result

    async def _poll_after_backoff(self, credential: Credential, pool: ServerPool) -> _PollResult:
        backoff_seconds = pool.get_remaining_backoff_seconds()
        if 0 < backoff_seconds <= _MAX_BACKOFF_SECONDS:
            await self.clock.sleep(backoff_seconds)
        return await self._run_session(credential, pool)

    async def _run_session(self, credential: Credential, pool: ServerPool | None) -> _PollResult:
        """Open a session, diagnose the agent and close the session. With `pool` None it is local."""
        key = _TapProgressKey(credential, is_local=pool is None)
        async with self._poll_semaphore, aclosing(self._create_session(credential, pool)) as session:
            saved = self._tap_progress.pop(key, None)
            if saved and saved.agent_id == session.state.agent_id:
                session.watcher.tap.restore_progress(saved.progress)
            diagnosis = await session.watcher.refresh_and_diagnose()
            state = session.state
            if state.traffic:
                self._tap_progress[key] = _SavedTapProgress(state.agent_id, session.watcher.tap.progress)
            return _PollResult(state, diagnosis)

    def _create_session(self, credential: Credential, pool: ServerPool | None) -> Session:
        return Session(
            credential,
            self._paths,
            self._settings,
            # A separate clock, because a session corrects its clock to the server's time.
            clock=Clock(self.clock.now),
            local=pool is None,
            keyring=self._keyring,
            server_pool=pool,
        )

    def _merge_duplicate_profile(self, profile: str, state: AgentState) -> None:
        """If Raft has confirmed that another profile is the same agent, retain only the one listed first."""
        identity = state.identity
        if not (identity and state.is_confirmed) or identity.describe_mismatch(state.expected_agent_ids):
            return
        agent_key = (identity.server_id, identity.agent_id)
        other_profile = self._profiles_by_agent.get(agent_key, profile)
        retained, duplicate = sorted((other_profile, profile), key=lambda name: self._source_indexes[name])
        self._profiles_by_agent[agent_key] = retained
        if duplicate != retained and duplicate in self.summaries:
            del self.summaries[duplicate]
            self.merged.publish((duplicate, retained))
