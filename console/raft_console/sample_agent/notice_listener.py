"""Receives the webhook notices that wake the agent, if agent.toml sets `webhook_port`."""

from collections.abc import Callable

from raft_console.errors import RefusedError
from raft_console.secret import WEBHOOK_SECRET_VARIABLE
from raft_console.watch.webhook import WebhookWatch
from raft_console.webhooks.signing import SigningSecret


class NoticeListener:
    """Listens for notices. It never registers a webhook, which would replace the agent's existing one."""

    def __init__(self, webhook: WebhookWatch, signing_secret: SigningSecret) -> None:
        self._webhook = webhook
        self._signing_secret = signing_secret

    async def start_listening(self, port: int, on_notice: Callable[[], None]) -> str:
        """Call `on_notice` for each notice with a valid signature, and return the listener's URL."""
        if await self._signing_secret.load_current_secret() is None:
            advice = f"Set {WEBHOOK_SECRET_VARIABLE}, or run webhook register with a keyring."
            raise RefusedError("webhook_port is set, but no webhook secret is known.", advice)
        url = await self._webhook.start_listening(port)
        self._webhook.notices.subscribe(lambda _notice: on_notice())
        return url
