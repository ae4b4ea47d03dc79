"""Testing a user's receiver: sending it the sample notices, and evaluating its responses."""

import json
from collections.abc import Mapping

from msgspec import Struct

from raft_console.diagnosis import push as push_diagnosis
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.secret import Secret
from raft_console.webhooks import response_advice
from raft_console.webhooks.notice_sender import DeliveryResult, NoticeSender
from raft_console.webhooks.sample_notices import SampleNotice, build_sample_notices, sign_notice

_PLACEHOLDER_AGENT_ID = "00000000-0000-4000-8000-000000000000"
_RESERIALIZATION_ADVICE = (
    "The path and the secret are right, but it rewrites the JSON before verifying. Use the raw bytes."
)


class ReceiverTestResult(Struct, rename="camel"):
    """How the receiver handled one sample notice."""

    name: str
    passed: bool
    status: int | None
    error: str | None
    # A description of what Raft would do after this response.
    raft_would: str
    advice: str = ""
    # The start of the response body.
    body: str = ""


async def run_receiver_tests(
    sender: NoticeSender, secret: Secret, agent_id: str | None, now: float
) -> list[ReceiverTestResult]:
    """Post each sample notice and evaluate its response. With no `agent_id`, a placeholder is used."""
    samples = build_sample_notices(secret, agent_id or _PLACEHOLDER_AGENT_ID, now)
    responses: dict[str, DeliveryResult] = {}
    for sample in samples:
        responses[sample.name] = await sender.post_notice(sample.body, sample.headers, read_body=True)
    # The response to the plain valid notice, against which the others are compared.
    baseline = responses["good"]
    baseline_advice = await _diagnose_rejection(sender, samples[0], secret, responses)
    if not baseline_advice and baseline.error:
        baseline_advice = response_advice.get_valid_notice_advice(
            baseline, responses["forged"], has_placeholder_id=agent_id is None
        )
    return [
        _evaluate_response(sample, responses[sample.name], baseline, baseline_advice, now)
        for sample in samples
    ]


def format_response_lines(result: ReceiverTestResult, all_results: list[ReceiverTestResult]) -> list[str]:
    """Return the lines of a failed test's response body, or none if an earlier failure had the same body."""
    same_failures = (other for other in all_results if not other.passed and other.body == result.body)
    if next(same_failures, None) is not result:
        return []
    return result.body.expandtabs(4).splitlines()


def _evaluate_response(
    sample: SampleNotice, response: DeliveryResult, baseline: DeliveryResult, baseline_advice: str, now: float
) -> ReceiverTestResult:
    passed = response_advice.is_rejection(response) if sample.is_forged else response.error is None
    reaction = push_diagnosis.describe_retry_behavior(response.error, response.retry_after, now)
    if sample.is_forged and passed and baseline.error and response.status == baseline.status:
        reaction = "Refused, but so was the good notice, so this proves nothing yet."
    elif sample.name == "forged":
        reaction = f"Only a forger sends this. If your secret were out of date, {reaction}"
    elif sample.is_forged:
        reaction = "Raft never sends this."
    if passed:
        advice = ""
    elif sample.name == "good":
        advice = baseline_advice
    else:
        advice = _get_sample_advice(sample, response, baseline)
    return ReceiverTestResult(
        sample.name, passed, response.status, response.error, reaction, advice, response.body
    )


def _get_sample_advice(sample: SampleNotice, response: DeliveryResult, baseline: DeliveryResult) -> str:
    if response.error is None:
        return f"It was accepted, so anyone can wake your agent. {sample.advice} Answer 401."
    if response.error == baseline.error:
        return "The good notice fails the same way. Fix that first."
    if response.status is None:
        return f"The receiver gave no answer to this one, so it may have crashed. {sample.advice}"
    if response.status == 500:
        return f"This one made the receiver's code fail. {sample.advice}"
    if response_advice.is_rejection(response):
        return sample.advice
    return response_advice.get_failure_advice(response)


async def _diagnose_rejection(
    sender: NoticeSender, valid_sample: SampleNotice, secret: Secret, responses: Mapping[str, DeliveryResult]
) -> str:
    """Return the cause of the valid notice's rejection, if `responses` or further requests prove one."""
    baseline = responses["good"]
    if not response_advice.is_rejection(baseline) or responses["duplicate"].status != baseline.status:
        return ""
    # A receiver that verifies re-serialized JSON accepts only the output of its own serializer.
    notice = json_codec.loads(valid_sample.body)
    for text in _list_common_serializations(notice):
        variant = sign_notice(valid_sample.name, notice, secret, text=text)
        response = await sender.post_notice(variant.body, variant.headers)
        if response.error is None:
            return _RESERIALIZATION_ADVICE
    if responses["probe"].error is None:
        return "The probe passed, so the path is right. Check the secret, and how it reads targets."
    return ""


def _list_common_serializations(notice: Json) -> list[str]:
    """Serialize `notice` as Python does by default, as Python does compactly, and as Go does."""
    return [
        json.dumps(notice),
        json.dumps(notice, separators=(",", ":")),
        json.dumps(notice, separators=(",", ":"), ensure_ascii=False, sort_keys=True),
    ]
