"""Turns a search result into messages, with the further requests that supply what a search omits."""

from collections.abc import Container, Mapping, Sequence
from functools import partial

from raft_console.protocol import messages
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Mail
from raft_console.system.concurrency import gather_all
from raft_console.watch.fetchers.search import MessageSearch, SearchHit, SearchResult, format_inclusive_before
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.results import FetchedMessages, MentionList

_MAX_CACHED_DM_COUNT = 10_000


class MessageFetcher:
    """Backfills a truncated search, and resolves the target of each DM, which a search row does not have."""

    def __init__(self, search: MessageSearch) -> None:
        self._search = search
        self._dm_targets_by_channel_id: dict[str, str] = {}

    def cache_dm_target(self, channel_id: str | None, target: str | None) -> None:
        """Cache the `target` that a hint or the unread list names, which saves the request to resolve it."""
        has_capacity = len(self._dm_targets_by_channel_id) < _MAX_CACHED_DM_COUNT
        if channel_id and target and target.startswith("dm:@") and has_capacity:
            self._dm_targets_by_channel_id[channel_id] = _get_dm_root(target)

    async def complete_search(
        self,
        priority: Priority,
        result: SearchResult,
        mentions: MentionList | None,
        *,
        agent: Identity,
        existing_ids: Container[str],
        targets_by_seq: Mapping[int | None, str],
    ) -> FetchedMessages:
        """Return the messages of the unfiltered search `result`, with their coverage.

        If `result` is truncated, the agent's posts and mentions in the gap are fetched separately. No filter
        selects DMs, so the gap remains for those. A mention in `existing_ids` is not fetched by id.
        """
        since = result.requested_since
        hits = result.hits
        asks_since = since
        missing_mentions: list[Mail] = []
        if result.is_truncated:
            own_posts, named_posts = await self._search_gap(priority, result, agent)
            hits = [*hits, *own_posts.hits, *named_posts.hits]
            asks_since = max(own_posts.complete_since, named_posts.complete_since)
            mention_ids = mentions.list_message_ids(since) if mentions else []
            hit_ids = {hit.row.id for hit in hits}
            missing_ids = [
                message_id
                for message_id in mention_ids
                if message_id not in hit_ids and message_id not in existing_ids
            ]
            missing_mentions = await self._fetch_messages(priority, missing_ids)
        dm_targets = await self._resolve_dm_targets(priority, hits, targets_by_seq)
        mail = [*_convert_hits(hits, dm_targets), *missing_mentions]
        return FetchedMessages(
            mail, mentions, requested_since=since, asks_since=asks_since, dms_since=result.complete_since
        )

    async def _search_gap(
        self, priority: Priority, result: SearchResult, agent: Identity
    ) -> list[SearchResult]:
        """Search the range that `result` did not reach, for the agent's own posts and for its handle."""
        before = format_inclusive_before(result.complete_since)
        search_gap = partial(self._search.search_messages, priority, result.requested_since, before=before)
        # A text search is ordered by relevance unless `sort` says otherwise.
        return await gather_all(
            [search_gap(senderId=agent.agent_id), search_gap(q=f"@{agent.name}", sort="recent")]
        )

    async def _fetch_messages(self, priority: Priority, message_ids: Sequence[str]) -> list[Mail]:
        fetched = await gather_all(
            self._search.fetch_message(priority, message_id) for message_id in message_ids
        )
        return [mail for mail in fetched if mail]

    async def _resolve_dm_targets(
        self, priority: Priority, hits: Sequence[SearchHit], targets_by_seq: Mapping[int | None, str]
    ) -> dict[str, str]:
        """Return the target of each DM in `hits` by channel id, or "" for one that cannot be resolved."""
        dm_rows = [hit.row for hit in hits if hit.row.parent_channel_type == "dm"]
        for row in dm_rows:
            self.cache_dm_target(row.parent_channel_id, targets_by_seq.get(row.seq))
        message_ids = {row.parent_channel_id: row.id for row in dm_rows}
        dm_targets = {
            channel_id: self._dm_targets_by_channel_id.get(channel_id, "") for channel_id in message_ids
        }

        async def resolve_target(channel_id: str) -> None:
            mail = await self._search.fetch_message(priority, message_ids[channel_id])
            if mail and ":" in mail.target:
                self.cache_dm_target(channel_id, mail.target)
                dm_targets[channel_id] = _get_dm_root(mail.target)

        await gather_all(
            resolve_target(channel_id) for channel_id, target in dm_targets.items() if not target
        )
        return dm_targets


def _get_dm_root(target: str) -> str:
    """Return "dm:@peer" for the target of a DM, or of a thread in one."""
    return "dm:" + target.split(":")[1]


def _convert_hits(hits: Sequence[SearchHit], dm_targets: Mapping[str, str]) -> list[Mail]:
    """Parse `hits`, without those in a DM whose target could not be resolved."""
    mail = []
    for row, raw in hits:
        dm_target = dm_targets.get(row.parent_channel_id)
        if dm_target == "":
            continue
        # A row in a task's conversation has that task's number, but is not the task.
        raw_message = raw | {"taskNumber": None} if row.channel_type == "task" else raw
        mail.append(messages.parse_mail(raw_message, row.get_target(dm_target or "")))
    return mail
