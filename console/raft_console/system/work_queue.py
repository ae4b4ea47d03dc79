"""A bounded queue with a worker thread, for blocking work that its producer must never wait for."""

import threading
from collections.abc import Callable
lazy import logging
lazy from concurrent.futures import Future

_CLOSE_TIMEOUT_SECONDS = 2


class WorkQueue[T]:
    """Passes batches of items to `handle_batch` in a daemon thread, in order. Any thread may add items.

    While `max_bytes` or more are queued, new items are dropped and counted. The worker waits `batch_seconds`
    before each batch, so that items accumulate.
    """

    def __init__(
        self, handle_batch: Callable[[list[T]], None], max_bytes: int, batch_seconds: float = 0.05
    ) -> None:
        self.dropped_count = 0
        # Includes the batch that is being handled.
        self.queued_bytes = 0
        self._handle_batch = handle_batch
        self._max_bytes = max_bytes
        self._batch_seconds = batch_seconds
        # Each item with its size in bytes.
        self._items: list[tuple[T, int]] = []
        self._flush_futures: list[Future[None]] = []
        self._closing = threading.Event()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run_worker, daemon=True)
        self._thread.start()

    def submit_item(self, item: T, size: int) -> bool:
        """Queue `item`, which takes `size` bytes. Return False if it was dropped."""
        with self._changed:
            if self.queued_bytes >= self._max_bytes:
                self.dropped_count += 1
                return False
            self.queued_bytes += size
            self._items.append((item, size))
            self._changed.notify()
            return True

    def flush(self) -> Future[None]:
        """Return a future that completes once every item added so far has been handled."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            if self.queued_bytes:
                self._flush_futures.append(future)
                self._changed.notify()
            else:
                future.set_result(None)
        return future

    def close(self) -> None:
        """Stop the worker after the queued items. A blocked worker is abandoned after a short timeout."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _run_worker(self) -> None:
        while self._wait_for_work():
            self._closing.wait(self._batch_seconds)
            with self._changed:
                batch = self._items
                self._items = []
                flush_futures = self._flush_futures
                self._flush_futures = []
            if batch:
                self._process_batch(batch)
            for future in flush_futures:
                future.set_result(None)

    def _wait_for_work(self) -> bool:
        """Return False once the queue is closed and empty."""
        with self._changed:
            while not (self._items or self._flush_futures):
                if self._closing.is_set():
                    return False
                self._changed.wait()
            return True

    def _process_batch(self, batch: list[tuple[T, int]]) -> None:
        failed_count = 0
        try:
            self._handle_batch([item for item, _ in batch])
        except Exception as error:
            failed_count = len(batch)
            logging.getLogger(__name__).debug("Dropped a batch of %d items: %r", failed_count, error)
        batch_bytes = sum(size for _, size in batch)
        with self._changed:
            self.dropped_count += failed_count
            self.queued_bytes -= batch_bytes
