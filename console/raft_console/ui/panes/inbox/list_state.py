"""Decides whether the Inbox lists conversations or the pulled batch, and which actions that enables."""

from raft_console.errors import RefusedError
from raft_console.protocol.messages import Mail
from raft_console.protocol.modes import Mode
from raft_console.state.snapshots import PendingBatch
from raft_console.ui.pane import Pane


class ListState:
    """The choice between the two lists. The batch is available only in Operate and in a replay."""

    def __init__(self, pane: Pane) -> None:
        self._pane = pane
        self._was_operating = False
        self.prefers_batch = False
        # The mail that the list was last built from, before filtering. Empty while it shows conversations.
        self.batch_mail: list[Mail] = []

    @property
    def can_show_batch(self) -> bool:
        return self._pane.state.mode is Mode.OPERATE or self._pane.state.is_replay

    @property
    def batch(self) -> PendingBatch | None:
        """The batch to list, or None to list the conversations."""
        state = self._pane.state
        # A recording made by release 0.1 has a batch and no transcript.
        has_only_batch = state.is_replay and state.transcript is None and self._has_pulled_mail
        return state.batch if self.can_show_batch and (self.prefers_batch or has_only_batch) else None

    @property
    def withheld_through(self) -> int:
        """The highest seq that Raft withheld from the listed batch, or 0 if it withheld nothing."""
        return (self.batch.withheld_through or 0) if self.batch else 0

    @property
    def _has_pulled_mail(self) -> bool:
        batch = self._pane.state.batch
        return bool(batch and batch.mail)

    def handle_mode_change(self) -> None:
        """On entering Operate, list the batch if it still has mail. On leaving, list the conversations."""
        is_operating = self._pane.state.mode is Mode.OPERATE
        if is_operating != self._was_operating:
            self._was_operating = is_operating
            self.prefers_batch = is_operating and self._has_pulled_mail

    def toggle_batch(self) -> None:
        """Switch to the other list. Raise RefusedError if no batch has been pulled."""
        if self._pane.state.batch is None:
            raise RefusedError("No batch has been pulled.", self._format_pull_advice())
        self.prefers_batch = not self.prefers_batch

    def get_no_batch_reason(self) -> str:
        return "" if self.batch_mail else f"No batch is on screen. {self._format_pull_advice()}"

    def get_ack_disabled_reason(self) -> str:
        """A batch with no mail can still be acknowledged, to skip the rows that Raft withheld."""
        return "" if self.withheld_through else self.get_no_batch_reason()

    def get_mark_disabled_reason(self) -> str:
        if not self.batch:
            return ""
        return f"Marks are for conversations. {self._pane.console.keymap.get_key('inbox.view')} lists them."

    def get_view_disabled_reason(self) -> str:
        return "" if self.can_show_batch else "There is a batch only after you take over and pull."

    def _format_pull_advice(self) -> str:
        return f"{self._pane.console.keymap.get_key('inbox.pull')} pulls one."
