"""The Agent pane's view of the agent. It uses only the store, so the agent may be in any process, or down."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent import permissions
from raft_console.sample_agent.component_status import format_conversations, list_component_statuses
from raft_console.sample_agent.inbox import Inbox
from raft_console.sample_agent.limits import DEFAULT_LIMITS, AgentLimits
from raft_console.sample_agent.outbox import Outbox
from raft_console.sample_agent.runs import RunOutcome, load_entries
from raft_console.sample_agent.store import (
    BRAIN_NAME_KEY,
    AgentStore,
    AgentStoreError,
    StoreLockedError,
    has_store,
)
from raft_console.sample_agent.store_location import create_running_lock, get_store_directory
from raft_console.state.agent_state import AgentState
from raft_console.state.sample_agent import RETRY_TOOL_NAME, AgentSnapshot, ParkedCall, RunSummary
from raft_console.system.clock import Clock
from raft_console.system.locks import retry_while_locked
from raft_console.system.paths import AppPaths

_MAX_RECENT_RUN_COUNT = 50
_MAX_STEP_CHARACTERS = 300
_SELECT_RUNS = "SELECT id, started_at, conversation, outcome, problem FROM runs"
_SELECT_RECENT_RUNS = f"{_SELECT_RUNS} ORDER BY id DESC LIMIT {_MAX_RECENT_RUN_COUNT}"
_SELECT_DEAD_LETTER_RUNS = (
    f"{_SELECT_RUNS} WHERE id IN (SELECT run FROM events WHERE state = 'set aside') ORDER BY id"
)
# The steps of a run with one of these outcomes never change.
_CACHEABLE_OUTCOMES = (RunOutcome.DONE, RunOutcome.PARKED, RunOutcome.FAILED)


class _RunRow(NamedTuple):
    """The columns of `_SELECT_RUNS`."""

    id: int
    started_at: float
    conversation: str
    outcome: str
    problem: str


class StoreView:
    """Implements `AgentView`. It opens the store for each operation, and never creates one."""

    def __init__(self, directory: Path, clock: Clock, limits: AgentLimits = DEFAULT_LIMITS) -> None:
        self._directory = directory
        self._clock = clock
        self._limits = limits
        # The formatted steps of the finished runs in the last snapshot, by run id and start time.
        self._cached_steps: dict[tuple[int, float], list[str]] = {}
        self._last_snapshot: AgentSnapshot | None = None

    def get_snapshot(self) -> AgentSnapshot | None:
        """Return None if there is no store, and the previous snapshot while another process locks it."""
        with suppress(StoreLockedError):
            self._last_snapshot = self._read_snapshot()
        return self._last_snapshot

    async def resolve_call(self, call_id: int, *, approved: bool) -> None:
        """Record the operator's decision on an item of `AgentSnapshot.parked`."""
        await retry_while_locked(partial(self._write_decision, call_id, approved=approved), StoreLockedError)

    def _write_decision(self, call_id: int, *, approved: bool) -> None:
        """`call_id` is a run's id, or the negated id of an outbox message."""
        if not has_store(self._directory):
            raise RefusedError("No agent has run here.")
        with closing(AgentStore(self._directory, self._clock)) as store:
            if call_id < 0:
                Outbox(store).resolve_dead_letter(-call_id, resend=approved)
            elif not Inbox(store).resolve_dead_letter(call_id, retry=approved):
                permissions.resolve_parked_call(store, call_id, approved=approved)

    def _read_snapshot(self) -> AgentSnapshot | None:
        try:
            if not has_store(self._directory):
                return None
            is_running = self._is_agent_running()
            with closing(AgentStore(self._directory, self._clock)) as store:
                # One read transaction makes all the queries consistent with each other.
                store.execute("BEGIN")
                return self._build_snapshot(store, is_running)
        except (OSError, ValueError, LookupError, TypeError) as error:
            message = f"The agent's store in {self._directory} cannot be read: {error}."
            raise AgentStoreError(message) from None

    def _is_agent_running(self) -> bool:
        try:
            with create_running_lock(self._directory).acquire(blocking=False):
                return False
        except TimeoutError:
            return True

    def _build_snapshot(self, store: AgentStore, is_running: bool) -> AgentSnapshot:
        recent_runs = self._summarize_runs(store, _SELECT_RECENT_RUNS, is_running)
        dead_letter_runs = self._summarize_runs(store, _SELECT_DEAD_LETTER_RUNS, is_running)
        self._cached_steps = {
            (run.id, run.started_at): run.steps
            for run in (*recent_runs, *dead_letter_runs)
            if run.outcome in _CACHEABLE_OUTCOMES
        }
        parked_calls = [ParkedCall(*row) for row in store.execute("SELECT * FROM parked ORDER BY run")]
        return AgentSnapshot(
            is_running=is_running,
            activity=_describe_activity(store, is_running),
            components=list_component_statuses(store, self._limits),
            parked=[*parked_calls, *map(_build_retry_call, dead_letter_runs), *_list_resend_calls(store)],
            runs=recent_runs,
        )

    def _summarize_runs(self, store: AgentStore, query: str, is_running: bool) -> list[RunSummary]:
        return [self._summarize_run(store, _RunRow(*row), is_running) for row in store.execute(query)]

    def _summarize_run(self, store: AgentStore, run: _RunRow, is_running: bool) -> RunSummary:
        steps = self._cached_steps.get((run.id, run.started_at))
        if steps is None:
            steps = _format_steps(run, load_entries(store, run.id))
        outcome = run.outcome
        if outcome == RunOutcome.RUNNING and not is_running:
            outcome = RunOutcome.INTERRUPTED.value
        elif outcome == RunOutcome.PARKED and not store.execute("SELECT 1 FROM parked WHERE run = ?", run.id):
            outcome = "decided"
            if run.problem:
                # The last step is the request for approval, which no longer applies.
                steps = steps[:-1]
        return RunSummary(run.id, run.started_at, run.conversation, outcome, steps)


