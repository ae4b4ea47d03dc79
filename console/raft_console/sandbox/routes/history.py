"""`/history`, which marks the returned messages read unless the request has `consume=false`."""

import re
from bisect import bisect_left
from typing import NamedTuple

from raft_console.protocol import rules, targets
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.json_codec import Json
from raft_console.sandbox import errors
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.faults import FaultName
from raft_console.sandbox.models import ChannelView, Post, count_up_to_seq
from raft_console.sandbox.routes.call import RouteCall

_DEFAULT_PAGE_SIZE = 50
_MIN_ID_PREFIX_LENGTH = 8


class _HistoryPage(NamedTuple):
    """A contiguous range of a channel's messages."""

    posts: list[Post]
    has_older: bool
    has_newer: bool
    # Whether the page continues from the read position. Only such a page marks messages read.
    is_contiguous: bool
    # Whether the plan's history limit truncated the page.
    is_limited: bool


async def get_history(call: RouteCall) -> Json:
    raw_target = call.query.get("channel", "").strip()
    if not raw_target:
        raise errors.build_contract_error("channel", "Required.")
    should_consume = call.get_choice("consume", "true", "false") == "true"
    unread_only = call.get_choice("unread", "false", "true") == "true"
    if raw_target.startswith(targets.APP_EVENT_PREFIX):
        return _read_app_event(call, raw_target.removeprefix(targets.APP_EVENT_PREFIX))
    if should_consume and "around" not in call.query:
        call.log_entry.exchange.effect = Effect.CONSUMES

    view = _get_view(call, raw_target)
    previous_read_seq = view.read_seq
    page = _select_page(call, view, unread_only)
    # The agent's own messages are dropped after the limit, so an unread page can be short or empty.
    returned_posts = [post for post in page.posts if not (unread_only and post.author is call.agent)]
    call.log_entry.delivered_ids = [post.id for post in returned_posts]
    marked_seq = None
    if should_consume and page.posts and page.is_contiguous:
        marked_seq = page.posts[-1].seq
        _write_read_position(call, view, marked_seq)

    reply: Json = {
        "target": str(view.target),
        "messages": [post.to_history() for post in returned_posts],
        "has_more": page.has_older or page.has_newer,
        "has_older": page.has_older,
        "has_newer": page.has_newer,
        "last_read_seq": previous_read_seq,
        "model_seen_up_to_seq": marked_seq,
    }
    if unread_only:
        reply["unread_after_seq"] = previous_read_seq
        reply["read_through_seq"] = max(previous_read_seq, marked_seq or 0)
    reply["channel_card"] = _build_channel_card(view)
    if page.is_limited:
        reply |= errors.HISTORY_LIMITED_FIELDS
    return reply


def _get_view(call: RouteCall, raw_target: str) -> ChannelView:
    target = targets.parse_target(raw_target)
    if target is None or not call.find_channel(target.root):
        raise errors.build_unknown_channel_error()
    channel = call.find_channel(target)
    if channel is None or (target.thread and not channel.posts):
        raise ApiError(404, "NOT_FOUND", "That thread has no replies yet.")
    return call.mailbox.get_view(channel)


def _build_channel_card(view: ChannelView) -> Json:
    return {
        "id": view.channel.id,
        "name": view.name,
        "type": view.target.kind,
        "description": None,
        "archived": False,
    }


def _write_read_position(call: RouteCall, view: ChannelView, seq: int) -> None:
    """Mark `view` read up to `seq`, unless a fault delays or drops the write.

    Raft does not await this write, so the reply is the same in every case.
    """

    def mark_read() -> None:
        call.log_entry.acknowledged_ids = [post.id for post in call.mailbox.mark_read(view.channel, seq)]

    if call.consume_fault(FaultName.LOSE_READ_POSITION):
        return
    if fault := call.consume_fault(FaultName.DELAY_READ_POSITION):
        call.workspace.scheduler.call_later(fault.delay_seconds, mark_read)
    else:
        mark_read()


