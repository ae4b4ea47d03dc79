"""Backpressure: while the backlog is at a limit, the agent consumes no mail and fires no timer.

Work that is already in the store always continues, so nothing is dropped and the backlog can shrink.
"""

from raft_console.sample_agent.limits import AgentLimits
from raft_console.sample_agent.store import AgentStore

# The operator shrinks the backlog from another process, so a full backlog is polled at this interval.
POLL_INTERVAL_SECONDS = 1

_COUNT_PARKED = "SELECT count(*) FROM parked"
_COUNT_DEAD_LETTERS = """SELECT (SELECT count(*) FROM events WHERE state = 'set aside')
    + (SELECT count(*) FROM outbox WHERE state = 'set aside')"""
_COUNT_UNFINISHED = """SELECT
    (SELECT count(*) FROM events WHERE state IN ('waiting', 'running', 'parked', 'set aside'))
    + (SELECT count(*) FROM outbox WHERE state IN ('waiting', 'held', 'set aside'))"""


def get_backpressure_reason(store: AgentStore, limits: AgentLimits) -> str:
    """Describe the first limit that the backlog has reached, or return "" if it is below all of them."""
    for count_query, max_count, description in (
        (_COUNT_PARKED, limits.max_parked_count, "calls wait for your approval"),
        (_COUNT_DEAD_LETTERS, limits.max_dead_letter_count, "events and messages are set aside"),
        (_COUNT_UNFINISHED, limits.max_unfinished_count, "events and messages are unfinished"),
    ):
        count = store.query_scalar(count_query)
        if count >= max_count:
            return f"New mail waits at Raft, because {count:,} {description}."
    return ""
