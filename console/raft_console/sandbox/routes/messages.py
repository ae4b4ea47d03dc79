"""`/messages/<id>/resolve` and `/messages/<id>/reactions`, which address one message by its id."""

import re

from msgspec import Struct

from raft_console.protocol.json_codec import Json
from raft_console.sandbox import errors
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.models import Post
from raft_console.sandbox.routes.call import RouteCall

# The keys of an `/events` message that a resolved message lacks.
_EVENT_ONLY_KEYS = ("channel_id", "parent_channel_id", "sender_id", "senderType", "mentioned")
_TASK_KEYS = ("task_status", "task_number", "task_assignee_type", "task_assignee_id", "task_assignee_name")


class _ReactionRequest(Struct):
    """The body of a request that adds or removes a reaction."""

    emoji: str


async def resolve_message(call: RouteCall) -> Json:
    post = _get_requested_post(call)
    if post.at < call.workspace.get_visibility_cutoff():
        call.reject_hidden_message()
    message = {key: value for key, value in post.to_event(call.agent).items() if key not in _EVENT_ONLY_KEYS}
    if thread := post.channel.target.thread:
        message["channel_name"] = thread
    return {"message": {"attachments": [], **dict.fromkeys(_TASK_KEYS), **message}}


async def add_reaction(call: RouteCall) -> Json:
    call.agent.charge_rate_limit("reactionAdd", call.now)
    post, emoji = _parse_reaction(call)
    post.add_reaction(emoji, call.agent)
    return post.to_history()


async def remove_reaction(call: RouteCall) -> Json:
    post, emoji = _parse_reaction(call)
    post.remove_reaction(emoji, call.agent)
    return post.to_history()


def _parse_reaction(call: RouteCall) -> tuple[Post, str]:
    emoji = errors.validate_fields(call.body, _ReactionRequest).emoji.strip()
    if not re.fullmatch(r"\S{1,16}", emoji):
        raise errors.build_contract_error("emoji", "Expected 1 to 16 characters with no whitespace.")
    post = _get_requested_post(call)
    call.require_membership(post.channel)
    if post.author.kind == "system":
        raise ApiError(400, "system_message_not_reactable", "A system line takes no reactions.")
    return post, emoji


def _get_requested_post(call: RouteCall) -> Post:
    """Return the message that the path identifies, by full or short id, among those the agent may see."""
    _, _, raw_id, _ = call.log_entry.path.split("/")
    message_id = raw_id.lower()
    posts_by_id = call.workspace.posts
    if re.fullmatch("[0-9a-f]{8}", message_id):
        candidates = [post for post_id, post in posts_by_id.items() if post_id.startswith(message_id)]
    elif re.fullmatch("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", message_id):
        candidates = [posts_by_id[message_id]] if message_id in posts_by_id else []
    else:
        raise ApiError(400, "INVALID_ARG", "A message id is a UUID, or its first 8 characters.")
    matches = [post for post in candidates if call.agent.name in post.channel.views]
    if not matches:
        raise ApiError(404, "NOT_FOUND", "There is no such message.")
    if len(matches) > 1:
        raise errors.build_ambiguous_id_error()
    return matches[0]
