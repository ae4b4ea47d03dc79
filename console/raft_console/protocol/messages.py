"""Parses messages from `/events` (snake_case) and `/history` (camelCase), and the replies that list them."""

from typing import Any
lazy import hashlib

from msgspec import Struct, field

from raft_console.protocol import json_codec, targets, timestamps
from raft_console.protocol.json_codec import MAX_SEQ, Json, Seq

# The `/events` name of each field that `/history` names differently.
_EVENT_FIELD_NAMES = frozendict(
    {
        "id": "message_id",
        "createdAt": "timestamp",
        "senderId": "sender_id",
        "senderName": "sender_name",
        "senderType": "sender_type",
        "taskStatus": "task_status",
        "taskNumber": "task_number",
        "taskAssigneeId": "task_assignee_id",
        "taskAssigneeName": "task_assignee_name",
        "taskCurrentProjection": "task_current_projection",
    }
)
# The prefix of the id that is generated for an item that has none.
_GENERATED_ID_PREFIX = "unnamed-"


class Attachment(Struct, rename="camel"):
    """A file attached to a message."""

    filename: str = ""
    mime_type: str | None = None
    size_bytes: int | None = None


class Message(Struct, kw_only=True):
    """The validated fields of a message, under their `/events` names."""

    message_id: str
    content: str
    seq: Seq | None = None
    timestamp: str | None = None
    sender_id: str | None = None
    sender_name: str | None = None
    sender_type: str | None = None
    mentioned: bool | None = None
    # On /history, a list of {type, id, name}. Raft's contract does not specify its type.
    mentions: Any = None
    channel_name: str | None = None
    channel_type: str | None = None
    parent_channel_name: str | None = None
    parent_channel_type: str | None = None
    task_conversation_number: int | None = None
    task_number: int | None = None
    task_status: str | None = None
    task_assignee_id: str | None = None
    task_assignee_name: str | None = None
    attachments: list[Attachment] | None = None
    third_party_event: Json | None = None
    message_card: Json | None = None
    task_current_projection: Json | None = None

    @property
    def card_text(self) -> str:
        """The current text of its card or task, which can change while `content` does not."""
        card = self.message_card or {}
        task = self.task_current_projection or {}
        parts = (card.get("text"), task.get("title"), task.get("description"))
        return "\n".join(part for part in parts if isinstance(part, str) and part and part != self.content)


class Mail(Struct, frozen=True):
    """One item of a reply. `message` is None if it cannot be parsed; `raw` is always the original value."""

    id: str
    seq: int | None
    target: str
    is_app_event: bool
    message: Message | None
    raw: Any

    @property
    def sender(self) -> str:
        sender_name = self.message.sender_name if self.message else None
        return sender_name or "?"

    @property
    def text(self) -> str:
        if self.message is None:
            return json_codec.dumps(self.raw)
        return "\n".join(filter(None, [self.message.content, self.message.card_text]))

    @property
    def is_delivered_once(self) -> bool:
        """An app event, or a system notice that Raft does not store. No seq can acknowledge these."""
        if self.is_app_event:
            return True
        return self.seq is None and self.message is not None and self.id.startswith(_GENERATED_ID_PREFIX)

    @property
    def content_hash(self) -> str:
        """Changes when it is edited or made a task, so that a confirmation covers only one version."""
        message = self.message
        if message is None:
            return _compute_digest(self.raw)
        attachments = message.attachments or None
        is_task = bool(message.task_number)
        return _compute_digest((message.content.rstrip(), attachments, message.card_text, is_task))

    @property
    def posted_at(self) -> float | None:
        return timestamps.parse_timestamp(self.message.timestamp) if self.message else None

    def is_from(self, agent_id: str) -> bool:
        return self.message is not None and self.message.sender_id == agent_id


def parse_mail(raw: Any, target: str = "") -> Mail:
    """Parse any JSON value without raising. Pass `target` for a reply that names its conversation once."""
    fields = _normalize_field_names(json_codec.dict_or_empty(raw))
    message_id = fields.get("message_id")
    # Raft does not store a system notice, so it is a valid message despite having no id or seq.
    is_system_notice = fields.get("sender_type") == "system" and not (fields.get("seq") or message_id)
    if not (message_id and isinstance(message_id, str)):
        message_id = _GENERATED_ID_PREFIX + _compute_digest(raw)
    if is_system_notice:
        fields["message_id"] = message_id
    seq = _parse_seq(fields.get("seq"))
    is_app_event = seq is None and fields.get("third_party_event") is not None
    if is_app_event:
        target = targets.get_app_event_target(message_id)
    message = json_codec.convert_or_none(fields, Message)
    return Mail(message_id, seq, target or _build_target(fields), is_app_event, message, raw)


def _normalize_field_names(fields: Json) -> Json:
    """Return a copy of `fields` that also has each `/history` field under its `/events` name."""
    renamed_fields = {
        event_name: fields[history_name]
        for history_name, event_name in _EVENT_FIELD_NAMES.items()
        if history_name in fields
    }
    return renamed_fields | fields


def _parse_seq(value: object) -> int | None:
    return value if type(value) is int and 0 < value <= MAX_SEQ else None


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(json_codec.dumps(value).encode()).hexdigest()[:16]


def _build_target(fields: Json) -> str:
    is_thread = fields.get("channel_type") == "thread"
    root_name = fields.get("parent_channel_name" if is_thread else "channel_name")
    root_type = fields.get("parent_channel_type" if is_thread else "channel_type")
    if not (root_name and isinstance(root_name, str)):
        return "(unknown conversation)"
    root = f"dm:@{root_name}" if root_type == "dm" else f"#{root_name}"
    if task_number := fields.get("task_conversation_number"):
        return f"{root}:#{task_number}"
    if is_thread:
        thread_id = str(fields.get("channel_name")).removeprefix("thread-")
        return f"{root}:{thread_id[:8]}"
    return root


class EventsReply(Struct):
    """The reply of `GET /events`. Fields are `Any` so that an invalid one cannot lose the batch."""

    events: list[Any]
    last_seen_seq: Any = None
    has_more: Any = False
    ack_mode: Any = None


class HistoryReply(Struct):
    """A page of `GET /history`."""

    messages: list[Any]
    target: str | None = None
    last_read_seq: Seq | None = None
    has_newer: bool | None = None
    model_seen_up_to_seq: Any = None
    # The workspace's plan hides older messages, and this page reaches or skips some.
    is_limited: bool | None = field(default=None, name="historyLimited")


class Conversation(Struct, frozen=True, rename="camel"):
    """A row of the unread list."""

    target: str
    kind: str = "channel"
    unread: int = 0
    mentions: int = 0
    last_read_seq: Seq | None = None
    activity_seq: Seq | None = None
    latest_sender_name: str | None = None
    latest_at: str | None = None

    @property
    def is_urgent(self) -> bool:
        return self.kind == "dm" or self.mentions > 0

    def get_sort_key(self) -> tuple[bool, int]:
        """Sort DMs and mentions first, and then by newest activity."""
        return not self.is_urgent, -(self.activity_seq or 0)


class UnreadTotals(Struct):
    """The counts across all pages of the unread list."""

    conversations: int = 0


class UnreadReply(Struct, rename="camel"):
    """A page of `GET /inbox/conversations`."""

    items: list[Any]
    rows: list[Any] | None = None
    has_more: bool = False
    next_before_seq: Seq | None = None
    totals: UnreadTotals | None = None
