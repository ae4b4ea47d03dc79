"""Switching between Local, Watch and Operate."""

from raft_console.client.access_policy import AccessPolicy
from raft_console.client.consumer_lock import ConsumerLock
from raft_console.errors import RefusedError
from raft_console.journal.database import Journal
from raft_console.state.agent_state import REPLAY_IS_READ_ONLY
from raft_console.state.store import StateStore
from raft_console.system.paths import AppPaths


class ModeControl:
    """Owns the consumer lock, and is the only caller that asks the access policy for a grant."""

    def __init__(
        self, access_policy: AccessPolicy, journal: Journal, store: StateStore, paths: AppPaths
    ) -> None:
        self._access_policy = access_policy
        self._journal = journal
        self._store = store
        self._paths = paths
        self._consumer_lock: ConsumerLock | None = None

    def take_over(self, holder: str = "a console in Operate") -> None:
        """Enter Operate as the one consumer on this machine. This sends no request."""
        identity = self._access_policy.require_expected_agent()
        self._journal.require_disk_space()
        if self._consumer_lock is None:
            lock = ConsumerLock(self._paths, identity)
            lock.acquire(holder)
            self._consumer_lock = lock
        self.allow_writes()

    def get_other_consumer(self) -> str | None:
        """Describe the process that would block a take-over. Raises if the token is another agent's."""
        if self._consumer_lock:
            return None
        identity = self._access_policy.require_expected_agent()
        return ConsumerLock(self._paths, identity).get_holder()

    def allow_writes(self) -> None:
        """Enter Operate. Without `take_over`, that allows sending and reporting, but not consuming."""
        self._access_policy.grant_writes(self._consumer_lock)
        self._publish_mode()

    def hand_back(self, *, local: bool = False) -> None:
        """Release the consumer lock and enter Watch, or Local if `local` is true."""
        if self._store.state.is_replay:
            raise RefusedError(REPLAY_IS_READ_ONLY)
        self._access_policy.revoke_grant(local=local)
        self.release_lock()
        self._publish_mode()

    def release_lock(self) -> None:
        if self._consumer_lock:
            self._consumer_lock.release()
        self._consumer_lock = None

    def _publish_mode(self) -> None:
        self._store.update(mode=self._access_policy.mode)
