"""Appends its pid to the file named by argv[1], and then the name of each signal that it receives.

The wakeup descriptor gets one byte for each delivery, so two signals in quick succession are both logged.
"""

import os
import signal
import sys
from pathlib import Path

reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"):
    signal.signal(signal.Signals[name], lambda *_: None)

with Path(sys.argv[1]).open("a", buffering=1) as log:
    print(os.getpid(), file=log)
    while True:
        print(signal.Signals(os.read(reader, 1)[0]).name, file=log)
