"""Building, signing and verifying push notices."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol import json_codec, notices, timestamps
from raft_console.protocol.notices import PendingTarget, VerificationResult
from raft_console.secret import Secret
from tests.protocol.strategies import corrupted_objects, quick_settings

SECRET = Secret("0a61ce8753e7af7b6c63ab54e40595910df41b9920442968447ea71fe05a0b37")
BODY = (
    '{"schema":"raft-agent-inbox-notice.v1","noticeId":"ntc_7d1c2b9e-4f30-4a6b-9c55-0e8f3a21d6b4",'
    '"recipientAgentId":"5b0e6a52-91c7-4d08-b3f1-2a7c9e4d1f60","occurredAt":"2027-01-05T10:00:00.000Z",'
    '"text":"Inbox update: 1 changed target\\n#ops  pending: 2 messages · first msg=a41f09c2 · '
    'latest sender @mira · latest msg=c7730be5 · you were mentioned","targets":[{"target":"#ops",'
    '"channelId":"e2d94c17-6b3a-4f85-a0d2-71c8b5f3e9a4","channelType":"channel","pendingCount":2,'
    '"firstPendingMsgId":"a41f09c2-3d5e-4b17-8f60-9e2c4d7a1b38",'
    '"latestMsgId":"c7730be5-82a9-4c04-b6d1-5f0e3a9c7d42","latestSenderName":"mira",'
    '"latestSenderType":"human","flags":["mention"],"latestSeq":"5120"}]}'
).encode()
SIGNATURE = "sha256=ebb4d1bdea65ec6044f8edb40d1029e3f1a7ae3f84b1fba8055555ba98587a67"
FIELDS = json.loads(BODY)


def sign_and_verify(body):
    return notices.verify_notice(body, notices.compute_signature(body, SECRET), SECRET)


def test_the_signature_matches_the_reference_value():
    assert (len(BODY), notices.compute_signature(BODY, SECRET)) == (674, SIGNATURE)


def test_building_the_reference_notice_gives_the_same_bytes():
    pending = [json_codec.convert_or_none(target, PendingTarget) for target in FIELDS["targets"]]
    notice = notices.build_notice(
        FIELDS["recipientAgentId"], pending, timestamps.parse_timestamp(FIELDS["occurredAt"])
    )
    assert json_codec.dumps(notice | {"noticeId": FIELDS["noticeId"]}).encode() == BODY


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (f" {SIGNATURE.upper()} ", VerificationResult.VERIFIED),
        (None, VerificationResult.MISSING),
        (" ", VerificationResult.MISSING),
        (SIGNATURE.removeprefix("sha256="), VerificationResult.MALFORMED),
        (SIGNATURE[:-1] + "é", VerificationResult.MALFORMED),
        (SIGNATURE[:-1] + "0", VerificationResult.MISMATCHED),
    ],
)
def test_missing_malformed_and_mismatched_signatures_are_distinguished(header, expected):
    result, _ = notices.verify_notice(BODY, header, SECRET)
    assert result is expected


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"targets": []}, VerificationResult.VERIFIED),
        ({"targets": [{"target": "#ops", "flags": ["new"], "latestSeq": 7}]}, VerificationResult.VERIFIED),
        ({"schema": "v2", "noticeId": 7}, VerificationResult.UNSUPPORTED_SCHEMA),
        ({"noticeId": 7}, VerificationResult.INVALID_BODY),
        ({"targets": [{}]}, VerificationResult.INVALID_BODY),
    ],
)
def test_a_signed_body_needs_only_the_fields_that_the_sdk_requires(overrides, expected):
    result, _ = sign_and_verify(json.dumps(FIELDS | overrides).encode())
    assert result is expected


@pytest.mark.parametrize(
    ("saved_body", "cause"),
    [
        (BODY + b"\r\n", "line end"),
        (BODY.decode().encode("utf-16"), "another encoding"),
        (json.dumps(FIELDS, indent=2).encode(), "written again"),
        (BODY.replace(b"mira", b"mara"), "another secret"),
    ],
    ids=["line end", "utf-16", "indented", "edited"],
)
def test_a_capture_that_was_changed_in_saving_fails_with_the_cause(saved_body, cause):
    result, explanation = notices.verify_capture(saved_body, f"X-Raft-Signature-256: {SIGNATURE}", SECRET)
    assert result is VerificationResult.MISMATCHED
    assert cause in explanation


@quick_settings
@given(st.integers(0, len(BODY) - 1), st.integers(1, 255))
def test_no_changed_byte_verifies(index, xor_mask):
    corrupted_body = BODY[:index] + bytes([BODY[index] ^ xor_mask]) + BODY[index + 1 :]
    assert notices.verify_notice(corrupted_body, SIGNATURE, SECRET) == (VerificationResult.MISMATCHED, None)
    capture_result, _ = notices.verify_capture(corrupted_body, SIGNATURE, SECRET)
    assert capture_result is VerificationResult.MISMATCHED


@quick_settings
@given(st.binary(max_size=20) | corrupted_objects(FIELDS).map(lambda fields: json.dumps(fields).encode()))
def test_a_signed_body_gives_a_notice_exactly_when_it_verifies(body):
    result, notice = sign_and_verify(body)
    assert result in (
        VerificationResult.VERIFIED,
        VerificationResult.INVALID_BODY,
        VerificationResult.UNSUPPORTED_SCHEMA,
    )
    assert (notice is not None) == (result is VerificationResult.VERIFIED)
