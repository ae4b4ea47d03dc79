"""The messages of the agent's conversations, with the time range in which they are complete."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

from msgspec import Struct, field

from raft_console.protocol.chat import ChatMessage


class Coverage(NamedTuple):
    """What each source of asks covered. Outside its range, a missing message proves nothing."""

    # The start of the range in which every mention, and every post of the agent, is known.
    asks_since: float = 0
    # The start of the range in which every DM is known. Only the unfiltered search finds DMs.
    dms_since: float = 0
    # Whether the agent's task list could be read.
    includes_tasks: bool = True

    def clamp_start(self, start: float) -> Coverage:
        """Return this coverage with no range that starts before `start`."""
        return Coverage(max(self.asks_since, start), max(self.dms_since, start), self.includes_tasks)


class Transcript(Struct, frozen=True, eq=False, dict=True):
    """A snapshot of the agent's conversations at time `at`. Compared and hashed by identity."""

    KIND: ClassVar[str] = "transcript"
    at: float
    # Oldest first.
    messages: Sequence[ChatMessage]
    # The agent's read position by target, for the conversations in which it was fetched.
    read_seqs: dict[str, int]
    # The fields of `Coverage`, which the journal stores flat.
    asks_since: float
    dms_since: float
    includes_tasks: bool = field(name="sees_tasks", default=True)

    @property
    def coverage(self) -> Coverage:
        """Each of its ranges ends at `at`."""
        return Coverage(self.asks_since, self.dms_since, self.includes_tasks)

    @cached_property
    def conversations(self) -> Mapping[str, Sequence[ChatMessage]]:
        """The messages by target, oldest first."""
        messages_by_target: dict[str, list[ChatMessage]] = {}
        for message in self.messages:
            messages_by_target.setdefault(message.target, []).append(message)
        return messages_by_target
