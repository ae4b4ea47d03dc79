"""The keys of the journal's key-value table, and the types of some values. Both are stored formats."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct, field

from raft_console.protocol.messages import Mail
from raft_console.text import truncate_text

PENDING_BATCH = "held batch"
# The ids of the app events that a pull may have consumed although its reply was lost.
APP_EVENTS_AT_RISK = "app events at risk"
# A LossInterval for the pull in flight, or for the last one if its reply was lost.
UNANSWERED_PULL = "unanswered pull"
# A LossInterval for earlier pulls whose replies were lost, until the next batch reports it.
UNREPORTED_LOSS = "unreported loss of app events"
PULLED_FOR_SAMPLE_AGENT = "pulled for the sample agent"
IGNORES_CURSOR_ACK = "server ignores ack=cursor"
IGNORES_CONSUME = "server ignores consume=false"
CONSUME_VERIFICATION = "verification of consume=false"
STATUS_REPORTS = "status reports"
# Every server URL that this agent has been used with. The keyring's entry names are derived from them.
SERVER_URLS = "server urls"

# Each prefix is followed by a conversation's target, an idempotency key or a directory.
DRAFT_PREFIX = "draft:"
SHOWN_THROUGH_PREFIX = "shown through:"
PENDING_SEND_PREFIX = "unsettled send:"
DISPLAY_RECORDS_PREFIX = "printouts of:"
BRIDGE_LOG_POSITION_PREFIX = "bridge log read through:"
# Followed by the id of a message that Raft was asked to clear, with no known result.
# The value is whether the latest pull still returned the message.
UNCONFIRMED_CLEAR_PREFIX = "unconfirmed clear:"
# Follows DISPLAY_RECORDS_PREFIX, instead of a target, for the display records of the pending batch.
BATCH_SUBJECT = "the batch"

_MAX_LABEL_TEXT_LENGTH = 60


class LossInterval(Struct, frozen=True):
    """The period in which an app event could arrive too late to be listed, and be consumed by a pull."""

    start: float
    end: float
    # The id of the newest row of the hints feed when the pull began.
    last_hint_id: int


class PendingSend(Struct, frozen=True):
    """An outgoing message. It is saved before the request, and deleted once its outcome has been shown."""

    # The idempotency key.
    key: str
    target: str
    # One text, except that a journal of release 0.1 can have several under one key.
    texts: list[str]
    at: float


class DisplayedMail(Struct, frozen=True):
    """A message that a command printed. `content_hash` identifies the version that was printed."""

    id: str
    content_hash: str = field(name="wording")
    seq: int | None
    # The message's line in a confirmation prompt.
    label: str

    @classmethod
    def from_mail(cls, mail: Mail) -> Self:
        excerpt = truncate_text(mail.text, _MAX_LABEL_TEXT_LENGTH)
        label = f"{mail.seq or 'app event'}  {mail.target}  {excerpt}"
        return cls(mail.id, mail.content_hash, mail.seq, label)


class DisplayRecord(Struct, frozen=True):
    """The mail that one command printed, which a later command may clear."""

    mail: list[DisplayedMail]
    # A seq, not an index. For a conversation, the highest seq that the agent had read when `mail` was
    # printed. For a batch, `withheld_through`: the cursor that skips withheld rows. 0 if there is none.
    position: int = 0

    @classmethod
    def from_mail(cls, printed: Sequence[Mail], position: int | None) -> Self:
        return cls([DisplayedMail.from_mail(mail) for mail in printed], position or 0)


class ShellDisplayRecords(Struct):
    """The latest DisplayRecord of each shell.

    A script may start a new shell for each step, so any shell may use the last record unless `is_contested`.
    """

    records_by_shell: dict[str, DisplayRecord] = field(name="printed", default={})
    # The id of the shell that printed most recently.
    last_shell_id: str = field(name="last", default="")
    # Whether mail has been printed since the last ack.
    is_pending: bool = False
    # Whether several shells have printed different mail since the last ack.
    is_contested: bool = False
