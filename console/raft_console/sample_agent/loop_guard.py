"""Stops an endless reply loop between two agents. It checks tool calls, so it works with any brain."""

from itertools import takewhile
from typing import NamedTuple

from raft_console.errors import RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.runs import Run, has_succeeded
from raft_console.sample_agent.store import AgentStore

# A streak expires this long after its last reply.
STREAK_EXPIRY_SECONDS = 30 * 60
# The timer tools count, because a timer is a way to reply later.
_REPLYING_TOOLS = ("reply", "announce", "follow_up", "schedule")
# Followed by a conversation, this is the key of its streak in the store.
_KEY_PREFIX = "exchange:"


class ReplyLoopError(RefusedError):
    """A call was refused because its conversation has reached the limit of consecutive replies."""


class _ReplyStreak(NamedTuple):
    """The replies to agents in a conversation since a person last wrote. Stored as a JSON array."""

    reply_count: int = 0
    last_reply_at: float = 0
    # A call has been refused.
    is_stopped: bool = False


class LoopGuard:
    """Counts consecutive replies to agents in each conversation, and refuses those over the limit."""

    def __init__(self, store: AgentStore, max_consecutive_replies: int) -> None:
        self._store = store
        self._max_consecutive_replies = max_consecutive_replies

    def is_guarded(self, run: Run) -> bool:
        """False for a run that contains a person's message, a timer or an app event."""
        return _get_triggers(run) <= {"agent", "system", "compact"}

    async def check_call(self, call: Json, run: Run) -> None:
        """Raise ReplyLoopError if `call` exceeds the limit, unless the operator has decided on it."""
        if "approved" in call or not (self.is_guarded(run) and _is_new_reply_to_agent(call, run)):
            return
        streak = self._get_active_streak(run.conversation)
        if streak.reply_count < self._max_consecutive_replies:
            return
        async with self._store.write_transaction():
            self._save_streak(run.conversation, streak._replace(is_stopped=True))
        expiry_minutes = STREAK_EXPIRY_SECONDS // 60
        raise ReplyLoopError(
            f"The agent has answered other agents {self._max_consecutive_replies} times in a row here.",
            f"It will not answer them again until a person writes, or for {expiry_minutes} minutes.",
        )

    def record_call(self, call: Json, run: Run) -> None:
        """Count `call`. Call this in the tool call's transaction, before its result is recorded."""
        if _is_new_reply_to_agent(call, run):
            reply_count = self._get_active_streak(run.conversation).reply_count + 1
            self._save_streak(run.conversation, _ReplyStreak(reply_count, self._store.clock.now()))

    def finish_run(self, run: Run) -> None:
        """Reset the conversation's streak if `run` contains a person's message."""
        if "person" in _get_triggers(run):
            self._store.delete_value(_KEY_PREFIX + run.conversation)

    def list_stopped_conversations(self) -> list[str]:
        return [
            conversation
            for conversation, streak in self._load_streaks().items()
            if streak.is_stopped and not self._is_expired(streak)
        ]

    async def prune_expired_streaks(self) -> None:
        async with self._store.write_transaction():
            for conversation, streak in self._load_streaks().items():
                if self._is_expired(streak):
                    self._store.delete_value(_KEY_PREFIX + conversation)

    def _load_streaks(self) -> dict[str, _ReplyStreak]:
        stored_values = self._store.get_values(_KEY_PREFIX)
        return {conversation: _parse_streak(value) for conversation, value in stored_values.items()}

    def _get_active_streak(self, conversation: str) -> _ReplyStreak:
        streak = _parse_streak(self._store.get_value(_KEY_PREFIX + conversation) or "[]")
        return _ReplyStreak() if self._is_expired(streak) else streak

    def _is_expired(self, streak: _ReplyStreak) -> bool:
        return self._store.clock.now() - streak.last_reply_at >= STREAK_EXPIRY_SECONDS

    def _save_streak(self, conversation: str, streak: _ReplyStreak) -> None:
        self._store.set_value(_KEY_PREFIX + conversation, json_codec.dumps(list(streak)))


def _parse_streak(stored_value: str) -> _ReplyStreak:
    return _ReplyStreak(*json_codec.loads(stored_value))


def _get_triggers(run: Run) -> set[str]:
    return {_get_trigger(entry) for entry in run.entries if entry["type"] != "call"}


def _get_trigger(event: Json) -> str:
    """Return "agent", "system" or "person" for a message, and the entry type for any other event."""
    if event["type"] != "message":
        return str(event["type"])
    if event["senderType"] in ("agent", "system"):
        return str(event["senderType"])
    return "person"


def _is_new_reply_to_agent(call: Json, run: Run) -> bool:
    """True if `call` replies to an agent, and no replying call has succeeded since the last event."""
    trailing_calls = takewhile(lambda entry: entry["type"] == "call", reversed(run.entries))
    has_replied = any(entry["tool"] in _REPLYING_TOOLS and has_succeeded(entry) for entry in trailing_calls)
    return call["tool"] in _REPLYING_TOOLS and "agent" in _get_triggers(run) and not has_replied
