"""The jobs that the planner returns. Each describes requests to send, and sends none itself."""

from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Struct

from raft_console.protocol.chat import ChatMessage


class Priority(Enum):
    """Whether someone is waiting for the result of a request."""

    # Limited only by the number of requests in flight.
    INTERACTIVE = auto()
    # Spaced out by the rate limiter.
    BACKGROUND = auto()


class RefreshAll(Struct, frozen=True):
    """Fetch the whole look-back window and the unread list."""


class ProbeSearch(Struct, frozen=True):
    """Send one search, to test whether a failing route has recovered before it gets a `RefreshAll`."""


class SearchNewest(Struct, frozen=True):
    """Search for the messages posted after `since`. Paging stops once it reaches `searched_through`."""

    since: float
    searched_through: float


class PollUnread(Struct, frozen=True):
    """Poll the pending hints, and Raft's unread list if it is needed."""


class FetchTasks(Struct, frozen=True):
    """Fetch the agent's task list."""


class FetchVisibleConversation(Struct, frozen=True):
    """Fetch the newest page of the conversation that is on screen when the job starts."""


class CheckAsks(Struct, frozen=True):
    """Fetch the history around `asks`, for the read position and any reaction or claim."""

    # The open asks of one conversation, oldest first.
    asks: Sequence[ChatMessage]


# Each refresh cycle runs one search job, and then the follow-up jobs that are due.
type SearchJob = RefreshAll | ProbeSearch | SearchNewest
type FollowUpJob = PollUnread | FetchTasks | FetchVisibleConversation | CheckAsks