def _select_page(call: RouteCall, view: ChannelView, unread_only: bool) -> _HistoryPage:
    limit = call.get_limit(_DEFAULT_PAGE_SIZE, rules.MAX_HISTORY_PAGE_SIZE)
    if unread_only and any(name in call.query for name in ("before", "after", "around")):
        raise ApiError(400, "INVALID_ARG", "unread=true cannot go with before, after or around.")
    before_seq = _parse_anchor(call, view, "before")
    after_seq = _parse_anchor(call, view, "after")
    around_seq = _parse_anchor(call, view, "around")
    posts = view.channel.posts
    hidden_count = bisect_left(posts, call.workspace.get_visibility_cutoff(), key=lambda post: post.at)
    end = len(posts) if before_seq is None else count_up_to_seq(posts, before_seq - 1)

    if around_seq is not None:
        centre_index = count_up_to_seq(posts, around_seq) - 1
        if 0 <= centre_index < hidden_count:
            call.reject_hidden_message()
        return _select_centred_page(posts, centre_index, limit, hidden_count)
    if unread_only:
        return _select_forward_page(view, view.read_seq, end, limit, hidden_count)
    if after_seq is not None:
        return _select_forward_page(view, after_seq, end, limit, hidden_count)
    page = _select_backward_page(view, end, limit, hidden_count)
    if page.is_limited and before_seq is not None:
        call.workspace.history_limit_hits += 1
    return page


def _select_centred_page(posts: list[Post], centre_index: int, limit: int, hidden_count: int) -> _HistoryPage:
    """Select the messages around `centre_index`. The first `hidden_count` messages are hidden."""
    start = max(centre_index - limit // 2, hidden_count)
    end = start + limit
    return _HistoryPage(
        posts[start:end],
        has_older=start > hidden_count,
        has_newer=end < len(posts),
        is_contiguous=False,
        is_limited=0 < hidden_count == start,
    )


def _select_forward_page(
    view: ChannelView, after_seq: int, end: int, limit: int, hidden_count: int
) -> _HistoryPage:
    """Select the oldest visible messages that are above `after_seq` and before the index `end`."""
    posts = view.channel.posts
    requested_start = count_up_to_seq(posts, after_seq)
    start = max(requested_start, hidden_count)
    return _HistoryPage(
        posts[start : min(end, start + limit)],
        has_older=False,
        has_newer=start + limit < end,
        is_contiguous=after_seq <= view.read_seq,
        is_limited=requested_start < hidden_count,
    )


def _select_backward_page(view: ChannelView, end: int, limit: int, hidden_count: int) -> _HistoryPage:
    """Select the newest visible messages before the index `end`."""
    posts = view.channel.posts
    start = max(end - limit, hidden_count)
    return _HistoryPage(
        posts[start:end],
        has_older=start > hidden_count,
        has_newer=end < len(posts),
        is_contiguous=start == hidden_count or posts[start].seq <= view.read_seq,
        is_limited=0 < hidden_count == start,
    )


def _parse_anchor(call: RouteCall, view: ChannelView, name: str) -> int | None:
    """Return the seq for the query parameter `name`, which is a seq or a message id, or None if absent.

    Eight decimal digits are valid as both. Only `around` tries them as an id first.
    """
    if name not in call.query:
        return None
    anchor = call.query[name].strip().lower()
    is_seq = re.fullmatch("[0-9]{1,16}", anchor) is not None
    is_id = re.fullmatch("[0-9a-f]{8}(-[0-9a-f-]{27})?", anchor) is not None
    if is_id and (name == "around" or not is_seq):
        matches = [post for post in view.channel.posts if post.id.startswith(anchor)]
        if len(matches) > 1:
            raise errors.build_ambiguous_id_error()
        if matches:
            return matches[0].seq
    if is_seq:
        return int(anchor)
    if is_id:
        raise ApiError(404, "NOT_FOUND", "That message is not in this conversation.")
    raise ApiError(400, "INVALID_ARG", f"{name} must be a seq or a message id.")


def _read_app_event(call: RouteCall, id_prefix: str) -> Json:
    """Return an app event with its payload. This consumes it, even with `consume=false`."""
    call.log_entry.exchange.effect = Effect.CONSUMES
    matches = [event for event in call.mailbox.app_events.values() if event.id.startswith(id_prefix)]
    if len(id_prefix) < _MIN_ID_PREFIX_LENGTH or not matches:
        raise ApiError(404, "channel_not_found", "There is no such app event.")
    if len(matches) > 1:
        raise ApiError(409, "AMBIGUOUS_ID", "Several app events start with that id.")
    [event] = matches
    if event.expires_at <= call.now:
        raise ApiError(410, "EXPIRED", "That app event has expired.")
    call.mailbox.consume_item(event)
    call.log_entry.delivered_ids = [event.id]
    call.log_entry.acknowledged_ids = [event.id]
    return {
        "messages": [event.to_event(call.agent, with_payload=True)],
        "has_more": False,
        "has_older": False,
        "has_newer": False,
    }
