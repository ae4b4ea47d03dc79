"""Posting one message under its own idempotency key. The console and the sample agent both send here."""

from contextlib import suppress
from typing import NamedTuple

from raft_console.client.api import Api
from raft_console.client.replies import SendReply
from raft_console.errors import ConsoleError, NoResponseError, RefusedError
from raft_console.protocol import api_errors
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.json_codec import Json
from raft_console.protocol.send_rules import SendOutcome
from raft_console.watch.fetchers.history import HistoryReader

_FRESHNESS_PAGE_SIZE = 10


class SendResult(NamedTuple):
    """The outcome of a send, and the JSON to print for it."""

    outcome: SendOutcome
    reply: Json
    # Why the outcome is unknown.
    failure: ConsoleError | None = None


class _Freshness(NamedTuple):
    """The newest page of a conversation, compared with the last seq that the sender has seen."""

    # None if the conversation could not be read.
    newest_seq: int | None
    # How many of others' messages are newer than the seen seq.
    unseen_count: int = 0
    # Whether the whole page is newer, so that `unseen_count` is only a lower bound.
    may_have_more: bool = False


class MessageSender:
    """Sends a message at most once, and asks Raft for the outcome if the reply is lost."""

    def __init__(self, api: Api, history: HistoryReader) -> None:
        self._api = api
        self._history = history

    async def find_posted_message(self, target: str, idempotency_key: str) -> SendReply | None:
        """Return Raft's confirmation that the message with `idempotency_key` is posted, if it is."""
        reply = await self._api.reconcile_send(target, idempotency_key)
        if reply.is_committed:
            return reply
        if reply.is_not_found:
            return None
        raise api_errors.UnexpectedResponseError(200)

    async def send_message(
        self, target: str, text: str, idempotency_key: str, seen_seq: int | None, *, is_retry: bool
    ) -> SendResult:
        """Post `text`. It is held if others have written after `seen_seq`, and never if that is None.

        The caller must have saved `idempotency_key` with `text`, and sets `is_retry` if it may have been sent
        before. A rejection by Raft is raised.
        """
        try:
            reply = await self.find_posted_message(target, idempotency_key) if is_retry else None
            if reply is None:
                reply = await self._post_message(target, text, idempotency_key, seen_seq)
            # Raft holds a message before it checks the key, so a slow earlier attempt may have been posted.
            if is_retry and reply.is_held:
                reply = await self.find_posted_message(target, idempotency_key) or reply
        except NoResponseError as error:
            return await self._resolve_lost_reply(target, idempotency_key, error)
        return SendResult(SendOutcome.HELD if reply.is_held else SendOutcome.SENT, reply.raw)

    async def _resolve_lost_reply(
        self, target: str, idempotency_key: str, error: NoResponseError
    ) -> SendResult:
        """Ask once whether the message was posted, unless `error` has a Retry-After."""
        if not api_errors.get_retry_after_seconds(error):
            with suppress(ConsoleError):
                if confirmation := await self.find_posted_message(target, idempotency_key):
                    return SendResult(SendOutcome.SENT, confirmation.raw)
        return SendResult(SendOutcome.UNKNOWN, {"state": "unknown", "idempotencyKey": idempotency_key}, error)

    async def _post_message(
        self, target: str, text: str, idempotency_key: str, seen_seq: int | None
    ) -> SendReply:
        """Checks for newer messages first, because Raft logs each held or forced send as agent activity."""
        freshness = await self._check_freshness(target, seen_seq or 0)
        if seen_seq is None:
            reply = await self._api.send_message(target, text, idempotency_key, freshness.newest_seq)
            if reply.is_held:
                reply = await self._api.send_message(target, text, idempotency_key, None)
        elif freshness.unseen_count:
            reply = _build_held_reply(freshness)
        else:
            reply = await self._api.send_message(target, text, idempotency_key, seen_seq)
        if not (reply.is_sent or reply.is_held):
            raise api_errors.UnexpectedResponseError(200)
        return reply

    async def _check_freshness(self, target: str, seen_seq: int) -> _Freshness:
        try:
            page = await self._history.fetch_page(target, limit=_FRESHNESS_PAGE_SIZE)
        except RequestRejectedError as error:
            # A 404 is a DM or a thread that does not exist yet. The send creates it.
            return _Freshness(newest_seq=0 if error.status == 404 else None)
        except RefusedError, NoResponseError:
            return _Freshness(newest_seq=None)
        newer_count = sum((mail.seq or 0) > seen_seq for mail in page.mail)
        unseen_count = sum((mail.seq or 0) > seen_seq for mail in page.incoming)
        return _Freshness(page.last_seq, unseen_count, may_have_more=newer_count >= _FRESHNESS_PAGE_SIZE)


def _build_held_reply(freshness: _Freshness) -> SendReply:
    """Return the reply that Raft would have given, for a send that is held without a request."""
    raw: Json = {
        "state": "held",
        "freshnessContextMode": "withheld",
        "withheldMessageCount": freshness.unseen_count,
    }
    if freshness.may_have_more:
        raw["mayBeMore"] = True
    return SendReply(raw)
