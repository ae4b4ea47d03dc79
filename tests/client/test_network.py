"""Proxy and certificate settings. Every proxy and server here is started by the test, on loopback."""

import asyncio

import pytest

from tests.support.network import accept_http_connect, accept_socks_handshake, serve_tls

COMMANDS = [("whoami",), ("webhook", "send", "https://raft.invalid/")]
REMOTE_ENVIRONMENT = {
    "RAFT_SERVER_URL": "https://raft.invalid",
    "RAFT_WEBHOOK_SECRET": "0123456789abcdef" * 4,
}


@pytest.mark.parametrize(
    ("proxy_handshake", "variables"),
    [
        (accept_http_connect, {"HTTPS_PROXY": "http://{}", "ALL_PROXY": "socks4://127.0.0.1:9"}),
        (
            accept_http_connect,
            {"https_proxy": "{}", "HTTP_PROXY": "::", "NO_PROXY": "[::1],10.0.0.0/8,*.lan"},
        ),
        (accept_socks_handshake, {"ALL_PROXY": "socks://{}"}),
        (accept_socks_handshake, {"HTTPS_PROXY": "socks5://{}"}),
    ],
)
async def test_applicable_proxy_is_used_and_other_variables_are_ignored(
    stub, run_cli, authority, proxy_handshake, variables
):
    ssl_context, ca_file = authority
    async with serve_tls(ssl_context, proxy_handshake) as port:
        proxy_environment = {name: value.format(f"127.0.0.1:{port}") for name, value in variables.items()}
        whoami, webhook_send = [
            await run_cli(*command, SSL_CERT_FILE=ca_file, **REMOTE_ENVIRONMENT, **proxy_environment)
            for command in COMMANDS
        ]
    assert "@scout" in whoami.stdout
    assert webhook_send.stdout.startswith("ok")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("proxy", ["socks4://me:hunter2@{}", "http://127.0.0.1:99999", "socks5://{}"])
async def test_unusable_proxy_error_names_the_variable_but_not_the_password(stub, run_cli, command, proxy):
    async def send_invalid_response(_, writer):
        writer.write(b"junk")
        writer.close()

    async with await asyncio.start_server(send_invalid_response, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        result = await run_cli(*command, ALL_PROXY=proxy.format(address), **REMOTE_ENVIRONMENT)
    assert result.exit_code in (2, 4)
    assert "ALL_PROXY" in result.stdout + result.stderr
    assert "hunter2" not in result.stderr


async def test_private_certificate_is_trusted_only_with_ssl_cert_file(stub, run_cli, authority):
    ssl_context, ca_file = authority
    async with serve_tls(ssl_context) as port:
        url = f"https://localhost:{port}"
        for command in (("whoami",), ("webhook", "send", url)):
            environment = REMOTE_ENVIRONMENT | {"RAFT_SERVER_URL": url}
            untrusted_result = await run_cli(*command, **environment)
            assert untrusted_result.exit_code == 4
            assert "SSL_CERT_FILE" in untrusted_result.stdout + untrusted_result.stderr
            assert (await run_cli(*command, SSL_CERT_FILE=ca_file, **environment)).exit_code < 2
