"""The addresses of conversations: `#ops`, `dm:@mei`, `#ops:1a2b3c4d` (thread), `#ops:#7` (task)."""

import re
from typing import override

from msgspec import Struct

from raft_console.errors import RefusedError

APP_EVENT_PREFIX = "agent-event:"
APP_CHANNEL_PREFIX = "third-party-agent-events:"
SYNTAX_HELP = "#channel, dm:@name, or either followed by :<8 hex> for a thread or :#<number> for a task"

_NAME_PATTERN = r"[^\s:#@\x00-\x1f\x7f-\x9f][^:\x00-\x1f\x7f-\x9f]{0,199}?(?<!\s)"
_TARGET = re.compile(
    rf"(?:#(?P<channel>{_NAME_PATTERN})|dm:@(?P<peer>{_NAME_PATTERN})(?:~(?:human|agent))?)"
    r"(?::(?P<thread>[0-9a-f]{8})|:#(?P<task>[1-9][0-9]{0,8}))?"
)


class Target(Struct, frozen=True):
    """A parsed conversation address. `name` is the channel, or the peer of a DM."""

    name: str
    is_dm: bool
    thread: str | None = None
    task: int | None = None

    @property
    def root(self) -> Target:
        return Target(self.name, self.is_dm)

    @property
    def kind(self) -> str:
        if self != self.root:
            return "thread"
        return "dm" if self.is_dm else "channel"

    @override
    def __str__(self) -> str:
        root = f"dm:@{self.name}" if self.is_dm else f"#{self.name}"
        if self.task is not None:
            return f"{root}:#{self.task}"
        return f"{root}:{self.thread}" if self.thread else root


def parse_target(text: str) -> Target | None:
    """Return the conversation that `text` names, or None. App events and reminders are not conversations."""
    match = _TARGET.fullmatch(text.strip())
    if match is None:
        return None
    task = int(match["task"]) if match["task"] else None
    return Target(match["channel"] or match["peer"], bool(match["peer"]), match["thread"], task)


def get_app_event_target(event_id: str) -> str:
    return APP_EVENT_PREFIX + event_id[:8]


def validate_target(text: str) -> str:
    """Return `text` stripped, or raise RefusedError if it does not name a conversation."""
    if text.strip().startswith(APP_EVENT_PREFIX):
        raise RefusedError(
            "That is an app event, and reading it takes it from the agent.", "A pull fetches it."
        )
    if parse_target(text) is None or APP_CHANNEL_PREFIX in text:
        raise RefusedError(f"“{text[:80]}” is not a conversation.", f"A target is {SYNTAX_HELP}.")
    return text.strip()
