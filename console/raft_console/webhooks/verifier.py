"""Verifying notices against secrets that another process can rotate at any time."""

import asyncio

from raft_console.credentials.secret_store import NoKeyringError
from raft_console.protocol import notices
from raft_console.protocol.notices import Notice, VerificationResult
from raft_console.secret import Secret
from raft_console.webhooks.signing import SigningSecret, generate_secret

_RELOAD_INTERVAL_SECONDS = 0.1
# Well within the 10 s that Raft waits for a response.
_RELOAD_TIMEOUT_SECONDS = 3
_RELOAD_SUSPENSION_SECONDS = 60


class NoticeVerifier:
    """Verifies with one fixed secret, or with each that a SigningSecret accepts."""

    def __init__(self, source: Secret | SigningSecret) -> None:
        self._source = source
        self._reload_lock = asyncio.Lock()
        self._started_reload_count = 0
        self._next_reload_time = 0.0
        self._suspended_until = 0.0

    async def verify_notice(
        self, body: bytes, signature: str | None
    ) -> tuple[VerificationResult, Notice | None]:
        """Verify `body` against `signature`, reloading the secrets if they may have changed."""
        if isinstance(self._source, Secret):
            return notices.verify_notice(body, signature, self._source)
        result, notice = _verify_with_secrets(body, signature, self._source.accepted_secrets)
        if result in (VerificationResult.MISSING, VerificationResult.MALFORMED):
            return result, notice
        # A mismatch may mean a new secret. Pending secrets may be obsolete after a confirmed registration.
        if result is VerificationResult.MISMATCHED or len(self._source.accepted_secrets) > 1:
            await self._reload_secrets(self._source)
            return _verify_with_secrets(body, signature, self._source.accepted_secrets)
        return result, notice

    async def _reload_secrets(self, source: SigningSecret) -> None:
        """Wait for a reload that starts after this call. Concurrent callers share one.

        The rate limit delays a reload and never skips it, so a forged request cannot get a real one refused.
        """
        loop = asyncio.get_running_loop()
        count_on_arrival = self._started_reload_count
        async with self._reload_lock:
            if self._started_reload_count > count_on_arrival or loop.time() < self._suspended_until:
                return
            await asyncio.sleep(self._next_reload_time - loop.time())
            self._started_reload_count += 1
            try:
                async with asyncio.timeout(_RELOAD_TIMEOUT_SECONDS):
                    await source.reload()
            except TimeoutError:
                # Each read of a locked keyring leaves a thread blocked, and may open an unlock dialog.
                self._suspended_until = loop.time() + _RELOAD_SUSPENSION_SECONDS
            except NoKeyringError:
                pass
            self._next_reload_time = loop.time() + _RELOAD_INTERVAL_SECONDS


def _verify_with_secrets(
    body: bytes, signature: str | None, secrets: list[Secret]
) -> tuple[VerificationResult, Notice | None]:
    """Try each of `secrets`. If it is empty, every well-formed signature is a mismatch."""
    for secret in secrets or [generate_secret()]:
        result, notice = notices.verify_notice(body, signature, secret)
        if result is not VerificationResult.MISMATCHED:
            return result, notice
    return VerificationResult.MISMATCHED, None
