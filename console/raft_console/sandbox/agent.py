"""An agent of the workspace: its keys, its write rate limits and its presence."""

import math
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from raft_console.protocol import presence
from raft_console.protocol.activity import Activity
from raft_console.protocol.rules import Rules
from raft_console.sandbox.errors import RATE_LIMIT_WINDOW_SECONDS, build_rate_limit_error
from raft_console.sandbox.models import Channel, Member, generate_id
from raft_console.secret import TOKEN_PREFIX, Secret

type WriteOperation = Literal["messageSendV2", "messageReconcile", "taskWrite", "reactionAdd"]

DEFAULT_SCOPES = ("mentions", "reactions", "read", "send", "tasks")
_MAX_REQUESTS_PER_WINDOW: frozendict[WriteOperation, int] = frozendict(
    {"messageSendV2": 120, "messageReconcile": 60, "taskWrite": 600, "reactionAdd": 60}
)


def _generate_token() -> Secret:
    return Secret(TOKEN_PREFIX + secrets.token_hex(32))


@dataclass(eq=False)
class AgentKey:
    """One credential of an agent. Raft records the last-seen time per credential."""

    scopes: list[str]
    token: Secret = field(default_factory=_generate_token)
    id: str = field(default_factory=generate_id)
    revoked: bool = False
    last_seen: float | None = None


@dataclass
class _RateLimitWindow:
    """The requests counted for one operation in the current fixed window."""

    ends_at: float
    request_count: int = 0


class SandboxAgent(Member):
    """A member that calls the Agent API. Its unread state is in its `Mailbox`."""

    def __init__(self, name: str, rules: Rules) -> None:
        super().__init__(name, generate_id(), "agent")
        self.rules = rules
        self.external = True
        # If False, writes are counted but never rate-limited.
        self.has_rate_limits = True
        self.denied_grants: set[str] = set()
        # The agent is a member of every other channel. It can still read and search these.
        self.unjoined_channels: set[str] = set()
        # The last UTC day, counted from the epoch, on which one of its searches hit the history limit.
        self.last_limited_search_day: int | None = None
        # By token.
        self.keys: dict[str, AgentKey] = {}
        self.activity = Activity()
        # The ids of the activity events that have been logged, for deduplication.
        self.event_ids: set[str] = set()
        # The entry titles of the agent's activity log. Each held send and each sent draft adds one.
        self.activity_log: list[str] = []
        self._rate_limit_windows: dict[WriteOperation, _RateLimitWindow] = {}
        self.key = self.mint_key()

    def mint_key(self, scopes: Iterable[str] = DEFAULT_SCOPES) -> AgentKey:
        key = AgentKey(list(scopes))
        self.keys[key.token.reveal()] = key
        return key

    def has_joined(self, channel: Channel) -> bool:
        return channel.target.is_dm or channel.target.name not in self.unjoined_channels

    def record_seen(self, key: AgentKey, now: float) -> None:
        key.last_seen = presence.update_last_seen(key.last_seen, now, self.rules)

    def get_dot(self, now: float) -> presence.Dot:
        """Return the agent's presence, by the latest use of any key that is not revoked."""
        seen_times = [
            key.last_seen for key in self.keys.values() if key.last_seen is not None and not key.revoked
        ]
        return presence.compute_dot(self.activity, max(seen_times, default=None), now, self.rules)

    def charge_rate_limit(self, operation: WriteOperation, now: float) -> None:
        """Count one request in the fixed window of `operation`, and raise a 429 if it exceeds the limit.

        Held, invalid and replayed sends are counted too.
        """
        window = self._rate_limit_windows.get(operation)
        if window is None or now >= window.ends_at:
            window = _RateLimitWindow(ends_at=now + RATE_LIMIT_WINDOW_SECONDS)
            self._rate_limit_windows[operation] = window
        window.request_count += 1
        limit = _MAX_REQUESTS_PER_WINDOW[operation]
        if self.has_rate_limits and window.request_count > limit:
            raise build_rate_limit_error(operation, limit, math.ceil(window.ends_at - now))
