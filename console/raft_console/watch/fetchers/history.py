"""Fetches the history of one conversation without marking it read."""

import math
from typing import NamedTuple

from raft_console.client.api import Api
from raft_console.journal.database import Journal
from raft_console.protocol import messages, targets
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Mail
from raft_console.protocol.rules import MAX_HISTORY_PAGE_SIZE
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.watch.fetchers.consume_guard import ConsumeGuard

_PEEK_CONTEXT_PAGE_SIZE = 20


class HistoryPage(NamedTuple):
    """One reply to `GET /history`, oldest message first."""

    raw_reply: Json
    mail: list[Mail]
    # The messages of `mail` that the agent did not write.
    incoming: list[Mail]
    read_seq: int
    has_newer: bool
    # Whether the workspace's history limit hides older messages.
    is_limited: bool

    @property
    def last_seq(self) -> int:
        return max((mail.seq or 0 for mail in self.mail), default=0)


class UnreadMail(NamedTuple):
    """The unread messages of one conversation."""

    target: str
    read_seq: int
    # What others wrote after `read_seq`, oldest first.
    mail: list[Mail]
    has_hidden_mail: bool = False
    has_newer: bool = False


class PeekResult(NamedTuple):
    """The first page of a conversation's unread messages, and the read messages just before it."""

    target: str
    # The agent's read position, which divides `read_mail` from `unread_mail`.
    read_seq: int
    read_mail: list[Mail]
    unread_mail: list[Mail]
    raw_reply: Json
    has_newer: bool = False
    has_hidden_mail: bool = False


class HistoryReader:
    """Sends every non-consuming history request, once the `ConsumeGuard` has verified that it is safe."""

    def __init__(self, api: Api, journal: Journal, store: StateStore, clock: Clock) -> None:
        self._api = api
        self._store = store
        self._guard = ConsumeGuard(api, journal, store, clock)

    async def fetch_page(self, target: str, **window: str | int) -> HistoryPage:
        """Fetch the page of `target` that the query parameters in `window` select."""
        valid_target = targets.validate_target(target)
        await self._guard.require_verified(valid_target)
        reply = await self._api.peek_history(valid_target, **window)
        page = reply.value
        self._guard.require_unconsumed(page, target)
        all_mail = [messages.parse_mail(item, target) for item in page.messages]
        agent_id = self._store.state.agent_id
        return HistoryPage(
            raw_reply=reply.raw,
            mail=all_mail,
            incoming=[mail for mail in all_mail if not mail.is_from(agent_id)],
            read_seq=page.last_read_seq or 0,
            has_newer=bool(page.has_newer),
            is_limited=bool(page.is_limited),
        )

    async def fetch_first_unread(self, target: str) -> HistoryPage:
        """Fetch the first page that has an unread message.

        Raft removes the agent's own posts after it applies the limit, so an earlier page can have none.
        """
        page = await self.fetch_page(target, unread="true", limit=MAX_HISTORY_PAGE_SIZE)
        after_seq = page.read_seq
        while page.has_newer and not page.incoming:
            page = await self.fetch_page(target, after=after_seq, limit=MAX_HISTORY_PAGE_SIZE)
            if page.last_seq <= after_seq:
                break
            after_seq = page.last_seq
        return page

    async def fetch_all_unread(self, target: str, max_page_count: float = math.inf) -> UnreadMail:
        """Fetch the messages after the read position, in up to `max_page_count` requests."""
        first_page = await self.fetch_page(target, unread="true", limit=MAX_HISTORY_PAGE_SIZE)
        unread_mail = list(first_page.incoming)
        after_seq = max(first_page.last_seq, first_page.read_seq)
        page = first_page
        page_count = 1
        while page.has_newer and page_count < max_page_count:
            page = await self.fetch_page(target, after=after_seq, limit=MAX_HISTORY_PAGE_SIZE)
            page_count += 1
            unread_mail += page.incoming
            if page.last_seq <= after_seq:
                break
            after_seq = page.last_seq
        return UnreadMail(target, first_page.read_seq, unread_mail, first_page.is_limited, page.has_newer)

    async def peek_conversation(self, target: str) -> PeekResult:
        """Fetch the newest page of `target`, and then the first page of its unread messages if it has any."""
        target = targets.validate_target(target)
        newest_page = await self.fetch_page(target, limit=_PEEK_CONTEXT_PAGE_SIZE)
        read_seq = newest_page.read_seq
        read_mail = [mail for mail in newest_page.mail if mail.seq and mail.seq <= read_seq]
        may_hide_unread = newest_page.is_limited and not read_mail
        if len(read_mail) == len(newest_page.mail) and not may_hide_unread:
            return PeekResult(target, read_seq, read_mail, [], newest_page.raw_reply)
        page = await self.fetch_page(target, after=read_seq, limit=MAX_HISTORY_PAGE_SIZE)
        return PeekResult(
            target, read_seq, read_mail, page.mail, page.raw_reply, page.has_newer, page.is_limited
        )
