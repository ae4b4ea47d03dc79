"""`/search` and `/mentions`, with the omissions and paging defects of Raft's replies."""

import itertools
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from raft_console.protocol import targets, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.sandbox import errors
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.models import Channel, Post, derive_id
from raft_console.sandbox.routes.call import RouteCall

_FILTER_NAMES = ("q", "after", "before", "sender", "senderId", "channel")
_DEFAULT_SEARCH_PAGE_SIZE = 20
_MAX_SEARCH_PAGE_SIZE = 50
_DEFAULT_MENTIONS_PAGE_SIZE = 50
_MAX_MENTIONS_PAGE_SIZE = 100
_MAX_HIDDEN_MATCH_COUNT = 100
_MAX_SNIPPET_CHARACTERS = 200


class _SearchQuery(NamedTuple):
    """The parsed filters of a search. Both time bounds are inclusive."""

    after_microseconds: float
    before_microseconds: float
    sender_id: str | None
    channel: Channel | None
    # Case-folded. A message matches if it contains all of them.
    terms: list[str]


async def search_messages(call: RouteCall) -> Json:
    if "cursor" in call.query:
        raise ApiError(400, "search_cursor_invalid", "The sandbox pages by offset, and gives no cursors.")
    query = _parse_query(call)
    if query is None:
        return {"hasMore": False, "results": []}

    # The index is ordered by time, so each bound costs one bisection.
    posts = call.workspace.search_index.get(query.sender_id, [])
    start = bisect_left(posts, query.after_microseconds, key=_get_microseconds)
    end = bisect_right(posts, query.before_microseconds, key=_get_microseconds)
    cutoff_microseconds = call.workspace.get_visibility_cutoff() * 1_000_000
    cutoff_index = bisect_left(posts, cutoff_microseconds, key=_get_microseconds)
    visible_start = min(max(cutoff_index, start), end)

    limit = call.get_limit(_DEFAULT_SEARCH_PAGE_SIZE, _MAX_SEARCH_PAGE_SIZE)
    offset = _parse_offset(call)
    newest_first = (posts[index] for index in reversed(range(visible_start, end)))
    # The extra match determines `hasMore`.
    matches = list(itertools.islice(_filter_posts(call, query, newest_first), offset, offset + limit + 1))
    reply = {
        "hasMore": len(matches) > limit,
        "results": [_serialize_result(post) for post in matches[:limit]],
    }
    if offset == 0 and query.after_microseconds < cutoff_microseconds:
        hidden_posts = (posts[index] for index in range(start, visible_start))
        reply |= _report_hidden_matches(call, _filter_posts(call, query, hidden_posts))
    return reply


async def list_mentions(call: RouteCall) -> Json:
    """List the newest mentions. Raft applies `limit` before `before_seq`, so page two has one row at most."""
    limit = call.get_limit(_DEFAULT_MENTIONS_PAGE_SIZE, _MAX_MENTIONS_PAGE_SIZE)
    before_seq = call.get_positive_integer("before_seq") or math.inf
    newest_mentions = call.mailbox.mentions[-(limit + 1) :]
    posts = [post for post in reversed(newest_mentions) if post.seq < before_seq]
    rows = [
        {
            "id": derive_id(f"{post.id} {call.agent.id}"),
            "messageId": post.id,
            "messageSeq": post.seq,
            "channelId": post.channel.id,
            "handleAtSendTime": call.agent.name,
            "source": "send_path",
            "confidence": "exact",
            "createdAt": timestamps.format_timestamp(post.at),
        }
        for post in posts[:limit]
    ]
    return {"mentions": rows, "has_more": len(posts) > limit}


def _get_microseconds(post: Post) -> int:
    return post.stored_microseconds


def _filter_posts(call: RouteCall, query: _SearchQuery, posts: Iterable[Post]) -> Iterator[Post]:
    """Lazily select the posts that the agent may see and that match the query's channel and terms."""
    agent_name = call.agent.name
    matches: Iterator[Post] = (post for post in posts if agent_name in post.channel.views)
    if channel := query.channel:
        matches = (post for post in matches if channel is post.channel or channel is post.channel.parent)
    for term in query.terms:
        matches = _filter_by_term(matches, term)
    return matches


def _filter_by_term(posts: Iterable[Post], term: str) -> Iterator[Post]:
    return (post for post in posts if term in post.content.casefold())


