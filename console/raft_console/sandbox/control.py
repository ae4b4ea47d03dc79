"""The `/sandbox` routes, with which a test posts as a user and arms faults. They never update presence."""

import hmac
import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response

from raft_console import limits
from raft_console.protocol import json_codec, targets, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.presence import Dot
from raft_console.protocol.targets import Target
from raft_console.sandbox.agent import DEFAULT_SCOPES
from raft_console.sandbox.agent_api import AgentApi, validate_fault
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.faults import Fault
from raft_console.sandbox.models import count_up_to_seq, generate_id
from raft_console.sandbox.responses import build_json_response, to_api_error
from raft_console.sandbox.workspace import Workspace
from raft_console.secret import Secret
from raft_console.system.http_server import read_body

BoundedName = Annotated[str, Meta(min_length=1, max_length=200)]
MessageText = Annotated[str, Meta(min_length=1, max_length=limits.MAX_MESSAGE_CHARACTERS)]
AdvanceSeconds = Annotated[float, Meta(ge=0, le=90 * 86_400)]
_MAX_PAGE_MESSAGES = 1000


class _NewMessage(Struct, rename="camel", forbid_unknown_fields=True):
    """The body of `POST /sandbox/messages`."""

    target: str
    sender: BoundedName
    content: MessageText
    sender_display_name: BoundedName | None = None
    task: bool = False
    assignee: BoundedName | None = None
    attachments: list[BoundedName] = []


class _NewAppEvent(Struct, rename="camel", forbid_unknown_fields=True):
    """The body of `POST /sandbox/app-events`."""

    app: BoundedName
    summary: MessageText
    payload: Json = {}
    lifetime_seconds: Annotated[float, Meta(gt=0, le=7 * 86_400)] = 86_400


class _NewNotice(Struct, forbid_unknown_fields=True):
    """The body of `POST /sandbox/notices`."""

    target: str
    content: MessageText


class _WorkspaceSettings(Struct, rename="camel", forbid_unknown_fields=True):
    """The body of `PUT /sandbox/workspace`."""

    history_limited: bool = False


class _ClockAdvance(Struct, rename="camel", forbid_unknown_fields=True):
    """The body of `POST /sandbox/clock`."""

    advance_seconds: AdvanceSeconds


class _NewKey(Struct, forbid_unknown_fields=True):
    """The body of `POST /sandbox/credentials`."""

    scopes: list[BoundedName] = msgspec.field(default_factory=lambda: list(DEFAULT_SCOPES))


class _Revocation(Struct, rename="camel", forbid_unknown_fields=True):
    """The body of `POST /sandbox/revoke`."""

    credential_id: str | None = None


class _AgentSettings(Struct, rename="camel", forbid_unknown_fields=True):
    """The body of `PUT /sandbox/agent`."""

    external: bool = True
    denied_grants: set[Literal["inbox:receive", "message:read", "message:send", "server:read"]] = set()
    display_name: BoundedName | None = None
    unjoined_channels: list[BoundedName] = []


