"""When each open ask is due to be checked again.

Raft sends no hint for the agent's own post, so a new ask is checked often, and less often as it ages.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from raft_console.asks.matcher import Ask
from raft_console.protocol.chat import ChatMessage

# Short enough that an ask which caused no hint still appears within 30 seconds.
IDLE_SEARCH_INTERVAL_SECONDS = 27

_MAX_NEW_ASK_AGE_SECONDS = 75
_MIN_OLD_ASK_AGE_SECONDS = 600
_NEW_ASK_INTERVAL_SECONDS = 2
_RECENT_ASK_INTERVAL_SECONDS = 10
_OLD_ASK_INTERVAL_SECONDS = 600
_AFTER_READ_INTERVAL_SECONDS = 1


class AskSchedule(Struct, frozen=True, kw_only=True):
    """The open asks, with the times at which each was discovered and last checked."""

    # Oldest first.
    asks_by_target: Mapping[str, Sequence[ChatMessage]] = frozendict()
    # Unanswered tasks that have no message, and so appear only in the task list.
    tasks_without_message: Sequence[ChatMessage] = ()
    # Both by message id. An ask that was never checked is missing from `checked_at`.
    discovered_at: Mapping[str, float] = frozendict()
    checked_at: Mapping[str, float] = frozendict()
    # The conversations in which the agent seems to have read since their asks were checked.
    advanced_targets: frozenset[str] = frozenset()

    def track_asks(self, asks: Iterable[Ask], now: float) -> Self:
        """Track the open ones of `asks`, and drop every other.

        An ask that is answered, but not known to be read, counts as open while it is new.
        """
        asks_by_target: dict[str, list[ChatMessage]] = defaultdict(list)
        tasks_without_message = []
        for ask in asks:
            message = ask.message
            is_new_and_unread = not ask.is_read and now - message.at < _MAX_NEW_ASK_AGE_SECONDS
            if message.seq and (is_new_and_unread or not ask.answered_by):
                asks_by_target[message.target].append(message)
            elif not ask.answered_by:
                tasks_without_message.append(message)
        open_ids = [message.id for messages in asks_by_target.values() for message in messages]
        return replace(
            self,
            asks_by_target=frozendict(asks_by_target),
            tasks_without_message=tasks_without_message,
            discovered_at={ask_id: self.discovered_at.get(ask_id, now) for ask_id in open_ids},
            checked_at={ask_id: self.checked_at[ask_id] for ask_id in open_ids if ask_id in self.checked_at},
            advanced_targets=self.advanced_targets.intersection(asks_by_target),
        )

    def record_check(self, asks: Sequence[ChatMessage], now: float) -> Self:
        """Record a check of `asks`, which all belong to one conversation."""
        return replace(
            self,
            checked_at={**self.checked_at, **{ask.id: now for ask in asks}},
            advanced_targets=self.advanced_targets - {asks[0].target},
        )

    def mark_targets_due(self, targets: Iterable[str]) -> Self:
        """Make the asks in `targets` due immediately."""
        return replace(self, advanced_targets=self.advanced_targets.union(targets))

    def get_due_time(self, target: str, now: float) -> float:
        """Return when the asks in `target` are due. The newest of them sets the interval."""
        if target in self.advanced_targets:
            return -math.inf
        asks = self.asks_by_target[target]
        checked_at = min(self.checked_at.get(ask.id, 0) for ask in asks)
        return checked_at + self._get_check_interval(asks[-1], now)

    def get_task_interval(self, now: float) -> float:
        """Return the seconds between fetches of the task list. It is infinite if no task needs one."""
        intervals = (self._get_check_interval(task, now) for task in self.tasks_without_message)
        return min(intervals, default=math.inf)

    def get_refresh_interval(self, now: float) -> float:
        """Return the seconds until the next refresh cycle."""
        if self.advanced_targets:
            return _AFTER_READ_INTERVAL_SECONDS
        intervals = [self._get_check_interval(asks[-1], now) for asks in self.asks_by_target.values()]
        return min([IDLE_SEARCH_INTERVAL_SECONDS, *intervals])

    def _get_check_interval(self, ask: ChatMessage, now: float) -> float:
        if now - ask.asked_at >= _MIN_OLD_ASK_AGE_SECONDS:
            return _OLD_ASK_INTERVAL_SECONDS
        # An ask that caused no hint is discovered up to one search interval late. Its age counts from then.
        discovered_at = min(
            self.discovered_at.get(ask.id, ask.asked_at), ask.asked_at + IDLE_SEARCH_INTERVAL_SECONDS
        )
        if now - discovered_at < _MAX_NEW_ASK_AGE_SECONDS:
            return _NEW_ASK_INTERVAL_SECONDS
        return _RECENT_ASK_INTERVAL_SECONDS
