"""`--webhook`: the check registers a URL for an agent that does not register its own."""

import secrets
import socket
from urllib.parse import urlsplit

from raft_console.errors import RefusedError
from raft_console.protocol import urls
from raft_console.sandbox.server import Sandbox
from raft_console.secret import WEBHOOK_SECRET_VARIABLE, Secret

_CONNECT_TIMEOUT_SECONDS = 0.05


class WebhookRegistration:
    """A loopback URL at which the agent receives notices, with a generated signing secret."""

    def __init__(self, url: str) -> None:
        try:
            self.url = urls.parse_http_url(url).href
        except ValueError as error:
            raise RefusedError(f"--webhook: {error}") from None
        if not (self.url.startswith("http:") and urls.is_loopback(self.url)):
            advice = "Give the address that the agent itself listens on, such as http://127.0.0.1:3000/raft."
            raise RefusedError("--webhook: the sandbox delivers only to this machine, over http.", advice)
        self._secret = Secret(secrets.token_hex(32))
        # The variables to add to the agent's environment.
        self.environment = {WEBHOOK_SECRET_VARIABLE: self._secret.reveal()}

    def register_with(self, sandbox: Sandbox) -> None:
        """Register `url` unless a webhook is enabled. Replacing one would drop notices that await a retry."""
        if not sandbox.webhook.status.enabled:
            sandbox.webhook.register_endpoint(self.url, self._secret, sandbox.key)

    def is_listening(self) -> bool:
        """Return whether the host and port of `url` accept a TCP connection."""
        url_parts = urlsplit(self.url)
        address = (url_parts.hostname, url_parts.port or 80)
        try:
            socket.create_connection(address, _CONNECT_TIMEOUT_SECONDS).close()
        except OSError:
            return False
        return True
