"""Fetches search results, mentions, tasks and single messages. None of these requests marks anything read."""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from raft_console.client.api import Api
from raft_console.protocol import json_codec, timestamps
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.chat import OwnTask, SearchReply, SearchRow
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Mail
from raft_console.protocol.rules import MAX_SEARCH_PAGE_SIZE
from raft_console.system.concurrency import gather_all
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.poller import RateLimiter
from raft_console.watch.results import MentionList

# The number of pages that each round trip after the first page requests concurrently.
# With the first page, an interactive search returns up to 1,000 messages.
_PAGE_COUNTS_BY_PRIORITY = frozendict({Priority.INTERACTIVE: (4, 15), Priority.BACKGROUND: (1, 1)})


class SearchHit(NamedTuple):
    """One search result, parsed and as Raft sent it."""

    row: SearchRow
    raw: Json


class SearchResult(NamedTuple):
    """The results of one search, newest first."""

    hits: list[SearchHit]
    requested_since: float
    # No matching message that is newer than this was missed.
    complete_since: float

    @property
    def is_truncated(self) -> bool:
        return self.complete_since > self.requested_since

    def may_have_new_mention(self, existing_ids: Container[str]) -> bool:
        """Whether a message that is not in `existing_ids` may mention the agent.

        Any handle counts, because the agent may have been renamed since its identity was confirmed.
        """
        new_hits = (hit for hit in self.hits if hit.row.id not in existing_ids)
        return self.is_truncated or any("@" in str(hit.raw.get("content")) for hit in new_hits)


class MessageSearch:
    """Sends the requests that find messages across all of the agent's conversations."""

    def __init__(self, api: Api, rate_limiter: RateLimiter) -> None:
        self._api = api
        self._rate_limiter = rate_limiter

    async def search_messages(
        self, priority: Priority, since: float, *, searched_through: float = 0, **filters: str
    ) -> SearchResult:
        """Fetch pages until they reach `since` or `searched_through`, or the page limit of `priority`."""
        first_page = await self.fetch_page(priority, since, 0, **filters)
        hits = _parse_hits([first_page])
        has_more = first_page.has_more
        next_page_index = 1
        # With the same `before` on every page, new messages cannot shift the offsets.
        if newest_time := _get_newest_time(first_page):
            filters = {"before": format_inclusive_before(newest_time), **filters}
        for page_count in _PAGE_COUNTS_BY_PRIORITY[priority]:
            if not has_more or _get_oldest_time(hits) <= searched_through:
                break
            page_indexes = range(next_page_index, next_page_index + page_count)
            pages = await gather_all(
                self.fetch_page(priority, since, page_index, **filters) for page_index in page_indexes
            )
            hits += _parse_hits(pages)
            has_more = pages[-1].has_more
            next_page_index += page_count
        oldest_time = _get_oldest_time(hits)
        has_gap = has_more and oldest_time > searched_through
        return SearchResult(hits, requested_since=since, complete_since=oldest_time if has_gap else since)

    async def fetch_page(
        self, priority: Priority, since: float, page_index: int, **filters: str
    ) -> SearchReply:
        await self._rate_limiter.wait_for_slot(priority)
        offset = page_index * MAX_SEARCH_PAGE_SIZE
        return await self._api.search_messages(timestamps.format_timestamp(since), offset, **filters)

    async def fetch_mentions(self, priority: Priority, now: float) -> MentionList | None:
        """Return None if Raft rejects the request, as it does for a token without that grant."""
        await self._rate_limiter.wait_for_slot(priority)
        try:
            reply = await self._api.list_mentions()
        except RequestRejectedError:
            return None
        mentions = {mention.message_id: mention for mention in reply.mentions}
        return MentionList(mentions, reply.has_more, requested_at=now)

    async def fetch_own_tasks(self, priority: Priority) -> list[OwnTask]:
        await self._rate_limiter.wait_for_slot(priority)
        return await self._api.list_own_tasks()

    async def fetch_message(self, priority: Priority, message_id: str) -> Mail | None:
        """Return None if the message was deleted, or the agent may not see it."""
        await self._rate_limiter.wait_for_slot(priority)
        try:
            return await self._api.resolve_message(message_id)
        except RequestRejectedError as error:
            if error.status != 404:
                raise
            return None


def format_inclusive_before(created_at: float) -> str:
    """Return the `before` that includes every row whose `createdAt` is `created_at`.

    Raft stores microseconds and prints milliseconds, so a row can be up to 1 ms later than its `createdAt`.
    """
    return timestamps.format_timestamp(created_at + 0.001)


def _parse_hits(pages: Iterable[SearchReply]) -> list[SearchHit]:
    hits = []
    for page in pages:
        for item in page.results:
            row = json_codec.convert_or_none(item, SearchRow)
            if row:
                hits.append(SearchHit(row, item))
    return hits


def _get_newest_time(page: SearchReply) -> float | None:
    """Return the `createdAt` of the first row. A row that cannot be parsed still counts toward `offset`."""
    first_item = page.results[0] if page.results else None
    return timestamps.parse_timestamp(first_item.get("createdAt")) if isinstance(first_item, dict) else None


def _get_oldest_time(hits: list[SearchHit]) -> float:
    if not hits:
        return math.inf
    return timestamps.parse_timestamp(hits[-1].row.created_at) or 0
