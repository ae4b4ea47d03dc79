"""The typed results that fetchers return and the reducer merges. No I/O."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from raft_console.protocol import timestamps
from raft_console.protocol.chat import ChatMessage, Mention
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Conversation, Mail
from raft_console.state.snapshots import AppItem

_MAX_CLOCK_DIFFERENCE_SECONDS = 4


class MentionList(NamedTuple):
    """The reply to `GET /mentions`. Raft lists the newest 100 mentions, and cannot page past them."""

    by_message_id: Mapping[str, Mention]
    has_more: bool
    requested_at: float

    def list_message_ids(self, since: float) -> list[str]:
        return [
            message_id
            for message_id, mention in self.by_message_id.items()
            if (timestamps.parse_timestamp(mention.created_at) or 0) >= since
        ]

    def is_listed(self, mail: Mail) -> bool | None:
        """Whether `mail` is a mention. None if it is older than the list covers, or may be newer."""
        if mail.id in self.by_message_id:
            return True
        may_be_newer = (mail.posted_at or 0) >= self.requested_at - _MAX_CLOCK_DIFFERENCE_SECONDS
        if may_be_newer or not self.is_covered(mail):
            return None
        return False

    def is_covered(self, mail: Mail) -> bool:
        """Whether the list goes back as far as the seq of `mail`."""
        if not self.has_more:
            return True
        lowest_seq = min((mention.message_seq for mention in self.by_message_id.values()), default=0)
        return (mail.seq or 0) >= lowest_seq


class FetchedMessages(NamedTuple):
    """The messages that a search and its backfill returned, with the time range that each source covered."""

    mail: Sequence[Mail]
    # None if the list was not needed, or the token may not read it.
    mentions: MentionList | None
    requested_since: float
    # As in `Coverage`. Each equals `requested_since` unless the page limit cut its search short.
    asks_since: float
    dms_since: float


class AskPage(NamedTuple):
    """One page of a conversation's history, fetched to check its open asks."""

    target: str
    mail: Sequence[Mail]
    read_seq: int
    # The asks that are within the range of this page, but missing from it.
    deleted_asks: Sequence[ChatMessage]


class InaccessibleConversation(NamedTuple):
    """Raft does not let the agent read `target`."""

    target: str


class UnreadListing(NamedTuple):
    """Raft's own unread list, with its pages joined."""

    raw: Json
    rows: Sequence[Conversation]
    # The JSON of each row that could not be parsed.
    unparsed_rows: Sequence[str] = ()
    # None on a server that does not list inbox items, which most do not.
    app_items: Sequence[AppItem] | None = None
    has_more: bool = False
    # The number of unread conversations on all pages, or 0 if Raft did not send it.
    total_count: int = 0
