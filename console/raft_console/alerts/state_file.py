"""The monitor's persistent state: the open incidents and the undelivered alerts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field

from raft_console.alerts.rules import Alert, Incidents
from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.system import files
from raft_console.system.locks import create_file_lock

_FORMAT_VERSION = 1


class UndeliveredAlert(Struct, eq=False):
    """An alert that is queued for one destination. Instances are compared by identity."""

    destination: str
    alert: Alert
    queued_at: float = field(name="at")


class _MonitorState(Struct):
    """The file's JSON content."""

    version: int
    incidents: Incidents = field(default_factory=Incidents, name="troubles")
    undelivered: list[UndeliveredAlert] = []


class MonitorStateFile:
    """Loads `incidents` and `undelivered`, which callers change in place, and saves them.

    Both are in one file, so that a crash cannot leave an alert marked as fired but not queued.
    """

    def __init__(self, path: Path, on_warning: Callable[[str], None]) -> None:
        self._path = path
        self._on_warning = on_warning
        self._has_write_failed = False
        self._saved_data = path.read_bytes() if path.exists() else b""
        self._state = self._parse_state(self._saved_data)
        self.incidents = self._state.incidents
        self.undelivered = self._state.undelivered

    def _parse_state(self, data: bytes) -> _MonitorState:
        state = json_codec.parse_or_none(data, _MonitorState)
        if state is None:
            if data:
                self._on_warning(f"{self._path} is damaged, so alerts that had fired will fire again.")
            return _MonitorState(_FORMAT_VERSION)
        if state.version > _FORMAT_VERSION:
            raise RefusedError(f"{self._path} is from a newer release.", "Upgrade raft-console.")
        return state

    def save_state(self) -> None:
        """Write the state if it has changed. A failure only warns, so that a full disk stops no alert."""
        data = json_codec.dumps(self._state).encode()
        if data == self._saved_data:
            return
        try:
            files.write_private_file(self._path, data)
        except OSError as error:
            if not self._has_write_failed:
                self._on_warning(f"Cannot write {self._path}: {error.strerror}. A restart may repeat alerts.")
            self._has_write_failed = True
        else:
            self._saved_data = data
            self._has_write_failed = False


@contextmanager
def open_state_file(path: Path, on_warning: Callable[[str], None]) -> Iterator[MonitorStateFile]:
    """Lock and load the file at `path`. Raises RefusedError if another monitor holds its lock."""
    files.make_private_directory(path.parent)
    try:
        lock = create_file_lock(path.with_suffix(".lock")).acquire(blocking=False)
    except TimeoutError:
        raise RefusedError(
            "A monitor of the same agents is running.", "Stop it, or choose other agents with --only."
        ) from None
    with lock:
        yield MonitorStateFile(path, on_warning)
