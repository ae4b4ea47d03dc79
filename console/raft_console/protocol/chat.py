"""The transcript's message model, built from any route, and the replies of the routes that find messages."""

import re
from typing import Any

from msgspec import Struct, field

from raft_console.protocol import addressing, json_codec, timestamps
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Mail, Message

_COURTESY_PHRASES = (
    "(?:thanks?|thank you)(?: (?:a lot|so much|very much|again|all))?|many thanks|thx|ty|cheers|ok|okay|kk?"
    r"|got it|noted|great|cool|nice|perfect|awesome|sounds good|will do|\+1"
    "|谢谢你?|多谢|感谢|好的?|收到|明白了?"
)
_COURTESY_REPLY = re.compile(
    rf"(?:(?:{_COURTESY_PHRASES}|[👍🙏👌🎉✅❤🙌])[^\w?？👍🙏👌🎉✅❤🙌]*+){{1,6}}", re.IGNORECASE
)
_MAX_COURTESY_REPLY_LENGTH = 200
_CLAIMED_TASK_STATUSES = ("in_progress", "in_review", "done")


class Reaction(Struct, frozen=True, rename="camel"):
    """One emoji on a message, with who added it."""

    emoji: str
    count: int = 1
    reactor_ids: tuple[str, ...] = ()


class ChatMessage(Struct, frozen=True, omit_defaults=True):
    """A message in the transcript, classified for one agent. It is stored in the journal."""

    id: str
    # 0 for a task that has no message.
    seq: int
    at: float
    target: str
    sender: str
    text: str
    content_hash: str = field(name="wording", default="")
    is_own: bool = False
    # A DM, a mention or a task of the agent's. It is an ask too, unless it only says thanks.
    is_addressed: bool = False
    is_ask: bool = False
    is_mention: bool = False
    # In a thread, the text of the thread's root message.
    root_text: str = ""
    files: tuple[str, ...] = ()
    reactions: tuple[Reaction, ...] = ()
    has_own_reaction: bool = False
    task_number: int | None = None
    task_status: str = ""
    task_assignee: str = ""
    is_claimed: bool = False
    claimed_at: float | None = None
    # A timestamp, not a reader: when the console first observed it as read. Raft stores no read time.
    read_by: float | None = None
    assigned_at: float | None = None

    @property
    def asked_at(self) -> float:
        """The later of posting and assignment, as a task can be assigned long after it was posted."""
        return max(self.at, self.assigned_at or 0)


class _ExtraFields(Struct, rename="camel"):
    """The fields of a raw message that `Message` does not have."""

    parent_message_content: str | None = None
    reactions: tuple[Reaction, ...] | None = None
    task_claimed_at: str | None = None


def is_courtesy_reply(text: str, handle: str) -> bool:
    """Whether `text`, apart from mentions and the agent's `handle`, only thanks or acknowledges."""
    if len(text) > _MAX_COURTESY_REPLY_LENGTH:
        return False
    text_without_handles = re.sub(rf"(?i)(?:@[\w-]+|\b{re.escape(handle)}\b)[,:]?", "", text)
    return _COURTESY_REPLY.fullmatch(text_without_handles.strip()) is not None


def build_chat_message(
    mail: Mail, agent: Identity, *, is_in_mentions_list: bool | None = None
) -> ChatMessage:
    """Classify `mail` for `agent`. See `addressing.is_mention` for `is_in_mentions_list`."""
    message = mail.message or Message(message_id=mail.id, content="")
    extra_fields = json_codec.convert_or_none(mail.raw, _ExtraFields) or _ExtraFields()
    reactions = extra_fields.reactions or ()
    task_status = message.task_status or ""
    is_own = mail.is_from(agent.agent_id)
    is_addressed = addressing.is_addressed(mail, agent, is_in_mentions_list=is_in_mentions_list)
    is_ask = (
        is_addressed
        and message.sender_type != "system"
        and task_status != "closed"
        and not is_courtesy_reply(mail.text, agent.name)
    )
    is_assigned = addressing.is_assigned(mail, agent)
    claimed_at = timestamps.parse_timestamp(extra_fields.task_claimed_at) if is_assigned else None
    return ChatMessage(
        id=mail.id,
        seq=mail.seq or 0,
        at=mail.posted_at or 0,
        target=mail.target,
        sender=mail.sender,
        text=mail.text,
        content_hash=mail.content_hash,
        is_own=is_own,
        is_addressed=is_addressed,
        is_ask=is_ask,
        is_mention=addressing.is_mention(mail, agent, is_in_mentions_list=is_in_mentions_list) and not is_own,
        root_text=extra_fields.parent_message_content or "",
        files=tuple(attachment.filename for attachment in message.attachments or ()),
        reactions=reactions,
        has_own_reaction=any(agent.agent_id in reaction.reactor_ids for reaction in reactions),
        task_number=message.task_number,
        task_status=task_status,
        task_assignee=message.task_assignee_name or "",
        is_claimed=is_assigned and (claimed_at is not None or task_status in _CLAIMED_TASK_STATUSES),
        claimed_at=claimed_at,
    )


class SearchReply(Struct, rename="camel"):
    """A page of `GET /search`. Results are converted one by one, so an invalid one affects no other."""

    results: list[Any]
    has_more: bool = False


class SearchRow(Struct, rename="camel"):
    """The location of a search result. It has no target, and a DM channel is not named after its peer."""

    id: str
    seq: json_codec.Seq
    created_at: str
    channel_type: str
    parent_channel_id: str
    parent_channel_type: str
    parent_channel_name: str = ""
    parent_message_id: str | None = None
    task_number: int | None = None

    def get_target(self, dm_target: str) -> str:
        """Return the row's target. `dm_target` is the root conversation to use if the row is in a DM."""
        root = dm_target if self.parent_channel_type == "dm" else f"#{self.parent_channel_name}"
        if self.channel_type == "task":
            return f"{root}:#{self.task_number}"
        if self.channel_type == "thread" and self.parent_message_id:
            return f"{root}:{self.parent_message_id[:8]}"
        return root


class Mention(Struct, rename="camel"):
    """A row of `GET /mentions`."""

    message_id: str
    message_seq: json_codec.Seq
    created_at: str


class OwnTask(Struct, rename="camel"):
    """A row of `GET /tasks?mine=true`."""

    id: str
    task_number: int
    title: str
    status: str
    channel_ref: str
    created_at: str
    message_id: str | None = None
    created_by_id: str | None = None
    created_by_handle: str | None = None
    claimed_at: str | None = None
    updated_at: str | None = None
