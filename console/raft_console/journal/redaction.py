"""Removes message bodies and webhook URL paths from the `raw` JSON of the rows of an export."""

import copy
import re

from raft_console.journal.feed import FeedEntry
from raft_console.protocol import json_codec
from raft_console.protocol.exchanges import Exchange
from raft_console.protocol.json_codec import Json
from raft_console.state.snapshots import (
    CLEARED_KIND,
    MESSAGE_KIND,
    UNREAD_DELTA_KIND,
    PendingBatch,
    UnreadSnapshot,
    WebhookSnapshot,
)

_PLACEHOLDER = "(left out of the export)"
# The fields that a redacted message retains. This is an allow-list, so a field that Raft adds cannot leak.
_ENVELOPE_FIELDS = (
    "message_id",
    "seq",
    "timestamp",
    "mentioned",
    "sender_name",
    "sender_type",
    "channel_name",
    "channel_type",
    "parent_channel_name",
    "parent_channel_type",
    "task_conversation_number",
    "task_number",
    "task_status",
)
# Group 1 ends after the URL's host.
_URL_FIELD_PATTERN = re.compile(r'("url": ?"https?://[^/"]+/)[^"]+')


def redact_webhook_path(feed_name: str, entry: FeedEntry, raw: str) -> str:
    """Return `raw` without the path and query of the webhook's URL, which often act as its password."""
    if feed_name == "moments" and entry.kind == WebhookSnapshot.KIND:
        return _redact_url_paths(raw)
    is_registration = feed_name == "exchanges" and "/push-webhook" in entry.target
    exchange = json_codec.parse_or_none(raw, Exchange) if is_registration else None
    if exchange is None:
        return raw
    request = _redact_url_paths(exchange.request)
    reply = _redact_url_paths(exchange.reply)
    return json_codec.dumps(copy.replace(exchange, request=request, reply=reply))


def _redact_url_paths(json_text: str) -> str:
    return _URL_FIELD_PATTERN.sub(r"\1…", json_text)


def redact_bodies(feed_name: str, entry: FeedEntry) -> str:
    """Return `entry.raw` with a placeholder for each field that can contain the text of a message."""
    is_unparsed_mail = entry.kind == CLEARED_KIND and not entry.raw.startswith("{")
    if entry.kind == "malformed" or is_unparsed_mail:
        return _PLACEHOLDER
    if feed_name == "hints":
        return entry.raw
    value = json_codec.parse_or_none(entry.raw, dict)
    if value is None:
        return entry.raw
    if feed_name == "exchanges":
        value |= {key: _PLACEHOLDER for key in ("request", "reply") if value.get(key)}
    elif feed_name == "deliveries":
        value |= {"body": _PLACEHOLDER, "isWhole": False}
    elif entry.kind == MESSAGE_KIND:
        _redact_chat_message(value)
    elif entry.kind == CLEARED_KIND:
        value = _extract_envelope(value)
    elif entry.kind == PendingBatch.KIND:
        _redact_batch(value)
    elif entry.kind in (UnreadSnapshot.KIND, UNREAD_DELTA_KIND):
        # A delta has its snapshot under "listed".
        _redact_unread_snapshot(value.get("listed", value))
    return json_codec.dumps(value)


def _redact_chat_message(message: Json) -> None:
    message |= {"text": _PLACEHOLDER, "wording": "", "files": []}
    if "root_text" in message:
        message["root_text"] = _PLACEHOLDER


def _redact_batch(batch: Json) -> None:
    reply = batch["reply"]
    batch["reply"] = {
        "last_seen_seq": reply.get("last_seen_seq"),
        "has_more": reply.get("has_more"),
        "events": [
            _extract_envelope(event) if isinstance(event, dict) else _PLACEHOLDER for event in reply["events"]
        ],
    }
    batch["payloads"] = {}


def _redact_unread_snapshot(snapshot: Json) -> None:
    snapshot["apps"] = [app | {"preview": None} for app in snapshot["apps"]]
    snapshot["unparsed"] = [_PLACEHOLDER for _ in snapshot["unparsed"]]


def _extract_envelope(event: Json) -> Json:
    envelope = {key: event[key] for key in _ENVELOPE_FIELDS if isinstance(event.get(key), str | int)}
    envelope["content"] = _PLACEHOLDER
    if "third_party_event" in event:
        envelope["third_party_event"] = {}
    return envelope
