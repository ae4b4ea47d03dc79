"""Running a command as if this process were not its parent.

It shares this process's terminal, process group and inherited descriptors, and receives each signal once.
"""

import asyncio
import os
import signal
import sys
import time
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TextIO

from raft_console.system.process.signal_probe import SignalProbe, open_signal_probe
from raft_console.system.process.watchdog import GuardedTree
from raft_console.system.signals import is_signal_ignored

# How long the descendants that remain after the command has exited may take to shut down.
_GRACE_SECONDS = 10


async def run_transparent(
    tree: GuardedTree, command: Sequence[str], environment: Mapping[str, str], *, stdout: TextIO | None
) -> int:
    """Return the exit code as a shell reports it, once the command and its descendants have exited."""
    # Python opens its own descriptors as non-inheritable, so only the inherited ones pass.
    spawn_child = partial(tree.spawn_root, command, environment, stdout=stdout, close_fds=False)
    exit_code = await _run_child(tree, spawn_child)
    return exit_code if exit_code >= 0 else 128 - exit_code


if sys.platform == "win32":

    async def _run_child(tree: GuardedTree, spawn_child: Callable[[], Awaitable[Process]]) -> int:
        child = await spawn_child()
        # The console sends ctrl+c to the child as well.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return await child.wait()

else:
    _STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
    _FORWARDED_SIGNALS = (*_STOP_SIGNALS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH)

    class _SignalForwarder:
        """Forwards, in order, each signal that the child has not received from the sender."""

        def __init__(self, probe: SignalProbe) -> None:
            self._probe = probe
            self._queue: asyncio.Queue[tuple[signal.Signals, float]] = asyncio.Queue()
            self.broadcast_signals: set[signal.Signals] = set()

        def install_handler(self, number: signal.Signals) -> None:
            asyncio.get_running_loop().add_signal_handler(number, self._enqueue_signal, number)

        async def forward_signals(self, child: Process) -> None:
            while True:
                number, received_at = await self._queue.get()
                was_broadcast = await self._probe.was_broadcast(number, received_at)
                if was_broadcast:
                    self.broadcast_signals.add(number)
                with suppress(ProcessLookupError, PermissionError):
                    if not was_broadcast or os.getpgid(child.pid) != os.getpgrp():
                        child.send_signal(number)
                self._queue.task_done()

        async def wait_until_idle(self) -> None:
            # The round trip lets the event loop queue a signal that arrived together with the child's exit.
            await self._probe.wait_for_reports()
            await self._queue.join()

        def _enqueue_signal(self, number: signal.Signals) -> None:
            self._queue.put_nowait((number, time.monotonic()))

    async def _run_child(tree: GuardedTree, spawn_child: Callable[[], Awaitable[Process]]) -> int:
        ignored_signals = set(filter(is_signal_ignored, _FORWARDED_SIGNALS))
        async with open_signal_probe(_FORWARDED_SIGNALS) as probe:
            forwarder = _SignalForwarder(probe)
            for number in set(_FORWARDED_SIGNALS) - ignored_signals:
                forwarder.install_handler(number)
            child = await spawn_child()
            # The child has inherited these as ignored, but it may install handlers of its own.
            for number in ignored_signals:
                forwarder.install_handler(number)
            forwarding_task = asyncio.create_task(forwarder.forward_signals(child))
            try:
                exit_code = await child.wait()
                await forwarder.wait_until_idle()
                # A broadcast signal ends a wrapper script while its agent is still shutting down.
                stop_signals = set(_STOP_SIGNALS) - ignored_signals
                already_signalled = not stop_signals.isdisjoint(forwarder.broadcast_signals)
                await tree.terminate(_GRACE_SECONDS, already_signalled=already_signalled)
            finally:
                forwarding_task.cancel()
        return exit_code
