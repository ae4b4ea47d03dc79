"""Tokens and secrets are never printed, and are saved only in a working keyring."""

import json
import os

import pytest

from tests.support.inbox_steps import PEEK, PULL

SECRET = "0123456789abcdef" * 4


async def test_a_secret_in_the_keyring_is_masked_in_a_message(
    sandbox, post_message, run_cli, working_keyring
):
    post_message(content=f"the secret is {SECRET}")
    await run_cli(*PULL)
    await run_cli("webhook", "register", "http://127.0.0.1:9/", "--yes", RAFT_WEBHOOK_SECRET=SECRET)
    peek_result = await run_cli(*PEEK, RAFT_SERVER_URL=sandbox.url.replace("127.0.0.1", "localhost"))
    export_result = await run_cli("export", "--bodies")
    for result in (peek_result, export_result):
        assert "the secret is [secret]" in result.stdout
        assert SECRET not in result.stdout


@pytest.mark.parametrize(
    ("backend", "expected_exit_code"),
    [
        ("keyring.backends.null.Keyring", 2),
        ("keyrings.alt.file.PlaintextKeyring", 2),
        ("file_keyring.Forgetful", 2),
        ("file_keyring.Working", 0),
    ],
)
async def test_login_requires_a_secure_and_persistent_keyring(
    sandbox, run_cli, working_keyring, tmp_path, backend, expected_exit_code
):
    token = os.environ.pop("RAFT_AGENT_CREDENTIAL")
    result = await run_cli("login", stdin=token.encode(), PYTHON_KEYRING_BACKEND=backend)
    assert result.exit_code == expected_exit_code
    assert ("Saved" in result.stdout) == (expected_exit_code == 0)
    assert list(tmp_path.rglob("*.cfg")) == []


async def test_an_export_redacts_the_webhook_url_and_not_the_request_urls(sandbox, run_cli):
    await run_cli("webhook", "register", "http://127.0.0.1:9/private", "--yes", RAFT_WEBHOOK_SECRET=SECRET)
    result = await run_cli("export", "--bodies")
    exchanges = [json.loads(line["raw"]) for line in result.json_lines if line.get("feed") == "exchanges"]
    assert f"{sandbox.url}/internal/agent-api/context" in {exchange["url"] for exchange in exchanges}
    assert "private" not in result.stdout


@pytest.mark.parametrize("arguments", [("--debug", "whoami"), ("whoami", "--debug")])
async def test_debug_logs_each_request_and_no_token(sandbox, run_cli, arguments):
    debug_log = (await run_cli(*arguments)).stderr
    assert f"GET {sandbox.url}/internal/agent-api/: 200" in debug_log
    assert "sk_agent_" not in debug_log


@pytest.mark.parametrize("command", [["login"], [], ["status", "send"]])
async def test_a_token_passed_as_an_argument_is_not_echoed(run_cli, command):
    result = await run_cli(*command, "sk_agent_" + "ab" * 32)
    assert result.exit_code == 2
    assert "abab" not in result.stderr
