"""The limits on the agent's backlog, concurrency and memory. agent.toml cannot change them."""

from typing import NamedTuple


class AgentLimits(NamedTuple):
    """The default of each field is the limit that docs/agent.md documents."""

    # When the backlog reaches any of these three, the agent consumes no mail and fires no timer.
    max_unfinished_count: int = 1000
    max_dead_letter_count: int = 200
    max_parked_count: int = 100

    max_concurrent_runs: int = 16
    # A run that failed before may hang again, so retries never occupy all of `max_concurrent_runs`.
    max_concurrent_retries: int = 8
    # Replies to other agents in one conversation, with no message from a person between them.
    max_consecutive_replies: int = 10
    max_memory_file_count: int = 200


DEFAULT_LIMITS = AgentLimits()
