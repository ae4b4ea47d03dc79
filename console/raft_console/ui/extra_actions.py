"""Actions that a `DashboardSetup` adds to the built-in ones, such as the demo's and the replay's.

There is one class for each kind of input that an action needs. Each `run` callback returns a message to
show, or None.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from raft_console.ui.actions import Action


class PaneView(NamedTuple):
    """A pane to bring forward, and the filter to give it."""

    pane: str
    filter_text: str = ""


class FormField(NamedTuple):
    """One text field of a form."""

    label: str
    initial_value: str = ""


class Choices(NamedTuple):
    """A numbered list to choose from. Numbers start at 1."""

    labels: Sequence[str]
    selected_number: int


@dataclass(frozen=True)
class _BaseAction:
    """The fields that every kind of extra action has."""

    action: Action
    _: KW_ONLY
    # Returns the pane to show after the action has run, if any.
    get_view: Callable[[], PaneView | None] = lambda: None
    # Returns "" while the action is enabled.
    get_disabled_reason: Callable[[], str] = lambda: ""


@dataclass(frozen=True)
class DirectAction(_BaseAction):
    """Runs as soon as its key is pressed."""

    run: Callable[[], Awaitable[str | None]]


@dataclass(frozen=True)
class FormAction(_BaseAction):
    """Opens a form, and passes its values to `run` in the order of `fields`.

    If `run` raises RefusedError, the form reopens with the same values and the error.
    """

    fields: Sequence[FormField]
    run: Callable[[Sequence[str]], Awaitable[str | None]]


@dataclass(frozen=True)
class ChoiceAction(_BaseAction):
    """Opens a picker, and passes the number of the chosen item to `run`."""

    get_choices: Callable[[], Choices]
    run: Callable[[int], Awaitable[str | None]]


@dataclass(frozen=True)
class ChatAction(_BaseAction):
    """Opens the chat box of `DashboardSetup.chat`."""


type ExtraAction = DirectAction | FormAction | ChoiceAction | ChatAction
