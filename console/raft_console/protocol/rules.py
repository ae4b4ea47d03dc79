"""Raft's limits and intervals, and presets for the rules on which its documentation and source differ."""

from typing import NamedTuple

from msgspec import Struct

API_PREFIX = "/internal/agent-api"
HEARTBEAT_SECONDS = 25
SEEN_TIMEOUT_SECONDS = 120
MAX_REQUEST_BYTES = 102_400

MAX_BATCH_MESSAGES_PER_CONVERSATION = 5
MAX_BATCH_CONVERSATIONS = 8
MAX_BATCH_MESSAGES = 20
MAX_PULL_SIZE = 200
MAX_HISTORY_PAGE_SIZE = 100
MAX_UNREAD_PAGE_SIZE = 50
MAX_SEARCH_PAGE_SIZE = 50
MAX_MENTION_PAGE_SIZE = 100
# A search that reaches further back can increment a counter that the workspace's owner sees.
MAX_SEARCH_AGE_SECONDS = 29 * 86_400

HIDDEN_UNREAD_NOTICE = (
    "Older unread messages are hidden here, because the workspace's plan shows only 30 days."
)


class StatusExpiry(NamedTuple):
    """The ages at which a status expires."""

    # Since `occurred_at`. A busy status then falls back to online.
    busy_seconds: float
    # Since `applied_at`. Any status then falls back to offline.
    any_seconds: float


class Rules(Struct, frozen=True):
    """One preset of the rules on which Raft's documentation and source differ. Durations are in seconds."""

    name: str
    # How long a receiver must answer 401 before push is disabled. None: 401 counts like 404 and 410.
    unauthorized_grace_seconds: float | None
    # Whether Raft sends test notices to a disabled webhook.
    recovery_probes: bool
    # The minimum interval between two updates of the last-seen time.
    seen_throttle_seconds: float
    # None: a status never expires.
    status_expiry: StatusExpiry | None


PUBLISHED = Rules(
    "published",
    unauthorized_grace_seconds=None,
    recovery_probes=False,
    seen_throttle_seconds=30,
    status_expiry=None,
)
SOURCE = Rules(
    "source",
    unauthorized_grace_seconds=24 * 3600,
    recovery_probes=True,
    seen_throttle_seconds=60,
    status_expiry=StatusExpiry(busy_seconds=150, any_seconds=600),
)
PRESETS = frozendict({rules.name: rules for rules in (PUBLISHED, SOURCE)})
