"""Serves `/internal/agent-api`: runs Raft's checks in Raft's order, applies faults, and logs each request."""

import itertools
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable
from email.utils import formatdate
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from raft_console.protocol import json_codec, push
from raft_console.protocol.call_summaries import summarize_call
from raft_console.protocol.exchanges import Effect, Exchange, compute_caller_id
from raft_console.protocol.json_codec import Json
from raft_console.protocol.rules import API_PREFIX, MAX_REQUEST_BYTES
from raft_console.sandbox.agent import AgentKey
from raft_console.sandbox.errors import ApiError, build_rate_limit_error
from raft_console.sandbox.faults import REQUEST_FAULTS, Fault, FaultName
from raft_console.sandbox.mailbox import Mailbox
from raft_console.sandbox.requests import LoggedRequest
from raft_console.sandbox.responses import build_json_response, to_api_error
from raft_console.sandbox.routes.call import RouteCall
from raft_console.sandbox.routes.table import ROUTES, Route
from raft_console.sandbox.workspace import Workspace
from raft_console.secret import TOKEN_PREFIX
from raft_console.system.http_server import LOOPBACK, read_body

_MAX_LOG_ENTRIES = 10_000
# The valid values of `Fault.on`.
_FAULT_LABELS = frozenset({"ack", "send", *(path for _, path in ROUTES)})
_logger = logging.getLogger(__name__)


def validate_fault(fault: Fault) -> str | None:
    """Return an error message if `fault` could never apply, since a test would then pass vacuously."""
    if fault.on is None:
        return None
    if fault.name not in REQUEST_FAULTS:
        return f'Only {", ".join(REQUEST_FAULTS)} take "on".'
    if fault.on not in _FAULT_LABELS:
        return f'"on" is one of {", ".join(sorted(_FAULT_LABELS))}.'
    return None


class AgentApi:
    """The request pipeline in front of the route handlers, with its request log and listeners."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._request_numbers = itertools.count(1)
        self.log: deque[LoggedRequest] = deque(maxlen=_MAX_LOG_ENTRIES)
        # Called after a request is applied and before its response is sent.
        self.on_request: list[Callable[[LoggedRequest], None]] = []
        # Awaited after the `on_request` listeners, so that work which they start ends before the response.
        self.before_reply: list[Callable[[], Awaitable[None]]] = []

    async def handle_request(self, request: Request) -> Response:
        exchange = Exchange(self._workspace.clock.now(), request.method, _build_url(request), Effect.READS)
        log_entry = LoggedRequest(next(self._request_numbers), exchange)
        self.log.append(log_entry)
        response = await self._build_response(request, log_entry)
        self._add_standard_headers(response)
        if response.status_code < 400 and self._consume_fault(FaultName.LOSE_REPLY, log_entry):
            exchange.error = "the reply was lost"
        await self._notify_listeners(log_entry)
        if log_entry.fault == FaultName.LOSE_REPLY:
            request.state.abort_connection()
        return response

    async def _build_response(self, request: Request, log_entry: LoggedRequest) -> Response:
        """Run the route, convert any exception to an error response, and record the outcome."""
        body = None
        try:
            # The body is parsed before authentication, so a malformed request does not count as seen.
            body = await _read_json_body(request)
            result = await self._dispatch_request(request, body, log_entry)
            response = result if isinstance(result, Response) else build_json_response(result)
        except Exception as exception:
            error = to_api_error(request, exception)
            log_entry.code = error.body.get("code")
            result = error.body
            response = build_json_response(error.body, error.status, error.headers)
        now = self._workspace.clock.now()
        exchange = log_entry.exchange
        exchange.status = response.status_code
        exchange.seconds = now - exchange.at
        exchange.summary = summarize_call(log_entry.path, exchange.status, body, result)
        exchange.retry_after = push.parse_retry_after(response.headers.get("retry-after"), now)
        return response

    async def _dispatch_request(
        self, request: Request, body: object, log_entry: LoggedRequest
    ) -> Json | Response:
        """Check the route, the key, the faults, the scope and the grant, in that order. Call the handler."""
        route = _get_route(request, log_entry)
        mailbox, key = self._authenticate_agent(request.headers.get("authorization", ""))
        log_entry.agent = mailbox.agent.name
        log_entry.exchange.caller = compute_caller_id(key.id, request.headers.get("user-agent", ""))
        mailbox.agent.record_seen(key, log_entry.exchange.at)
        self._apply_rejecting_faults(log_entry)
        if route.scope:
            _require_scope(route.scope, key, request.headers.get("x-slock-agent-active-capabilities", ""))
        if route.grant in mailbox.agent.denied_grants:
            raise ApiError(
                403, None, "A grant is missing.", requiredScope=route.grant, reason="missing_scope"
            )
        log_entry.exchange.effect = route.effect
        return await route.handler(RouteCall(self._workspace, mailbox, key, request.headers, body, log_entry))

    def _authenticate_agent(self, authorization: str) -> tuple[Mailbox, AgentKey]:
        if not authorization.startswith("Bearer "):
            raise ApiError(401, None, "Missing agent credential")
        token = authorization.removeprefix("Bearer ")
        if not token.startswith(TOKEN_PREFIX):
            raise ApiError(401, "invalid_principal", "This is not an agent key.").without_error_code()
        for mailbox in self._workspace.mailboxes.values():
            key = mailbox.agent.keys.get(token)
            if key and not key.revoked:
                return mailbox, key
        raise ApiError(401, None, "Invalid agent credential")

    def _apply_rejecting_faults(self, log_entry: LoggedRequest) -> None:
        if fault := self._consume_fault(FaultName.RATE_LIMIT, log_entry):
            raise build_rate_limit_error("sandboxFault", 0, fault.retry_after_seconds)
        if fault := self._consume_fault(FaultName.UNAVAILABLE, log_entry):
            error = ApiError(503, None, "The service is unavailable.")
            raise error.with_retry_after(fault.retry_after_seconds)

    def _consume_fault(self, name: FaultName, log_entry: LoggedRequest) -> Fault | None:
        """Consume an armed fault that matches the request, and record it in `log_entry`."""
        fault = self._workspace.faults.consume_fault(name, *_list_fault_labels(log_entry))
        if fault:
            log_entry.fault = fault.name
        return fault

    def _add_standard_headers(self, response: Response) -> None:
        response.headers["date"] = formatdate(self._workspace.clock.now(), usegmt=True)
        response.headers["sec-slock-api-version"] = "1"
        response.headers.setdefault("cache-control", "private, no-store")

    async def _notify_listeners(self, log_entry: LoggedRequest) -> None:
        for listener in self.on_request:
            try:
                listener(log_entry)
            except Exception:
                _logger.exception("An on_request listener of the sandbox failed.")
        for hook in self.before_reply:
            await hook()


def _build_url(request: Request) -> str:
    """Build the URL from the socket's port, since the client controls the Host header."""
    _, port = request.scope["server"]
    path = quote(request.scope["path"].removeprefix("/"))
    query = request.scope["query_string"].decode("latin-1")
    url = f"http://{LOOPBACK}:{port or 80}/{path}"
    return f"{url}?{query}" if query else url


