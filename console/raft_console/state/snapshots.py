"""The result of reading one data source at one time. The journal stores snapshots, and a replay applies them.

Each snapshot type has a time `at`, and a `KIND` that names its rows in the journal.
"""

from collections.abc import Sequence
from typing import ClassVar, get_args

from msgspec import Struct, field
from msgspec.structs import replace

from raft_console.asks.transcript import Transcript
from raft_console.protocol import messages, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Conversation, Mail
from raft_console.protocol.push import Registration
from raft_console.protocol.stream_state import StreamState


class StreamSnapshot(Struct, frozen=True):
    """The state of the console's own hint stream."""

    KIND: ClassVar[str] = "stream"
    at: float
    state: StreamState


class AppItem(Struct, frozen=True, rename="camel"):
    """The pending app events of one target.

    On a server that cannot list them, `kind` is "hinted" and `first_unread_at` is the time of the first hint.
    """

    target: str
    kind: str
    unread: int = 0
    preview: str | None = None
    first_unread_at: str | None = None


class UnreadSnapshot(Struct, frozen=True):
    """The conversations and app events that the agent has not read."""

    KIND: ClassVar[str] = "unread"
    at: float
    conversations: list[Conversation]
    # The number of unread conversations, including those on pages that were not fetched.
    total: int
    has_more: bool = False
    # The post time of the oldest unread message by target, where it is known.
    oldest_unread_times: dict[str, float] = field(name="oldest", default={})
    apps: list[AppItem] = []
    # The JSON of each row that could not be parsed.
    unparsed: list[str] = []
    # True if the counts come from hints, which name only the oldest messages of a conversation.
    is_lower_bound: bool = field(name="is_a_floor", default=False)

    @property
    def count(self) -> int:
        """The number of unread messages and app events."""
        return sum(row.unread for row in self.conversations) + sum(app.unread for app in self.apps)

    @property
    def count_label(self) -> str:
        suffix = "+" if self.has_more or self.is_lower_bound else ""
        return f"{self.count:,}{suffix}"

    def get_oldest_unread_time(self, conversation: Conversation) -> float | None:
        """Return the post time of the oldest unread message, or of the newest if that is unknown."""
        return self.oldest_unread_times.get(conversation.target) or timestamps.parse_timestamp(
            conversation.latest_at
        )


class UnreadDelta(Struct):
    """The difference between two unread snapshots, which the journal stores in place of the second."""

    # The new snapshot, with only the conversations that changed.
    changed_snapshot: UnreadSnapshot = field(name="listed")
    removed_targets: list[str] = field(name="gone")

    @classmethod
    def from_snapshots(cls, previous: UnreadSnapshot, current: UnreadSnapshot) -> UnreadDelta:
        previous_rows = set(previous.conversations)
        changed_rows = [row for row in current.conversations if row not in previous_rows]
        oldest = {
            target: at
            for target, at in current.oldest_unread_times.items()
            if previous.oldest_unread_times.get(target) != at
        }
        for row in changed_rows:
            if row.target in current.oldest_unread_times:
                oldest[row.target] = current.oldest_unread_times[row.target]
        current_targets = {row.target for row in current.conversations}
        removed_targets = [row.target for row in previous.conversations if row.target not in current_targets]
        return cls(replace(current, conversations=changed_rows, oldest_unread_times=oldest), removed_targets)

    def apply_to(self, previous: UnreadSnapshot | None) -> UnreadSnapshot:
        """Rebuild the snapshot that followed `previous`."""
        previous_rows = previous.conversations if previous else []
        previous_oldest_times = previous.oldest_unread_times if previous else {}
        outdated_targets = {
            *self.removed_targets,
            *(row.target for row in self.changed_snapshot.conversations),
        }
        rows = [row for row in previous_rows if row.target not in outdated_targets]
        rows += self.changed_snapshot.conversations
        rows.sort(key=Conversation.get_sort_key)
        oldest = {
            target: at for target, at in previous_oldest_times.items() if target not in outdated_targets
        }
        return replace(
            self.changed_snapshot,
            conversations=rows,
            oldest_unread_times=oldest | self.changed_snapshot.oldest_unread_times,
        )


