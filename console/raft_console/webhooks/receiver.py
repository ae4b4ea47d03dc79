"""A webhook receiver that verifies each request's raw body, records the result, and can forward it."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from raft_console import limits
from raft_console.protocol import notices
from raft_console.protocol.notices import VerificationResult
from raft_console.secret import Secret
from raft_console.system.clock import Clock
from raft_console.system.http_server import LOOPBACK, read_body, serve_app
from raft_console.webhooks.deliveries import MAX_RETAINED_BYTES, RETAINED_HEADERS, Delivery
from raft_console.webhooks.notice_sender import NoticeSender
from raft_console.webhooks.signing import SigningSecret
from raft_console.webhooks.verifier import NoticeVerifier

# Every other result is a signature failure, which gets 401.
_STATUS_BY_RESULT = frozendict(
    {
        VerificationResult.VERIFIED: 200,
        VerificationResult.INVALID_BODY: 400,
        VerificationResult.UNSUPPORTED_SCHEMA: 400,
    }
)


class Receiver:
    """Passes every POST to `on_delivery`, after posting it to `forwarder` if it is a verified notice."""

    def __init__(
        self,
        secret: Secret | SigningSecret,
        clock: Clock,
        on_delivery: Callable[[Delivery], None],
        forwarder: NoticeSender | None = None,
        *,
        read_timeout_seconds: float = limits.MAX_WEBHOOK_READ_SECONDS,
    ) -> None:
        self._verifier = NoticeVerifier(secret)
        # If set, verified notices get this status instead of 200, to test how Raft reacts.
        self.response_status: int | None = None
        self._clock = clock
        self._on_delivery = on_delivery
        self._forwarder = forwarder
        self._read_timeout_seconds = read_timeout_seconds

    @asynccontextmanager
    async def serve_notices(self, port: int = 0, host: str = LOOPBACK) -> AsyncIterator[str]:
        """Listen for the duration of the block, and yield the receiver's URL."""
        async with serve_app(self._handle_request, port, host) as url:
            yield url + "/"

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.method != "POST":
            response: Response = PlainTextResponse("Raft's notices are POSTed.\n", 405, {"allow": "POST"})
        else:
            try:
                response = await self._handle_post(request)
            except ClientDisconnect:
                return
        await response(scope, receive, send)

    async def _handle_post(self, request: Request) -> Response:
        headers = {name: request.headers[name] for name in RETAINED_HEADERS if name in request.headers}
        # The initial values describe a body that exceeds the limit. Any other outcome overwrites them.
        delivery = Delivery(
            at=self._clock.now(),
            request_id=str(uuid.uuid4()),
            finding="body_too_large",
            status=413,
            headers=headers,
            is_body_complete=False,
        )
        response_headers = {"x-request-id": delivery.request_id}
        try:
            async with asyncio.timeout(self._read_timeout_seconds):
                body = await read_body(request, limits.MAX_WEBHOOK_BODY_BYTES)
        except TimeoutError:
            body = None
            delivery.finding = "read_timeout"
            delivery.status = 408
        if body is None:
            response_headers["connection"] = "close"
        else:
            await self._verify_delivery(delivery, body)
            if delivery.is_verified and self._forwarder:
                response_headers |= await _forward_delivery(self._forwarder, delivery, body)
            if delivery.is_verified and self.response_status:
                delivery.status = self.response_status
        self._on_delivery(delivery)
        return Response(status_code=delivery.status, headers=response_headers)

    async def _verify_delivery(self, delivery: Delivery, body: bytes) -> None:
        """Verify `body`, and store it and the result in `delivery`."""
        signature = delivery.headers.get(notices.SIGNATURE_HEADER)
        result, notice = await self._verifier.verify_notice(body, signature)
        delivery.notice = notice
        delivery.finding = result
        delivery.status = _STATUS_BY_RESULT.get(result, 401)
        delivery.body = body[:MAX_RETAINED_BYTES].decode(errors="surrogateescape")
        delivery.is_body_complete = len(body) <= MAX_RETAINED_BYTES


async def _forward_delivery(forwarder: NoticeSender, delivery: Delivery, body: bytes) -> dict[str, str]:
    """Post `body`, store the outcome in `delivery`, and return the response headers to relay to Raft."""
    result = await forwarder.post_notice(body, delivery.headers)
    delivery.forward_outcome = result.summary
    delivery.status = result.status or 502
    delivery.advice = result.advice
    return {"retry-after": result.retry_after} if result.retry_after else {}
