"""Computes the `since` cursor that acknowledges only the mail that the operator confirmed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile

from raft_console.protocol.messages import Mail

WITHHELD_CAUSE = "The likely cause is that the agent lacks the inbox:receive grant."
WITHHELD_EXPLANATION = (
    f"Raft withholds some messages from the agent, and newer ones wait behind them. {WITHHELD_CAUSE}"
)
# The content hash of each message that the operator saw and selected, by message id.
type ConfirmedMail = Mapping[str, str]


def build_confirmations(selected: Iterable[Mail]) -> dict[str, str]:
    return {mail.id: mail.content_hash for mail in selected}


def is_confirmed(mail: Mail, confirmed: ConfirmedMail) -> bool:
    """Whether the operator confirmed `mail` with its current content. An edit voids the confirmation."""
    return confirmed.get(mail.id) == mail.content_hash


def get_safe_cursor(batch: Sequence[Mail], confirmed: ConfirmedMail) -> int | None:
    """Return the highest `since` that acknowledges only confirmed messages of the latest `batch`."""
    messages = [mail for mail in batch if not mail.is_delivered_once]
    # An unconfirmed message with no valid seq could have any position, so it blocks every cursor.
    unconfirmed_seqs = (mail.seq or 0 for mail in messages if not is_confirmed(mail, confirmed))
    first_unconfirmed_seq = min(unconfirmed_seqs, default=math.inf)
    return max((mail.seq for mail in messages if mail.seq and mail.seq < first_unconfirmed_seq), default=None)


def get_withheld_cursor(batch: Sequence[Mail], reply_cursor: object, sent_cursor: int | None) -> int | None:
    """Return `reply_cursor` if it is above every seq in `batch`, which means that Raft withheld rows.

    Raft counts withheld rows in `last_seen_seq`. They block their conversation until that cursor is sent.
    """
    expected_cursor = max([sent_cursor or 0, *(mail.seq or 0 for mail in batch)])
    # If `batch` has messages but no seq above `sent_cursor`, Raft returns the cursor `sent_cursor + 1`.
    if expected_cursor == sent_cursor and any(mail.seq for mail in batch):
        expected_cursor += 1
    has_valid_seqs = all(mail.seq or mail.is_delivered_once for mail in batch)
    if type(reply_cursor) is int and reply_cursor > expected_cursor and has_valid_seqs:
        return reply_cursor
    return None


def select_through_seq(batch: Sequence[Mail], seq: int) -> list[Mail]:
    """Return what `since=seq` acknowledges: a prefix by seq across every conversation, and no app event."""
    return [mail for mail in batch if mail.seq and mail.seq <= seq]


def select_clearable_prefix(unread: Sequence[Mail], can_clear: Callable[[Mail], bool]) -> list[Mail]:
    """Return the rows before the first that fails `can_clear`, as a read position covers all lower seqs."""
    return list(takewhile(lambda mail: mail.seq and can_clear(mail), unread))