def create_store_view(paths: AppPaths, state: AgentState, clock: Clock) -> StoreView | None:
    """Return None while the agent's identity, which determines the store's directory, is unknown."""
    if state.identity is None:
        return None
    return StoreView(get_store_directory(paths, state.server, state.identity), clock)


def _describe_activity(store: AgentStore, is_running: bool) -> str:
    rows = store.execute("SELECT conversation FROM runs WHERE outcome = 'running'")
    active_conversations = [row["conversation"] for row in rows]
    if not is_running:
        activity = "stopped"
    elif active_conversations:
        activity = f"answering {format_conversations(active_conversations)}"
    else:
        activity = "asleep"
    brain_name = store.get_value(BRAIN_NAME_KEY) or "not started"
    return f"{activity} · brain: {brain_name}"


def _build_retry_call(run: RunSummary) -> ParkedCall:
    """Represent a dead-letter run as a parked call, because it also waits for approval or denial."""
    *steps, problem = run.steps
    arguments = json_codec.dumps({"steps": steps, "problem": problem})
    return ParkedCall(run.id, run.started_at, run.subject, RETRY_TOOL_NAME, arguments)


def _list_resend_calls(store: AgentStore) -> list[ParkedCall]:
    """Represent dead-letter messages as parked calls. Negating their ids keeps them apart from run ids."""
    calls = []
    for row in store.execute("SELECT * FROM outbox WHERE state = 'set aside' ORDER BY id"):
        arguments = json_codec.dumps({"text": row["text"], "problem": row["problem"]})
        calls.append(ParkedCall(-row["id"], row["due_at"], row["target"], "resend", arguments))
    return calls


def _format_steps(run: _RunRow, entries: list[Json]) -> list[str]:
    steps = [_format_entry(entry)[:_MAX_STEP_CHARACTERS] for entry in entries]
    if run.problem:
        steps.append(run.problem)
    elif run.outcome == RunOutcome.DONE and not any(entry["type"] == "call" for entry in entries):
        steps.append("nothing to say")
    return steps


def _format_entry(entry: Json) -> str:
    if entry["type"] != "call":
        return f"{entry.get('sender', entry['type'])}: {entry['text']}"
    label = f"{entry['tool']} (approved)" if entry.get("approved") else entry["tool"]
    if error := entry.get("result", {}).get("error"):
        return f"{label} refused: {error}"
    return f"{label} {json_codec.dumps(entry['arguments'])}"
