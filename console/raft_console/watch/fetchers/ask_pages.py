"""Fetches the history around open asks, which has the read position, reactions and claims."""

from collections.abc import AsyncIterator, Sequence

from raft_console.errors import ConsoleError
from raft_console.protocol import rules
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.chat import ChatMessage
from raft_console.watch.fetchers.history import HistoryPage, HistoryReader
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.poller import RateLimiter
from raft_console.watch.results import AskPage, InaccessibleConversation

_MAX_PAGE_COUNT = 10
# The number of rows to fetch after the last ask.
_TRAILING_ROW_COUNT = 10
_INACCESSIBLE_ERROR_CODES = ("channel_not_found", "history_not_accessible")


class AskPageFetcher:
    """Pages through one conversation, from its first open ask to the last that the agent has read."""

    def __init__(self, history: HistoryReader, rate_limiter: RateLimiter) -> None:
        self._history = history
        self._rate_limiter = rate_limiter

    async def fetch_pages(
        self, priority: Priority, asks: Sequence[ChatMessage], conversation: Sequence[ChatMessage]
    ) -> AsyncIterator[AskPage | InaccessibleConversation]:
        """Yield each page as it arrives. A failed request ends the iteration, and raises nothing.

        `conversation` has the known messages of the target of `asks`, and sets the page size.
        """
        target = asks[0].target
        for _ in range(_MAX_PAGE_COUNT):
            spanned_count = sum(asks[0].seq <= message.seq <= asks[-1].seq for message in conversation)
            limit = min(spanned_count + _TRAILING_ROW_COUNT, rules.MAX_HISTORY_PAGE_SIZE)
            await self._rate_limiter.wait_for_slot(priority)
            try:
                page = await self._history.fetch_page(target, after=asks[0].seq - 1, limit=limit)
            except ConsoleError as error:
                if isinstance(error, RequestRejectedError) and error.code in _INACCESSIBLE_ERROR_CODES:
                    yield InaccessibleConversation(target)
                return
            yield AskPage(target, page.mail, page.read_seq, _find_deleted_asks(asks, page))
            # Unread asks are skipped: a reaction to one that goes unnoticed does not change the verdict.
            last_seq = page.last_seq
            asks = [ask for ask in asks if last_seq < ask.seq <= page.read_seq]
            if not (page.has_newer and asks):
                return


def _find_deleted_asks(asks: Sequence[ChatMessage], page: HistoryPage) -> list[ChatMessage]:
    page_ids = {mail.id for mail in page.mail}
    last_seq = page.last_seq
    return [ask for ask in asks if ask.id not in page_ids and (ask.seq < last_seq or not page.has_newer)]
