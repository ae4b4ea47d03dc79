"""Summarizes each of the agent's five components in one line, for the Agent pane."""

from collections import Counter
from typing import Literal

from raft_console.sample_agent import backpressure
from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.loop_guard import LoopGuard
from raft_console.sample_agent.store import AgentStore
from raft_console.state.sample_agent import ComponentStatus
from raft_console.text import format_count, format_duration

_MAX_TIMER_NOTE_CHARACTERS = 60


def list_component_statuses(store: AgentStore, limits: AgentLimits) -> list[ComponentStatus]:
    return [
        _get_inbox_status(store, limits),
        _get_timers_status(store),
        _get_memory_status(store),
        _get_permissions_status(store, limits),
        _get_outbox_status(store),
    ]


def format_conversations(conversations: list[str]) -> str:
    """Name the first conversation and count the rest, as in "#ops and 2 more"."""
    first, *rest = conversations
    return f"{first} and {len(rest)} more" if rest else first


def _get_inbox_status(store: AgentStore, limits: AgentLimits) -> ComponentStatus:
    counts = _count_rows_by_state(store, "events")
    summary = _format_state_counts(counts, ("running", "parked", "set aside", "done"))
    backpressure_reason = backpressure.get_backpressure_reason(store, limits)
    if backpressure_reason:
        summary += f". {backpressure_reason}"
    return ComponentStatus("inbox", summary, needs_attention=bool(backpressure_reason or counts["set aside"]))


def _get_timers_status(store: AgentStore) -> ComponentStatus:
    timers = store.execute("SELECT due_at, note FROM timers ORDER BY due_at")
    if not timers:
        return ComponentStatus("timers", "none set")
    due_at, note = timers[0]
    remaining_seconds = due_at - store.clock.now()
    due_text = f"in {format_duration(remaining_seconds)}" if remaining_seconds > 0 else "is due"
    summary = f"{len(timers)} set, the next {due_text}: {note[:_MAX_TIMER_NOTE_CHARACTERS]}"
    return ComponentStatus("timers", summary)


def _get_memory_status(store: AgentStore) -> ComponentStatus:
    file_count = store.query_scalar("SELECT count(*) FROM memory")
    transcript_count = store.query_scalar("SELECT count(*) FROM transcripts")
    summary = f"{format_count(file_count, 'file')}, {format_count(transcript_count, 'transcript')}"
    return ComponentStatus("memory", summary)


def _get_permissions_status(store: AgentStore, limits: AgentLimits) -> ComponentStatus:
    parked_count = store.query_scalar("SELECT count(*) FROM parked")
    if parked_count:
        summary = f"{format_count(parked_count, 'call')} waiting for you"
    else:
        summary = "no call needs consent"
    stopped_conversations = LoopGuard(store, limits.max_consecutive_replies).list_stopped_conversations()
    if stopped_conversations:
        summary += f". It has stopped answering agents in {format_conversations(stopped_conversations)}"
    needs_attention = bool(parked_count or stopped_conversations)
    return ComponentStatus("permissions", summary, needs_attention)


def _get_outbox_status(store: AgentStore) -> ComponentStatus:
    counts = _count_rows_by_state(store, "outbox")
    summary = _format_state_counts(counts, ("held", "set aside", "failed", "withdrawn", "sent"))
    latest_problem = store.query_scalar(
        "SELECT problem FROM outbox WHERE state IN ('waiting', 'set aside', 'failed') AND problem != ''"
        " ORDER BY id DESC LIMIT 1"
    )
    if latest_problem:
        summary += f". {latest_problem}"
    return ComponentStatus("outbox", summary, needs_attention=bool(latest_problem))


def _count_rows_by_state(store: AgentStore, table: Literal["events", "outbox"]) -> Counter[str]:
    rows = store.execute(f"SELECT state, count(*) AS row_count FROM {table} GROUP BY state")
    return Counter({row["state"]: row["row_count"] for row in rows})


def _format_state_counts(counts: Counter[str], optional_states: tuple[str, ...]) -> str:
    """List the count of "waiting", and of each of `optional_states` that has any rows."""
    states = ["waiting", *(state for state in optional_states if counts[state])]
    return ", ".join(f"{counts[state]:,} {state}" for state in states)
