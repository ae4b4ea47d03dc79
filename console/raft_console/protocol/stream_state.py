"""The connection state of the hint stream."""

from enum import StrEnum

from msgspec import Struct

from raft_console.protocol.rules import HEARTBEAT_SECONDS

# Two missed heartbeats, plus a margin for network latency.
STALE_SECONDS = 2 * HEARTBEAT_SECONDS + 5


class StreamPhase(StrEnum):
    """The stage of the connection. POLLING is the fallback where the server has no stream."""

    CONNECTING = "connecting"
    LIVE = "live"
    RETRYING = "retrying"
    POLLING = "polling"
    REJECTED = "rejected"
    OFF = "off"


class StreamState(Struct, frozen=True):
    """The stream's phase, with the error that caused it. It is stored in the journal."""

    phase: StreamPhase
    problem: str = ""
    retry_at: float | None = None
    # Set on reconnecting: the number of seconds during which hints may have been missed.
    gap: float | None = None
