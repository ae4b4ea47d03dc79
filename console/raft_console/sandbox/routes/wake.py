"""`/wake-hints`, its stream, and `/push-webhook`."""

from msgspec import to_builtins
from starlette.responses import Response, StreamingResponse

from raft_console.protocol import push, rules, urls
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.faults import FaultName
from raft_console.sandbox.requests import parse_since
from raft_console.sandbox.routes.call import RouteCall
from raft_console.secret import Secret

_DEFAULT_PAGE_SIZE = 50
_STREAM_HEADERS = frozendict(
    {
        "content-type": "text/event-stream",
        "cache-control": "no-cache, no-transform",
        "connection": "keep-alive",
        "x-accel-buffering": "no",
    }
)


async def list_hints(call: RouteCall) -> Json:
    since = parse_since(call.query.get("since"))
    hints = call.mailbox.list_hints(since)
    page = hints[: call.get_limit(_DEFAULT_PAGE_SIZE, rules.MAX_PULL_SIZE)]
    last_seq = page[-1]["seq"] if page else None
    return {"wake_hints": page, "last_hint_seq": last_seq or since, "has_more": len(page) < len(hints)}


async def stream_hints(call: RouteCall) -> Response:
    if fault := call.consume_fault(FaultName.SERVER_DRAINING):
        error = ApiError(503, "server_draining", "This server is shutting down. Connect again.")
        raise error.without_error_code().with_retry_after(fault.retry_after_seconds)
    since = parse_since(call.query.get("since", "").strip() or call.headers.get("last-event-id"))
    return StreamingResponse(call.mailbox.streams.iter_frames(call.key, since), headers=_STREAM_HEADERS)


async def get_webhook(call: RouteCall) -> Json:
    status: Json = to_builtins(call.mailbox.webhook.status)
    return status


async def put_webhook(call: RouteCall) -> Json:
    if not isinstance(call.body, dict) or set(call.body) - {"url", "secret"}:
        raise ApiError(400, "INVALID_BODY", "The body takes url and secret, and nothing else.")
    raw_url = _get_string_field(call.body, "url")
    secret = _get_string_field(call.body, "secret")
    try:
        url = urls.normalize_webhook_url(raw_url, allow_loopback=True)
    except ValueError as error:
        raise ApiError(400, "INVALID_URL", str(error)).without_error_code() from None
    if error_message := push.validate_secret(secret):
        raise ApiError(400, "INVALID_SECRET", error_message).without_error_code()
    if not call.agent.external:
        raise ApiError(403, "AGENT_NOT_EXTERNAL", "Only external agents have push.").without_error_code()
    call.mailbox.webhook.register_endpoint(url, Secret(secret), call.key)
    return await get_webhook(call)


async def delete_webhook(call: RouteCall) -> Response:
    call.mailbox.webhook.unregister_endpoint()
    return Response(status_code=204)


def _get_string_field(body: Json, name: str) -> str:
    """Return the field `name`, or an empty string if it is missing or not a string."""
    value = body.get(name)
    return value if isinstance(value, str) else ""
