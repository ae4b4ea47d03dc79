"""Summarizes one call from its request and reply bodies: names and numbers, but no message text."""

from msgspec import Struct, field
from msgspec.structs import replace

from raft_console.protocol import api_errors, json_codec, messages
from raft_console.protocol.json_codec import Json
from raft_console.secret import mask_secrets
from raft_console.text import truncate_text

SEND_PATHS = ("/send", "/v2/send", "/tasks/reply")
_MAX_FIELD_LENGTH = 200


class DeliveredItem(Struct, frozen=True, array_like=True):
    """A message or an app event that a reply delivered."""

    id: str
    seq: int | None
    target: str


class CallSummary(Struct, frozen=True, omit_defaults=True):
    """The fields of a call that the analyses need, which remain when its bodies are dropped. It is stored."""

    # The error code and error message of a rejected call.
    code: str = ""
    reason: str = ""
    # The conversation and idempotency key of a send.
    target: str = ""
    key: str = ""
    # The request only queries whether an earlier send was committed.
    is_reconcile_only: bool = field(name="only_asks", default=False)
    # The outcome of a send, such as `sent` or `held`. For a status report, the last state in it.
    state: str = ""
    message_id: str = ""
    # The `last_seen_seq` of a pull.
    cursor: int | None = None
    delivered: tuple[DeliveredItem, ...] = field(name="handed", default=())
    # The hint stream is recorded in parts: `opened`, `hint`, `heartbeat` and `closed`.
    stream: str = ""


class CallFinding(Struct, frozen=True):
    """A fault detected in an agent's calls. `name` is a key of `fault_detector.FIXES`."""

    name: str
    at: float
    evidence: str
    fix: str


def summarize_call(path: str, status: int | None, request: object, reply: object) -> CallSummary:
    """Summarize a call to `path`, which is relative to the API prefix. Either body may be any value."""
    reply_body = json_codec.dict_or_empty(reply)
    summary = _summarize_bodies(path, json_codec.dict_or_empty(request), reply_body)
    if status is None or status < 400:
        return summary
    return replace(
        summary,
        code=_sanitize_field(api_errors.get_error_code(reply_body)),
        reason=_sanitize_field(reply_body.get("error")),
    )


def _summarize_bodies(path: str, request: Json, reply: Json) -> CallSummary:
    if path in SEND_PATHS:
        return CallSummary(
            target=_sanitize_field(request.get("target")),
            key=_sanitize_field(request.get("idempotencyKey")),
            is_reconcile_only=request.get("reconcileOnly") is True,
            state=_sanitize_field(reply.get("state")),
            message_id=_sanitize_field(reply.get("messageId")),
        )
    if path == "/activity":
        return CallSummary(state=_get_last_reported_state(request))
    if path == "/events":
        return CallSummary(
            cursor=json_codec.convert_or_none(reply.get("last_seen_seq"), int),
            delivered=_parse_delivered_items(reply.get("events")),
        )
    if path == "/history":
        target = _sanitize_field(reply.get("target"))
        return CallSummary(delivered=_parse_delivered_items(reply.get("messages"), target))
    return CallSummary()


def _get_last_reported_state(request: Json) -> str:
    for event in reversed(json_codec.list_or_empty(request.get("events"))):
        if state := _sanitize_field(json_codec.dict_or_empty(event).get("status")):
            return state
    return ""


def _parse_delivered_items(raw_items: object, target: str = "") -> tuple[DeliveredItem, ...]:
    batch = (messages.parse_mail(raw_item, target) for raw_item in json_codec.list_or_empty(raw_items))
    return tuple(
        DeliveredItem(_sanitize_field(mail.id), mail.seq, _sanitize_field(mail.target)) for mail in batch
    )


def _sanitize_field(value: object) -> str:
    """Return `value` with secrets masked, truncated, and encodable as UTF-8. A non-string becomes ""."""
    if not isinstance(value, str):
        return ""
    return truncate_text(mask_secrets(value), _MAX_FIELD_LENGTH).encode(errors="backslashreplace").decode()
