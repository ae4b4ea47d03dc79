"""The lock that lets only one process on this machine consume an agent's mail."""

import os
from contextlib import suppress

from raft_console.errors import RefusedError
from raft_console.protocol.identity import Identity
from raft_console.system import files
from raft_console.system.locks import create_file_lock
from raft_console.system.paths import AppPaths


class ConsumerLock:
    """A file lock, which is released if its process dies, and a holder file that describes that process."""

    def __init__(self, paths: AppPaths, identity: Identity) -> None:
        self._lock_file = paths.get_consumer_lock_file(identity.server_id, identity.agent_id)
        self._holder_file = self._lock_file.with_suffix(".holder")
        self._agent_name = identity.name
        self._lock = create_file_lock(self._lock_file)

    @property
    def is_held(self) -> bool:
        return self._lock.is_locked

    def acquire(self, holder: str) -> None:
        """Take the lock, or raise. Other processes show `holder`, such as "a console in Operate"."""
        try:
            files.make_private_directory(self._lock_file.parent)
            self._lock.acquire(blocking=False)
            files.write_private_file(self._holder_file, f"{holder} (pid {os.getpid()})".encode())
        except TimeoutError:
            raise RefusedError(
                f"The inbox of @{self._agent_name} is being consumed by {self._read_holder_file()}.",
                "Stop that first: two programs that pull one inbox lose each other's mail.",
            ) from None
        except OSError as error:
            self.release()
            raise RefusedError(f"Cannot take the lock {self._lock_file}: {error.strerror}.") from None

    def release(self) -> None:
        if self.is_held:
            with suppress(OSError):
                self._holder_file.unlink()
        self._lock.release(force=True)

    def get_holder(self) -> str | None:
        """Describe the process that holds the lock, or return None if it is free.

        The test takes the lock briefly. It runs only if the holder file exists, which is while the lock is
        held or after its holder crashed, so it does not compete with `acquire` for a free lock.
        """
        if not self._holder_file.exists():
            return None
        with suppress(OSError):
            try:
                self._lock.acquire(blocking=False)
            except TimeoutError:
                return self._read_holder_file()
            self.release()
        return None

    def _read_holder_file(self) -> str:
        try:
            return self._holder_file.read_text("utf-8", "replace")
        except OSError:
            return "another process"