class ControlApi:
    """Authenticates and serves the control routes. A route that concerns one agent acts on the first."""

    def __init__(self, workspace: Workspace, api: AgentApi, token: Secret) -> None:
        self._workspace = workspace
        self._mailbox = workspace.first_mailbox
        self._agent = workspace.first_mailbox.agent
        self._api = api
        self._token = token
        self._handlers: dict[str, Callable[[Request], Awaitable[Json | Struct]]] = {
            "POST /sandbox/messages": self._post_message,
            "GET /sandbox/messages": self._list_messages,
            "POST /sandbox/app-events": self._emit_app_event,
            "POST /sandbox/notices": self._emit_system_notice,
            "PUT /sandbox/workspace": self._configure_workspace,
            "GET /sandbox/workspace": self._get_workspace,
            "POST /sandbox/clock": self._advance_clock,
            "GET /sandbox/clock": self._get_clock,
            "GET /sandbox/presence": self._get_presence,
            "POST /sandbox/faults": self._inject_fault,
            "GET /sandbox/faults": self._list_faults,
            "DELETE /sandbox/faults": self._clear_faults,
            "POST /sandbox/credentials": self._mint_key,
            "POST /sandbox/revoke": self._revoke_key,
            "PUT /sandbox/agent": self._configure_agent,
            "GET /sandbox/requests": self._list_requests,
        }

    async def handle_request(self, request: Request) -> Response:
        try:
            self._require_token(request)
            handler = self._handlers.get(f"{request.method} {request.scope['path'].rstrip('/')}")
            if handler is None:
                raise ApiError(404, "no_such_route", f"The control routes are {', '.join(self._handlers)}.")
            return build_json_response(await handler(request))
        except Exception as exception:
            error = to_api_error(request, exception)
            return build_json_response(error.body, error.status)

    def _require_token(self, request: Request) -> None:
        expected = f"Bearer {self._token.reveal()}"
        actual = request.headers.get("authorization", "")
        if not hmac.compare_digest(actual.encode(), expected.encode()):
            raise ApiError(401, "control_token_required", "Send Authorization: Bearer <controlToken>.")

    async def _post_message(self, request: Request) -> Json:
        body = await _parse_body(request, _NewMessage)
        workspace = self._workspace
        sender = body.sender.removeprefix("@")
        if not sender or sender in workspace.mailboxes:
            raise ApiError(400, "invalid_body", "sender must be a person. An agent posts with /v2/send.")
        attachments = [_build_empty_attachment(filename) for filename in body.attachments]
        channel = workspace.open_channel_for_sender(_parse_target(body.target), sender)
        if body.sender_display_name:
            workspace.get_member(sender).display_name = body.sender_display_name
        assignee = workspace.get_member(body.assignee.removeprefix("@")) if body.assignee else None
        post = workspace.post_message(
            channel, sender, body.content, task=body.task, assignee=assignee, attachments=attachments
        )
        return {"id": post.id, "seq": post.seq}

    async def _list_messages(self, request: Request) -> Json:
        channel = self._workspace.find_channel(_parse_target(request.query_params.get("target", "")))
        after_seq = request.query_params.get("after", "0")
        if not re.fullmatch("[0-9]{1,16}", after_seq):
            raise ApiError(400, "invalid_after", "after must be the seq of the last message already fetched.")
        posts = channel.posts if channel else []
        start = count_up_to_seq(posts, int(after_seq))
        end = start + _MAX_PAGE_MESSAGES
        return {
            "messages": [post.to_history() for post in posts[start:end]],
            "hasMore": end < len(posts),
            "lastReadSeq": self._mailbox.get_view(channel).read_seq if channel else 0,
        }

    async def _emit_app_event(self, request: Request) -> Json:
        body = await _parse_body(request, _NewAppEvent)
        event = self._mailbox.emit_app_event(body.app, body.summary, body.payload, body.lifetime_seconds)
        return {"id": event.id}

    async def _emit_system_notice(self, request: Request) -> Json:
        body = await _parse_body(request, _NewNotice)
        channel = self._workspace.open_channel(_parse_target(body.target))
        self._mailbox.emit_system_notice(channel, body.content)
        return {}

    async def _configure_workspace(self, request: Request) -> Json:
        settings = await _parse_body(request, _WorkspaceSettings)
        self._workspace.history_limited = settings.history_limited
        return await self._get_workspace(request)

    async def _get_workspace(self, _: Request) -> Json:
        return {
            "historyLimited": self._workspace.history_limited,
            "historyLimitHits": self._workspace.history_limit_hits,
        }

    async def _advance_clock(self, request: Request) -> Json:
        body = await _parse_body(request, _ClockAdvance)
        await self._workspace.scheduler.advance_clock(body.advance_seconds)
        return await self._get_clock(request)

    async def _get_clock(self, _: Request) -> Json:
        now = self._workspace.clock.now()
        return {"now": timestamps.format_timestamp(now), "epochSeconds": now}

    async def _get_presence(self, _: Request) -> Dot:
        return self._agent.get_dot(self._workspace.clock.now())

    async def _inject_fault(self, request: Request) -> Json:
        fault = await _parse_body(request, Fault)
        if error_message := validate_fault(fault):
            raise ApiError(400, "invalid_body", error_message)
        self._workspace.inject_fault(fault)
        return await self._list_faults(request)

    async def _clear_faults(self, request: Request) -> Json:
        self._workspace.faults.armed.clear()
        return await self._list_faults(request)

    async def _list_faults(self, _: Request) -> Json:
        return {"armed": self._workspace.faults.armed}

    async def _mint_key(self, request: Request) -> Json:
        body = await _parse_body(request, _NewKey)
        key = self._agent.mint_key(body.scopes)
        return {"credential": key.token.reveal(), "credentialId": key.id, "scopes": key.scopes}

    async def _revoke_key(self, request: Request) -> Json:
        body = await _parse_body(request, _Revocation)
        key_id = body.credential_id or self._agent.key.id
        for mailbox in self._workspace.mailboxes.values():
            for key in mailbox.agent.keys.values():
                if key.id == key_id:
                    mailbox.revoke_key(key)
                    return {"revoked": key.id}
        raise ApiError(404, "no_such_credential", "The agent has no credential with that id.")

    async def _configure_agent(self, request: Request) -> _AgentSettings:
        settings = await _parse_body(request, _AgentSettings)
        self._agent.external = settings.external
        self._agent.denied_grants = set(settings.denied_grants)
        self._agent.display_name = settings.display_name
        self._agent.unjoined_channels = {name.removeprefix("#") for name in settings.unjoined_channels}
        return settings

    async def _list_requests(self, _: Request) -> Json:
        return {"requests": [log_entry.to_json() for log_entry in self._api.log]}


def _build_empty_attachment(filename: str) -> Json:
    return {"id": generate_id(), "filename": filename, "mimeType": "application/octet-stream", "sizeBytes": 0}


def _parse_target(text: str) -> Target:
    if target := targets.parse_target(text):
        return target
    raise ApiError(400, "invalid_target", f"A target is {targets.SYNTAX_HELP}.")


async def _parse_body[T](request: Request, schema: type[T]) -> T:
    raw_body = await read_body(request, limits.MIB)
    if raw_body is None:
        raise ApiError(413, "body_too_large", "The body is over 1 MiB.")
    try:
        return msgspec.convert(json_codec.loads(raw_body or "{}"), schema)
    except ValueError as error:
        raise ApiError(400, "invalid_body", f"{error}.") from None
