"""Registering and removing the agent's one webhook."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from raft_console.client.api import Api
from raft_console.errors import CredentialRejectedError, NoResponseError, RefusedError
from raft_console.protocol import push, urls
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.json_codec import Json
from raft_console.secret import Secret
from raft_console.watch.webhook import WebhookWatch
from raft_console.webhooks.signing import SigningSecret, generate_secret

# Makes the operating system choose a free port.
_ANY_PORT = 0


class GeneratedSecret(NamedTuple):
    """A new signing secret, and whether it could be stored."""

    secret: Secret
    is_in_keyring: bool


class Registrar:
    """Changes the webhook's registration, and stores each signing secret before Raft can use it."""

    def __init__(self, api: Api, signing_secret: SigningSecret, webhook_watch: WebhookWatch) -> None:
        self._api = api
        self._signing_secret = signing_secret
        self._webhook_watch = webhook_watch
        # A generated secret that is already pending, but that has never been sent to Raft.
        self._unsent_secret: Secret | None = None

    def validate_url(self, text: str) -> str:
        """Return the normalized URL, or raise `RefusedError`. Only a loopback server may use loopback."""
        try:
            return urls.normalize_webhook_url(text, allow_loopback=self._api.connection.is_loopback)
        except ValueError as error:
            raise RefusedError(str(error)) from None

    async def generate_secret(self, show_secret: Callable[[Secret], Awaitable[None]]) -> GeneratedSecret:
        """Generate a secret and store it as pending. If there is no keyring, pass it to `show_secret`."""
        secret = generate_secret()
        # If there is no other secret, this one stays after a refusal, so that the next attempt reuses it.
        self._unsent_secret = secret if await self._signing_secret.load_current_secret() else None
        is_in_keyring = await self._signing_secret.add_pending_secret(secret)
        if not is_in_keyring:
            await show_secret(secret)
        return GeneratedSecret(secret, is_in_keyring)

    async def register_webhook(self, url: str, secret: Secret) -> Json:
        """Replace the agent's webhook, and return Raft's reply."""
        url = self.validate_url(url)
        if problem := push.validate_secret(secret.reveal()):
            raise RefusedError(problem)
        self._api.access_policy.require_effect(Effect.WRITES)
        is_unsent = secret is self._unsent_secret
        must_stay_pending = not is_unsent and await self._signing_secret.is_pending(secret)
        self._unsent_secret = None
        # Raft signs with the secret before it replies, and this process may exit before it reads the reply.
        await self._signing_secret.add_pending_secret(secret)
        try:
            reply = await self._api.register_webhook(url, secret)
        except NoResponseError:
            # The request is idempotent. If the retry fails too, the first may still have been applied.
            reply = await self._api.register_webhook(url, secret)
        except RequestRejectedError, CredentialRejectedError:
            if not must_stay_pending:
                await self._signing_secret.discard_pending_secret(secret)
            raise
        await self._signing_secret.activate_secret(secret)
        self._webhook_watch.poller.request_refresh()
        return self._webhook_watch.apply_registration(reply)

    async def register_receiver(self) -> Json:
        """Start and register the built-in receiver. It is on loopback, so only a sandbox can reach it."""
        secret = await self._signing_secret.load_current_secret() or generate_secret()
        url = await self._webhook_watch.start_listening(_ANY_PORT)
        return await self.register_webhook(url, secret)

    async def unregister_webhook(self) -> Json:
        """Delete the webhook, and return the registration that Raft reports afterwards."""
        await self._api.unregister_webhook()
        return await self._webhook_watch.fetch_registration()
