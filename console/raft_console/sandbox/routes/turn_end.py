"""A `turnEnded` report marks conversations read, but only up to the messages that were first listed."""

from msgspec import Struct, ValidationError, convert

from raft_console.protocol.json_codec import Json
from raft_console.sandbox.mailbox import ListingSnapshot
from raft_console.sandbox.models import Post, count_up_to_seq, generate_id
from raft_console.sandbox.routes.call import RouteCall
from raft_console.sandbox.unread_index import UnreadRange

_SNAPSHOT_LIFETIME_SECONDS = 6 * 3600


class _TurnEnded(Struct, rename="camel"):
    """The `turnEnded` field of an `/activity` request."""

    snapshot_id: str
    outcome: str
    shown_unread_targets: list[str]


def update_snapshot(call: RouteCall, page: list[UnreadRange]) -> str:
    """Store the newest message of each conversation in `page` in the snapshot, and return its id.

    A later listing adds conversations and extends the expiry, but never replaces a stored message.
    """
    latest_post_by_target = {str(unread.view.target): unread.latest for unread in page}
    if previous := _get_unexpired_snapshot(call):
        snapshot_id = previous.id
        latest_post_by_target |= previous.latest_post_by_target
    else:
        snapshot_id = generate_id()
    call.mailbox.snapshot = ListingSnapshot(
        snapshot_id, call.now + _SNAPSHOT_LIFETIME_SECONDS, latest_post_by_target
    )
    return snapshot_id


def apply_turn_end(call: RouteCall, raw_report: object) -> Json | None:
    """Apply the report, and return the reply's `turnEnded`, or None if the report is malformed."""
    try:
        report = convert(raw_report, _TurnEnded)
    except ValidationError, UnicodeError:
        return None
    snapshot = _get_unexpired_snapshot(call)
    if snapshot is None:
        return {"outcome": "skipped", "reason": "no_snapshot"}
    if snapshot.id != report.snapshot_id:
        return {"outcome": "skipped", "reason": "stale_snapshot"}
    call.mailbox.snapshot = None
    if report.outcome != "completed":
        return {"outcome": "skipped", "reason": "not_completed"}
    unique_targets = dict.fromkeys(report.shown_unread_targets)
    listed_posts = [
        snapshot.latest_post_by_target[target]
        for target in unique_targets
        if target in snapshot.latest_post_by_target
    ]
    posts_to_acknowledge = [post for post in listed_posts if not _should_stay_unread(call, post)]
    call.log_entry.acknowledged_ids = [
        post.id for post in call.mailbox.acknowledge_posts(posts_to_acknowledge)
    ]
    return {"outcome": "settled", "conversationCount": len(posts_to_acknowledge)}


def _get_unexpired_snapshot(call: RouteCall) -> ListingSnapshot | None:
    snapshot = call.mailbox.snapshot
    return snapshot if snapshot and snapshot.expires_at > call.now else None


def _should_stay_unread(call: RouteCall, listed_post: Post) -> bool:
    """Return whether the conversation is a DM, or has an unread message that addresses the agent.

    Only messages up to `listed_post` count, so a later mention does not protect the messages before it.
    """
    view = call.mailbox.get_view(listed_post.channel)
    start = count_up_to_seq(view.incoming, view.read_seq)
    end = count_up_to_seq(view.incoming, listed_post.seq)
    return view.target.is_dm or any(post.is_addressed_to(call.agent) for post in view.incoming[start:end])
