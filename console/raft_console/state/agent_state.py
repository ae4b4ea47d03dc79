"""`AgentState`, the one value that every pane, command and verdict reads."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TypedDict

from msgspec import Struct, field

from raft_console.asks.transcript import Transcript
from raft_console.errors import ConsoleError
from raft_console.protocol.activity import Activity
from raft_console.protocol.bridge import BridgeLog
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Mail
from raft_console.protocol.modes import Mode
from raft_console.protocol.push import Registration
from raft_console.protocol.rules import PUBLISHED, Rules
from raft_console.state.snapshots import (
    Diagnosis,
    PendingBatch,
    PresenceSnapshot,
    StreamSnapshot,
    UnreadSnapshot,
    WebhookSnapshot,
)
from raft_console.state.traffic import Traffic

REPLAY_IS_READ_ONLY = "A replay is offline and changes nothing."


class DataSource(StrEnum):
    """A source of snapshots. Each can fail independently of the others."""

    IDENTITY = "identity"
    JOURNAL = "journal"
    UNREAD = "unread"
    TRANSCRIPT = "transcript"
    WEBHOOK = "webhook"
    PRESENCE = "presence"


class BridgeStatus(Struct, frozen=True):
    """The state of one `raft agent bridge`, read from its log and its lock file."""

    log: BridgeLog
    has_lock: bool = False
    pid: int | None = None
    is_alive: bool = False


class OwnReports(Struct, frozen=True):
    """The status reports that this console has sent. Raft has no route that lists them."""

    # The status that Raft is predicted to hold after these reports.
    predicted_activity: Activity = field(name="held", default=Activity())
    event_ids: list[str] = field(name="ids", default=[])
    # Raft accepted the console's last hook event, and the dot did not change.
    was_hook_ignored: bool = False


class AgentState(Struct, frozen=True, kw_only=True):
    """Everything that is known about one agent. A new field must be added to `StateFields` too."""

    server: str = ""
    is_loopback: bool = False
    credential_source: str = ""
    profile: str = ""
    expected_agent_ids: Sequence[str] = ()
    rules: Rules = PUBLISHED
    old_unread_seconds: float = 300
    answer_within_seconds: float = 600

    mode: Mode = Mode.WATCH
    is_replay: bool = False
    # Until `is_confirmed`, this is the cached identity or the one that the profile claims, if any.
    identity: Identity | None = None
    is_confirmed: bool = False
    # Seconds by which the server's clock is ahead of the local clock, which the bridge's log uses.
    clock_skew: float = 0
    # When Raft last recorded the agent as seen, predicted from the console's own calls.
    last_seen: float | None = None
    failures: Mapping[DataSource, ConsoleError] = frozendict()
    # The sources read since startup or since Local mode ended. Others are displayed, but not diagnosed.
    fresh_sources: frozenset[DataSource] = frozenset()

    stream: StreamSnapshot | None = None
    stream_active_at: float | None = None
    transcript: Transcript | None = None
    unread: UnreadSnapshot | None = None
    # A webhook notice named a message that is not yet in the hints or the unread list.
    has_unindexed_notice: bool = False
    # When a read position last advanced while the console was only watching.
    last_read_at: float | None = None
    webhook: WebhookSnapshot | None = None
    receiver_url: str | None = None
    # The HTTP status that the built-in receiver is forced to respond with.
    receiver_response_status: int | None = None
    presence: PresenceSnapshot | None = None
    has_reported_status: bool = False
    # The `applied_at` of the console's last report that Raft was seen to replace with another status.
    report_superseded_at: float = 0
    has_bridge_directory: bool = False
    bridges: Sequence[BridgeStatus] = ()
    traffic: Traffic | None = None

    batch: PendingBatch | None = None
    # Mail that Raft delivered to this console and will not deliver to the agent.
    undeliverable_mail: Sequence[Mail] = ()
    drafts: Mapping[str, str] = frozendict()
    reports: OwnReports = OwnReports()
    # The latest diagnosis of the fields above. In a replay, the recorded diagnosis.
    diagnosis: Diagnosis | None = None

    @property
    def agent_label(self) -> str:
        """The agent and the server, as every prompt names them."""
        return f"@{self.identity.name if self.identity else '?'} on {self.server}"

    @property
    def agent(self) -> Identity:
        """`identity`, or a placeholder that matches no message while `identity` is None."""
        return self.identity or Identity("", "")

    @property
    def agent_id(self) -> str:
        return self.identity.agent_id if self.identity else ""

    @property
    def handle(self) -> str:
        return self.identity.name if self.identity else ""

    @property
    def registration(self) -> Registration | None:
        return self.webhook.registration if self.webhook else None

    @property
    def bridge(self) -> BridgeStatus | None:
        """The bridge that is alive, or else the one that wrote to its log last."""
        return max(
            self.bridges, key=lambda bridge: (bridge.is_alive, bridge.log.last_line_at or 0), default=None
        )

    def get_messages(self, target: str) -> Sequence[ChatMessage]:
        """Return the transcript's messages in `target`, oldest first."""
        return self.transcript.conversations.get(target, ()) if self.transcript else ()

    def get_incoming_after(self, target: str, seq: int) -> list[ChatMessage]:
        """Return the messages that others posted in `target` after `seq`, oldest first."""
        return [message for message in self.get_messages(target) if message.seq > seq and not message.is_own]

    def is_current(self, source: DataSource) -> bool:
        """Whether `source` is fresh, and its last read succeeded."""
        return source in self.fresh_sources and source not in self.failures

    def get_failure(self, source: DataSource) -> ConsoleError | None:
        """Return the failure of `source`, or else of the identity, without which no source is read."""
        return self.failures.get(source) or self.failures.get(DataSource.IDENTITY)


class StateFields(TypedDict, total=False):
    """The fields of `AgentState` as optional keyword arguments, so that mypy checks `StateStore.update`."""

    server: str
    is_loopback: bool
    credential_source: str
    profile: str
    expected_agent_ids: Sequence[str]
    rules: Rules
    old_unread_seconds: float
    answer_within_seconds: float
    mode: Mode
    is_replay: bool
    identity: Identity | None
    is_confirmed: bool
    clock_skew: float
    last_seen: float | None
    failures: Mapping[DataSource, ConsoleError]
    fresh_sources: frozenset[DataSource]
    stream: StreamSnapshot | None
    stream_active_at: float | None
    transcript: Transcript | None
    unread: UnreadSnapshot | None
    has_unindexed_notice: bool
    last_read_at: float | None
    webhook: WebhookSnapshot | None
    receiver_url: str | None
    receiver_response_status: int | None
    presence: PresenceSnapshot | None
    has_reported_status: bool
    report_superseded_at: float
    has_bridge_directory: bool
    bridges: Sequence[BridgeStatus]
    traffic: Traffic | None
    batch: PendingBatch | None
    undeliverable_mail: Sequence[Mail]
    drafts: Mapping[str, str]
    reports: OwnReports
    diagnosis: Diagnosis | None
