"""The record of a run: its events and calls in order. A new run resumes it after a crash or an approval."""

from dataclasses import dataclass, field
from enum import StrEnum

from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.inbox import MAX_EVENTS_PER_RUN, Event, Inbox
from raft_console.sample_agent.store import AgentStore


class RunOutcome(StrEnum):
    """The values of the `outcome` column of the `runs` table."""

    RUNNING = "running"
    DONE = "done"
    PARKED = "parked"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@dataclass
class Run:
    """The brain's work on a batch of one conversation's events. docs/agent.md specifies `entries`."""

    id: int
    conversation: str
    entries: list[Json] = field(default_factory=list)
    # By path, the text of each memory file as the brain last saw it.
    seen_files: dict[str, str] = field(default_factory=dict)
    # The loop guard has refused one of the calls.
    has_hit_reply_limit: bool = False

    @property
    def calls(self) -> list[Json]:
        return [entry for entry in self.entries if entry["type"] == "call"]

    @property
    def next_call(self) -> Json | None:
        """The first call that the brain requested and that has no result yet."""
        return next((call for call in self.calls if "result" not in call), None)

    @property
    def event_count(self) -> int:
        return len(self.entries) - len(self.calls)

    @property
    def has_messages(self) -> bool:
        return any(entry["type"] == "message" for entry in self.entries)


class RunStore:
    """Reads and writes the `runs` table. The caller opens the transaction for each write."""

    def __init__(self, store: AgentStore, inbox: Inbox) -> None:
        self._store = store
        self._inbox = inbox

    def recover_interrupted_runs(self) -> None:
        """Requeue the runs that were in progress when the previous process ended."""
        self._store.execute("UPDATE runs SET outcome = 'interrupted' WHERE outcome = 'running'")
        self._store.execute("UPDATE events SET state = 'waiting' WHERE state = 'running'")

    def begin_run(self, events: list[Event]) -> Run:
        """Create a run for `events`. If they belong to an unfinished run, it starts with that record."""
        first_event = events[0]
        query = "INSERT INTO runs (started_at, conversation) VALUES (?, ?) RETURNING id"
        run_id = self._store.query_scalar(query, self._store.clock.now(), first_event.conversation)
        run = Run(run_id, first_event.conversation)
        if first_event.run_id:
            self._resume_run(run, first_event.run_id, events)
        else:
            self.append_events(run, events)
        return run

    def list_new_events(self, run: Run) -> list[Event]:
        """Return the events that arrived after `run` began, as many as fit in it."""
        return self._inbox.list_new_events(run.conversation, MAX_EVENTS_PER_RUN - run.event_count)

    def append_events(self, run: Run, events: list[Event]) -> None:
        run.entries += [json_codec.loads(event.entry_json) for event in events]
        self._inbox.assign_events(events, run.id)
        self.save_run(run)

    def save_run(self, run: Run) -> None:
        self._store.execute("UPDATE runs SET entries = ? WHERE id = ?", json_codec.dumps(run.entries), run.id)

    def finish_run(self, run: Run, outcome: RunOutcome, problem: str = "") -> None:
        query = "UPDATE runs SET outcome = ?, problem = ? WHERE id = ?"
        self._store.execute(query, outcome.value, problem, run.id)

    def _resume_run(self, run: Run, previous_run_id: int, events: list[Event]) -> None:
        run.entries = load_entries(self._store, previous_run_id)
        pending_call = run.next_call
        for event in events:
            # The operator's decision applies to the call that was parked, and can never approve another.
            if pending_call and event.source_id == get_decision_source_id(previous_run_id):
                pending_call["approved"] = json_codec.loads(event.entry_json)["approved"]
        run.seen_files = _replay_file_reads(run.calls)
        self._inbox.assign_events(events, run.id)
        self.save_run(run)


def load_entries(store: AgentStore, run_id: int) -> list[Json]:
    entries_json = store.query_scalar("SELECT entries FROM runs WHERE id = ?", run_id)
    entries: list[Json] = json_codec.loads(entries_json)
    return entries


def get_decision_source_id(run_id: int) -> str:
    """Return the source id of the inbox event with the operator's decision on the run's parked call."""
    return f"answer:{run_id}"


def has_succeeded(call: Json) -> bool:
    """False for a call entry that was refused, or that has not been executed yet."""
    return bool(call.get("result", {}).get("ok"))


def _replay_file_reads(calls: list[Json]) -> dict[str, str]:
    """Return the text of each file that `calls` read and did not write afterwards, by path."""
    seen_files = {}
    for call in filter(has_succeeded, calls):
        if call["tool"] == "read_memory":
            seen_files[call["arguments"]["path"]] = call["result"]["text"]
        elif call["tool"] == "write_memory":
            seen_files.pop(call["arguments"]["path"], None)
    return seen_files
