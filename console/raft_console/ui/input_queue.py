"""Delivers key and paste events to the app one at a time, in the order in which they were typed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from textual.app import App
from textual.dom import DOMNode
from textual.events import Event

_DRAIN_TIMEOUT_SECONDS = 0.5


def get_key_time() -> float:
    """Return the current time on the clock that sets each key event's `time`."""
    return Event().time


class OrderedInputQueue:
    """Holds each event until the previous one has been handled completely.

    Textual dispatches a key while the previous one may still be bubbling up from a text field. In fast
    typing, a key that sends the text could then overtake the backspace before it.
    """

    def __init__(self, app: App[Any], handle_event: Callable[[Event], Awaitable[None]]) -> None:
        self._app = app
        self._handle_event = handle_event
        self._pending_events: asyncio.Queue[Event] = asyncio.Queue()

    def put_event(self, event: Event) -> None:
        self._pending_events.put_nowait(event)

    async def wait_until_handled(self) -> None:
        await self._pending_events.join()

    def discard_pending(self) -> None:
        while not self._pending_events.empty():
            self._pending_events.get_nowait()
            self._pending_events.task_done()

    async def run(self) -> None:
        """Deliver events until cancelled."""
        while True:
            event = await self._pending_events.get()
            try:
                if self._app.screen_stack:
                    await self._deliver_event(event)
            finally:
                self._pending_events.task_done()

    async def _deliver_event(self, event: Event) -> None:
        focused_widget = self._app.focused
        await self._handle_event(event)
        if focused_widget and event.is_forwarded and not focused_widget.has_class("pane"):
            # Two passes: one for the key to bubble to its binding, and one for the resulting change.
            await _drain_message_queues(focused_widget.ancestors_with_self * 2)


async def _drain_message_queues(nodes: Iterable[DOMNode]) -> None:
    """Wait, node by node, until each has handled the messages that are already in its queue."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_TIMEOUT_SECONDS):
            for node in nodes:
                drained = asyncio.Event()
                if node.is_attached and node.call_later(drained.set):
                    await drained.wait()
