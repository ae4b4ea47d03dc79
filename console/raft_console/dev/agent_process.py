"""The agent's process under `dev`: its state, its output, and restarting it."""

import asyncio
import shlex
import signal
from collections.abc import Callable
from typing import NamedTuple

from raft_console.dev.source_watcher import SourceChanges, SourceWatcher
from raft_console.dev.timeline import Timeline
from raft_console.errors import RefusedError
from raft_console.system.process.supervised import SupervisedProcess

_POLL_INTERVAL_SECONDS = 0.05
# The time between SIGTERM and SIGKILL.
_GRACE_SECONDS = 3


class ProcessState(NamedTuple):
    """The state of the agent's process, as the dashboard shows it."""

    label: str
    style_name: str


_RUNNING = ProcessState("running", "good")
_STOPPING = ProcessState("stopping", "muted")
_STOPPED = ProcessState("stopped", "muted")
_KILLED = ProcessState("killed", "warning")
_START_FAILED = ProcessState("could not be started", "error")


class DevProcess:
    """Starts, stops and reloads the agent, and adds its output and each change of state to the timeline."""

    def __init__(
        self, child: SupervisedProcess, timeline: Timeline, show_warning: Callable[[str], None]
    ) -> None:
        self._child = child
        self._timeline = timeline
        self._show_warning = show_warning
        self._source_watcher = SourceWatcher(child.command)
        # A key press, a reload and the agent's own exit can each change `state`.
        self._state_lock = asyncio.Lock()
        self.state = _STOPPED

    @property
    def is_running(self) -> bool:
        return self.state == _RUNNING

    async def start(self, description: str = "started") -> None:
        """Stop the previous run, if any, and start the command. `description` begins the timeline's row."""
        async with self._state_lock:
            await self._stop_child()
            try:
                await self._child.start()
            except RefusedError:
                self.state = _START_FAILED
                raise
            self._source_watcher.begin_startup()
            self.state = _RUNNING
            self._timeline.add_row("process", f"{description}: {shlex.join(self._child.command)}")

    async def stop(self) -> None:
        """Send SIGTERM, and kill the process if it has not exited after `_GRACE_SECONDS`."""
        async with self._state_lock:
            await self._stop_child()

    async def kill(self) -> None:
        async with self._state_lock:
            await self._kill_child()
            self.state = _KILLED

    def record_request(self) -> None:
        """Call before each of the agent's requests is shown. The first one ends the agent's startup."""
        self._source_watcher.end_startup()
        # Output that was printed before a request is shown above that request.
        self._flush_output()

    async def poll_output_and_exit(self) -> None:
        """Run until cancelled. An agent that exits is not restarted, so that its last lines can be read."""
        while True:
            self._flush_output()
            exit_code = self._child.exit_code
            if exit_code is not None and not self._state_lock.locked():
                await self._handle_exit(exit_code)
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def reload_on_change(self) -> None:
        """Restart the agent whenever a source file is edited, until cancelled."""
        try:
            async for changes in self._source_watcher.watch_changes():
                await self._apply_changes(changes)
        except (OSError, RuntimeError) as error:
            self._show_warning(f"Files cannot be watched, so --reload is off: {error}")

    async def _handle_exit(self, exit_code: int) -> None:
        description = _describe_exit(exit_code)
        async with self._state_lock:
            await self._kill_child()
            self.state = ProcessState(description, "error")
            self._timeline.add_row("crash", description)

    async def _apply_changes(self, changes: SourceChanges) -> None:
        if not changes.edited_files:
            self._flush_output()
            file_name = min(file.name for file in changes.generated_files)
            self._timeline.add_row(
                "process", f"not restarted for {file_name}, which changes each time the agent starts"
            )
            return
        file_name = min(file.name for file in changes.edited_files)
        try:
            await self.start(f"restarted, as {file_name} changed")
        except RefusedError as error:
            self._show_warning(str(error))

    async def _stop_child(self) -> None:
        self.state = _STOPPING
        has_exited = await self._child.stop(_GRACE_SECONDS)
        self.state = _STOPPED
        self._flush_output()
        if not has_exited:
            self._timeline.add_row(
                "process", f"killed, as it did not exit within {_GRACE_SECONDS} s of SIGTERM"
            )

    async def _kill_child(self) -> None:
        await self._child.kill()
        self._source_watcher.end_startup()
        self._flush_output()

    def _flush_output(self) -> None:
        lines = self._child.pop_output_lines()
        if len(lines) == self._child.max_lines:
            self._timeline.add_row(
                "process", "it prints faster than can be shown, so some lines are left out"
            )
        for line in lines:
            self._timeline.add_row("output", line.expandtabs(4))


def _describe_exit(exit_code: int) -> str:
    """A negative `exit_code` is the number of the signal that ended the process."""
    try:
        return f"was ended by {signal.Signals(-exit_code).name}"
    except ValueError:
        return f"exited with code {exit_code}"
