"""`webhook listen`, `send` and `verify`: receive signed notices, send test notices, and verify a capture."""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import click

from raft_console import limits
from raft_console.cli import options, runner
from raft_console.errors import ConsoleError, NoResponseError, RefusedError
from raft_console.protocol import notices
from raft_console.protocol.notices import VerificationResult
from raft_console.secret import WEBHOOK_SECRET_VARIABLE, Secret
from raft_console.system import files
from raft_console.system.clock import Clock
from raft_console.webhooks.deliveries import Delivery
from raft_console.webhooks.notice_sender import NoticeSender
from raft_console.webhooks.receiver_test import ReceiverTestResult, format_response_lines, run_receiver_tests
from raft_console.webhooks.signing import SigningSecret
lazy from raft_console.cli import terminal
lazy from raft_console.webhooks.receiver import Receiver

_IDENTITY_TIMEOUT_SECONDS = 5


@click.command()
@options.port_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--forward",
    "forward_url",
    metavar="URL",
    help="Send verified notices on to this URL, and return its status.",
)
@click.option(
    "--answer",
    "response_status",
    type=click.IntRange(200, 599),
    metavar="STATUS",
    help="Answer verified notices with this HTTP status, to see what Raft does.",
)
@options.add_credential_options
@options.json_option
def listen(port: int, host: str, forward_url: str | None, response_status: int | None, as_json: bool) -> None:
    """Receive notices and verify their signatures."""

    def print_delivery(delivery: Delivery) -> None:
        terminal.print_result(as_json, delivery.to_json(), [delivery.format_line()])

    async def serve_receiver() -> None:
        secret_source = await _load_secret_source()
        if isinstance(secret_source, SigningSecret) and len(secret_source.accepted_secrets) > 1:
            terminal.print_stderr(
                "Raft has not confirmed the last registration, so its secret is accepted as well as the "
                "previous one. Run webhook register to settle which is in use."
            )
        forwarder = NoticeSender(forward_url) if forward_url else None
        receiver = Receiver(secret_source, Clock(), print_delivery, forwarder)
        receiver.response_status = response_status
        async with receiver.serve_notices(port, host) as url:
            terminal.print_result(as_json, {"url": url}, [f"Listening on {url}"])
            await asyncio.Event().wait()

    with suppress(BrokenPipeError):
        runner.run_command(serve_receiver(), until_stopped=True, stop_on_stdout_error=True)


@click.command()
@click.argument("url")
@options.add_credential_options
@options.json_option
def send(url: str, as_json: bool) -> None:
    """Test your receiver at URL with good, forged and unusual notices."""
    runner.run_command(_test_receiver(url, as_json))


async def _test_receiver(url: str, as_json: bool) -> int:
    async with aclosing(NoticeSender(url)) as sender:
        signing_secret, *_ = await _load_accepted_secrets()
        agent_id = await _resolve_agent_id()
        results = await run_receiver_tests(sender, signing_secret, agent_id, time.time())
    has_passed = all(result.passed for result in results)
    terminal.print_result(as_json, {"passed": has_passed, "notices": results}, _format_test_results(results))
    if has_passed:
        return 0
    if all(result.status is None for result in results):
        return NoResponseError.exit_code
    return 1


async def _resolve_agent_id() -> str | None:
    """Return the agent's id, if available. Raft is the last resort: any call shows the agent as Online."""
    if expected_agent_id := os.environ.get("RAFT_EXPECTED_AGENT_ID", "").strip():
        return expected_agent_id
    with suppress(ConsoleError, TimeoutError):
        async with (
            aclosing(await runner.open_session()) as session,
            asyncio.timeout(_IDENTITY_TIMEOUT_SECONDS),
        ):
            identity = session.state.identity or await session.watcher.confirm_identity()
            return identity.agent_id
    return None


def _format_test_results(results: list[ReceiverTestResult]) -> Iterator[str]:
    name_width = max(len(result.name) for result in results)
    for result in results:
        outcome = "ok" if result.passed else "FAILED"
        prefix = f"{outcome:<8}{result.name:<{name_width}}  {result.status or result.error}  "
        explanation = f"{result.advice} {result.raft_would}".strip()
        yield from terminal.wrap_line(prefix + explanation, indent=len(prefix))
        for line in format_response_lines(result, results):
            yield f"        | {line}"


@click.command()
@click.argument("body", type=options.FILE_OR_DASH, default="-")
@click.option("--signature", required=True, metavar="sha256=HEX", help="The X-Raft-Signature-256 header.")
@options.add_credential_options
@options.json_option
def verify(body: Path, signature: str, as_json: bool) -> None:
    """Check a captured BODY (a file, or stdin) against its signature."""
    runner.run_command(_verify_body_file(body, signature, as_json))


async def _verify_body_file(body_file: Path, signature: str, as_json: bool) -> int:
    secrets = await _load_accepted_secrets()
    body = files.read_bytes(body_file, limits.MAX_WEBHOOK_BODY_BYTES)
    finding, reason = _verify_with_any_secret(body, signature, secrets)
    is_verified = finding is VerificationResult.VERIFIED
    terminal.print_result(
        as_json, {"verified": is_verified, "finding": finding, "reason": reason}, [f"{finding}: {reason}"]
    )
    return 0 if is_verified else 1


def _verify_with_any_secret(
    body: bytes, signature: str, secrets: Sequence[Secret]
) -> tuple[VerificationResult, str]:
    """Return the first finding and reason that is more specific than an unexplained mismatch."""
    unexplained_mismatch = (
        VerificationResult.MISMATCHED,
        notices.EXPLANATIONS[VerificationResult.MISMATCHED],
    )
    for secret in secrets:
        verification = notices.verify_capture(body, signature, secret)
        if verification != unexplained_mismatch:
            return verification
    return unexplained_mismatch


async def _load_secret_source() -> Secret | SigningSecret:
    """Load the secret from the environment, or else from the keyring. This makes no call to Raft."""
    if raw_secret := os.environ.get(WEBHOOK_SECRET_VARIABLE, "").strip():
        return Secret(raw_secret)
    with suppress(RefusedError):
        async with aclosing(await runner.open_session(local=True)) as session:
            if session.state.identity and await session.signing_secret.load_current_secret():
                return session.signing_secret
    raise RefusedError(
        "No webhook secret is known.", "Set RAFT_WEBHOOK_SECRET, or run webhook register with a keyring."
    )


async def _load_accepted_secrets() -> list[Secret]:
    """Load every secret that Raft may be signing with. The first is the one to sign test notices with."""
    secret_source = await _load_secret_source()
    return [secret_source] if isinstance(secret_source, Secret) else secret_source.accepted_secrets
