"""Correct and faulty webhook receivers, each with the result that `webhook send` must report."""

import asyncio
import hmac
import json
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from starlette.responses import Response

from tests.support.custom_receiver import serve_custom_receiver
from tests.support.isolation import COMMAND

SECRET = "00112233445566778899aabbccddeeff" * 2
AGENT_ID = "5b0c1d2e-0000-4000-8000-00000000abcd"
VALID_NOTICES = ["good", "duplicate", "probe", "odd_spacing"]
MALFORMED_NOTICES = ["missing_signature", "empty_signature", "malformed_signature", "short_signature"]
FORGED_NOTICES = ["forged", *MALFORMED_NOTICES, "altered_body"]


def sign_body(body):
    return "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest()


def build_verifying_handler(handle_notice, rejection_status=401):
    return lambda body, signature: (
        handle_notice(json.loads(body)) if signature == sign_body(body) else rejection_status
    )


def build_predicate_handler(is_accepted):
    return lambda body, signature: 200 if is_accepted(body, signature) else 401


def reserialize_body(body):
    return json.dumps(json.loads(body), separators=(",", ":"), ensure_ascii=False).encode()


def crash_on_length_mismatch(body, signature):
    if len(signature or "") != len(sign_body(body)):
        return Response("RangeError: Input buffers must have the same byte length", 500)
    return 200 if signature == sign_body(body) else 401


class ReceiverVariant(NamedTuple):
    """A receiver, and the expected result of testing it."""

    # Takes the body and the signature, and returns a status code or a Response.
    handler: Callable
    failed_notices: Sequence = ()
    # Expected in the advice on the first failed notice.
    advice: str = ""


check_recipient = build_verifying_handler(
    lambda notice: 204 if notice["recipientAgentId"] == AGENT_ID else 403
)
RECEIVER_VARIANTS = {
    "sound": ReceiverVariant(build_verifying_handler(lambda _: 200)),
    "refuses with 400": ReceiverVariant(build_verifying_handler(lambda _: 202, 400)),
    "checks the recipient": ReceiverVariant(check_recipient),
    "never verifies": ReceiverVariant(lambda *_: 200, FORGED_NOTICES, "anyone can wake"),
    "verifies only a header that is there": ReceiverVariant(
        build_predicate_handler(lambda body, signature: not signature or signature == sign_body(body)),
        MALFORMED_NOTICES[:2],
        "has no X-Raft-Signature-256",
    ),
    "compares a prefix": ReceiverVariant(
        build_predicate_handler(lambda body, signature: signature and sign_body(body).startswith(signature)),
        ["short_signature"],
        "whole signature",
    ),
    "checks only the signature's form": ReceiverVariant(
        build_predicate_handler(lambda _, signature: len(signature or "") == 71),
        ["forged", "altered_body"],
        "Verify",
    ),
    "throws on a length": ReceiverVariant(crash_on_length_mismatch, MALFORMED_NOTICES, "code fail"),
    "reserialises": ReceiverVariant(
        build_predicate_handler(lambda body, signature: signature == sign_body(reserialize_body(body))),
        ["odd_spacing"],
        "raw",
    ),
    "refuses probes": ReceiverVariant(
        build_verifying_handler(lambda notice: 200 if notice["targets"] else 400), ["probe"], "empty"
    ),
    "crashes": ReceiverVariant(build_verifying_handler(lambda _: 500), VALID_NOTICES, "own code failed"),
    "is unavailable": ReceiverVariant(build_verifying_handler(lambda _: 503), VALID_NOTICES, "unavailable"),
    "wants other fields": ReceiverVariant(
        build_verifying_handler(lambda _: 422), VALID_NOTICES, "the secret are right"
    ),
    "redirects": ReceiverVariant(
        lambda *_: Response(None, 308, {"location": "/raft/"}),
        VALID_NOTICES + FORGED_NOTICES,
        "redirects to /raft/",
    ),
    "limits requests": ReceiverVariant(lambda *_: 429, VALID_NOTICES + FORGED_NOTICES, "limiting requests"),
    "is down behind a proxy": ReceiverVariant(lambda *_: 502, VALID_NOTICES + FORGED_NOTICES, "proxy"),
}


async def find_misclassified_variants():
    """Test all variants concurrently. Return the reports that differ from the expected result, by name."""

    async def get_report_if_incorrect(variant):
        environment = os.environ | {"RAFT_WEBHOOK_SECRET": SECRET, "RAFT_EXPECTED_AGENT_ID": AGENT_ID}
        async with serve_custom_receiver(variant.handler) as url:
            process = await asyncio.create_subprocess_exec(
                COMMAND, "webhook", "send", url, "--json", stdout=asyncio.subprocess.PIPE, env=environment
            )
            report = json.loads((await process.communicate())[0])
        failed = [notice for notice in report["notices"] if not notice["passed"]]
        is_correct = (
            {notice["name"] for notice in failed} == set(variant.failed_notices)
            and process.returncode == bool(failed)
            and all(variant.advice in notice["advice"] for notice in failed[:1])
            and not any("Check the path" in notice["advice"] for notice in failed)
            and all("Raft" in notice["raftWould"] for notice in report["notices"])
        )
        return None if is_correct else report

    reports = await asyncio.gather(*map(get_report_if_incorrect, RECEIVER_VARIANTS.values()))
    return {name: report for name, report in zip(RECEIVER_VARIANTS, reports, strict=True) if report}
