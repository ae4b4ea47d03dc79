"""The receiver accepts every secret that Raft may be signing with."""

import hmac
import json
import os

import httpx
import pytest

from tests.support import stub_server
from tests.support.piped_command import start_command
from tests.support.polling import wait_until

OLD_SECRET = "0123456789abcdef" * 4
NEW_SECRET = "fedcba9876543210" * 4
THIRD_SECRET = "02468ace13579bdf" * 4
WEBHOOK_URL = "https://hooks.invalid/in"
REGISTERED_RESPONSE = stub_server.build_response({"registered": True, "url": WEBHOOK_URL, "enabled": True})
REJECTED_RESPONSE = stub_server.build_response({"code": "INVALID_URL", "error": "no"}, 400)
NOTICE = json.dumps(
    {
        "schema": "raft-agent-inbox-notice.v1",
        "noticeId": "n",
        "recipientAgentId": "a1",
        "occurredAt": "t",
        "targets": [],
    }
).encode()


@pytest.fixture
def register_webhook(stub, run_cli, working_keyring):
    """Runs `webhook register`, answers its PUT requests with `responses`, and returns its exit code."""

    async def register_webhook(secret, *responses):
        stub.routes["/push-webhook"] = [REGISTERED_RESPONSE, *responses]
        result = await run_cli("webhook", "register", WEBHOOK_URL, "--yes", RAFT_WEBHOOK_SECRET=secret)
        return result.exit_code

    return register_webhook


async def kill_during_registration(stub, secret):
    stub.routes["/push-webhook"] = [REGISTERED_RESPONSE, [stub_server.HANG]]
    stub.requests.clear()
    os.environ["RAFT_WEBHOOK_SECRET"] = secret
    with start_command("webhook", "register", WEBHOOK_URL, "--yes"):
        await wait_until(lambda: any(request.startswith("PUT") for request in stub.requests))
    del os.environ["RAFT_WEBHOOK_SECRET"]


def sign_notice(secret):
    return "sha256=" + hmac.new(secret.encode(), NOTICE, "sha256").hexdigest()


async def get_accepted_secrets(url):
    accepted_secrets = set()
    async with httpx.AsyncClient() as http:
        for secret in (NEW_SECRET, OLD_SECRET, THIRD_SECRET):
            response = await http.post(
                url, content=NOTICE, headers={"x-raft-signature-256": sign_notice(secret)}
            )
            assert response.status_code in (200, 401)
            if response.status_code == 200:
                accepted_secrets.add(secret)
    return accepted_secrets


async def test_both_secrets_are_accepted_until_a_registration_is_confirmed(stub, register_webhook, run_cli):
    assert await register_webhook(OLD_SECRET, REGISTERED_RESPONSE) == 0
    await kill_during_registration(stub, NEW_SECRET)

    verification = await run_cli("webhook", "verify", "--signature", sign_notice(NEW_SECRET), stdin=NOTICE)
    assert verification.exit_code == 0
    with start_command("webhook", "listen", "--json") as listener:
        ready = await listener.read_ready_line()
        assert await get_accepted_secrets(ready["url"]) == {OLD_SECRET, NEW_SECRET}
        assert "has not confirmed" in listener.stderr.read_lines()[0]

        assert await register_webhook(NEW_SECRET, REGISTERED_RESPONSE) == 0
        assert await get_accepted_secrets(ready["url"]) == {NEW_SECRET}


async def test_a_running_receiver_follows_each_outcome_of_a_registration(stub, register_webhook):
    assert await register_webhook(OLD_SECRET, REGISTERED_RESPONSE) == 0
    with start_command("webhook", "listen", "--json") as listener:
        ready = await listener.read_ready_line()

        await kill_during_registration(stub, NEW_SECRET)
        assert await register_webhook(THIRD_SECRET, REJECTED_RESPONSE) == 1
        assert await get_accepted_secrets(ready["url"]) == {OLD_SECRET, NEW_SECRET}

        # The first PUT loses its reply, so Raft may have applied it even though it rejects the retry.
        assert await register_webhook(THIRD_SECRET, b"", REJECTED_RESPONSE) == 1
        assert await get_accepted_secrets(ready["url"]) == {OLD_SECRET, NEW_SECRET, THIRD_SECRET}
