"""Alert destinations: a command's stdin, or any service that Apprise supports."""

import asyncio
import importlib
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple

from raft_console.alerts.rules import Alert
from raft_console.diagnosis.checks import BROKEN
from raft_console.errors import ConsoleError, RefusedError
from raft_console.protocol import json_codec
from raft_console.secret import Secret, mask_secrets
from raft_console.system.process.captured import run_captured
from raft_console.system.process.environment import remove_secrets
from raft_console.text import sanitize_line

# Raises ConsoleError unless the alert was delivered.
type SendAlert = Callable[[Alert], Awaitable[None]]

DELIVERY_TIMEOUT_SECONDS = 30


class AlertText(NamedTuple):
    """An alert as a human-readable notification."""

    title: str
    body: str


def format_alert(alert: Alert) -> AlertText:
    subject = alert.server if alert.verdict == "server_unreachable" else alert.profile
    if alert.event == "resolved":
        body = f"Its verdict had been {alert.verdict} since {alert.since}."
        return AlertText(f"{subject} has recovered", body)
    prefix = ""
    if alert.test:
        prefix = "Test: "
    elif alert.reminder:
        prefix = "Still: "
    return AlertText(f"{prefix}{subject}: {alert.verdict}", f"Since {alert.since}. {alert.fix}".strip())


def build_destinations(
    command: str | None, urls: Sequence[str], environ: Mapping[str, str]
) -> dict[str, SendAlert]:
    """Return a sender for each of `urls` and for `command`, by name.

    A URL is named by its position in `urls`, so that a corrected URL receives the undelivered alerts.
    """
    # Secret() registers each URL, so that the command does not inherit a variable that contains one.
    senders = {
        f"--notify {url_number}": _build_apprise_sender(url_number, Secret(url))
        for url_number, url in enumerate(urls, 1)
    }
    if command:
        senders["--exec"] = _build_command_sender(command, environ)
    return senders


def _build_command_sender(command: str, environ: Mapping[str, str]) -> SendAlert:
    async def send_alert(alert: Alert) -> None:
        # A hook may run raft-console or raft itself, which need their settings.
        environment = remove_secrets(environ, keep_raft_settings=True)
        stdin = f"{mask_secrets(json_codec.dumps(alert))}\n".encode()
        await run_captured(
            "The command", command, environment, DELIVERY_TIMEOUT_SECONDS, stdin, max_output_bytes=0
        )

    return send_alert


def _build_apprise_sender(url_number: int, url: Secret) -> SendAlert:
    apprise = _import_apprise()
    notifier = apprise.Apprise()
    if not notifier.add(url.reveal()):
        advice = "It is not shown, as it may hold a secret. Apprise's manual gives each service's form."
        raise RefusedError(f"Apprise cannot use notification URL {url_number}.", advice)

    async def send_alert(alert: Alert) -> None:
        text = format_alert(alert)
        delivery = asyncio.to_thread(
            notifier.notify,
            title=sanitize_line(text.title),
            body=sanitize_line(text.body),
            notify_type=apprise.NotifyType(_get_notify_type(alert)),
            body_format="text",
        )
        try:
            is_delivered = await asyncio.wait_for(delivery, DELIVERY_TIMEOUT_SECONDS)
        except TimeoutError:
            raise ConsoleError(f"The request timed out after {DELIVERY_TIMEOUT_SECONDS} s.") from None
        if not is_delivered:
            raise ConsoleError("The service did not accept the alert.", "Check the URL and your network.")

    return send_alert


def _import_apprise() -> ModuleType:
    """Import the optional dependency, and disable its log, which would contain URLs and responses."""
    try:
        apprise = importlib.import_module("apprise")
    except ImportError:
        raise RefusedError(
            "--notify needs Apprise.",
            "Add it with: pip install apprise (or, under pipx: pipx inject raft-console apprise)",
        ) from None
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
    return apprise


def _get_notify_type(alert: Alert) -> str:
    if alert.event == "resolved":
        return "success"
    return "failure" if alert.severity == BROKEN else "warning"