def _get_route(request: Request, log_entry: LoggedRequest) -> Route:
    """Return the request's route, or raise the 401 that Raft returns for an unregistered path."""
    full_path = request.scope["path"]
    route = ROUTES.get((request.method, log_entry.route)) if full_path.startswith(API_PREFIX) else None
    if route is None:
        warning = f"NOT MODELLED: the sandbox has no {request.method} {full_path}. Raft may have it."
        log_entry.warning = warning
        raise ApiError(401, "auth_policy_unregistered_path", warning).without_error_code()
    return route


def _list_fault_labels(log_entry: LoggedRequest) -> list[str]:
    """Return the values of `Fault.on` that match the request."""
    path = log_entry.path
    if path == "/events" and log_entry.query.get("since", "").strip() not in ("", "latest"):
        return [path, "ack"]
    if path.endswith("/send"):
        return [path, "send"]
    return [log_entry.route]


def _require_scope(scope: str, key: AgentKey, active_capabilities: str) -> None:
    """Require `scope` in the key, and in the comma-separated `active_capabilities` unless that is blank."""
    if scope not in key.scopes:
        raise _build_scope_error(403, "capability_not_authorized", scope)
    if active_capabilities.strip() and scope not in map(str.strip, active_capabilities.split(",")):
        raise _build_scope_error(501, "unsupported_capability", scope)


def _build_scope_error(status: int, code: str, scope: str) -> ApiError:
    return ApiError(status, code, f"This needs {scope}.", requiredCapability=scope).without_error_code()


async def _read_json_body(request: Request) -> object:
    """Return the body's JSON object or array, or None if the content type is not JSON."""
    media_type, _, parameters = request.headers.get("content-type", "").lower().partition(";")
    if media_type.strip() != "application/json":
        return None
    charset_match = re.search(r'charset="?(?P<charset>[^\s";]+)', parameters)
    if charset_match and charset_match["charset"] != "utf-8":
        raise ApiError(415, "UNSUPPORTED_CHARSET", "The sandbox reads only UTF-8.")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise ApiError(415, "UNSUPPORTED_CONTENT_ENCODING", "The sandbox reads only uncompressed bodies.")
    raw_body = await read_body(request, MAX_REQUEST_BYTES)
    if raw_body is None:
        raise ApiError(413, "BODY_TOO_LARGE", f"The body is over {MAX_REQUEST_BYTES} bytes.")
    try:
        body = json_codec.loads(raw_body or "{}")
    except ValueError:
        body = None
    if not isinstance(body, dict | list):
        raise ApiError(400, "INVALID_JSON", "The body is not a JSON object.")
    return body
