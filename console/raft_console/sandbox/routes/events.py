"""`/events`, which returns a batch of unread mail.

With `ack=cursor`, the batch stays pending until a later request sends its cursor as `since`. Otherwise it is
acknowledged immediately.
"""

import re
from typing import NamedTuple

from raft_console.protocol import rules
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.mailbox import InboxItem, Mailbox
from raft_console.sandbox.models import Post
from raft_console.sandbox.requests import parse_since
from raft_console.sandbox.routes.call import RouteCall
from raft_console.sandbox.unsequenced_events import AppEvent

_DEFAULT_BATCH_SIZE = 50
# One `<channel id>:<seq>` pair of the `wait_for` parameter.
_WAIT_PAIR_PATTERN = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}:[0-9]{1,16}"
_INDEX_TIMEOUT_SECONDS = 6
_INDEX_POLL_INTERVAL_SECONDS = 0.1
# By `wait_attempt`. The last value repeats.
_RETRY_DELAYS_MILLISECONDS = (1000, 2000, 4000, 8000)


class _Batch(NamedTuple):
    """The result of one pull."""

    items: list[InboxItem]
    # The messages among `items`.
    returned_posts: list[Post]
    # The messages that an ack of this batch marks read. They include withheld rows, unless it is truncated.
    covered_posts: list[Post]
    # Whether `limit` removed any item.
    is_truncated: bool
    remaining_conversation_count: int


async def get_events(call: RouteCall) -> Json:
    ack_mode = call.get_choice("ack", "immediate", "cursor")
    since = parse_since(call.query.get("since"))
    retry_after_ms = await _wait_for_index(call, since)
    mailbox = call.mailbox
    uses_cursor = ack_mode == "cursor" and call.agent.external

    if uses_cursor:
        acknowledged = _acknowledge_pending_batch(mailbox, since)
        batch = _pull_batch(call, since, filter_by_since=False)
        cursor = _store_pending_batch(mailbox, batch.covered_posts, since)
    else:
        batch = _pull_batch(call, since, filter_by_since=True)
        cursor = _get_highest_seq(batch.returned_posts, since)
        acknowledged = mailbox.acknowledge_batch(batch.covered_posts, with_late_rows=True)

    app_event_ids = [item.id for item in batch.items if isinstance(item, AppEvent)]
    call.log_entry.delivered_ids = app_event_ids + [post.id for post in batch.returned_posts]
    call.log_entry.acknowledged_ids = [post.id for post in acknowledged] + app_event_ids
    remaining_count = batch.remaining_conversation_count
    inbox_hint = {"unread_conversations": remaining_count, "command": "raft inbox check"}
    reply: Json = {
        "events": [item.to_event(call.agent) for item in batch.items],
        "last_seen_msgId": None,
        "last_seen_seq": cursor,
        "reply_target": batch.items[-1].to_hint(call.agent)["target"] if batch.items else None,
        "pending_notice_ids": [],
        "wake_reason": None,
        "has_more": bool(remaining_count or retry_after_ms or batch.is_truncated),
        "inbox_hint": inbox_hint if remaining_count else None,
        "ack_mode": "cursor" if uses_cursor else "immediate",
    }
    if retry_after_ms:
        reply["retry_after_ms"] = retry_after_ms
    return reply


def _acknowledge_pending_batch(mailbox: Mailbox, since: float | None) -> list[Post]:
    """Acknowledge the pending batch up to `since`, and return the acknowledged messages."""
    if since is None:
        return []
    confirmed = [post for post in mailbox.pending_batch if post.seq <= since]
    return mailbox.acknowledge_batch(confirmed, with_late_rows=since >= mailbox.late_rows.batch_cursor)


def _pull_batch(call: RouteCall, since: float | None, *, filter_by_since: bool) -> _Batch:
    """Select the next batch with the late rows, and consume its app events and system notices."""
    mailbox = call.mailbox
    late_rows = mailbox.late_rows
    selection = mailbox.select_batch()
    selected = selection.posts
    if filter_by_since and since is not None:
        selected = [post for post in selected if post.seq > since]
    selected = sorted([*selected, *late_rows.list_committed_posts()], key=lambda post: post.seq)
    late_rows.invisible_to_batch = set(late_rows.uncommitted)

    available_items = mailbox.build_batch(selected, since)
    items = available_items[: call.get_limit(_DEFAULT_BATCH_SIZE, rules.MAX_PULL_SIZE)]
    returned_posts = []
    for item in items:
        if isinstance(item, Post):
            returned_posts.append(item)
        else:
            mailbox.consume_item(item)
    is_truncated = len(items) < len(available_items)
    covered_posts = returned_posts if is_truncated else selected
    return _Batch(items, returned_posts, covered_posts, is_truncated, selection.remaining_conversation_count)


def _store_pending_batch(mailbox: Mailbox, posts: list[Post], since: float | None) -> float | None:
    """Replace the pending batch with `posts`, and return the cursor that acknowledges it."""
    cursor = _get_highest_seq(posts, since)
    # The cursor must move, so that a repeat of `since` after a lost reply cannot acknowledge late rows.
    if since is not None and cursor == since and any(post in mailbox.late_rows for post in posts):
        cursor = since + 1
    mailbox.pending_batch = posts
    mailbox.late_rows.batch_cursor = cursor or 0
    return cursor


def _get_highest_seq(posts: list[Post], since: float | None) -> float | None:
    seqs: list[float] = [post.seq for post in posts]
    if since is not None:
        seqs.append(since)
    return max(seqs, default=None)


async def _wait_for_index(call: RouteCall, since: float | None) -> int | None:
    """Wait for the unread index to reach the seqs in `wait_for`. On timeout, return `retry_after_ms`."""
    pairs = call.query.get("wait_for", "")
    attempt = call.query.get("wait_attempt", "0")
    if pairs and not re.fullmatch(rf"{_WAIT_PAIR_PATTERN}(,{_WAIT_PAIR_PATTERN}){{0,19}}", pairs):
        raise ApiError(400, "wait_for_invalid", "wait_for takes up to 20 <channel id>:<seq> pairs.")
    if not re.fullmatch("[0-9]{1,9}", attempt):
        raise ApiError(400, "wait_attempt_invalid", "wait_attempt is a whole number from 0 up.")
    required_seq = max(map(int, re.findall(":([0-9]+)", pairs)), default=0)
    deadline = call.now + _INDEX_TIMEOUT_SECONDS
    while required_seq > max(since or 0, call.mailbox.index.get_indexed_seq()):
        if call.now >= deadline:
            return _RETRY_DELAYS_MILLISECONDS[min(int(attempt), len(_RETRY_DELAYS_MILLISECONDS) - 1)]
        await call.workspace.clock.sleep(_INDEX_POLL_INTERVAL_SECONDS)
    return None
