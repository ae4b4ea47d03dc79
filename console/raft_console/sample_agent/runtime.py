"""The agent: concurrent tasks around one store. factory.py creates it.

hints, notices, poll -> mail consumer -> INBOX -> worker <-> brain
                               TIMERS -> INBOX      |  PERMISSIONS, then tools
                  operator's decision -> INBOX      +-> MEMORY, TIMERS, OUTBOX -> dispatcher -> Raft
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from raft_console.client.api import Api
from raft_console.errors import ConsoleError, RefusedError
from raft_console.operate.batch_consumer import BatchConsumer
from raft_console.operate.mode_control import ModeControl
from raft_console.operate.sender import MessageSender
from raft_console.protocol.identity import Identity
from raft_console.pubsub import Topic
from raft_console.sample_agent.brain import Brain
from raft_console.sample_agent.components import AgentComponents, create_components
from raft_console.sample_agent.dispatcher import Dispatcher
from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.mail_consumer import FatalConsumerError, MailConsumer
from raft_console.sample_agent.notice_listener import NoticeListener
from raft_console.sample_agent.progress_events import ProgressEvent, ProgressKind
from raft_console.sample_agent.run_executor import RunExecutor
from raft_console.sample_agent.settings import AgentSettings
from raft_console.sample_agent.status_reporter import StatusReporter
from raft_console.sample_agent.store import BRAIN_NAME_KEY, AgentStore, StoreLockedError
from raft_console.sample_agent.store_location import (
    create_running_lock,
    find_legacy_stores,
    get_store_directory,
)
from raft_console.sample_agent.throttle import Throttle
from raft_console.sample_agent.worker import Worker
from raft_console.state.agent_state import AgentState
from raft_console.system.clock import Clock
from raft_console.system.locks import retry_while_locked
from raft_console.system.paths import AppPaths

_PRUNE_INTERVAL_SECONDS = 60
# The dashboard acquires the running lock briefly, to test whether the agent is running.
_RUNNING_LOCK_TIMEOUT_SECONDS = 2


class ConsoleServices(NamedTuple):
    """Everything that the agent uses of the console. Each task receives only the fields that it needs."""

    get_state: Callable[[], AgentState]
    paths: AppPaths
    clock: Clock
    api: Api
    mode_control: ModeControl
    batch_consumer: BatchConsumer
    sender: MessageSender
    notice_listener: NoticeListener
    run_journal_pruner: Callable[[], Coroutine[None, None, None]]


class SampleAgent:
    """Opens the store, and starts and connects the agent's tasks."""

    def __init__(
        self, services: ConsoleServices, brain: Brain, settings: AgentSettings, limits: AgentLimits
    ) -> None:
        self._services = services
        self._brain = brain
        self._settings = settings
        self._limits = limits
        self._status_reporter = StatusReporter(services.api, services.clock)
        self.progress_events: Topic[ProgressEvent] = Topic()

    async def run(self) -> None:
        """Run until cancelled, or until a ConsoleError. The agent's identity must have been confirmed.

        There is no shutdown step: the next start recovers from the store, as it does after a crash.
        """
        services = self._services
        services.mode_control.take_over("the sample agent")
        services.batch_consumer.is_for_sample_agent = True
        identity = services.api.access_policy.require_expected_agent()
        async with _open_store_exclusively(self._locate_store(identity), services.clock) as store:
            try:
                await self._run_tasks(create_components(store, self._settings, self._limits), identity.name)
            except ExceptionGroup as group:
                raise _unwrap_error(group) from None

    async def report_offline(self) -> None:
        await self._status_reporter.report_offline()

    def on_journal_failure(self, error: ConsoleError | None) -> None:
        """Publish an error of the console's journal. None means that the journal has recovered."""
        if error:
            self._emit_progress(ProgressKind.PROBLEM, "", error.message)

    def _locate_store(self, identity: Identity) -> Path:
        """Return the store's directory, and warn about each legacy store that it shadows."""
        paths = self._services.paths
        server_url = self._services.get_state().server
        directory = get_store_directory(paths, server_url, identity)
        for legacy_directory in find_legacy_stores(paths, server_url, identity):
            if legacy_directory != directory:
                warning = f"This agent has a second store, which is not used: {legacy_directory}"
                self._emit_progress(ProgressKind.PROBLEM, "", warning)
        return directory

    async def _run_tasks(self, components: AgentComponents, agent_name: str) -> None:
        mail_consumer = self._create_mail_consumer(components, agent_name)
        dispatcher = self._create_dispatcher(components, mail_consumer)
        worker = self._create_worker(components, agent_name)
        await components.timers.schedule_cleanup(self._settings.tidy_cron)
        await self._record_start(components.store)
        webhook_port = self._settings.webhook_port
        if webhook_port is not None:
            url = await self._services.notice_listener.start_listening(
                webhook_port, on_notice=mail_consumer.request_pull
            )
            self._emit_progress(ProgressKind.LISTENING, "", url)
        async with asyncio.TaskGroup() as group:
            group.create_task(mail_consumer.run())
            group.create_task(components.timers.run())
            group.create_task(worker.run())
            group.create_task(dispatcher.run())
            group.create_task(self._services.run_journal_pruner())
            group.create_task(self._status_reporter.run(mail_consumer.has_pulled))
            group.create_task(_run_prune_loop(components))

    def _create_mail_consumer(self, components: AgentComponents, agent_name: str) -> MailConsumer:
        return MailConsumer(
            identity=Identity(self._services.get_state().agent_id, agent_name),
            api=self._services.api,
            batch_consumer=self._services.batch_consumer,
            store=components.store,
            inbox=components.inbox,
            settings=self._settings,
            limits=self._limits,
            emit_progress=self._emit_progress,
        )

    def _create_dispatcher(self, components: AgentComponents, mail_consumer: MailConsumer) -> Dispatcher:
        return Dispatcher(
            store=components.store,
            outbox=components.outbox,
            sender=self._services.sender,
            send_gap_seconds=self._settings.send_gap_seconds,
            probe_server=self._services.api.list_hints,
            on_held=mail_consumer.request_pull,
            emit_progress=self._emit_progress,
        )

    def _create_worker(self, components: AgentComponents, agent_name: str) -> Worker:
        throttle = Throttle(self._services.clock)
        executor = RunExecutor(
            agent_name=agent_name,
            brain=self._brain,
            components=components,
            settings=self._settings,
            throttle=throttle,
            status_reporter=self._status_reporter,
            emit_progress=self._emit_progress,
        )
        return Worker(components, executor, throttle, self._limits)

    async def _record_start(self, store: AgentStore) -> None:
        async with store.write_transaction():
            store.set_value(BRAIN_NAME_KEY, self._brain.name)
        agent_label = self._services.get_state().agent_label
        self._emit_progress(ProgressKind.STARTED, "", f"{agent_label}, with the brain: {self._brain.name}")

    def _emit_progress(self, kind: ProgressKind, conversation: str, text: str) -> None:
        self.progress_events.publish(ProgressEvent(self._services.clock.now(), kind, conversation, text))


@asynccontextmanager
async def _open_store_exclusively(directory: Path, clock: Clock) -> AsyncIterator[AgentStore]:
    """Open the store and hold its running lock. Raise RefusedError if another agent holds the lock."""
    store = await retry_while_locked(partial(AgentStore, directory, clock), StoreLockedError)
    with closing(store):
        try:
            acquire_lock = partial(create_running_lock(directory).acquire, blocking=False)
            running_lock = await retry_while_locked(acquire_lock, TimeoutError, _RUNNING_LOCK_TIMEOUT_SECONDS)
        except TimeoutError:
            raise RefusedError("The sample agent is already running.") from None
        with running_lock:
            yield store


async def _run_prune_loop(components: AgentComponents) -> None:
    while True:
        await components.store.prune_history()
        await components.loop_guard.prune_expired_streaks()
        await components.store.clock.sleep(_PRUNE_INTERVAL_SECONDS)


def _unwrap_error(error: BaseException) -> BaseException:
    """Return the first error in nested exception groups, or its cause if it is a FatalConsumerError."""
    if isinstance(error, BaseExceptionGroup):
        return _unwrap_error(error.exceptions[0])
    if isinstance(error, FatalConsumerError) and error.__cause__:
        return error.__cause__
    return error
