"""`webhook send`: the advice that it gives for each kind of faulty receiver."""

import json
import os
import re

import pytest
from starlette.responses import Response

from tests.support import receivers
from tests.support.custom_receiver import serve_custom_receiver
from tests.support.receivers import SECRET, sign_body


@pytest.fixture(autouse=True)
def webhook_secret(isolated_environment):
    os.environ["RAFT_WEBHOOK_SECRET"] = SECRET


async def test_each_receiver_variant_is_classified_correctly():
    assert await receivers.find_misclassified_variants() == {}


async def test_the_start_of_a_response_body_is_printed_once_and_sanitized(run_cli):
    traceback_text = f"Traceback:\n  KeyError: {SECRET} \x1b[2J\n" + "frame\n" * 100_000
    handler = receivers.build_verifying_handler(lambda _: Response(traceback_text, 500))
    async with serve_custom_receiver(handler) as url:
        result = await run_cli("webhook", "send", url)
    assert result.stdout.count("|   KeyError: [secret] ␛[2J\n") == 1
    assert len(result.stdout) < 10_000
    assert "Raft retries in 5s" in result.stdout


async def test_a_truncated_response_is_evaluated_by_its_status(run_cli):
    truncated_response = Response(f"the key is {SECRET[:40]}", 500, {"content-length": "999"})
    async with serve_custom_receiver(lambda *_: truncated_response) as url:
        result = await run_cli("webhook", "send", url, "--json")
    first_notice = result.json["notices"][0]
    assert first_notice["status"] == 500
    assert first_notice["body"] == "the key is …"


async def test_the_agent_id_is_fetched_once_and_a_placeholder_id_is_reported(sandbox, run_cli, monkeypatch):
    monkeypatch.setattr(receivers, "AGENT_ID", sandbox.agent.id)
    async with serve_custom_receiver(receivers.check_recipient) as url:
        assert (await run_cli("webhook", "send", url)).exit_code == 0
        request_count = len(sandbox.api.log)
        assert (await run_cli("webhook", "send", url)).exit_code == 0
        assert len(sandbox.api.log) == request_count
        result = await run_cli("webhook", "send", url, "--json", RAFT_AGENT_CREDENTIAL="sk_agent_" + "0" * 32)
    assert result.exit_code == 1
    assert "likely cause: set RAFT_EXPECTED_AGENT_ID" in result.json["notices"][0]["advice"]


@pytest.mark.parametrize(
    ("get_signed_bytes", "expected_advice"),
    [
        (lambda body: json.dumps(json.loads(body)).encode(), "The path and the secret are right, but"),
        (lambda body: json.dumps(json.loads(body), separators=(",", ":")).encode(), "rewrites the JSON"),
        (lambda body: b"" if json.loads(body)["targets"] else body, "so the path is right. Check the secret"),
        (lambda body: b"as with a wrong secret", "Check the path and the secret"),
    ],
)
async def test_a_rewritten_body_is_distinguished_from_a_wrong_secret(
    run_cli, get_signed_bytes, expected_advice
):
    def verify_signature(body, signature):
        return 200 if signature == sign_body(get_signed_bytes(body)) else 401

    async with serve_custom_receiver(verify_signature) as url:
        result = await run_cli("webhook", "send", url, "--json")
    notices = result.json["notices"]
    assert [notice["name"] for notice in notices[:5]] == [
        "good",
        "forged",
        "duplicate",
        "probe",
        "odd_spacing",
    ]
    assert expected_advice in notices[0]["advice"]


async def test_a_rejection_that_does_not_repeat_gets_only_general_advice(run_cli):
    statuses = iter([400])
    async with serve_custom_receiver(lambda *_: next(statuses, 200)) as url:
        result = await run_cli("webhook", "send", url, "--json")
    assert result.json["notices"][0]["advice"].startswith("Check the path and the secret")


async def test_a_404_is_attributed_to_the_path(run_cli):
    async with serve_custom_receiver(lambda *_: 404) as url:
        result = await run_cli("webhook", "send", url)
    assert re.match("FAILED  good +404  Nothing takes a POST at that path.", result.stdout)
