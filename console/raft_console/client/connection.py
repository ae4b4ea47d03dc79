"""The one HTTP client. Every request is authorized here, and is published as an `Exchange` afterwards."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import cached_property

import httpx

from raft_console import limits
from raft_console.client.access_policy import AccessPolicy
from raft_console.client.request_limiter import RequestLimiter
from raft_console.client.server_pool import TIMED_OUT, ServerPool
from raft_console.client.transport import NETWORK_ERRORS, TransportConfig
from raft_console.credentials.credential import Credential
from raft_console.errors import NoResponseError, RefusedError
from raft_console.protocol import api_errors, json_codec, push, timestamps
from raft_console.protocol.exchanges import Effect, Exchange, classify_effect
from raft_console.protocol.json_codec import Json
from raft_console.protocol.rules import API_PREFIX
from raft_console.pubsub import Topic
from raft_console.secret import mask_secrets
from raft_console.system.clock import Clock

type Query = dict[str, str | int]

# Longer than the 6 s for which `wait_for` may hold a pull.
_DEFAULT_REPLY_TIMEOUT_SECONDS = 15
_CONNECT_TIMEOUT_SECONDS = 8
_MAX_CLOCK_SKEW_SECONDS = 3
_EVENT_STREAM_TYPE = "text/event-stream"
_log = logging.getLogger(__name__)


class Connection:
    """Sends one agent's requests, each at most once, and only if `access_policy` allows it."""

    def __init__(
        self,
        credential: Credential,
        clock: Clock,
        *,
        local: bool = False,
        server_pool: ServerPool | None = None,
        before_mutation: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`before_mutation` runs before each request that writes or consumes, and may raise to stop it."""
        self.access_policy = AccessPolicy(credential.expected_agent_ids, local=local)
        self.exchanges: Topic[Exchange] = Topic()
        self.is_loopback = credential.is_loopback
        self.server_pool = server_pool
        # Raft's time when it last replied. Unlike the clock, it does not follow a jump in local time.
        self.last_reply_at: float | None = None
        self._credential = credential
        self._clock = clock
        self._before_mutation = before_mutation
        self._http_client: httpx.AsyncClient | None = None
        self._timeout_seconds: float = _DEFAULT_REPLY_TIMEOUT_SECONDS
        if server_pool:
            self._limiter = RequestLimiter(server_pool.request_semaphore)
            self._timeout_seconds = server_pool.reply_timeout_seconds or self._timeout_seconds
        else:
            self._limiter = RequestLimiter(asyncio.Semaphore(limits.MAX_REQUESTS_IN_FLIGHT))
        self.acquire_exclusive = self._limiter.acquire_exclusive

    async def close(self) -> None:
        if self._http_client is not None:
            await self._http_client.aclose()

    async def send_request(
        self, method: str, path: str, query: Query | None = None, body: Json | None = None
    ) -> Json:
        """Send one request, with no retry, and return the JSON object in its response. A 204 gives `{}`."""
        request = self._build_request(method, path, query, body)
        async with self._open_exchange(request, body) as exchange:
            response = await self._get_http_client().send(request, stream=True)
            content = await self._read_response(response, exchange)
            if response.status_code == httpx.codes.NO_CONTENT:
                return {}
            reply = json_codec.parse_or_none(content, dict)
            if reply is None:
                raise api_errors.UnexpectedResponseError(response.status_code)
            self._correct_clock_skew(response, exchange)
            self.last_reply_at = self._clock.now()
            return reply

    @asynccontextmanager
    async def open_stream(self, path: str, query: Query) -> AsyncIterator[httpx.Response]:
        """Open an event stream. The timeout and the request limit apply only until its headers arrive."""
        request = self._build_request("GET", path, query, body=None)
        request.headers["accept"] = _EVENT_STREAM_TYPE
        async with self._open_exchange(request, body=None) as exchange:
            response = await self._get_http_client().send(request, stream=True)
            exchange.status = response.status_code
            if not (response.is_success and _EVENT_STREAM_TYPE in response.headers.get("content-type", "")):
                await self._read_response(response, exchange)
                raise api_errors.UnexpectedResponseError(response.status_code)
        try:
            yield response
        except NETWORK_ERRORS:
            raise NoResponseError("The connection of the hint stream broke.") from None
        finally:
            await response.aclose()

    @cached_property
    def _transport_config(self) -> TransportConfig:
        return TransportConfig(self._credential.server)

    def _get_http_client(self) -> httpx.AsyncClient:
        """The client is created on first use, so that an invalid proxy setting does not stop Local mode."""
        if self._http_client is None:
            self._http_client = self._create_http_client()
        return self._http_client

    def _create_http_client(self) -> httpx.AsyncClient:
        pool = self.server_pool
        return httpx.AsyncClient(
            base_url=self._credential.server + API_PREFIX,
            headers={
                "authorization": f"Bearer {self._credential.token.reveal()}",
                "user-agent": "raft-console",
                # One chunk of a compressed response could expand past the size limit.
                "accept-encoding": "identity",
            },
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT_SECONDS),
            transport=pool.transport if pool else self._transport_config.create_transport(),
            trust_env=False,
        )

    def _build_request(self, method: str, path: str, query: Query | None, body: Json | None) -> httpx.Request:
        content = None if body is None else json_codec.dumps(body).encode()
        headers = {} if body is None else {"content-type": "application/json"}
        try:
            client = self._get_http_client()
            return client.build_request(method, path, params=query, content=content, headers=headers)
        except UnicodeError, httpx.InvalidURL:
            raise RefusedError("That name or id cannot be put into a URL: it is not valid text.") from None

    @asynccontextmanager
    async def _open_exchange(self, request: httpx.Request, body: Json | None) -> AsyncIterator[Exchange]:
        """Limit, authorize, time and publish `request`. Every request is sent inside this block."""
        async with self._limiter.acquire_slot():
            effect = await self._authorize_request(request, body)
            exchange = Exchange(self._clock.now(), request.method, str(request.url), effect)
            exchange.request = mask_secrets(request.content.decode())
            pool_tracking = self.server_pool.track_request(exchange) if self.server_pool else nullcontext()
            with pool_tracking, self._publish_on_exit(exchange):
                async with asyncio.timeout(self._timeout_seconds):
                    yield exchange

    async def _authorize_request(self, request: httpx.Request, body: Json | None) -> Effect:
        """The policy checks the built request, so no argument can change it after the check."""
        path = "/" + request.url.path.removeprefix(self._get_http_client().base_url.path)
        query = request.url.params.multi_items()
        effect = classify_effect(request.method, path, query, body)
        if self._before_mutation and effect is not Effect.READS:
            await self._before_mutation()
        self.access_policy.authorize_request(request.method, path, query, effect, self._clock.now())
        return effect

    @contextmanager
    def _publish_on_exit(self, exchange: Exchange) -> Iterator[None]:
        """Convert a network error to `NoResponseError`, and publish `exchange` if it has an outcome."""
        started_at = time.perf_counter()
        try:
            yield
        except NETWORK_ERRORS as error:
            exchange.error = _describe_network_error(error)
            raise NoResponseError(
                f"No answer from {self._credential.server}: {exchange.error}.",
                self._transport_config.get_error_advice(error),
            ) from None
        finally:
            if outcome := exchange.error or exchange.status:
                exchange.seconds = time.perf_counter() - started_at
                _log.debug("%s %s: %s in %.3f s", exchange.method, exchange.url, outcome, exchange.seconds)
                self.exchanges.publish(exchange)

    async def _read_response(self, response: httpx.Response, exchange: Exchange) -> bytes:
        """Record the body in `exchange` and return it, with secrets masked. Raises unless it is a 2xx."""
        exchange.status = response.status_code
        exchange.reply = mask_secrets(await _read_body_text(response))
        content = exchange.reply.encode()
        if not response.is_success:
            retry_after = push.parse_retry_after(response.headers.get("retry-after"), self._clock.now())
            raise api_errors.build_response_error(response.status_code, content, retry_after)
        return content

    def _correct_clock_skew(self, response: httpx.Response, exchange: Exchange) -> None:
        """Set the clock to the Date header, if that lies outside the time span of the request."""
        server_time = timestamps.parse_timestamp(response.headers.get("date"))
        now = self._clock.now()
        if server_time is None or not 0 < server_time < limits.MAX_TIMESTAMP_SECONDS:
            return
        if exchange.at - _MAX_CLOCK_SKEW_SECONDS <= server_time <= now + _MAX_CLOCK_SKEW_SECONDS:
            return
        # The header is truncated to whole seconds, so it is half a second early on average.
        skew_seconds = server_time + 0.5 - now
        self._clock.correct_skew(skew_seconds)
        exchange.at += skew_seconds


async def _read_body_text(response: httpx.Response) -> str:
    """Read and close `response`. Raises `NoResponseError` if its body is over the size limit."""
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > limits.MAX_REPLY_BYTES:
                size_limit = limits.format_byte_size(limits.MAX_REPLY_BYTES)
                raise NoResponseError(f"Raft's reply is over the limit of {size_limit}.")
    finally:
        await response.aclose()
    return body.decode(errors="replace")


def _describe_network_error(error: Exception) -> str:
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return TIMED_OUT
    return str(error).rstrip(".") or "the connection broke"
