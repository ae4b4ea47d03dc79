"""Describes one of an agent's calls in a phrase, such as "sent to #ops"."""

from raft_console.protocol.call_summaries import DeliveredItem
from raft_console.protocol.exchanges import CLIENT_DISCONNECTED, Effect, Exchange
from raft_console.text import format_count

_MAX_LISTED_TARGET_COUNT = 3
_REQUEST_NAMES = frozendict({"/activity": "status report", "/wake-hints/stream": "hint stream"})
_ROUTE_DESCRIPTIONS = frozendict(
    {
        "GET /": "asked who it is",
        "GET /context": "asked who it is",
        "GET /server": "listed the workspace's channels and members",
        "GET /inbox/conversations": "listed its unread conversations",
        "GET /wake-hints": "asked whether mail is waiting",
        "GET /wake-hints/stream": "opened the hint stream",
        "GET /search": "searched messages",
        "GET /mentions": "listed its mentions",
        "GET /tasks": "listed tasks",
        "POST /tasks": "created tasks",
        "POST /tasks/claim": "tried to claim a task",
        "POST /tasks/unclaim": "gave up a task",
        "POST /tasks/update-status": "changed a task's status",
        "GET /push-webhook": "checked its webhook",
        "PUT /push-webhook": "registered its webhook",
        "DELETE /push-webhook": "removed its webhook",
        "POST /upload": "uploaded a file",
    }
)


def describe_exchange(exchange: Exchange, acknowledged_count: int) -> str:
    """Describe `exchange`, which acknowledged `acknowledged_count` messages."""
    if exchange.summary.stream == "hint":
        return f"was told of mail{_format_target_suffix(exchange.summary.delivered)}"
    if exchange.summary.stream == "closed":
        return f"the hint stream ended: {exchange.error or 'Raft closed it'}"
    if not exchange.succeeded:
        return _describe_failure(exchange)
    if exchange.is_pull:
        return _describe_pull(exchange, acknowledged_count)
    if exchange.is_send or exchange.summary.is_reconcile_only:
        return _describe_send(exchange)
    return _describe_other_route(exchange)


def _describe_failure(exchange: Exchange) -> str:
    request_name = _get_request_name(exchange)
    if exchange.was_rejected:
        retry_suffix = f", wait {exchange.retry_after:g}s" if exchange.retry_after else ""
        return f"{request_name} refused: {exchange.rejection_code}{retry_suffix}"
    outcome = "got no reply" if exchange.was_sent else "did not reach Raft"
    if exchange.error == CLIENT_DISCONNECTED:
        return f"{request_name} {outcome}: the agent closed its connection first"
    return f"{request_name} {outcome}: {exchange.error}"


def _describe_pull(pull: Exchange, acknowledged_count: int) -> str:
    # The tap stores a note in parentheses instead of a body that it could not decode.
    if pull.reply.startswith("("):
        return "pulled, but the tap could not read Raft's reply"
    delivered = pull.summary.delivered
    target_suffix = _format_target_suffix(delivered)
    if delivered and pull.query.get("ack") != "cursor":
        return f"got {format_count(len(delivered), 'message')}{target_suffix}, acknowledged at once"
    if acknowledged_count:
        return f"acknowledged {acknowledged_count}, got {len(delivered) or 'no'} more{target_suffix}"
    if delivered:
        return f"got {format_count(len(delivered), 'message')}{target_suffix}"
    return "pulled, no new mail"


def _describe_send(send: Exchange) -> str:
    summary = send.summary
    if summary.is_reconcile_only:
        answer = "it did" if summary.state == "committed" else "it did not"
        return f"asked whether a send to {summary.target} arrived: {answer}"
    if summary.state == "held":
        return f"{_get_request_name(send)} held: newer messages came first"
    return f"sent to {summary.target}"


def _describe_other_route(exchange: Exchange) -> str:
    path = exchange.path
    if path == "/activity":
        return f"reported {exchange.summary.state or 'activity'}"
    if path == "/history":
        count_text = format_count(len(exchange.summary.delivered), "message")
        effect_text = "marking them read" if exchange.effect is Effect.CONSUMES else "leaving them unread"
        return f"read {count_text} of {exchange.query.get('channel')}, {effect_text}"
    if path.endswith("/reactions"):
        return "reacted to a message" if exchange.method == "POST" else "took a reaction back"
    route = f"{exchange.method} {path}"
    return _ROUTE_DESCRIPTIONS.get(route) or f"{route}: HTTP {exchange.status}"


def _get_request_name(exchange: Exchange) -> str:
    if exchange.is_send:
        return f"send to {exchange.summary.target}" if exchange.summary.target else "send"
    if exchange.is_pull:
        return "pull" if exchange.cursor_sent is None else f"pull with since={exchange.cursor_sent}"
    return _REQUEST_NAMES.get(exchange.path) or f"{exchange.method} {exchange.path}"


def _format_target_suffix(delivered: tuple[DeliveredItem, ...]) -> str:
    """Return a phrase such as " in #ops, #dev, #qa and 2 more", or "" if `delivered` is empty."""
    if not delivered:
        return ""
    targets = list(dict.fromkeys(item.target for item in delivered))
    suffix = f" in {', '.join(targets[:_MAX_LISTED_TARGET_COUNT])}"
    omitted_count = len(targets) - _MAX_LISTED_TARGET_COUNT
    return f"{suffix} and {omitted_count} more" if omitted_count > 0 else suffix
