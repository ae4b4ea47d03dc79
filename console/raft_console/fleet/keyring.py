"""Keyring access for a process that polls many agents, and cannot wait for a timeout on every poll."""

import asyncio
import time

from raft_console.credentials import secret_store
from raft_console.secret import Secret

_BACKOFF_SECONDS = 600


class BackingOffKeyring:
    """A SecretStore whose reads return None for _BACKOFF_SECONDS after a read fails or is cancelled.

    Every poll reads the agent's webhook secret, in order to mask it.
    """

    def __init__(self) -> None:
        self._backoff_until = 0.0

    async def read_secret(self, name: str) -> Secret | None:
        if time.monotonic() < self._backoff_until:
            return None
        try:
            return await secret_store.read_secret(name)
        except secret_store.NoKeyringError, asyncio.CancelledError:
            self._backoff_until = time.monotonic() + _BACKOFF_SECONDS
            raise

    async def write_secret(self, name: str, secret: Secret) -> None:
        await secret_store.write_secret(name, secret)

    async def delete_secret(self, name: str) -> None:
        await secret_store.delete_secret(name)
