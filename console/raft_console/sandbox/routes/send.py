"""`/send` and `/v2/send`: holds, idempotent replay and reconciliation."""

from typing import Annotated, Literal

import msgspec

from raft_console.protocol import targets
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.json_codec import Json
from raft_console.sandbox import errors
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.models import Channel, Post, count_up_to_seq, generate_id
from raft_console.sandbox.routes.call import RouteCall

_MAX_HELD_MESSAGES = 3


class _SendRequest(msgspec.Struct, rename="camel"):
    """The body of a send, or of a reconciliation."""

    target: str = ""
    content: str = ""
    idempotency_key: str | None = None
    reconcile_only: bool = False
    seen_up_to_seq: int | None = None
    seen_exact_seqs: Annotated[list[int], msgspec.Meta(max_length=2500)] = []
    send_draft: bool = False
    continue_anyway: bool = False
    draft_rehold_count: int | None = None
    draft_replaced_existing: bool | None = None
    freshness_context_mode: Literal["inline", "withheld"] | None = None

    @property
    def is_context_withheld(self) -> bool:
        return self.freshness_context_mode == "withheld"

    @property
    def has_freshness_fields(self) -> bool:
        return (
            self.seen_up_to_seq is not None
            or self.draft_rehold_count is not None
            or self.draft_replaced_existing is not None
            or bool(self.seen_exact_seqs)
            or self.send_draft
            or self.is_context_withheld
        )


async def send_message(call: RouteCall) -> Json:
    is_reconciliation = isinstance(call.body, dict) and call.body.get("reconcileOnly") is True
    if is_reconciliation:
        call.log_entry.exchange.effect = Effect.READS
    call.agent.charge_rate_limit("messageReconcile" if is_reconciliation else "messageSendV2", call.now)
    request = errors.validate_fields(call.body, _SendRequest)
    call.log_entry.idempotency_key = request.idempotency_key
    if not request.target.strip():
        raise ApiError(400, "target_required", "A message needs a target.")
    if is_reconciliation:
        return _reconcile_send(call, request)
    if not request.content.strip():
        raise ApiError(400, "content_required", "A message needs content.")
    if request.continue_anyway and not request.send_draft:
        raise ApiError(400, "send_draft_required", "continueAnyway goes with sendDraft.")

    channel = _open_writable_channel(call, request.target)
    # The freshness check precedes the idempotency check, so a retry of a committed send can still be held.
    if held_reply := _hold_if_stale(call, channel, request):
        return held_reply
    post = _find_replayed_post(call, channel, request) or _create_post(call, channel, request)
    return {
        "ok": True,
        "state": "sent",
        "messageId": post.id,
        "messageSeq": post.seq,
        "deliveredToAgents": [],
    }


def _create_post(call: RouteCall, channel: Channel, request: _SendRequest) -> Post:
    post = call.workspace.post_message(channel, call.agent.name, request.content)
    call.log_entry.posted_id = post.id
    if request.send_draft:
        title = "Reviewer-isolation draft sent" if request.is_context_withheld else "Draft sent"
        call.agent.activity_log.append(title)
    if request.idempotency_key:
        call.mailbox.sent_by_key[request.idempotency_key] = post
    return post


def _reconcile_send(call: RouteCall, request: _SendRequest) -> Json:
    """Report whether a send with the request's idempotency key was committed."""
    if not request.idempotency_key:
        raise ApiError(400, "idempotency_key_required", "Reconciling needs the key of the send.")
    if request.content:
        raise ApiError(400, "reconcile_with_content", "Reconciling takes no content.")
    post = call.mailbox.sent_by_key.get(request.idempotency_key)
    if post is None:
        return {"ok": True, "state": "not_found", "reconciliation": True}
    return {
        "ok": True,
        "state": "committed",
        "messageId": post.id,
        "messageSeq": post.seq,
        "reconciliation": True,
        "receiptComplete": False,
    }


