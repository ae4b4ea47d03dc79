"""The events that the agent publishes as it works. `agent run` prints one line for each."""

from enum import StrEnum
from typing import NamedTuple, Protocol


class ProgressKind(StrEnum):
    """The values are the `kind` in the output of `agent run --json`."""

    STARTED = "started"
    LISTENING = "listening"
    RECEIVED = "received"
    RUN_ENDED = "run"
    SENT = "sent"
    HELD = "held"
    UNDELIVERED = "undelivered"
    PROBLEM = "trouble"


class ProgressEvent(NamedTuple):
    """One line of progress. `conversation` is "" if the event concerns the whole agent."""

    at: float
    kind: ProgressKind
    conversation: str
    text: str


class EmitProgress(Protocol):
    """Publishes a `ProgressEvent` with the current time."""

    def __call__(self, kind: ProgressKind, conversation: str, text: str) -> None: ...
