"""Posting a notice to a receiver."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import NamedTuple

import httpx

from raft_console import limits
from raft_console.client import transport
from raft_console.errors import RefusedError
from raft_console.protocol import push, urls
from raft_console.secret import mask_secrets
from raft_console.text import truncate_text

_MAX_BODY_BYTES = 16 * limits.KIB
_MAX_EXCERPT_CHARACTERS = 1500
_BODY_TIMEOUT_SECONDS = 2
_MAX_LOCATION_CHARACTERS = 200


class DeliveryResult(NamedTuple):
    """The outcome of posting one notice. `status` is None if no response arrived."""

    status: int | None
    # What Raft would record as lastError.
    error: str | None
    retry_after: str | None = None
    # What to check after a network error.
    advice: str = ""
    # The start of the response body, if `read_body` was true.
    body: str = ""
    location: str = ""

    @property
    def summary(self) -> str:
        return str(self.status or self.error)


class NoticeSender:
    """Posts exact bytes to one URL as Raft does: no redirects, and Raft's delivery timeout."""

    def __init__(self, url: str) -> None:
        try:
            self.url = urls.parse_http_url(url).href
        except ValueError as error:
            raise RefusedError(f"That receiver URL cannot be used. {error}") from None
        self._transport_config = transport.TransportConfig(self.url)
        # The bare transport stores no cookies, and requests no compression.
        self._transport = self._transport_config.create_transport()

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def post_notice(
        self, body: bytes, headers: Mapping[str, str], *, read_body: bool = False
    ) -> DeliveryResult:
        """Post `body`. A timeout or a network error is returned in the result, not raised."""
        # The headers were decoded as Latin-1, so this restores their original bytes.
        raw_headers = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
        try:
            request = httpx.Request("POST", self.url, content=body, headers=raw_headers)
            async with asyncio.timeout(push.DELIVERY_TIMEOUT_SECONDS):
                response = await self._transport.handle_async_request(request)
        except TimeoutError:
            return DeliveryResult(None, "timeout")
        except transport.NETWORK_ERRORS as error:
            error_code = "tls_error" if transport.is_certificate_error(error) else "network_error"
            return DeliveryResult(None, error_code, advice=self._transport_config.get_error_advice(error))
        async with aclosing(response):
            retry_after = response.headers.get("retry-after", "")
            return DeliveryResult(
                response.status_code,
                push.get_delivery_error(response.status_code),
                retry_after if retry_after.isascii() else None,
                body=await _read_body_excerpt(response) if read_body else "",
                location=truncate_text(
                    mask_secrets(response.headers.get("location", "")), _MAX_LOCATION_CHARACTERS
                ),
            )


async def _read_body_excerpt(response: httpx.Response) -> str:
    """Return the masked start of the body. Raft uses only the status, so read errors are ignored."""
    data = b""
    is_complete = False
    with suppress(*transport.NETWORK_ERRORS):
        async with asyncio.timeout(_BODY_TIMEOUT_SECONDS):
            async for chunk in response.aiter_raw():
                data += chunk
                if len(data) > _MAX_BODY_BYTES:
                    break
            else:
                is_complete = True
    text = mask_secrets(data.decode(errors="replace"))
    if not is_complete and len(text) < _MAX_BODY_BYTES // 4:
        # Drop the last word, which may be a partial secret that masking cannot match.
        last_separator_index = max(text.rfind(" "), text.rfind("\n"), 0)
        text = text[:last_separator_index] + " …"
    return truncate_text(text.strip(), _MAX_EXCERPT_CHARACTERS)
