"""Verifies that the server honors `consume=false`, before any read of history relies on it.

A server that predates the parameter ignores it, and marks read each page that it returns.
"""

import asyncio
from contextlib import suppress
from typing import NoReturn

from msgspec import Struct

from raft_console.client.api import Api
from raft_console.errors import ConsoleError, RefusedError
from raft_console.journal import keys
from raft_console.journal.database import Journal
from raft_console.journal.errors import JournalError
from raft_console.protocol import api_errors
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import HistoryReply
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock

# Above every real seq, so that the page after it is empty. It fits a 32-bit column.
_UNUSED_SEQ = 2**31 - 1
_RECHECK_SECONDS = 3600
_REFUSAL_MESSAGE = (
    "This server marks messages read even when told not to, so the console does not read its history."
)
_RECHECK_ADVICE = "Upgrade the server. The console checks it again within an hour."


class Verification(Struct, frozen=True):
    """The stored result of one verification."""

    is_honored: bool
    checked_at: float


class ConsumeGuard:
    """Blocks every read of history until one verification has completed, and stores its result."""

    def __init__(self, api: Api, journal: Journal, store: StateStore, clock: Clock) -> None:
        self._api = api
        self._journal = journal
        self._store = store
        self._clock = clock
        self._lock = asyncio.Lock()
        # Both results are also cached here, because the journal may be unwritable.
        self._verification: Verification | None = None
        self._has_consumed = False
        self._last_failure: ConsoleError | None = None
        self._has_warned = False

    async def require_verified(self, target: str) -> None:
        """Return once `target` can be read without being consumed. Raises `RefusedError` otherwise."""
        earlier_failure = self._last_failure
        async with self._lock:
            if self._has_consumed or self._journal.get_value(keys.IGNORES_CONSUME, bool):
                self._raise_refusal(self._get_journal_advice())
            verification = self._load_verification()
            if verification is None:
                # Reads that waited for a failed verification share its failure, and do not each repeat it.
                if self._last_failure is not None and self._last_failure is not earlier_failure:
                    raise self._last_failure
                verification = await self._verify_server(target)
            if verification is not None and not verification.is_honored:
                self._raise_refusal(_RECHECK_ADVICE)

    def require_unconsumed(self, page: HistoryReply, target: str) -> None:
        """Raise `RefusedError`, now and on every later read, if the server marked `page` of `target` read."""
        if page.model_seen_up_to_seq is None:
            return
        self._has_consumed = True
        self._has_warned = True
        detail = f"The Wire pane shows what it just marked read in {target}."
        self._store.warnings.publish(f"{_REFUSAL_MESSAGE} {detail}")
        self._save_value(keys.IGNORES_CONSUME, True)
        self._raise_refusal(self._get_journal_advice())

    def _get_journal_advice(self) -> str:
        return f"Once the server is upgraded, move {self._journal.path} aside."

    def _raise_refusal(self, advice: str) -> NoReturn:
        if not self._has_warned:
            self._has_warned = True
            self._store.warnings.publish(f"{_REFUSAL_MESSAGE} {advice}")
        raise RefusedError(_REFUSAL_MESSAGE, advice)

    def _save_value(self, key: str, value: object) -> None:
        with suppress(JournalError):
            self._journal.commit({key: value})

    def _load_verification(self) -> Verification | None:
        """Return None if there is none, or if a negative one has expired."""
        verification = self._verification or self._journal.get_value(keys.CONSUME_VERIFICATION, Verification)
        if verification is None or verification.is_honored:
            return verification
        age_seconds = abs(self._clock.now() - verification.checked_at)
        return verification if age_seconds < _RECHECK_SECONDS else None

    async def _verify_server(self, target: str) -> Verification | None:
        try:
            is_honored = await self._probe_server(target)
        except ConsoleError as failure:
            if not _is_conversation_error(failure):
                self._last_failure = failure
            raise
        if is_honored is None:
            return None
        self._verification = Verification(is_honored, self._clock.now())
        self._save_value(keys.CONSUME_VERIFICATION, self._verification)
        return self._verification

    async def _probe_server(self, target: str) -> bool | None:
        """Whether the server honors `consume=false`. None if it knows the parameter and `target` is empty.

        Only the last probe can consume anything: one message, on a server that validates the parameter and
        then ignores it.
        """
        is_honored = await self._probe_transcript()
        if is_honored is not None:
            return is_honored
        empty_page = (await self._api.peek_history(target, after=_UNUSED_SEQ, limit=1)).value
        self.require_unconsumed(empty_page, target)
        read_seq = empty_page.last_read_seq or 0
        if read_seq:
            is_honored = await self._probe_message(target, read_seq)
            if is_honored is not None:
                return is_honored
        if not await self._api.is_consume_validated():
            return False
        page = (await self._api.peek_history(target, after=read_seq, limit=1)).value
        self.require_unconsumed(page, target)
        return True if page.messages or read_seq else None

    async def _probe_transcript(self) -> bool | None:
        """Probe with one request if the transcript has a message that cannot be consumed. Else None."""
        message = self._find_unconsumable_message()
        if message is None:
            return None
        try:
            return await self._probe_message(message.target, message.seq)
        except ConsoleError as failure:
            if not _is_conversation_error(failure):
                raise
            return None

    def _find_unconsumable_message(self) -> ChatMessage | None:
        """Return the newest message that the agent has read, or else the newest that it wrote."""
        transcript = self._store.state.transcript
        if transcript is None:
            return None
        newest_first = [message for message in reversed(transcript.messages) if message.seq]
        for message in newest_first:
            if message.seq <= transcript.read_seqs.get(message.target, 0):
                return message
        return next((message for message in newest_first if message.is_own), None)

    async def _probe_message(self, target: str, seq: int) -> bool | None:
        """Read only the message at `seq`, which is read or the agent's own. None if that proves nothing."""
        reply = await self._api.peek_history(target, after=seq - 1, before=seq + 1, limit=1)
        page = reply.value
        if page.model_seen_up_to_seq is not None:
            return False
        return True if _can_detect_consumption(reply.raw, page, seq) else None


def _can_detect_consumption(reply: Json, page: HistoryReply, seq: int) -> bool:
    """Whether a server that ignored `consume=false` would have set `model_seen_up_to_seq` on this page.

    It sets none on an empty page or above a gap, and the oldest servers lack the field.
    """
    has_no_gap = seq - 1 <= (page.last_read_seq or 0)
    return bool(page.messages) and has_no_gap and "model_seen_up_to_seq" in reply


def _is_conversation_error(failure: ConsoleError) -> bool:
    if not isinstance(failure, api_errors.RequestRejectedError):
        return False
    return failure.status in (404, 409) or failure.code == "history_not_accessible"
