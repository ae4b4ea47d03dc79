"""Handling the signals that ask a process to stop, on the event loop and during blocking calls."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
lazy import asyncio

# Windows has no SIGHUP.
STOP_SIGNALS = tuple(number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP"))


def is_signal_ignored(number: signal.Signals) -> bool:
    return signal.getsignal(number) is signal.SIG_IGN


def add_stop_handler(handler: Callable[[], object]) -> None:
    """Call `handler` on SIGINT, SIGTERM and SIGHUP, except on one that is ignored, as under nohup.

    Only the main thread can have handlers. Windows has none, and raises KeyboardInterrupt instead.
    """
    with suppress(NotImplementedError, RuntimeError):
        for number in STOP_SIGNALS:
            if not is_signal_ignored(number):
                asyncio.get_running_loop().add_signal_handler(number, handler)


@contextmanager
def raise_on_stop_signal() -> Iterator[None]:
    """Inside the block, a stop signal that has a handler raises KeyboardInterrupt instead.

    The event loop runs its signal handlers only between callbacks, so it cannot during a blocking call.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # Otherwise the loop would handle the same signal again, and cancel the cleanup.
            wakeup_descriptor = signal.set_wakeup_fd(-1)
            stack.callback(signal.set_wakeup_fd, wakeup_descriptor)
            for number in STOP_SIGNALS:
                handler = signal.getsignal(number)
                if callable(handler):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, signal.default_int_handler)
        yield
