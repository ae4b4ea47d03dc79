"""The typed tables that connect action ids to code, and the handlers that move a view."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from raft_console.errors import RefusedError

# A move of this many lines goes to the end, and its negative to the start.
SCROLL_TO_END = 10**9


class ActionHandler(NamedTuple):
    """The code behind one action. `run` is called only while `get_disabled_reason` returns ""."""

    run: Callable[[], Awaitable[None] | None]
    get_disabled_reason: Callable[[], str] = lambda: ""


# Keyed by action id. Each pane, dialog and other owner of actions returns one from `build_handlers`.
type ActionHandlers = dict[str, ActionHandler]


def create_disabled_handler(reason: str) -> ActionHandler:
    """Return the handler of an action that its owner never supports."""

    def refuse_action() -> None:
        raise RefusedError(reason)

    return ActionHandler(refuse_action, lambda: reason)


class Scrollable(Protocol):
    """A view that the navigation keys can move."""

    @property
    def page_height(self) -> int: ...

    def move_by(self, line_count: int, /) -> None:
        """Scroll, or move the selection if there is one. A negative `line_count` moves up."""


def build_navigation_handlers(scope: str, view: Scrollable) -> ActionHandlers:
    """Return the handlers of the six actions of `scope` that move `view`."""
    return {
        f"{scope}.down": ActionHandler(lambda: view.move_by(1)),
        f"{scope}.up": ActionHandler(lambda: view.move_by(-1)),
        f"{scope}.page_down": ActionHandler(lambda: view.move_by(view.page_height)),
        f"{scope}.page_up": ActionHandler(lambda: view.move_by(-view.page_height)),
        f"{scope}.first": ActionHandler(lambda: view.move_by(-SCROLL_TO_END)),
        f"{scope}.last": ActionHandler(lambda: view.move_by(SCROLL_TO_END)),
    }
