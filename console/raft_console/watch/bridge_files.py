"""Reads the directory of one `raft agent bridge`: its log, its lock, and whether its process is alive."""

import copy
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
lazy import psutil

from raft_console import limits
from raft_console.journal.tail import LogTail
from raft_console.protocol import json_codec, timestamps
from raft_console.protocol.bridge import BridgeLog
from raft_console.state.agent_state import BridgeStatus

_LOG_FILE_NAME = "bridge.log"
_LOCK_FILE_NAME = "bridge.lock"
# A process that started this long after the bridge was last known to be alive has only reused its pid.
_PID_REUSE_SECONDS = 60


class _LockFile(Struct, rename="camel"):
    """The contents of `bridge.lock`."""

    pid: int
    created_at: str | None = None


class BridgeFiles:
    """One bridge's directory, with the state accumulated from the part of its log that was read."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.log = BridgeLog()
        self.log_tail = LogTail(directory / _LOG_FILE_NAME)

    def read_status(self) -> BridgeStatus:
        """Read the lock file, and return it with a copy of `log` that later lines do not change."""
        lock_path = self.directory / _LOCK_FILE_NAME
        lock = None
        with suppress(OSError), lock_path.open("rb") as file:
            lock = json_codec.parse_or_none(file.read(limits.MIB), _LockFile)
        log = copy.replace(self.log, accepted=dict(self.log.accepted))
        if lock is None:
            return BridgeStatus(log, has_lock=lock_path.exists())
        locked_at = timestamps.parse_timestamp(lock.created_at)
        last_alive_at = max(locked_at, log.last_line_at or 0) if locked_at else None
        is_alive = lock.pid > 0 and _is_process_alive(lock.pid, last_alive_at)
        return BridgeStatus(log, has_lock=True, pid=lock.pid, is_alive=is_alive)


def has_bridge_files(directory: Path) -> bool:
    return (directory / _LOG_FILE_NAME).exists() or (directory / _LOCK_FILE_NAME).exists()


def _is_process_alive(pid: int, last_alive_at: float | None) -> bool:
    """Uses psutil, because `os.kill(pid, 0)` terminates the process on Windows."""
    try:
        process = psutil.Process(pid)
        with suppress(psutil.AccessDenied):
            if last_alive_at and process.create_time() > last_alive_at + _PID_REUSE_SECONDS:
                return False
            return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess, OverflowError:
        return False
    return True
