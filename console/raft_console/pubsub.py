"""Synchronous publish and subscribe."""

from collections.abc import Callable


class Topic[T]:
    """Passes each published event to every listener, in order of subscription."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[T], object]] = []

    def subscribe(self, listener: Callable[[T], object]) -> Callable[[], None]:
        """Add `listener`, and return the function that removes it."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def publish(self, event: T) -> None:
        # Iterate over a copy, because a listener may subscribe or unsubscribe.
        for listener in tuple(self._listeners):
            listener(event)
