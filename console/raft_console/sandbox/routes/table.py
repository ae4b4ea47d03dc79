"""The routing table of the Agent API."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.responses import Response

from raft_console.protocol.exchanges import Effect
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.routes import (
    activity,
    events,
    history,
    identity,
    inbox,
    messages,
    search,
    send,
    tasks,
    wake,
)
from raft_console.sandbox.routes.call import RouteCall


class Route(NamedTuple):
    """A handler, with the key scope and the agent grant that it requires."""

    handler: Callable[[RouteCall], Awaitable[Json | Response]]
    scope: str | None = "read"
    grant: str | None = None
    # The default for the request log. A handler overrides it where it depends on the request.
    effect: Effect = Effect.READS


_SEND_ROUTE = Route(send.send_message, "send", "message:send", Effect.WRITES)

# By method and path.
ROUTES = frozendict(
    {
        ("GET", "/"): Route(identity.get_whoami, scope=None),
        ("GET", "/context"): Route(identity.get_context),
        ("GET", "/server"): Route(identity.get_server, grant="server:read"),
        ("POST", "/activity"): Route(activity.post_activity, effect=Effect.WRITES),
        ("GET", "/events"): Route(events.get_events, grant="message:read", effect=Effect.CONSUMES),
        ("GET", "/history"): Route(history.get_history, grant="message:read"),
        ("GET", "/inbox/conversations"): Route(inbox.list_conversations),
        ("POST", "/inbox/read"): Route(inbox.reject_item_request, grant="message:read"),
        ("POST", "/inbox/dismiss"): Route(inbox.reject_item_request, grant="message:read"),
        ("GET", "/search"): Route(search.search_messages, grant="message:read"),
        ("GET", "/mentions"): Route(search.list_mentions, "mentions"),
        ("GET", "/messages/:id/resolve"): Route(messages.resolve_message, grant="message:read"),
        ("POST", "/messages/:id/reactions"): Route(messages.add_reaction, "reactions", effect=Effect.WRITES),
        ("DELETE", "/messages/:id/reactions"): Route(
            messages.remove_reaction, "reactions", effect=Effect.WRITES
        ),
        ("GET", "/tasks"): Route(tasks.list_tasks, "tasks"),
        ("POST", "/tasks"): Route(tasks.create_tasks, "tasks", effect=Effect.WRITES),
        ("POST", "/tasks/claim"): Route(tasks.claim_tasks, "tasks", effect=Effect.WRITES),
        ("POST", "/tasks/unclaim"): Route(tasks.unclaim_task, "tasks", effect=Effect.WRITES),
        ("POST", "/tasks/update-status"): Route(tasks.update_status, "tasks", effect=Effect.WRITES),
        ("GET", "/wake-hints"): Route(wake.list_hints),
        ("GET", "/wake-hints/stream"): Route(wake.stream_hints),
        ("POST", "/send"): _SEND_ROUTE,
        ("POST", "/v2/send"): _SEND_ROUTE,
        ("GET", "/push-webhook"): Route(wake.get_webhook),
        ("PUT", "/push-webhook"): Route(wake.put_webhook, effect=Effect.WRITES),
        ("DELETE", "/push-webhook"): Route(wake.delete_webhook, effect=Effect.WRITES),
    }
)
