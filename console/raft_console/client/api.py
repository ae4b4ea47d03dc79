"""Raft's Agent API: one method for each request, with a typed reply."""

from urllib.parse import quote

from raft_console.client.connection import Connection, Query
from raft_console.client.replies import (
    ActivityReply,
    HintsReply,
    MentionsReply,
    Reply,
    SendReply,
    convert_response,
    convert_valid_items,
)
from raft_console.protocol import json_codec, messages, rules, targets
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.chat import Mention, OwnTask, SearchReply
from raft_console.protocol.hints import Hint
from raft_console.protocol.identity import Context, Identity, RosterEntry, Whoami
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import EventsReply, HistoryReply, Mail, UnreadReply
from raft_console.protocol.push import Registration
from raft_console.secret import Secret
from raft_console.system.concurrency import gather_all

_PROBE_CHANNEL = "#raft-console-probe"


class Api:
    """Builds each request of the Agent API and parses its reply. `connection` authorizes and sends it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.access_policy = connection.access_policy
        self._send_request = connection.send_request

    async def get_whoami(self) -> Reply[Whoami]:
        return Reply(await self._send_request("GET", "/"), Whoami)

    async def confirm_identity(self) -> Identity:
        """Ask Raft which agent the token belongs to, and record the answer in the access policy."""
        raw_whoami, raw_context = await gather_all([self._send_request("GET", "/"), self._fetch_context()])
        whoami = convert_response(raw_whoami, Whoami)
        context = json_codec.convert_or_none(raw_context, Context)
        identity = Identity(
            whoami.agent_id,
            whoami.agent_name,
            whoami.server_id,
            workspace=context.server.slug if context else "",
            external=context.agent.external if context else None,
            is_sandbox=bool(context and context.sandbox and self.connection.is_loopback),
        )
        self.access_policy.confirmed_identity = identity
        return identity

    async def _fetch_context(self) -> Json:
        """Return `{}` if the token may not call `GET /context`, or the server does not have that route."""
        try:
            return await self._send_request("GET", "/context")
        except RequestRejectedError as error:
            if error.status != 403 and not error.is_not_found_or_unsupported:
                raise
            return {}

    async def get_roster_entry(self, name: str) -> RosterEntry | None:
        """Return the agent called `name` in `GET /server`, from the server pool's cache if it is there."""
        server_pool = self.connection.server_pool
        identity = self.access_policy.confirmed_identity
        entry = None
        if server_pool and identity:
            cached_roster = await server_pool.get_roster(identity.server_id, self._fetch_roster)
            entry = cached_roster.get(name)
        if not entry:
            roster = await self._fetch_roster()
            entry = roster.get(name)
        return json_codec.convert_or_none(entry, RosterEntry)

    async def _fetch_roster(self) -> Json:
        """Return the workspace's agents by name. If two have the same name, the first is used."""
        reply = await self._send_request("GET", "/server")
        agents = convert_response(reply.get("agents"), list)
        return {str(agent.get("name")): agent for agent in reversed(agents) if isinstance(agent, dict)}

    async def list_hints(self) -> HintsReply:
        reply = await self._send_request("GET", "/wake-hints", {"limit": rules.MAX_PULL_SIZE})
        raw_items = convert_response(reply.get("wake_hints"), list)
        return HintsReply(convert_valid_items(raw_items, Hint), raw_items)

    async def list_unread(self, before_seq: int | None = None) -> Reply[UnreadReply]:
        query: Query = {"view": "unread", "limit": rules.MAX_UNREAD_PAGE_SIZE, "items": "true"}
        if before_seq:
            query["before_seq"] = before_seq
        return Reply(await self._send_request("GET", "/inbox/conversations", query), UnreadReply)

    async def search_messages(self, after: str, offset: int, **filters: str) -> SearchReply:
        query: Query = {"after": after, **filters, "limit": rules.MAX_SEARCH_PAGE_SIZE}
        if offset:
            query["offset"] = offset
        return convert_response(await self._send_request("GET", "/search", query), SearchReply)

    async def list_mentions(self) -> MentionsReply:
        reply = await self._send_request("GET", "/mentions", {"limit": rules.MAX_MENTION_PAGE_SIZE})
        mentions = convert_valid_items(reply.get("mentions"), Mention)
        return MentionsReply(mentions, has_more=bool(reply.get("has_more")))

    async def list_own_tasks(self) -> list[OwnTask]:
        reply = await self._send_request("GET", "/tasks", {"mine": "true", "status": "all"})
        return convert_valid_items(reply.get("tasks"), OwnTask)

    async def resolve_message(self, message_id: str) -> Mail:
        quoted_id = quote(message_id, safe="", errors="replace")
        reply = await self._send_request("GET", f"/messages/{quoted_id}/resolve")
        return messages.parse_mail(reply.get("message"))

    async def peek_history(self, target: str, **window: str | int) -> Reply[HistoryReply]:
        """Read the page of `target` that `window` selects, with `consume=false`."""
        return await self._fetch_history({"channel": target, **window, "consume": "false"})

    async def is_consume_validated(self) -> bool:
        """Whether the server rejects an invalid `consume`, as every server that knows the parameter does.

        The request consumes nothing on any server: `around` never marks read, and the channel does not exist.
        """
        try:
            await self._fetch_history(
                {"channel": _PROBE_CHANNEL, "around": 1, "limit": 1, "consume": "probe"}
            )
        except RequestRejectedError as error:
            if error.code == "agent_api_contract_invalid":
                return True
            if error.status != 404:
                raise
        return False

    async def mark_read(self, target: str, after_seq: int, through_seq: int) -> Reply[HistoryReply]:
        """Mark read the messages above `after_seq`, up to and including `through_seq`.

        The window is anchored at both ends, so it cannot reach past `through_seq` whatever has changed.
        """
        window: Query = {"after": after_seq, "before": through_seq + 1, "limit": rules.MAX_HISTORY_PAGE_SIZE}
        return await self._fetch_history({"channel": target, **window})

    async def consume_app_event(self, event_id: str) -> HistoryReply:
        """Read and consume an app event. It can be read this way again until it expires."""
        reply = await self._fetch_history({"channel": targets.APP_EVENT_PREFIX + event_id})
        return reply.value

    async def _fetch_history(self, query: Query) -> Reply[HistoryReply]:
        return Reply(await self._send_request("GET", "/history", query), HistoryReply)

    async def pull_events(self, since: int | None = None, wait_for: str = "") -> Reply[EventsReply]:
        """Pull a batch. A numeric `since` acknowledges mail: send it only once, even if the reply is lost."""
        query: Query = {"ack": "cursor", "since": since or "latest", "limit": rules.MAX_PULL_SIZE}
        if wait_for:
            query["wait_for"] = wait_for
        return Reply(await self._send_request("GET", "/events", query), EventsReply)

    async def send_message(
        self, target: str, content: str, idempotency_key: str, seen_up_to_seq: int | None
    ) -> SendReply:
        """Post `content`. Raft holds it if others wrote after `seen_up_to_seq`, and marks nothing read.

        If `seen_up_to_seq` is None, the message is never held.
        """
        body: Json = {
            "target": target,
            "content": content,
            "idempotencyKey": idempotency_key,
            "freshnessContextMode": "withheld",
        }
        if seen_up_to_seq is None:
            body |= {"sendDraft": True, "continueAnyway": True}
        else:
            body["seenUpToSeq"] = seen_up_to_seq
        return SendReply(await self._send_request("POST", "/v2/send", body=body))

    async def reconcile_send(self, target: str, idempotency_key: str) -> SendReply:
        """Ask whether the message with `idempotency_key` was posted. This posts nothing."""
        body = {"target": target, "idempotencyKey": idempotency_key, "reconcileOnly": True}
        return SendReply(await self._send_request("POST", "/v2/send", body=body))

    async def report_activity(self, body: Json) -> ActivityReply:
        return ActivityReply(await self._send_request("POST", "/activity", body=body))

    async def get_webhook(self) -> Reply[Registration]:
        return Reply(await self._send_request("GET", "/push-webhook"), Registration)

    async def register_webhook(self, url: str, secret: Secret) -> Reply[Registration]:
        body = {"url": url, "secret": secret.reveal()}
        return Reply(await self._send_request("PUT", "/push-webhook", body=body), Registration)

    async def unregister_webhook(self) -> None:
        await self._send_request("DELETE", "/push-webhook")
