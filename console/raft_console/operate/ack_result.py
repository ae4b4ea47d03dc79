"""The outcome of one acknowledgement, and its summary for the operator."""

from typing import NamedTuple

from raft_console.state.snapshots import PendingBatch
from raft_console.text import format_count


class AckResult(NamedTuple):
    """How much of the confirmed mail an ack cleared, and the batch that is pending afterwards."""

    requested_count: int
    acknowledged_count: int
    # Whether the reply to the ack was lost.
    is_in_doubt: bool
    batch: PendingBatch
    # A notice that withheld rows were skipped. Empty if none were.
    skip_notice: str = ""
    # How many messages the cursor covered that Raft offered again, as it does with rows that it stored late.
    redelivered_count: int = 0

    @property
    def is_complete(self) -> bool:
        return self.acknowledged_count == self.requested_count

    @property
    def summary(self) -> str:
        if self.is_in_doubt:
            unread_count = self.requested_count - self.acknowledged_count
            return (
                "The ack got no reply, and is unsafe to repeat. "
                f"{unread_count} of {self.requested_count} are still unread."
            )
        if self.is_complete:
            return (
                f"Acknowledged {format_count(self.acknowledged_count, 'message')}. {self.skip_notice}".strip()
            )
        progress = f"Acknowledged {self.acknowledged_count} of {self.requested_count}"
        if self.acknowledged_count + self.redelivered_count == self.requested_count:
            return (
                f"{progress}. Raft offered the rest again: "
                "a message that it stored late is acknowledged only with its whole batch."
            )
        return f"{progress}, as the batch changed. Read the new batch."
