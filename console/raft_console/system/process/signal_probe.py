"""Distinguishing a signal that was sent to this process alone from one that its children received too.

A terminal and `killpg` signal the whole process group, and systemd every process of a service. The
receiver cannot see which it was. So an idle shell in the same group reports the signals that it receives.
"""

import asyncio
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

# Prints the name of each signal, and "sync" for each line of input. A trap makes `read` fail, as EOF does.
# A Python probe would match `pkill -f raft-console`, and report a broadcast that the agent never received.
_SCRIPT = """
for name; do trap "echo SIG$name; trapped=1" "$name"; done
while :; do
    trapped=
    if read -r line; then echo sync; elif [ -z "$trapped" ]; then exit; fi
done
"""
# systemd signals the main process first, and the others just afterwards.
_BROADCAST_DELAY_SECONDS = 0.05
# A report that this process has not matched with a signal of its own is discarded after this time.
_REPORT_LIFETIME_SECONDS = 1
_SYNC_TIMEOUT_SECONDS = 2


class _Report(NamedTuple):
    """A signal that the shell received, and the monotonic time at which its report was read."""

    signal_name: str
    read_at: float


class SignalProbe:
    """Reads the shell's reports. Without a running shell, no signal counts as a broadcast."""

    def __init__(self, shell: Process | None) -> None:
        self._shell = shell
        self._reports: list[_Report] = []
        self._synchronized = asyncio.Event()

    async def was_broadcast(self, received: signal.Signals, received_at: float) -> bool:
        """Return whether the shell also received this signal. Each report is matched only once."""
        for delay in (0, _BROADCAST_DELAY_SECONDS):
            await asyncio.sleep(received_at + delay - time.monotonic())
            await self.wait_for_reports()
            if self._pop_report(received.name, received_at - _REPORT_LIFETIME_SECONDS):
                return True
        return False

    async def wait_for_reports(self) -> None:
        """Wait until the shell has reported every signal that it has received so far."""
        if self._shell and self._shell.stdin and self._shell.returncode is None:
            self._synchronized.clear()
            self._shell.stdin.write(b"\n")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._synchronized.wait(), _SYNC_TIMEOUT_SECONDS)

    async def read_reports(self, stdout: asyncio.StreamReader) -> None:
        async for line in stdout:
            if line == b"sync\n":
                self._synchronized.set()
            else:
                self._reports.append(_Report(line.decode().strip(), time.monotonic()))

    def _pop_report(self, signal_name: str, oldest_time: float) -> bool:
        self._reports = [report for report in self._reports if report.read_at >= oldest_time]
        for index, report in enumerate(self._reports):
            if report.signal_name == signal_name:
                del self._reports[index]
                return True
        return False


@asynccontextmanager
async def open_signal_probe(signals: Sequence[signal.Signals]) -> AsyncIterator[SignalProbe]:
    """Run a shell that reports `signals` for the duration of the block."""

    def reset_dispositions() -> None:
        """A shell cannot trap a signal that was ignored when it started."""
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    names = [number.name.removeprefix("SIG") for number in signals]
    try:
        shell = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _SCRIPT, "signal-probe", *names),
            env={},
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            preexec_fn=reset_dispositions,
        )
    except FileNotFoundError:
        # A minimal container image has no shell.
        shell = None
    probe = SignalProbe(shell)
    if shell is None:
        yield probe
        return
    assert shell.stdout
    reader_task = asyncio.create_task(probe.read_reports(shell.stdout))
    try:
        await probe.wait_for_reports()
        yield probe
    finally:
        with suppress(ProcessLookupError):
            shell.kill()
        await reader_task
        await shell.wait()
