"""Push notices: how Raft builds and signs one, and how a receiver verifies it."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from enum import StrEnum
lazy import hmac
lazy import secrets

from msgspec import Struct
from msgspec.structs import replace

from raft_console.protocol import json_codec, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.secret import Secret

SCHEMA = "raft-agent-inbox-notice.v1"
SIGNATURE_HEADER = "x-raft-signature-256"
DELIVERY_HEADER = "x-raft-delivery-id"
TRACE_HEADER = "x-raft-trace-id"


class PendingTarget(Struct, frozen=True, rename="camel", omit_defaults=True, kw_only=True):
    """One conversation in a notice, with its keys in wire order."""

    target: str
    channel_id: str | None = None
    channel_type: str | None = None
    pending_count: int
    first_pending_msg_id: str
    latest_msg_id: str
    latest_sender_name: str
    latest_sender_type: str
    flags: list[str]
    latest_seq: str | None = None


def merge_pending_targets(items: Iterable[PendingTarget]) -> list[PendingTarget]:
    """Merge `items`, which are oldest first, into one entry for each target."""
    by_target: dict[str, PendingTarget] = {}
    for item in items:
        earlier = by_target.get(item.target)
        by_target[item.target] = item if earlier is None else _merge_pair(earlier, item)
    return list(by_target.values())


def _merge_pair(earlier: PendingTarget, later: PendingTarget) -> PendingTarget:
    return replace(
        later,
        pending_count=earlier.pending_count + later.pending_count,
        first_pending_msg_id=earlier.first_pending_msg_id,
        flags=sorted({*earlier.flags, *later.flags}),
    )


def build_notice(agent_id: str, pending: list[PendingTarget], now: float) -> Json:
    """Build the notice for one delivery attempt. With an empty `pending` it is a recovery probe."""
    pending = sorted(pending, key=lambda item: (-int(item.latest_seq or 0), item.target))
    heading = _format_plain_count(len(pending), "changed target") if pending else "no pending targets"
    return {
        "schema": SCHEMA,
        "noticeId": f"ntc_{uuid.uuid4()}",
        "recipientAgentId": agent_id,
        "occurredAt": timestamps.format_timestamp(now),
        "text": "\n".join([f"Inbox update: {heading}", *map(_format_target_line, pending)]),
        "targets": pending,
    }


def _format_plain_count(count: int, noun: str) -> str:
    """Like `text.format_count`, but without a thousands separator, as Raft writes it."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _format_target_line(item: PendingTarget) -> str:
    parts = [
        f"pending: {_format_plain_count(item.pending_count, 'message')}",
        f"first msg={item.first_pending_msg_id[:8]}",
        f"latest sender @{item.latest_sender_name}",
        f"latest msg={item.latest_msg_id[:8]}",
        *("you were mentioned" if flag == "mention" else flag for flag in item.flags),
    ]
    return f"{item.target}  {' · '.join(parts)}"


def compute_signature(body: bytes, secret: Secret) -> str:
    """Return the header value. The key is the secret's text, never its decoded hex or base64."""
    return "sha256=" + hmac.new(secret.reveal().encode(errors="replace"), body, "sha256").hexdigest()


def build_headers(notice_id: str, body: bytes, secret: Secret) -> dict[str, str]:
    return {
        "content-type": "application/json",
        "user-agent": "Raft-Agent-Inbox/2.0",
        DELIVERY_HEADER: notice_id,
        SIGNATURE_HEADER: compute_signature(body, secret),
        TRACE_HEADER: secrets.token_hex(16),
    }


class VerificationResult(StrEnum):
    """The outcome of verifying a notice's signature and body."""

    VERIFIED = "verified"
    MISSING = "missing_signature"
    MALFORMED = "malformed_signature"
    MISMATCHED = "mismatched_signature"
    INVALID_BODY = "invalid_body"
    UNSUPPORTED_SCHEMA = "unsupported_schema"


EXPLANATIONS: Mapping[str, str] = frozendict(
    {
        VerificationResult.VERIFIED: "The signature matches the raw bytes.",
        VerificationResult.MISSING: "There is no X-Raft-Signature-256 header. A proxy may have dropped it.",
        VerificationResult.MALFORMED: "The signature is not sha256= followed by 64 hex digits.",
        VerificationResult.MISMATCHED: (
            "The body was changed after signing, or was signed with another secret."
        ),
        VerificationResult.INVALID_BODY: "The signature matches, but the body is not a notice.",
        VerificationResult.UNSUPPORTED_SCHEMA: f"The signature matches, but the schema is not {SCHEMA}.",
    }
)


class NoticeTarget(Struct, rename="camel"):
    """One conversation in a received notice. A receiver may require only `target`."""

    target: str
    first_pending_msg_id: object = None
    latest_msg_id: object = None
    channel_id: object = None
    latest_seq: object = None

    @property
    def seq(self) -> int:
        """`latest_seq` as a number, or 0 if there is none, as for an app event."""
        seq_text = str(self.latest_seq)
        return int(seq_text) if re.fullmatch("[0-9]{1,15}", seq_text) else 0


class Notice(Struct, rename="camel"):
    """The body of a received notice."""

    notice_id: str
    recipient_agent_id: str
    occurred_at: str
    targets: list[NoticeTarget]


def verify_notice(
    body: bytes, signature: str | None, secret: Secret
) -> tuple[VerificationResult, Notice | None]:
    """Return the result, and the notice if it is VERIFIED. `body` is parsed only if `signature` matches."""
    signature = (signature or "").strip().lower()
    if not signature:
        return VerificationResult.MISSING, None
    if not re.fullmatch("sha256=[0-9a-f]{64}", signature):
        return VerificationResult.MALFORMED, None
    if not hmac.compare_digest(signature, compute_signature(body, secret)):
        return VerificationResult.MISMATCHED, None
    fields = json_codec.parse_or_none(body, dict)
    if fields is not None and fields.get("schema") != SCHEMA:
        return VerificationResult.UNSUPPORTED_SCHEMA, None
    notice = json_codec.convert_or_none(fields, Notice)
    if notice is None:
        return VerificationResult.INVALID_BODY, None
    return VerificationResult.VERIFIED, notice


def verify_capture(body: bytes, signature: str, secret: Secret) -> tuple[VerificationResult, str]:
    """Verify a `body` that a user saved to a file, and return the result with an explanation.

    `signature` may include the header's name. If saving changed the bytes, the explanation says how.
    """
    signature = signature.lower().removeprefix(f"{SIGNATURE_HEADER}:")
    result, _ = verify_notice(body, signature, secret)
    if result is VerificationResult.MISMATCHED:
        for original, cause in _guess_original_bodies(body).items():
            original_result, _ = verify_notice(original.encode(errors="replace"), signature, secret)
            if original_result is not VerificationResult.MISMATCHED:
                return result, f"The secret is right, but these are not the signed bytes: {cause}."
    return result, EXPLANATIONS[result]


def _guess_original_bodies(saved_body: bytes) -> dict[str, str]:
    """Map each text that `saved_body` may have been before saving to the change that saving made."""
    text = saved_body.decode(json.detect_encoding(saved_body), errors="replace")
    causes = {text.strip(): "saving added a line end, a BOM or another encoding"}
    fields = json_codec.parse_or_none(text, dict)
    if fields is not None:
        causes.setdefault(json_codec.dumps(fields), "the JSON was parsed and written again")
    return causes
