"""The HTTP client for an OpenAI-compatible chat endpoint, including its API key."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress
from http import HTTPStatus

import httpx

from raft_console import limits
from raft_console.client import transport
from raft_console.credentials import secret_store
from raft_console.errors import ConsoleError, RefusedError
from raft_console.protocol import json_codec, push, urls
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.brain import BrainBusyError
from raft_console.sample_agent.chat_completion import Completion, CompletionError, parse_completion
from raft_console.secret import MASK, Secret, mask_secrets
from raft_console.text import truncate_text

# The name does not start with RAFT_, because `check` and `dev` remove those from the agent's environment.
API_KEY_VARIABLE = "MODEL_API_KEY"
_COMPLETIONS_PATH = "/chat/completions"
_MAX_RESPONSE_BYTES = 4 * limits.MIB
_MAX_ERROR_CHARACTERS = 300
_BUSY_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_AUTHENTICATION_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class ChatEndpoint:
    """Requests chat completions from the API at `base_url`. Secrets are masked in requests and errors."""

    def __init__(self, base_url: str, timeout_seconds: float) -> None:
        try:
            url = urls.parse_http_url(base_url)
        except ValueError as error:
            raise RefusedError(f"That model URL cannot be used. {error}") from None
        url.pathname = url.pathname.rstrip("/").removesuffix(_COMPLETIONS_PATH) + _COMPLETIONS_PATH
        self._url = url.href
        self._origin = url.origin
        self._timeout_seconds = timeout_seconds
        self._transport_config = transport.TransportConfig(self._url)
        self._transport = self._transport_config.create_transport()
        self._api_key: Secret | None = None

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def load_api_key(self, environ: Mapping[str, str]) -> None:
        """Load the key from `environ`, or else from the keyring. A local server needs no key.

        The keyring entry is named after the URL's origin, so that its key is never sent to another host.
        """
        if raw_key := environ.get(API_KEY_VARIABLE, "").strip():
            self._api_key = Secret(raw_key)
        else:
            with suppress(secret_store.NoKeyringError):
                self._api_key = await secret_store.read_secret(f"model key for {self._origin}")
        if self._api_key:
            self._validate_api_key(self._api_key)

    async def request_completion(self, request: Json) -> Completion:
        """Raise BrainBusyError if the server is busy, and ConsoleError for any other failure."""
        response, body = await self._send_request(request)
        if response.status_code != HTTPStatus.OK:
            raise self._create_status_error(response, body.decode(errors="replace"))
        try:
            return parse_completion(body)
        except CompletionError as error:
            description = self._format_error_text(str(error))
            raise ConsoleError(f"The model's server reported an error: {description}") from None
        except ValueError as error:
            advice = "Check that --model-url is an OpenAI-compatible API. Most end in /v1."
            raise ConsoleError(f"The model's answer is not a chat completion: {error}.", advice) from None

    def _validate_api_key(self, api_key: Secret) -> None:
        if not re.fullmatch(r"[\x21-\x7e]+", api_key.reveal()):
            raise RefusedError("The model's key contains a space or a character that is not printable ASCII.")
        if not (self._url.startswith("https:") or urls.is_loopback(self._url)):
            advice = f"Use an https:// URL, or unset {API_KEY_VARIABLE} if the server needs no key."
            raise RefusedError("The model's key is sent only over https, or to this machine.", advice)

    async def _send_request(self, request: Json) -> tuple[httpx.Response, bytes]:
        """Return the response and its body. Raise a timeout or a network error as ConsoleError."""
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await self._post_body(mask_secrets(json_codec.dumps(request)).encode())
        except TimeoutError:
            advice = "If it is only slow, raise command_seconds in agent.toml."
            raise ConsoleError(f"The model gave no answer in {self._timeout_seconds:g} s.", advice) from None
        except httpx.DecodingError:
            raise ConsoleError("The model's answer cannot be decompressed.") from None
        except transport.NETWORK_ERRORS as error:
            advice = self._transport_config.get_error_advice(error)
            raise ConsoleError(f"The model at {self._origin} cannot be reached.", advice) from None

    async def _post_body(self, request_body: bytes) -> tuple[httpx.Response, bytes]:
        """A transport, unlike a client, never follows a redirect, so the key is sent only to this URL."""
        headers = {
            "content-type": "application/json",
            "user-agent": "raft-console",
            "accept-encoding": "gzip",
        }
        if self._api_key:
            headers["authorization"] = f"Bearer {self._api_key.reveal()}"
        request = httpx.Request("POST", self._url, content=request_body, headers=headers)
        response_body = bytearray()
        async with aclosing(await self._transport.handle_async_request(request)) as response:
            async for chunk in response.aiter_bytes():
                response_body += chunk
                if len(response_body) > _MAX_RESPONSE_BYTES:
                    max_size = limits.format_byte_size(_MAX_RESPONSE_BYTES)
                    raise ConsoleError(f"The model's answer is over {max_size}.")
        return response, bytes(response_body)

    def _create_status_error(self, response: httpx.Response, body: str) -> ConsoleError:
        status = response.status_code
        message = f"The model's server answered {status}: {self._format_error_text(body)}"
        # OpenAI also uses 429 for an account with no credit, which no delay resolves.
        if status in _BUSY_STATUSES and "insufficient_quota" not in body:
            return BrainBusyError(message, _parse_retry_after(response.headers))
        if status in _AUTHENTICATION_STATUSES:
            return ConsoleError(message, f"Check the key in {API_KEY_VARIABLE} or the keyring.")
        return ConsoleError(message)

    def _format_error_text(self, text: str) -> str:
        """Return the server's `text` as one short line with no secrets."""
        line = " ".join(text.split())
        if self._api_key:
            # A server may quote the key, and `mask_secrets` ignores a short secret.
            line = line.replace(self._api_key.reveal(), MASK)
        return truncate_text(mask_secrets(line), _MAX_ERROR_CHARACTERS)


def _parse_retry_after(headers: httpx.Headers) -> float | None:
    """Return the requested delay in seconds. The nonstandard retry-after-ms header takes precedence."""
    milliseconds = headers.get("retry-after-ms", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", milliseconds):
        return float(milliseconds) / 1000
    return push.parse_retry_after(headers.get("retry-after"), time.time())
