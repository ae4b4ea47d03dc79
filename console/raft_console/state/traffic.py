"""What the agent's own calls show, as the tap recorded them."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from raft_console.asks.transcript import Transcript
from raft_console.protocol.call_summaries import CallFinding, DeliveredItem
from raft_console.protocol.exchanges import Exchange


class RetainedCall(Struct, frozen=True):
    """A call that is stored beyond the rotation of its record, with its annotations."""

    exchange: Exchange
    description: str = field(name="summary")
    acknowledged: tuple[DeliveredItem, ...]
    findings: list[CallFinding]


class RecordedCall(Struct, frozen=True):
    """The time of one call, and a sentence that describes it."""

    at: float
    description: str


class PendingMail(Struct, frozen=True):
    """Mail in `target` that has waited for the agent since `at`."""

    at: float
    target: str


class ReportedStatus(Struct, frozen=True):
    """The agent's newest status. `at` is the time of the first of the consecutive reports of `state`."""

    at: float
    state: str


class FailedSend(Struct, frozen=True):
    """A message of the agent's that Raft rejected or held."""

    at: float
    target: str
    text: str
    # Raft's error code, or "" if the message was held.
    rejection_code: str
    finding: CallFinding
    # The id of the message that it most likely answered.
    ask_id: str = ""


class TappedMail(Struct, frozen=True, eq=False):
    """The mail and sends that passed through the tap. Compared by identity, and rebuilt only on a change."""

    transcript: Transcript
    # Both by message id.
    pulled_at: Mapping[str, float] = frozendict()
    acknowledged_at: Mapping[str, float] = frozendict()
    failed_sends: Sequence[FailedSend] = ()
    # The newest send, if it failed.
    failing_send: FailedSend | None = None

    def get_first_pull_time(self, message_id: str, answered_at: float | None) -> float | None:
        """Return when the agent first pulled the message. A pull after `answered_at` is only a lookup."""
        pulled_at = self.pulled_at.get(message_id)
        if not pulled_at or (answered_at and pulled_at > answered_at):
            return None
        return pulled_at


class Traffic(Struct, frozen=True, kw_only=True):
    """The summary of all the calls that the tap recorded."""

    last_call: RecordedCall
    mail: TappedMail
    # The "seen" time that Raft would hold from these calls alone.
    last_seen: float | None = None
    # When the hint stream last carried data. None while it is closed.
    stream_active_at: float | None = None
    last_read_at: float | None = None
    # The first hint since the agent last read.
    unhandled_hint: PendingMail | None = None
    # The oldest message of the last batch, with the time at which it was first pulled.
    redelivered_message: PendingMail | None = None
    # Each holds the call that failed, and is cleared when a later call of that kind succeeds.
    unreachable: RecordedCall | None = None
    rejected: RecordedCall | None = None
    denied: RecordedCall | None = None
    status: ReportedStatus | None = None
    # Raft accepted a whole batch that held a status report.
    has_reported_status: bool = False
    # The newest finding of each name.
    findings: Mapping[str, CallFinding] = frozendict()