def _parse_query(call: RouteCall) -> _SearchQuery | None:
    """Return None if every filter is absent or blank."""
    filters = {name: call.query.get(name, "").strip() for name in _FILTER_NAMES}
    if not any(filters.values()):
        return None
    return _SearchQuery(
        after_microseconds=_parse_time_bound(filters, "after", default=-math.inf),
        before_microseconds=_parse_time_bound(filters, "before", default=math.inf),
        sender_id=_resolve_sender_id(call, filters["sender"], filters["senderId"]),
        channel=_resolve_channel(call, filters["channel"]) if filters["channel"] else None,
        terms=filters["q"].casefold().split(),
    )


def _parse_time_bound(filters: Mapping[str, str], name: str, default: float) -> float:
    """Return the filter `name` in microseconds, with a precision of one millisecond.

    Rows are stored with microsecond precision, so `before` set to a row's own `createdAt` can exclude it.
    """
    if not filters[name]:
        return default
    seconds = timestamps.parse_timestamp(filters[name])
    if seconds is None:
        raise ApiError(400, "INVALID_DATE_FILTER", f"{name} must be an ISO time.")
    return timestamps.to_milliseconds(seconds) * 1000


def _parse_offset(call: RouteCall) -> int:
    raw_offset = call.query.get("offset", "")
    return int(raw_offset) if re.fullmatch("[0-9]{1,9}", raw_offset) else 0


def _resolve_sender_id(call: RouteCall, handle: str, sender_id: str) -> str | None:
    if not handle:
        return sender_id or None
    if sender_id:
        raise ApiError(400, "invalid_member_ref", "Give sender or senderId, not both.")
    if member := call.workspace.members.get(handle.removeprefix("@")):
        return member.id
    raise errors.build_unknown_member_error("member_not_found")


def _resolve_channel(call: RouteCall, raw_target: str) -> Channel:
    target = targets.parse_target(raw_target)
    channel = call.find_channel(target) if target else None
    if channel is None:
        raise errors.build_unknown_channel_error()
    return channel


def _report_hidden_matches(call: RouteCall, hidden_matches: Iterator[Post]) -> Json:
    """Return the reply's fields for the matches that the history limit hides, and count the hit."""
    count = len(list(itertools.islice(hidden_matches, _MAX_HIDDEN_MATCH_COUNT + 1)))
    fields: Json = {
        "olderHidden": {
            "count": min(count, _MAX_HIDDEN_MATCH_COUNT),
            "capped": count > _MAX_HIDDEN_MATCH_COUNT,
        }
    }
    if count == 0:
        return fields
    # An agent's searches count as one hit per UTC day.
    today = int(call.now // 86_400)
    if call.agent.last_limited_search_day != today:
        call.agent.last_limited_search_day = today
        call.workspace.history_limit_hits += 1
    return {**fields, **errors.HISTORY_LIMITED_FIELDS}


def _get_parent_message_id(channel: Channel) -> str | None:
    if channel.root_post:
        return channel.root_post.id
    if short_id := channel.target.thread:
        # The control routes can create a thread under a message that does not exist. Synthesize its id.
        return short_id + channel.id[len(short_id) :]
    return None


def _serialize_result(post: Post) -> Json:
    channel = post.channel
    target = channel.target
    root_channel = channel.parent or channel
    row = {
        "id": post.id,
        "seq": post.seq,
        "createdAt": timestamps.format_timestamp(post.at),
        "channelId": channel.id,
        "channelName": channel.stored_name,
        "channelType": "task" if target.task else target.kind,
        "channelArchivedAt": None,
        "threadId": channel.id if channel.parent else channel.thread_ids.get(post.short_id),
        "parentMessageId": _get_parent_message_id(channel),
        "parentMessageContent": channel.root_post.content if channel.root_post else None,
        "parentChannelId": root_channel.id,
        "parentChannelName": root_channel.stored_name,
        "parentChannelType": root_channel.target.kind,
        "parentChannelArchivedAt": None,
        "senderId": post.author.id,
        "senderType": post.author.kind,
        "senderName": post.author.display_name_or_handle,
        "senderAvatarUrl": None,
        "content": post.content,
        "snippet": post.content[:_MAX_SNIPPET_CHARACTERS],
    }
    if target.task:
        task = root_channel.get_task(target.task)
        row |= {
            "taskId": task.id if task else None,
            "taskNumber": target.task,
            "taskTitle": task.post.content if task else None,
        }
    elif task := post.task:
        row |= {
            "taskStatus": task.status,
            "taskNumber": task.number,
            "taskCurrentProjection": task.to_projection(),
        }
    return row
