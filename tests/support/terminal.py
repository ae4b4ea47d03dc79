"""A program in a real pseudo-terminal, with the time at which each piece of its output came."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

import psutil
import pyte


class Terminal:
    """Runs `command` in a pseudo-terminal. `chunks` holds each piece of output with its arrival time."""

    def __init__(self, command, environment, size=(160, 45), cwd=None):
        self.size = size
        self.chunks = []
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        environment = {**environment, "TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        environment |= {"COLUMNS": str(size[0]), "LINES": str(size[1])}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.started_at = time.monotonic()
        self.process = subprocess.Popen(
            list(map(str, command)), env=environment, cwd=cwd, start_new_session=True, **streams
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def read_output(self, seconds):
        deadline = time.monotonic() + seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            self._read_once(remaining_seconds)

    def _read_once(self, seconds):
        readable, _, _ = select.select([self.master], [], [], seconds)
        if not readable:
            return b""
        received_at = time.monotonic()
        data = os.read(self.master, 1 << 20)
        self.chunks.append((received_at, data))
        return data

    def wait_for_text(self, *texts, timeout_seconds=60):
        """Wait until all of `texts` have been written from now on, and return the time of the last."""
        missing = [text.encode() for text in texts]
        deadline = time.monotonic() + timeout_seconds
        has_ended = False
        data = b""
        tail = b""
        while missing:
            if time.monotonic() > deadline or (has_ended and not data):
                raise TimeoutError(f"{missing} never showed:\n{self.screen}")
            has_ended = self.process.poll() is not None
            data = self._read_once(0.1)
            tail = tail[-200:] + data
            missing = [text for text in missing if text not in tail]
        received_at, _ = self.chunks[-1]
        return received_at

    def send_keys(self, keys):
        os.write(self.master, keys.encode())

    def measure_key_latency(self, keys, *texts):
        self.read_output(0.001)
        pressed_at = time.monotonic()
        self.send_keys(keys)
        return self.wait_for_text(*texts) - pressed_at

    def wait_for_exit(self):
        while self._read_once(0.1) or self.process.poll() is None:
            pass
        return self.process.returncode

    @property
    def output(self):
        return b"".join(data for _, data in self.chunks)

    @property
    def screen(self):
        screen = pyte.Screen(*self.size)
        pyte.ByteStream(screen).feed(self.output[-400_000:].replace(b"\x1b[>1u", b""))
        rows = [row for _, row in sorted(screen.buffer.items())]
        return "\n".join("".join(row[column].data for column in range(screen.columns)) for row in rows)

    @property
    def usage(self):
        return psutil.Process(self.process.pid)
