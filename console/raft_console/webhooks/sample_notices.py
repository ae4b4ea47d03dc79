"""The valid and forged notices with which a user's receiver is tested."""

import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

from raft_console.protocol import json_codec, notices
from raft_console.protocol.json_codec import Json
from raft_console.protocol.notices import PendingTarget
from raft_console.secret import Secret

_TEST_CHANNEL = "#raft-console-test"
_SHORT_SIGNATURE_LENGTH = 15


@dataclass(frozen=True)
class SampleNotice:
    """The request of one test case. A receiver must reject it if `is_forged`, and otherwise accept it."""

    name: str
    body: bytes
    headers: dict[str, str]
    # Shown if the receiver handles the valid notice correctly, but not this one.
    advice: str
    is_forged: bool = False


def sign_notice(name: str, notice: Json, secret: Secret, advice: str = "", *, text: str = "") -> SampleNotice:
    """Return a correctly signed request. `text` replaces the default serialization of `notice`."""
    body = (text or json_codec.dumps(notice)).encode()
    return SampleNotice(name, body, notices.build_headers(notice["noticeId"], body, secret), advice)


def build_sample_notices(secret: Secret, agent_id: str, now: float) -> list[SampleNotice]:
    """Return the test cases in the order in which to send them. The first is the plain valid notice."""

    def build_notice(target: str, sender: str) -> Json:
        return notices.build_notice(agent_id, [_build_pending_target(target, sender)], now)

    def build_forgery(name: str, advice: str) -> SampleNotice:
        # Each has its own notice id, so that a receiver cannot reject it as a duplicate.
        signed_notice = sign_notice(name, build_notice(_TEST_CHANNEL, "forger"), secret, advice)
        return replace(signed_notice, is_forged=True)

    def forge_signature(name: str, alter_signature: Callable[[str], str | None], advice: str) -> SampleNotice:
        """`alter_signature` maps the correct signature to the one to send, or to None for no header."""
        forgery = build_forgery(name, advice)
        signature = alter_signature(forgery.headers.pop(notices.SIGNATURE_HEADER))
        if signature is not None:
            forgery.headers[notices.SIGNATURE_HEADER] = signature
        return forgery

    valid_notice = sign_notice("good", build_notice(_TEST_CHANNEL, "tester"), secret)
    non_ascii_notice = build_notice("#研发", "小梅")
    altered_notice = build_forgery("altered_body", "Compute the HMAC over the whole body of each request.")
    return [
        valid_notice,
        forge_signature(
            "forged", lambda _: f"sha256={secrets.token_hex(32)}", "Verify X-Raft-Signature-256 first."
        ),
        replace(
            valid_notice, name="duplicate", advice="Notices repeat. Answer 2xx, and read the inbox again."
        ),
        sign_notice(
            "probe",
            notices.build_notice(agent_id, [], now),
            secret,
            "Accept empty targets. Raft sends that to test a disabled webhook.",
        ),
        sign_notice(
            "odd_spacing",
            non_ascii_notice,
            secret,
            "Compute the HMAC over the raw bytes, before any JSON parsing.",
            text=_serialize_noncanonically(non_ascii_notice),
        ),
        forge_signature(
            "missing_signature", lambda _: None, "Refuse a request that has no X-Raft-Signature-256."
        ),
        forge_signature(
            "empty_signature", lambda _: "", "Refuse a request whose X-Raft-Signature-256 is empty."
        ),
        forge_signature(
            "malformed_signature",
            lambda _: "not-a-signature",
            "Refuse what is not sha256= and 64 hex digits.",
        ),
        forge_signature(
            "short_signature",
            lambda signature: signature[:_SHORT_SIGNATURE_LENGTH],
            "Compare the whole signature, and check its length first.",
        ),
        replace(altered_notice, body=altered_notice.body.replace(b"forger", b"former")),
    ]


def _serialize_noncanonically(notice: Json) -> str:
    """Return JSON with whitespace and escapes that no serializer would reproduce after parsing it."""
    text = json_codec.dumps(notice, indent=3)
    return text.replace('": ', '"  :  ').replace("·", f"\\u{ord('·'):04x}") + "\r\n"


def _build_pending_target(target: str, sender: str) -> PendingTarget:
    message_id = str(uuid.uuid4())
    return PendingTarget(
        target=target,
        channel_id=str(uuid.uuid4()),
        channel_type="channel",
        pending_count=1,
        first_pending_msg_id=message_id,
        latest_msg_id=message_id,
        latest_sender_name=sender,
        latest_sender_type="human",
        flags=["mention"],
        latest_seq="1",
    )
