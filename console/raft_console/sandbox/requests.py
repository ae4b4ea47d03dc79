"""The entries of the request log, and the parsing of numeric query parameters."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property

from raft_console.protocol.exchanges import Effect, Exchange
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.errors import ApiError


@dataclass(eq=False)
class LoggedRequest:
    """An exchange with its server-side effects: what the request did, whatever the client intended."""

    number: int
    # Neither body is retained: the log is long, and a body can contain a webhook's secret.
    exchange: Exchange
    # The name of the agent that the request authenticated as.
    agent: str | None = None
    # The error code of the response.
    code: str | None = None
    fault: str | None = None
    warning: str | None = None
    # Ids of the messages whose bodies were in the reply, and of those that were marked read.
    delivered_ids: list[str] = field(default_factory=list)
    acknowledged_ids: list[str] = field(default_factory=list)
    # The id of the message that the request created.
    posted_id: str | None = None
    idempotency_key: str | None = None
    # The reason for each rejected event of an accepted status report. The reply only counts them.
    rejections: list[str] = field(default_factory=list)

    @cached_property
    def path(self) -> str:
        return self.exchange.path

    @property
    def route(self) -> str:
        """The path, with `:id` in place of a message's id."""
        return re.sub("^/messages/[^/]+/", "/messages/:id/", self.path)

    @cached_property
    def query(self) -> dict[str, str]:
        return self.exchange.query

    @property
    def effect(self) -> Effect:
        return self.exchange.effect

    def format_line(self) -> str:
        query = "&".join(f"{name}={value}" for name, value in self.query.items())
        url = f"{self.path}?{query}" if query else self.path
        outcome = f"{self.exchange.status} ({self.fault})" if self.fault else self.exchange.status
        return f"#{self.number} {self.exchange.method} {url} -> {outcome}"

    def to_json(self) -> Json:
        return {
            "number": self.number,
            "at": self.exchange.at,
            "method": self.exchange.method,
            "path": self.path,
            "query": self.query,
            "status": self.exchange.status,
            "code": self.code,
            "effect": self.effect,
            "fault": self.fault,
            "warning": self.warning,
            "delivered": self.delivered_ids,
            "acknowledged": self.acknowledged_ids,
            "posted": self.posted_id,
            "idempotencyKey": self.idempotency_key,
        }


def parse_since(text: str | None) -> float | None:
    """Return the cursor, or None for "latest", which means no cursor and not "from now on"."""
    text = (text or "").strip()
    if text in ("", "latest"):
        return None
    since = parse_javascript_number(text)
    if since is None or since < 0:
        raise ApiError(400, "since_invalid", 'since must be a number from 0 up, or "latest".')
    return int(since) if since.is_integer() else since


def parse_javascript_number(text: str) -> float | None:
    """Parse a finite number as JavaScript does. Python would also accept `1_0` and non-ASCII digits."""
    text = text.strip().lower()
    if re.fullmatch("0x[0-9a-f]{1,64}|0o[0-7]{1,64}|0b[01]{1,64}", text):
        return float(int(text, 0))
    if re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?", text) and math.isfinite(float(text)):
        return float(text)
    return None
