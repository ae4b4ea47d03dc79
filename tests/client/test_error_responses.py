"""How error responses, redirects and malformed bodies are reported."""

import os

import pytest

from raft_console import limits
from tests.support.stub_server import TOKEN, build_response, serve_stub


@pytest.mark.parametrize(
    ("response", "expected_exit_code", "expected_message"),
    [
        (build_response({"error": "Invalid agent credential"}, 401), 3, "Log in again"),
        (
            build_response({"error": "No.", "code": "auth_policy_unregistered_path"}, 401),
            1,
            "auth_policy_unregistered_path",
        ),
        (
            build_response(
                {"error": "No.", "code": "capability_not_authorized", "requiredCapability": "read"}, 403
            ),
            1,
            "read scope",
        ),
        (build_response({"error": "No.", "requiredScope": "message:read"}, 403), 1, "message:read grant"),
        (
            build_response({"error": "Slow.", "code": "RATE_LIMITED"}, 429, "retry-after: 23\r\n"),
            1,
            "Try again in 23s",
        ),
        (build_response({"error": "Boom"}, 500), 4, "try again shortly"),
        (build_response(b"<html>Bad gateway</html>", 502), 4, "proxy"),
        (build_response(b"<html>Busy</html>", 503, "retry-after: 23\r\n"), 4, "try again in 23s"),
        (build_response(b"<html>Sign in</html>", 401), 4, "sign-in page"),
        (build_response(b"<html>Welcome</html>"), 4, "not what Raft sends"),
        (build_response({"something": "else"}), 4, "not what Raft sends"),
        (b"", 4, "No answer"),
        (build_response({"error": f"Bad key {TOKEN} \x1b[2J"}, 401), 3, "Bad key [secret] ␛[2J"),
    ],
)
async def test_each_error_response_has_an_exit_code_and_advice(
    stub, run_cli, response, expected_exit_code, expected_message
):
    stub.routes["/"] = [response]
    result = await run_cli("whoami", "--json")
    assert result.exit_code == expected_exit_code
    assert result.stdout == ""
    assert expected_message in result.stderr


async def test_redirect_is_not_followed(stub, run_cli):
    async with serve_stub() as other_server:
        stub.routes["/"] = [build_response(b"", 307, f"location: {other_server.url}/internal/agent-api/\r\n")]
        result = await run_cli("whoami")
    assert result.exit_code == 4
    assert other_server.requests == []


async def test_loopback_is_never_proxied(stub, run_cli):
    async with serve_stub() as proxy:
        result = await run_cli("whoami", HTTP_PROXY=proxy.url, ALL_PROXY=proxy.url)
    assert result.exit_code == 0
    assert proxy.requests == []


async def test_another_server_is_reached_through_the_proxy(stub, run_cli):
    """The stub server acts as the proxy, and opens no tunnel."""
    await run_cli("whoami", RAFT_SERVER_URL="https://raft.invalid", HTTPS_PROXY=os.environ["RAFT_SERVER_URL"])
    assert stub.requests[0].startswith("CONNECT raft.invalid:443")
    assert TOKEN not in stub.requests[0]


async def test_response_over_the_size_limit_is_refused(stub, run_cli):
    stub.routes["/"] = [build_response(b" " * (limits.MAX_REPLY_BYTES + 1))]
    assert "over the limit of 32 MiB" in (await run_cli("whoami")).stderr


async def test_malformed_row_does_not_hide_valid_rows(stub, run_cli):
    body = b'{"items":[{"target":"#a\\ud800","unread":1,"new":1},{"target":7},{"target":"#c","unread":2}]}'
    stub.routes["/inbox/conversations"] = [build_response(body)]
    stdout = (await run_cli("inbox", "list")).stdout
    assert all(part in stdout for part in ("#a\\ud800", "#c", 'Cannot be parsed: {"target":7}'))
