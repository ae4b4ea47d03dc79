"""The components that keep their state in the agent's store. None of them makes a request to Raft."""

from typing import NamedTuple

from raft_console.sample_agent.inbox import Inbox
from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.loop_guard import LoopGuard
from raft_console.sample_agent.memory import Memory
from raft_console.sample_agent.outbox import Outbox
from raft_console.sample_agent.permissions import Permissions
from raft_console.sample_agent.runs import RunStore
from raft_console.sample_agent.settings import AgentSettings
from raft_console.sample_agent.store import AgentStore
from raft_console.sample_agent.timers import Timers


class AgentComponents(NamedTuple):
    """The state that a run reads and writes. One transaction on `store` can span all the components."""

    store: AgentStore
    inbox: Inbox
    runs: RunStore
    timers: Timers
    memory: Memory
    permissions: Permissions
    loop_guard: LoopGuard
    outbox: Outbox


def create_components(store: AgentStore, settings: AgentSettings, limits: AgentLimits) -> AgentComponents:
    """Raise RefusedError if the permissions in `settings` are invalid."""
    inbox = Inbox(store)
    return AgentComponents(
        store=store,
        inbox=inbox,
        runs=RunStore(store, inbox),
        timers=Timers(store, inbox, limits),
        memory=Memory(store, settings.transcript_characters, limits.max_memory_file_count),
        permissions=Permissions(store, settings),
        loop_guard=LoopGuard(store, limits.max_consecutive_replies),
        outbox=Outbox(store),
    )