class PendingBatch(Struct, frozen=True):
    """Raft's last `/events` reply, with every item that is not yet acknowledged."""

    KIND: ClassVar[str] = "batch"
    at: float
    reply: Json
    # The ids of items that Raft will not deliver again. They stay until the operator acknowledges them.
    once_only_ids: list[str] = field(name="once_only", default=[])
    acked_through: int | None = None
    # The cursor that would skip the rows that Raft counts but withholds.
    withheld_through: int | None = None
    # App events as fetched by id, which is the only form that includes their data.
    payloads: dict[str, Json] = {}

    def with_payload(self, mail: Mail) -> Mail:
        """Return `mail` with its data, if that was fetched."""
        return messages.parse_mail(self.payloads[mail.id]) if mail.id in self.payloads else mail

    def with_once_only(self, once_only_mail: Sequence[Mail]) -> PendingBatch:
        """Return a copy with the new items of `once_only_mail` prepended, and added to `once_only_ids`."""
        new_mail = [mail for mail in once_only_mail if mail.id not in self.once_only_ids]
        events = [*(mail.raw for mail in new_mail), *self.reply["events"]]
        once_only = [*self.once_only_ids, *(mail.id for mail in new_mail)]
        return replace(self, reply=self.reply | {"events": events}, once_only_ids=once_only)

    @property
    def mail(self) -> list[Mail]:
        return [messages.parse_mail(event) for event in self.reply["events"]]


class WebhookSnapshot(Struct, frozen=True):
    """The webhook registration, as Raft serves it."""

    KIND: ClassVar[str] = "webhook"
    at: float
    registration: Registration


class PresenceSnapshot(Struct, frozen=True):
    """The agent's status as Raft serves it, and how long it has been unchanged."""

    KIND: ClassVar[str] = "presence"
    at: float
    state: str
    detail: str
    # The time of the first of the consecutive snapshots with this status, including an earlier process's.
    since: float
    # Like `since`, but a long gap between two snapshots restarts it.
    watched_since: float = 0
    # Whether this snapshot or an earlier one had a status that no hook event produces.
    has_seen_report: bool = False

    @property
    def status(self) -> tuple[str, str]:
        return self.state, self.detail


class Check(Struct, frozen=True):
    """The result for one hop on the path from a message to its answer."""

    name: str
    # ok, warning, broken, unknown or unused.
    state: str
    evidence: str
    verdict: str | None = None
    fix: str = ""


class Diagnosis(Struct, frozen=True):
    """The verdict on an agent, with the checks that it is based on."""

    KIND: ClassVar[str] = "diagnosis"
    at: float
    verdict: str
    evidence: str
    fix: str
    checks: list[Check]
    # ok, warning, broken or unknown. Release 0.1 stored no severity, and all its faults were broken.
    severity: str = "broken"

    @property
    def is_fault(self) -> bool:
        return self.verdict not in ("healthy", "unknown")


type Snapshot = (
    StreamSnapshot
    | UnreadSnapshot
    | PendingBatch
    | Transcript
    | WebhookSnapshot
    | PresenceSnapshot
    | Diagnosis
)

SNAPSHOT_TYPES: frozendict[str, type[Snapshot]] = frozendict(
    {snapshot_type.KIND: snapshot_type for snapshot_type in get_args(Snapshot.__value__)}
)
# The journal stores each message of a transcript in its own row, so that it is written once.
MESSAGE_KIND = "message"
# Mail that this console acknowledged or marked read, as Raft delivered it.
CLEARED_KIND = "cleared"
UNREAD_DELTA_KIND = "unread changed"
EMPTY_BATCH = PendingBatch(0, {"events": []})
