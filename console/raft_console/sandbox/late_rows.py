"""Late rows: messages whose write committed after an ack of `/events` had passed their seq."""

from collections.abc import Collection, Iterable

from raft_console.sandbox.models import Post

_MAX_ROWS_PER_PULL = 100


class LateRows:
    """One agent's late rows. Only an `/events` ack creates one. A row that `/history` skips is lost."""

    def __init__(self) -> None:
        # Messages that have a seq, but that no request can see yet.
        self.uncommitted: set[Post] = set()
        # The messages that were uncommitted when the pending batch was selected.
        self.invisible_to_batch: set[Post] = set()
        # The `last_seen_seq` of the pending batch. Only a `since` at or above it acknowledges its late rows.
        self.batch_cursor = 0.0
        # The late rows that have not been acknowledged.
        self._skipped: set[Post] = set()

    def __contains__(self, post: Post) -> bool:
        return post in self._skipped

    def add_skipped_posts(self, posts: Iterable[Post]) -> None:
        self._skipped.update(posts)

    def list_committed_posts(self) -> list[Post]:
        """Return the late rows that the next pull delivers, in seq order."""
        committed = self._skipped - self.uncommitted
        return sorted(committed, key=lambda post: post.seq)[:_MAX_ROWS_PER_PULL]

    def acknowledge_posts(self, posts: Collection[Post]) -> list[Post]:
        """Remove the late rows among `posts`, and return them."""
        acknowledged = [post for post in posts if post in self._skipped]
        self._skipped.difference_update(acknowledged)
        return acknowledged
