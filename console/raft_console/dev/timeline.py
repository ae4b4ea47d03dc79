"""The rows that `dev` shows between the agent's requests."""

from typing import Literal

from raft_console.journal.feed import FeedEntry
from raft_console.sandbox.requests import LoggedRequest
from raft_console.system.clock import Clock
from raft_console.watch.tap import TapWatch

# "person" is an action of the user's, and "process" is a start or a stop of the agent.
type RowKind = Literal["person", "process", "output", "crash", "finding"]


class Timeline:
    """Adds rows to the feed in which `tap` lists the agent's requests."""

    def __init__(self, tap: TapWatch, clock: Clock) -> None:
        self._tap = tap
        self._clock = clock
        self._shown_warnings: set[str] = set()

    def add_row(self, kind: RowKind, text: str) -> None:
        if kind == "process":
            self._tap.reset_poll_history()
        self._tap.add_row(FeedEntry(self._clock.now(), kind, summary=text))

    def add_sandbox_warning(self, request: LoggedRequest) -> None:
        """Show each distinct warning once, so an unimplemented route is not mistaken for an agent bug."""
        if request.warning and request.warning not in self._shown_warnings:
            self._shown_warnings.add(request.warning)
            self.add_row("finding", request.warning)
