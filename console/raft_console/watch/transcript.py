"""Holds the transcript reducer's state, and publishes it to the store."""

from collections.abc import Iterable, Mapping, Sequence

from raft_console.asks.matcher import LOOKBACK_SECONDS
from raft_console.protocol.chat import ChatMessage, OwnTask
from raft_console.protocol.messages import Mail
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.watch.reducer import transcript as reducer
from raft_console.watch.reducer.transcript import TranscriptState
from raft_console.watch.results import AskPage, FetchedMessages, InaccessibleConversation


class TranscriptBuilder:
    """Merges fetched results into `state`. The store receives them only on `publish_snapshot`."""

    def __init__(self, store: StateStore, clock: Clock) -> None:
        self.state = TranscriptState()
        self._store = store
        self._clock = clock

    @property
    def read_seqs(self) -> Mapping[str, int]:
        return self.state.read_seqs

    def reset_coverage(self, since: float) -> None:
        self.state = reducer.reset_coverage(self.state, since)

    def add_search(self, fetched: FetchedMessages) -> Sequence[ChatMessage]:
        """Return the messages of `fetched` that were new or edited."""
        merge = reducer.merge_search(self.state, fetched, self._store.state.agent, self._clock.now())
        self.state = merge.state
        return merge.new_messages

    def add_history(self, target: str, page: Iterable[Mail], read_seq: int | None) -> None:
        self.state = reducer.merge_history(self.state, page, self._store.state.agent, self._clock.now())
        if read_seq is not None:
            self.advance_read_seq(target, read_seq)

    def add_ask_check(self, result: AskPage | InaccessibleConversation) -> None:
        match result:
            case AskPage():
                self.add_history(result.target, result.mail, result.read_seq)
                self.state = reducer.remove_messages(self.state, result.deleted_asks)
            case InaccessibleConversation():
                self.state = reducer.clear_asks(self.state, result.target, self._clock.now())

    def add_tasks(self, tasks: Sequence[OwnTask] | None, lookback_seconds: float = LOOKBACK_SECONDS) -> None:
        """`tasks` is None if the task list could not be read."""
        now = self._clock.now()
        self.state = reducer.merge_tasks(
            self.state, tasks, self._store.state.agent, now, now - lookback_seconds
        )

    def advance_read_seq(self, target: str, read_seq: int) -> None:
        self.advance_read_seqs({target: read_seq})

    def advance_read_seqs(self, read_seqs: Mapping[str, int]) -> None:
        published = self._store.state.transcript
        self.state = reducer.merge_read_seqs(self.state, read_seqs, published, self._clock.now())

    def publish_snapshot(self, *, is_fresh: bool = False, lookback_seconds: float = LOOKBACK_SECONDS) -> None:
        """Apply the transcript to the store. Set `is_fresh` after a search, so that it is diagnosed."""
        now = self._clock.now()
        since = now - lookback_seconds
        self.state = reducer.prune_messages(self.state, now, since)
        self._store.apply_snapshot(reducer.build_transcript(self.state, now, since), is_fresh=is_fresh)
