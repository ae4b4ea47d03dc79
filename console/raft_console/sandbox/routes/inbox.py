"""`/inbox/conversations`, which lists the unread conversations, and the disabled inbox item routes."""

import itertools
import math
from typing import NoReturn

from raft_console.protocol import rules, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.models import count_up_to_seq
from raft_console.sandbox.routes import turn_end
from raft_console.sandbox.routes.call import RouteCall
from raft_console.sandbox.unread_index import UnreadRange

_DEFAULT_PAGE_SIZE = 20


async def list_conversations(call: RouteCall) -> Json:
    view_name = call.get_choice("view", "unread", "mentions")
    # `items` is validated, but has no effect while inbox items are disabled.
    call.get_choice("items", "true")
    limit = min(call.get_positive_integer("limit") or _DEFAULT_PAGE_SIZE, rules.MAX_UNREAD_PAGE_SIZE)
    before_seq = call.get_positive_integer("before_seq") or math.inf

    index = call.mailbox.index
    conversations = index.iter_newest_first(before_seq=before_seq, mentions_only=view_name == "mentions")
    page = list(itertools.islice(conversations, limit))
    has_more = next(conversations, None) is not None
    reply: Json = {
        "view": view_name,
        "items": [_serialize_conversation(unread) for unread in page],
        "hasMore": has_more,
        "nextBeforeSeq": page[-1].latest.seq if has_more else None,
        "totals": index.get_totals(),
    }
    if page and call.agent.external:
        reply["snapshotId"] = turn_end.update_snapshot(call, page)
    return reply


async def reject_item_request(call: RouteCall) -> NoReturn:
    """Respond as a server with inbox items disabled. For the same reason, the listing has no `rows`."""
    warning = f"NOT MODELLED: inbox items are off here. On Raft, {call.log_entry.path} can consume mail."
    call.log_entry.warning = warning
    raise ApiError(404, "INBOX_ITEMS_DISABLED", warning)


def _serialize_conversation(unread: UnreadRange) -> Json:
    view = unread.view
    latest = unread.latest
    read_mention_count = count_up_to_seq(view.mentions, view.read_seq)
    indexed_mention_count = count_up_to_seq(view.mentions, latest.seq)
    task_fields = {"conversationKind": "task", "taskNumber": view.target.task} if view.target.task else {}
    return {
        "target": str(view.target),
        "kind": view.target.kind,
        **task_fields,
        "unread": unread.end - unread.start,
        "mentions": indexed_mention_count - read_mention_count,
        "lastReadSeq": view.read_seq,
        "activitySeq": latest.seq,
        "latestSenderName": latest.sender,
        "latestAt": timestamps.format_timestamp(latest.at),
    }
