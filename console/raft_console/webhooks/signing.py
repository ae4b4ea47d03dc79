"""The secrets that an agent's notices may be signed with, and their entries in the keyring."""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from raft_console.credentials.secret_store import NoKeyringError
from raft_console.errors import RefusedError
from raft_console.protocol import push
from raft_console.secret import Secret

_CURRENT_ENTRY = "webhook secret"
# These entries are filled in order, with no gaps.
_PENDING_ENTRIES = ("next webhook secret", *(f"next webhook secret {number}" for number in range(2, 9)))
_KEYRING_TIMEOUT_SECONDS = 3


class SecretStore(Protocol):
    """The keyring operations that `SigningSecret` needs. Each may raise `NoKeyringError`."""

    async def read_secret(self, name: str) -> Secret | None: ...
    async def write_secret(self, name: str, secret: Secret) -> None: ...
    async def delete_secret(self, name: str) -> None: ...


def generate_secret() -> Secret:
    """Return a random secret that passes Raft's validation."""
    while True:
        value = secrets.token_hex(32)
        validation_error = push.validate_secret(value)
        if not validation_error:
            return Secret(value)


def _is_secret_in(secret: Secret, candidates: Iterable[Secret]) -> bool:
    return any(secret.reveal() == candidate.reveal() for candidate in candidates)


class SigningSecret:
    """The secret of the last confirmed registration, and the pending ones of unconfirmed registrations since.

    Raft never returns its secret, so until it confirms a registration it may be signing with any of them.
    """

    def __init__(
        self, keyring: SecretStore, server: str, get_agent_id: Callable[[], str], environment_secret: str = ""
    ) -> None:
        self._keyring = keyring
        self._server = server
        self._get_agent_id = get_agent_id
        # From the environment, the keyring or the last registration, or None until one of them supplies it.
        self.current_secret = Secret(environment_secret) if environment_secret else None
        # True while `current_secret` is from the environment or could not be saved to the keyring.
        self._overrides_keyring = bool(environment_secret)
        self._saved_pending: list[Secret] = []
        self._unsaved_pending: list[Secret] = []
        self._lock = asyncio.Lock()

    @property
    def accepted_secrets(self) -> list[Secret]:
        """Every secret that Raft may be signing with, as last loaded. The current one is first."""
        candidates = [self.current_secret, *self._saved_pending, *self._unsaved_pending]
        by_value = {secret.reveal(): secret for secret in candidates if secret}
        return list(by_value.values())

    def _get_entry_name(self, entry: str, server: str = "") -> str:
        """The name has the server's URL, not its id: any server could claim an id and obtain the secret."""
        return f"{entry} of {self._get_agent_id()} on {server or self._server}"

    async def _read_pending_secrets(self, server: str = "") -> list[Secret]:
        pending = []
        for entry in _PENDING_ENTRIES:
            secret = await self._keyring.read_secret(self._get_entry_name(entry, server))
            if secret is None:
                break
            pending.append(secret)
        return pending

    async def load_for_masking(self, servers: Iterable[str]) -> None:
        """Read the stored secrets, which registers them for masking. Errors and timeouts are ignored."""
        with suppress(NoKeyringError, TimeoutError):
            async with asyncio.timeout(_KEYRING_TIMEOUT_SECONDS):
                for server in {self._server, *servers}:
                    await self._keyring.read_secret(self._get_entry_name(_CURRENT_ENTRY, server))
                    await self._read_pending_secrets(server)

    async def reload(self) -> None:
        """Read the keyring, which another process may have changed. Raises `NoKeyringError`."""
        async with self._lock:
            # `activate_secret` writes in the opposite order, so a secret that it is moving is never missed.
            pending = await self._read_pending_secrets()
            current = await self._keyring.read_secret(self._get_entry_name(_CURRENT_ENTRY))
            self._saved_pending = pending
            if current and not self._overrides_keyring:
                self.current_secret = current

    async def load_current_secret(self) -> Secret | None:
        """Return the secret to sign or register with: the current one, or else the oldest pending one."""
        if self.current_secret is None:
            with suppress(NoKeyringError):
                await self.reload()
        return next(iter(self.accepted_secrets), None)

    async def add_pending_secret(self, secret: Secret) -> bool:
        """Also accept `secret`. Call this before sending it to Raft. Return False if there is no keyring."""
        async with self._lock:
            try:
                await self._save_pending_secret(secret)
            except NoKeyringError:
                self._unsaved_pending.append(secret)
                return False
            return True

    async def _save_pending_secret(self, secret: Secret) -> None:
        self._saved_pending = await self._read_pending_secrets()
        if _is_secret_in(secret, self._saved_pending):
            return
        pending_count = len(self._saved_pending)
        if pending_count == len(_PENDING_ENTRIES):
            current = await self._keyring.read_secret(self._get_entry_name(_CURRENT_ENTRY))
            if current and _is_secret_in(secret, [current]):
                return
            raise RefusedError(
                f"Raft has not confirmed the last {pending_count} registrations, each with a new secret.",
                "Register with the secret in the keyring first: run webhook register with no "
                "RAFT_WEBHOOK_SECRET.",
            )
        await self._keyring.write_secret(self._get_entry_name(_PENDING_ENTRIES[pending_count]), secret)
        self._saved_pending.append(secret)

    async def is_pending(self, secret: Secret) -> bool:
        with suppress(NoKeyringError):
            await self.reload()
        return _is_secret_in(secret, [*self._saved_pending, *self._unsaved_pending])

    async def discard_pending_secret(self, secret: Secret) -> None:
        """Stop accepting `secret`, the newest pending one, which Raft is known not to have applied."""
        async with self._lock:
            self._unsaved_pending = [
                unsaved for unsaved in self._unsaved_pending if unsaved.reveal() != secret.reveal()
            ]
            with suppress(NoKeyringError):
                pending = await self._read_pending_secrets()
                if _is_secret_in(secret, pending[-1:]):
                    await self._keyring.delete_secret(
                        self._get_entry_name(_PENDING_ENTRIES[len(pending) - 1])
                    )
                    self._saved_pending = pending[:-1]

    async def activate_secret(self, secret: Secret) -> None:
        """Make `secret` the only accepted one, now that Raft has confirmed it."""
        async with self._lock:
            self.current_secret = secret
            self._overrides_keyring = True
            self._saved_pending = []
            self._unsaved_pending = []
            with suppress(NoKeyringError):
                await self._keyring.write_secret(self._get_entry_name(_CURRENT_ENTRY), secret)
                self._overrides_keyring = False
                pending = await self._read_pending_secrets()
                for entry in reversed(_PENDING_ENTRIES[: len(pending)]):
                    await self._keyring.delete_secret(self._get_entry_name(entry))
