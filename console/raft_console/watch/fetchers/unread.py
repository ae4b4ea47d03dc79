"""Fetches the pending hints and Raft's own unread list."""

from collections.abc import Callable

from raft_console.client.api import Api
from raft_console.client.replies import convert_response, convert_valid_items
from raft_console.protocol import json_codec
from raft_console.protocol.hints import Hint
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Conversation, UnreadReply
from raft_console.state.snapshots import AppItem
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.poller import RateLimiter
from raft_console.watch.results import UnreadListing

# An interactive request fetches up to this many pages while `has_old_mail` is false.
_MAX_OLD_MAIL_PAGE_COUNT = 10


class UnreadFetcher:
    """Sends the two requests that show what the agent has not read."""

    def __init__(self, api: Api, rate_limiter: RateLimiter) -> None:
        self._api = api
        self._rate_limiter = rate_limiter

    async def fetch_hints(self, priority: Priority) -> list[Hint]:
        await self._rate_limiter.wait_for_slot(priority)
        reply = await self._api.list_hints()
        return reply.hints

    async def fetch_listing(
        self, priority: Priority, page_count: int, has_old_mail: Callable[[UnreadListing], bool]
    ) -> UnreadListing:
        """Fetch up to `page_count` pages of Raft's list, and join them.

        An interactive request goes past `page_count` until `has_old_mail` is true of the pages so far.
        """
        max_page_count = page_count
        if priority is Priority.INTERACTIVE:
            max_page_count = max(page_count, _MAX_OLD_MAIL_PAGE_COUNT)
        await self._rate_limiter.wait_for_slot(priority)
        first_reply = await self._api.list_unread()
        page = first_reply.value
        joined = first_reply.raw | {"items": list(page.items)}
        for fetched_count in range(1, max_page_count):
            if not (page.has_more and page.next_before_seq):
                break
            if fetched_count >= page_count and has_old_mail(_parse_listing(joined)):
                break
            await self._rate_limiter.wait_for_slot(priority)
            reply = await self._api.list_unread(page.next_before_seq)
            page = reply.value
            joined["items"] += page.items
            if page.rows:
                joined["rows"] = [*(joined.get("rows") or []), *page.rows]
        return _parse_listing(joined | {"hasMore": page.has_more, "nextBeforeSeq": page.next_before_seq})


def _parse_listing(raw: Json) -> UnreadListing:
    reply = convert_response(raw, UnreadReply)
    rows = []
    unparsed_rows = []
    for item in reply.items:
        row = json_codec.convert_or_none(item, Conversation)
        if row is None:
            unparsed_rows.append(json_codec.dumps(item))
        else:
            rows.append(row)
    app_items = None
    if reply.rows is not None:
        app_items = [item for item in convert_valid_items(reply.rows, AppItem) if item.kind.startswith("app")]
    total_count = reply.totals.conversations if reply.totals else 0
    return UnreadListing(raw, rows, unparsed_rows, app_items, reply.has_more, total_count)
