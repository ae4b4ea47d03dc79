"""The actions that test delivery: posting notices to a receiver, and setting the built-in one's response."""

import re
from collections.abc import Iterator, Sequence
from contextlib import aclosing

from raft_console.secret import Secret
from raft_console.ui import styled_text
from raft_console.ui.backends import WebhookBackend
from raft_console.ui.base import BaseConsole
from raft_console.ui.styled_text import Block
lazy from raft_console.diagnosis.push import describe_retry_behavior
lazy from raft_console.ui import dialogs
lazy from raft_console.webhooks.deliveries import Delivery
lazy from raft_console.webhooks.notice_sender import NoticeSender
lazy from raft_console.webhooks.receiver_test import (
    ReceiverTestResult,
    format_response_lines,
    run_receiver_tests,
)


async def prompt_response_status(console: BaseConsole, backend: WebhookBackend) -> None:
    """Ask for the HTTP status with which the built-in receiver responds to verified notices, and set it."""
    fields = [dialogs.FormField("status", "200")]
    note = "Try 500 for retries, or 404 to see Raft turn the webhook off."
    values = await dialogs.prompt_fields(
        console, "Answer verified notices with", fields, note, _validate_status
    )
    if values:
        (status,) = values
        backend.set_response_status(int(status))


def _validate_status(values: Sequence[str]) -> str:
    """Return an error message, or "" if the form's only value is a valid status."""
    (status,) = values
    return "" if re.fullmatch("[2-5][0-9][0-9]", status.strip()) else "A status is from 200 to 599."


async def resend_delivery(console: BaseConsole, delivery: Delivery, url: str) -> None:
    """Post the same bytes and headers to `url`, and show the response and how Raft would react to it."""
    async with aclosing(NoticeSender(url)) as sender:
        result = await sender.post_notice(delivery.raw_body, delivery.headers)
    retry_behavior = describe_retry_behavior(result.error, result.retry_after, console.now())
    sentences = [f"It answered {result.summary}.", result.advice, retry_behavior]
    console.show_notification(" ".join(sentence for sentence in sentences if sentence))


async def run_and_show_receiver_tests(console: BaseConsole, url: str, secret: Secret, agent_id: str) -> None:
    """Run the receiver tests against `url`, and show the results in a dialog."""
    async with aclosing(NoticeSender(url)) as sender:
        results = await run_receiver_tests(sender, secret, agent_id, console.now())
    await dialogs.show_details(console, f"Test of {url}", list(_render_results(results)))


def _render_results(results: list[ReceiverTestResult]) -> Iterator[Block]:
    name_width = max(len(result.name) for result in results) + 2
    for result in results:
        mark = ("✓ ", "good") if result.passed else ("✗ ", "error")
        name = (result.name.ljust(name_width), "strong")
        label = styled_text.build_line(mark, name, f"{result.status or result.error}  ")
        explanation = styled_text.join_parts([(result.advice, "error"), (result.raft_would, "muted")], " ")
        yield styled_text.Field(label, explanation)
        for line in format_response_lines(result, results):
            yield styled_text.build_line(("  | ", "muted"), line)
