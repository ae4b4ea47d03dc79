"""Writing lines to a file descriptor whose reader may be slow, stopped or gone."""

import select
import threading
from collections.abc import Iterator
lazy from concurrent.futures import Future

from raft_console.limits import MIB
from raft_console.system.work_queue import WorkQueue

# PIPE_BUF on Linux. A write of up to this size to a pipe is atomic.
_CHUNK_BYTES = 4096


class OutputWriter:
    """Writes newline-terminated data to `descriptor`, either directly or through a queue.

    It bypasses Python's buffered streams, whose flush at exit blocks while the reader is stopped.
    """

    def __init__(self, descriptor: int, max_queued_bytes: int = 16 * MIB) -> None:
        # Completes with the first error of a queued write.
        self.first_error: Future[OSError] = Future()
        self.first_error.set_running_or_notify_cancel()
        self._file = open(descriptor, "wb", buffering=0, closefd=False)  # noqa: SIM115
        self._queue = WorkQueue(self._write_batch, max_queued_bytes, batch_seconds=0)
        self._lock = threading.Lock()
        self._submitted_line_count = 0
        self._written_line_count = 0
        self._dropped_line_count = 0

    @property
    def queued_bytes(self) -> int:
        return self._queue.queued_bytes

    @property
    def dropped_line_count(self) -> int:
        """Lines that will never be written, because the queue was full or the write failed."""
        return self._dropped_line_count

    @property
    def unwritten_line_count(self) -> int:
        """Lines that were dropped or are still queued."""
        return self._submitted_line_count - self._written_line_count

    def write(self, data: bytes) -> None:
        """Block until everything queued, and then `data`, has been written. Raises OSError."""
        self.flush().result()
        self._write_fully(data)

    def enqueue_data(self, data: bytes) -> None:
        """Queue `data` for the writer thread, or count it as dropped if the queue is full. Never blocks."""
        line_count = data.count(b"\n")
        with self._lock:
            self._submitted_line_count += line_count
            if not self._queue.submit_item(data, len(data)):
                self._dropped_line_count += line_count

    def flush(self) -> Future[None]:
        """Return a future that completes once everything queued so far has been written or dropped."""
        return self._queue.flush()

    def _write_batch(self, batch: list[bytes]) -> None:
        for chunk in _split_into_chunks(b"".join(batch)):
            line_count = chunk.count(b"\n")
            try:
                self._write_fully(chunk)
            except OSError as error:
                with self._lock:
                    self._dropped_line_count += line_count
                if not self.first_error.done():
                    self.first_error.set_result(error)
            else:
                self._written_line_count += line_count

    def _write_fully(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining:
            written_bytes: int | None = self._file.write(remaining)
            if written_bytes is None:
                # The pipe is full, and another process that shares it has set O_NONBLOCK.
                select.select([], [self._file], [])
            else:
                remaining = remaining[written_bytes:]


def _split_into_chunks(data: bytes) -> Iterator[bytes]:
    """Split at line ends, so that an exit during a blocked write truncates no line that fits in a chunk."""
    start = 0
    while start < len(data):
        newline_index = data.rfind(b"\n", start, start + _CHUNK_BYTES)
        if newline_index < 0:
            newline_index = data.find(b"\n", start)
        end = len(data) if newline_index < 0 else newline_index + 1
        yield data[start:end]
        start = end