def _open_writable_channel(call: RouteCall, raw_target: str) -> Channel:
    """Return the channel to post in. A send can create a DM, a thread or a task's conversation."""
    if targets.APP_CHANNEL_PREFIX in raw_target:
        raise ApiError(403, "DM_TARGET_NOT_SENDABLE", "An app event cannot be answered.")
    target = targets.parse_target(raw_target)
    if target is None:
        raise errors.build_unknown_channel_error("target_not_found")
    root_channel = call.find_channel(target.root)
    if root_channel:
        call.require_membership(root_channel, code="target_forbidden")
    if channel := call.find_channel(target):
        return channel
    if target.kind == "dm":
        _validate_peer(call, target.name)
    elif root_channel is None or not _has_thread_parent(root_channel, target):
        raise errors.build_unknown_channel_error("target_not_found")
    return call.workspace.open_channel(target, call.agent.name)


def _validate_peer(call: RouteCall, peer_name: str) -> None:
    if "~" in peer_name:
        raise ApiError(400, "DM_TARGET_INVALID_PEER_KIND", "A peer's kind is ~human or ~agent.")
    if peer_name == call.agent.name:
        raise ApiError(400, "self_dm", "An agent cannot write to itself.")
    if peer_name not in call.workspace.members:
        raise errors.build_unknown_member_error("peer_not_found")


def _has_thread_parent(root_channel: Channel, target: targets.Target) -> bool:
    """Return whether `root_channel` contains the message or the task that `target` is under."""
    if target.thread:
        return root_channel.find_post_by_short_id(target.thread) is not None
    return target.task is not None and root_channel.get_task(target.task) is not None


def _hold_if_stale(call: RouteCall, channel: Channel, request: _SendRequest) -> Json | None:
    """Return a `held` reply if the channel has messages that the request does not declare as seen.

    A reply that includes all of those messages marks them read.
    """
    if not request.has_freshness_fields or request.continue_anyway:
        return None
    view = call.mailbox.get_view(channel)
    start = count_up_to_seq(view.incoming, request.seen_up_to_seq or 0)
    seen_seqs = set(request.seen_exact_seqs)
    unseen = [post for post in view.incoming[start:] if post.seq not in seen_seqs]
    if not unseen:
        return None
    if request.is_context_withheld:
        call.agent.activity_log.append("Reviewer-isolation freshness hold")
        return {"state": "held", "freshnessContextMode": "withheld", "withheldMessageCount": len(unseen)}
    call.agent.activity_log.append("Freshness hold")
    shown = unseen[-_MAX_HELD_MESSAGES:]
    call.log_entry.delivered_ids = [post.id for post in shown]
    if shown == unseen:
        call.log_entry.acknowledged_ids = [
            post.id for post in call.mailbox.mark_read(channel, unseen[-1].seq)
        ]
    return {
        "ok": True,
        "state": "held",
        "outcome": "held",
        "subtype": "freshness",
        "reason": "newer_messages_available",
        "decision": "syncing_hold",
        "producerFactId": f"freshness_decision_fact:{generate_id()}",
        "available_actions": ["check_messages", "send_draft", "send_anyway"],
        "heldMessages": [post.to_history() | view.to_fields() for post in shown],
        "newMessageCount": len(unseen),
        "shownMessageCount": len(shown),
        "omittedMessageCount": len(unseen) - len(shown),
        "seenUpToSeq": unseen[-1].seq,
        "seenUpToMessageId": unseen[-1].id,
        "firstShownSeq": shown[0].seq,
        "mentionAnnotation": {"formalMentionCount": sum(call.agent.name in post.mentions for post in unseen)},
        "continueAnywaySuggested": False,
    }


def _find_replayed_post(call: RouteCall, channel: Channel, request: _SendRequest) -> Post | None:
    """Return the message that the idempotency key already created. Raise a 409 if it differs."""
    post = call.mailbox.sent_by_key.get(request.idempotency_key or "")
    if post and (post.channel is not channel or post.content != request.content):
        mismatch = "content" if post.channel is channel else "target"
        raise ApiError(
            409, "idempotency_key_reused", "That key was used for another message.", mismatch=mismatch
        )
    return post
