"""One request to Raft with its reply, and the classification of its side effects."""

import re
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, unquote_plus
lazy import hashlib
lazy import shlex

from msgspec import Struct, field

from raft_console.protocol import json_codec, targets
from raft_console.protocol.call_summaries import SEND_PATHS, CallSummary
from raft_console.protocol.rules import API_PREFIX
from raft_console.text import escape_unsafe_json

# The error of a call whose caller closed its connection before the whole reply came. Records store this text.
CLIENT_DISCONNECTED = "the agent hung up"


class Effect(StrEnum):
    """The side effect of a request."""

    READS = "reads"
    # Marks mail as read, acknowledges it, or takes it from the agent's queue.
    CONSUMES = "consumes"
    WRITES = "writes"


class Exchange(Struct):
    """A request with its outcome. It is stored, and so has no headers, which would include the token."""

    at: float
    method: str
    url: str
    effect: Effect
    status: int | None = None
    seconds: float = 0
    error: str | None = None
    request: str = ""
    reply: str = ""
    # The remaining fields are set only for an agent's own calls, as the tap or the sandbox recorded them.
    # Equal for calls with the same token and User-Agent.
    caller: str = ""
    retry_after: float | None = None
    # False where the request is known not to have reached Raft.
    was_sent: bool = True
    summary: CallSummary = field(name="gist", default=CallSummary())

    @property
    def path(self) -> str:
        """The path relative to API_PREFIX, or the full path if it lacks that prefix."""
        return _parse_url(self.url).path

    @property
    def query(self) -> dict[str, str]:
        return dict(_parse_url(self.url).query)

    @property
    def is_pull(self) -> bool:
        return self.method == "GET" and self.path == "/events"

    @property
    def is_send(self) -> bool:
        """Whether it posts a message. A reconcile-only request does not."""
        return self.method == "POST" and self.path in SEND_PATHS and not self.summary.is_reconcile_only

    @property
    def cursor_sent(self) -> int | None:
        """The seq through which a pull acknowledges its last batch."""
        query = self.query
        if not self.is_pull or query.get("ack") != "cursor":
            return None
        since = query.get("since", "")
        return int(since) if re.fullmatch("[0-9]{1,16}", since.strip()) else None

    @property
    def succeeded(self) -> bool:
        """Whether the status is below 400 and the caller received the whole reply."""
        return self.error is None and self.status is not None and self.status < 400

    @property
    def was_rejected(self) -> bool:
        return (self.status or 0) >= 400

    @property
    def is_in_doubt(self) -> bool:
        """Whether the caller cannot know if Raft applied it: the reply was lost, or is a 502 or 504."""
        is_reply_lost = self.error is not None and self.was_sent and not self.was_rejected
        return is_reply_lost or self.status in (502, 504)

    @property
    def rejection_code(self) -> str:
        return self.summary.code or f"HTTP {self.status}"

    @property
    def route(self) -> str:
        """The decoded path and query after API_PREFIX, for display."""
        return unquote_plus(self.url.partition(API_PREFIX)[2])

    def to_curl(self) -> str:
        command = ["curl", "-X", self.method, "--url", self.url]
        if self.request:
            command += ["-H", "Content-Type: application/json"]
            command += ["--data-raw", escape_unsafe_json(self.request)]
        return shlex.join(command) + ' -H "Authorization: Bearer $RAFT_AGENT_CREDENTIAL"'


class _ParsedUrl(NamedTuple):
    """The values of `Exchange.path` and `Exchange.query`."""

    path: str
    query: Sequence[tuple[str, str]]


@lru_cache(maxsize=16)
def _parse_url(url: str) -> _ParsedUrl:
    """Split `url`. The result is cached, because analyzing one call reads it about a dozen times."""
    raw_path, _, raw_query = re.sub("^[a-z]+://[^/?]*", "", url).partition("?")
    path = unquote(raw_path).removeprefix(API_PREFIX).rstrip("/") or "/"
    return _ParsedUrl(path, parse_qsl(raw_query, keep_blank_values=True))


def compute_caller_id(token: str, user_agent: str) -> str:
    """Return a short hash that distinguishes the programs using an agent, without storing `token`."""
    return hashlib.sha256(f"{token} {user_agent}".encode(errors="replace")).hexdigest()[:8]


# Regular expressions for "METHOD /path".
_ID = "[^/]+"
_READING_ROUTES = (
    "GET /(|context|server|labs|profile|push-webhook|wake-hints|wake-hints/stream|inbox/conversations)",
    f"GET /(search|mentions|mention-actions/pending|messages/{_ID}/(resolve|mention-deliveries))",
    f"GET /(channel-members|threads|focus|users/{_ID}/channels|tasks|tasks/(view|history|following))",
    f"GET /(attachments/{_ID}(/url|/comments)?|attachment-upload-(capabilities|sessions/{_ID}))",
    f"GET /(reminders|reminders/{_ID}/log|apps/{_ID}/config|feedback-locators|raftbench/(findings|context))",
    "GET /(integrations(/marketplace|/app|/app/status)?|prepare-action/operations)",
    f"GET /(knowledge|knowledge/search|mcp/tools|assistant/{_ID})",
    f"GET /artifacts(/{_ID}/(files|comment-images|check)(/.+)?)?",
    "POST /(inbox/rows|context/search|context/read)",
)
_CONSUMING_ROUTES = (
    f"GET /(events|activity/drain|artifacts/{_ID}(/comments)?)",
    f"POST /(inbox/read|inbox/dismiss|third-party-events/delivered|app-sources/ack|channels/{_ID}/join)",
)


def classify_effect(
    method: str, path: str, query: Sequence[tuple[str, str]] = (), body: object = None
) -> Effect:
    """Return the strongest effect that the request can have. An unknown route counts as WRITES.

    `path` is relative to API_PREFIX.
    """
    route = f"{method} /{path.strip('/')}"
    body_fields = json_codec.dict_or_empty(body)
    if route in ("GET /history", "GET /tasks/read"):
        return Effect.READS if _is_non_consuming_query(query) else Effect.CONSUMES
    if route in ("POST /send", "POST /v2/send") and body_fields.get("reconcileOnly") is True:
        return Effect.READS
    if route == "POST /activity" and "turnEnded" in body_fields:
        return Effect.CONSUMES
    if any(re.fullmatch(pattern, route) for pattern in _READING_ROUTES):
        return Effect.READS
    if any(re.fullmatch(pattern, route) for pattern in _CONSUMING_ROUTES):
        return Effect.CONSUMES
    return Effect.WRITES


def _is_non_consuming_query(query: Sequence[tuple[str, str]]) -> bool:
    """Whether a history read leaves its messages unread. Reading an app event always consumes it."""

    def get_values(parameter: str) -> list[str]:
        return [value for name, value in query if name == parameter]

    channels = get_values("channel")
    is_conversation = len(channels) == 1 and targets.parse_target(channels[0]) is not None
    return is_conversation and (get_values("consume") == ["false"] or any(get_values("around")))
