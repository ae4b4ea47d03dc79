"""When to poll the pending hints, and whether a poll also fetches Raft's unread list.

Fetching that list limits how much the agent's next end-of-turn report marks read. So it is fetched only in
a backlog, in Operate mode, or on request. Otherwise it is derived from the hints and the transcript.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from raft_console.protocol import rules
from raft_console.protocol.modes import Mode
from raft_console.watch.planner.jobs import Priority

MAX_UNREAD_PAGE_COUNT = 400
_BUSY_POLL_INTERVAL_SECONDS = 1
_IDLE_POLL_INTERVAL_SECONDS = 50


class ListingAction(Enum):
    """What a poll does about Raft's unread list, once it has the pending hints."""

    FETCH = auto()
    # Keep the previous listing, which nothing suggests is outdated.
    REUSE = auto()
    # Derive the unread list from the hints.
    DISCARD = auto()


class UnreadPoll(NamedTuple):
    """The parameters of one poll, fixed when it starts."""

    # Whether Raft's list is needed even without a backlog.
    is_listing_required: bool
    # Whether the previous listing is outdated even if the hints have not changed.
    is_listing_outdated: bool
    page_count: int

    def choose_listing_action(
        self, hinted_seqs: Mapping[str, Sequence[int]], *, is_listing_current: bool
    ) -> ListingAction:
        """`is_listing_current` says that a listing is held, and that the hints have not changed."""
        if not (self.is_listing_required or _is_backlog(hinted_seqs)):
            return ListingAction.DISCARD
        if is_listing_current and not self.is_listing_outdated:
            return ListingAction.REUSE
        return ListingAction.FETCH


class UnreadSchedule(Struct, frozen=True, kw_only=True):
    """When the hints were last polled, and what has been requested since."""

    polled_at: float = 0
    # When an event last suggested that the unread list has changed.
    invalidated_at: float = 0
    is_listing_requested: bool = False
    # The number of pages of Raft's list that the operator has scrolled through.
    page_count: int = 1

    @property
    def is_invalidated(self) -> bool:
        return self.invalidated_at >= self.polled_at

    def record_activity(self, now: float) -> Self:
        return replace(self, invalidated_at=now)

    def request_listing(self) -> Self:
        return replace(self, is_listing_requested=True)

    def request_next_page(self, now: float) -> Self:
        return replace(self, page_count=min(self.page_count + 1, MAX_UNREAD_PAGE_COUNT), invalidated_at=now)

    def record_poll_start(self, now: float) -> Self:
        return replace(self, polled_at=now, is_listing_requested=False)

    def get_due_time(self, *, is_idle: bool, has_pending_mail: bool) -> float:
        """Return when the hints are next due to be polled."""
        if self.is_invalidated:
            return 0
        is_busy = has_pending_mail and not is_idle
        return self.polled_at + (_BUSY_POLL_INTERVAL_SECONDS if is_busy else _IDLE_POLL_INTERVAL_SECONDS)

    def plan_poll(self, mode: Mode, priority: Priority, *, all_pages: bool = False) -> UnreadPoll:
        return UnreadPoll(
            is_listing_required=self.is_listing_requested or mode is Mode.OPERATE,
            is_listing_outdated=self.is_invalidated or priority is Priority.INTERACTIVE,
            page_count=MAX_UNREAD_PAGE_COUNT if all_pages else self.page_count,
        )


def _is_backlog(hinted_seqs: Mapping[str, Sequence[int]]) -> bool:
    """Whether the hints fill a batch, so that more mail may be unread than they show."""
    message_count = sum(len(seqs) for seqs in hinted_seqs.values())
    return len(hinted_seqs) >= rules.MAX_BATCH_CONVERSATIONS or message_count >= rules.MAX_BATCH_MESSAGES
