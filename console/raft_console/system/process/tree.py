"""Finding and ending a child and all of its descendants. These functions block, so call them in a thread."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_KILL_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.01


class ProcessTree:
    """A root process and its descendants, including those whose parent has exited.

    Such an orphan is recognized by the root's session id, or by inheriting `marker_variable`.
    """

    def __init__(self, marker_variable: str) -> None:
        self.marker_variable = marker_variable
        self._root_pid: int | None = None
        # psutil compares creation times, so these are never confused with a process that reuses a pid.
        self._members: set[psutil.Process] = set()

    def set_root(self, pid: int | None) -> None:
        self._root_pid = pid
        if pid is not None:
            with suppress(psutil.Error):
                self._members = {*self._members, psutil.Process(pid)}

    def find_members(self) -> list[psutil.Process]:
        """Return the running members, each parent before its children."""
        members = set(filter(is_running, self._members))
        members.update(filter(self._is_marked, psutil.process_iter()))
        descendants: set[psutil.Process] = set()
        for member in sorted(members, key=_get_start_order):
            if member not in descendants:
                with suppress(psutil.Error):
                    descendants.update(member.children(recursive=True))
        self._members = set(filter(is_running, members | descendants))
        return sorted(self._members, key=_get_start_order)

    def kill(self) -> None:
        """Kill every member, and any that is forked meanwhile."""
        deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
        while _kill_processes(self.find_members()) and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)

    def _is_marked(self, process: psutil.Process) -> bool:
        try:
            if sys.platform != "win32" and os.getsid(process.pid) == self._root_pid:
                return True
            return self.marker_variable in process.environ()
        except psutil.Error, OSError:
            return False


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _get_start_order(process: psutil.Process) -> tuple[float, int]:
    try:
        return process.create_time(), process.pid
    except psutil.Error:
        return 0, process.pid


def _kill_processes(processes: Iterable[psutil.Process]) -> int:
    """Return how many were signalled, which excludes those of another user."""
    killed_count = 0
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
            killed_count += 1
    return killed_count
