"""The system keyring, which is the only location where the console stores a secret."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

lazy from keyring.backend import KeyringBackend

from raft_console.errors import RefusedError
from raft_console.secret import Secret
lazy from raft_console.credentials import keyring_backend

_SERVICE_NAME = "raft-console"
# Long enough to type a password into the keyring's own unlock dialog.
_TIMEOUT_SECONDS = 20
_NO_KEYRING_ADVICE = (
    "Set RAFT_AGENT_CREDENTIAL instead, or name a profile of the official raft CLI with --profile."
)
# The reason why a backend must not be written to, by its qualified class name.
_UNSAFE_BACKENDS = frozendict(
    {
        "keyring.backends.null.Keyring": "it is turned off, and would store nothing",
        "keyrings.alt.file.PlaintextKeyring": "the configured one is a plain-text file",
    }
)


class NoKeyringError(RefusedError):
    """The keyring is missing, locked, or unsafe for a secret."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"No usable keyring: {reason}.", _NO_KEYRING_ADVICE)


async def require_keyring() -> None:
    """Raise `NoKeyringError` unless the keyring is safe to write to, and responds to a read."""
    await _call_backend(lambda backend: _require_safe(backend).get_password(_SERVICE_NAME, "no such entry"))


async def read_secret(name: str) -> Secret | None:
    value = await _call_backend(lambda backend: backend.get_password(_SERVICE_NAME, name))
    return Secret(value) if value else None


async def write_secret(name: str, secret: Secret) -> None:
    """Store `secret`, and verify it by reading it back."""
    value = secret.reveal()
    await _call_backend(lambda backend: _require_safe(backend).set_password(_SERVICE_NAME, name, value))
    stored_secret = await read_secret(name)
    if stored_secret is None or stored_secret.reveal() != value:
        raise NoKeyringError("it does not return the value that was saved")


async def delete_secret(name: str) -> None:
    if await read_secret(name):
        await _call_backend(lambda backend: backend.delete_password(_SERVICE_NAME, name))


def _require_safe(backend: KeyringBackend) -> KeyringBackend:
    for backend_class in type(backend).__mro__:
        if reason := _UNSAFE_BACKENDS.get(f"{backend_class.__module__}.{backend_class.__name__}"):
            raise NoKeyringError(reason)
    return backend


async def _call_backend[T](operation: Callable[[KeyringBackend], T]) -> T:
    """Run `operation` in a thread. Any failure, or a timeout, raises `NoKeyringError`."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run_operation() -> None:
        try:
            future.set_result(operation(keyring_backend.backend))
        except NoKeyringError as error:
            future.set_exception(error)
        except Exception as error:  # Each backend has its own exception types.
            future.set_exception(NoKeyringError(type(error).__name__))

    # A locked keyring can block indefinitely, and only a daemon thread lets the process exit regardless.
    threading.Thread(target=run_operation, daemon=True).start()
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await asyncio.wrap_future(future)
    except TimeoutError:
        reason = f"the request timed out after {_TIMEOUT_SECONDS} s; the keyring may be locked"
        raise NoKeyringError(reason) from None
