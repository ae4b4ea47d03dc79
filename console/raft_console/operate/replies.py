"""The operator's replies: each is posted once, no draft is lost, and nothing is acknowledged."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from raft_console.client.access_policy import AccessPolicy
from raft_console.client.replies import SendReply
from raft_console.errors import ConsoleError
from raft_console.journal.database import Journal
from raft_console.journal.errors import JournalError
from raft_console.journal.keys import DRAFT_PREFIX, PENDING_SEND_PREFIX, SHOWN_THROUGH_PREFIX, PendingSend
from raft_console.operate.sender import MessageSender, SendResult
from raft_console.protocol import targets
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Mail
from raft_console.protocol.send_rules import SendOutcome, validate_message_text
from raft_console.system import files
from raft_console.system.clock import Clock
from raft_console.system.locks import create_file_lock
from raft_console.system.paths import AppPaths
from raft_console.text import format_count, truncate_text

# A request that has not reached Raft after this long never will.
_MAX_TRANSIT_SECONDS = 3600
_MAX_QUOTE_LENGTH = 60


class ReplyResult(NamedTuple):
    """The outcome of a reply, with a summary for the operator and the JSON to print."""

    outcome: SendOutcome
    summary: str
    reply: Json


class ReplyService:
    """Sends replies, and stores each as a `PendingSend` until the operator has seen its outcome."""

    def __init__(
        self,
        sender: MessageSender,
        access_policy: AccessPolicy,
        journal: Journal,
        paths: AppPaths,
        clock: Clock,
    ) -> None:
        self._sender = sender
        self._access_policy = access_policy
        self._journal = journal
        self._paths = paths
        self._clock = clock

    def save_draft(self, target: str, text: str) -> None:
        """An empty `text` deletes the draft."""
        self._journal.commit({DRAFT_PREFIX + target: text or None}, durable=False)

    def list_pending_sends(self, target: str | None = None) -> list[PendingSend]:
        """Return the pending sends to `target`, or to any target if it is None, oldest first."""
        sends = self._journal.get_values(PENDING_SEND_PREFIX, PendingSend).values()
        matches = (send for send in sends if target is None or send.target == target)
        return sorted(matches, key=lambda send: send.at)

    def record_shown(self, shown: Iterable[Mail | ChatMessage]) -> None:
        """Store the newest seq shown in each conversation. A reply is held if others wrote after it."""
        oldest_first = sorted(shown, key=lambda message: message.seq or 0)
        newest_seqs = {message.target: message.seq for message in oldest_first if message.seq}
        # A full disk must not prevent reading. It does prevent sending, which is what uses these seqs.
        with suppress(JournalError):
            for target, seq in newest_seqs.items():
                if seq > (self._get_shown_seq(target) or 0):
                    self._journal.commit({SHOWN_THROUGH_PREFIX + target: seq}, durable=False)

    def _get_shown_seq(self, target: str) -> int | None:
        return self._journal.get_value(SHOWN_THROUGH_PREFIX + target, int)

    async def send_reply(
        self,
        target: str,
        text: str,
        *,
        force: bool = False,
        on_result: Callable[[ReplyResult], None] = lambda _result: None,
    ) -> ReplyResult:
        """Post `text`. If a pending send has the same text, this retries it under its idempotency key.

        With `force`, the reply is never held. The send stays pending until `on_result` has returned.
        """
        target = targets.validate_target(target)
        validate_message_text(text)
        self._access_policy.require_effect(Effect.WRITES)
        self._journal.require_disk_space()
        with ExitStack() as send_locks:
            send = self._lock_matching_send(target, text, send_locks)
            is_retry = send is not None
            if send is None:
                send = PendingSend(str(uuid.uuid4()), target, [text], self._clock.now())
                send_locks.enter_context(self._lock_send(send))
            self._journal.commit({PENDING_SEND_PREFIX + send.key: replace(send, at=self._clock.now())})
            seen_seq = None if force else self._get_shown_seq(target)
            send_result = await self._attempt_send(send, text, seen_seq, is_retry=is_retry)
            summary = _describe_result(send_result, target, is_retry=is_retry)
            result = ReplyResult(send_result.outcome, summary, send_result.reply)
            on_result(result)
            if result.outcome is SendOutcome.SENT:
                self._delete_pending_send(send, is_posted=True)
            elif result.outcome is SendOutcome.HELD and not is_retry:
                self._delete_pending_send(send)
            return result

    def _lock_matching_send(self, target: str, text: str, send_locks: ExitStack) -> PendingSend | None:
        """Return the oldest pending send of `text` that can be locked. `send_locks` releases the lock."""
        for send in self.list_pending_sends(target):
            if text in send.texts and send_locks.enter_context(self._lock_send(send)):
                return send
        return None

    async def _attempt_send(
        self, send: PendingSend, text: str, seen_seq: int | None, *, is_retry: bool
    ) -> SendResult:
        """Raises if Raft rejects the send, or if the text that was posted may not be `text`."""
        try:
            result = await self._sender.send_message(send.target, text, send.key, seen_seq, is_retry=is_retry)
        except RequestRejectedError as error:
            if not is_retry:
                self._delete_pending_send(send)
            if error.code != "idempotency_key_reused":
                raise
            result = SendResult(SendOutcome.SENT, {"state": "committed"})
        if SendReply(result.reply).is_committed and send.texts != [text]:
            self._delete_pending_send(send)
            raise ConsoleError(
                f"A reply of yours to {send.target} did arrive.",
                "It may be an earlier wording. Read the conversation before sending this.",
            )
        return result

    async def reconcile_pending_sends(
        self, target: str, show_message: Callable[[str], None], *, excluded_text: str = ""
    ) -> bool:
        """Show the outcome of each pending send to `target`, and return whether any was posted.

        A send of `excluded_text` is skipped, as is one that another process has locked.
        """
        is_any_posted = False
        for send in self.list_pending_sends(target):
            with self._lock_send(send) as is_locked:
                if is_locked and excluded_text not in send.texts:
                    is_any_posted |= await self._reconcile_send(send, show_message)
        return is_any_posted

    async def _reconcile_send(self, send: PendingSend, show_message: Callable[[str], None]) -> bool:
        """Return whether `send` is known to be posted."""
        quotes = " or ".join(f"“{truncate_text(text, _MAX_QUOTE_LENGTH)}”" for text in send.texts)
        subject = f"Your reply {quotes}"
        try:
            is_posted = await self._sender.find_posted_message(send.target, send.key) is not None
        except ConsoleError as error:
            show_message(f"{subject} may or may not have arrived. {error.message} Sending it again is safe.")
            return False
        if is_posted:
            show_message(f"{subject} arrived, once.")
        else:
            show_message(f"{subject} has not arrived. Sending it again is safe.")
        if is_posted or self._clock.now() - send.at > _MAX_TRANSIT_SECONDS:
            self._delete_pending_send(send, is_posted=is_posted)
        return is_posted

    @contextmanager
    def _lock_send(self, send: PendingSend) -> Iterator[bool]:
        """Yield False if another process is sending `send`, or has resolved it. A crash releases the lock."""
        lock_file = self._paths.get_send_lock_file(send.key)
        files.make_private_directory(lock_file.parent)
        lock = create_file_lock(lock_file)
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            yield False
            return
        try:
            yield self._is_pending(send)
        finally:
            with suppress(OSError, JournalError):
                if not self._is_pending(send):
                    lock_file.unlink()
            lock.release()

    def _is_pending(self, send: PendingSend) -> bool:
        return self._journal.get_value(PENDING_SEND_PREFIX + send.key, PendingSend) is not None

    def _delete_pending_send(self, send: PendingSend, *, is_posted: bool = False) -> None:
        """If `is_posted`, the same commit deletes the draft, unless that has been edited since."""
        deleted_keys = [PENDING_SEND_PREFIX + send.key]
        draft_key = DRAFT_PREFIX + send.target
        if is_posted and send.texts == [self._journal.get_value(draft_key, str)]:
            deleted_keys.append(draft_key)
        self._journal.commit(dict.fromkeys(deleted_keys))


def _describe_result(result: SendResult, target: str, *, is_retry: bool) -> str:
    if result.failure:
        return f"It is not known whether the reply arrived. {result.failure.message} Sending again is safe."
    if result.outcome is SendOutcome.HELD:
        return f"Not posted: {target} has {_describe_newer_messages(result.reply)} that you have not seen."
    if SendReply(result.reply).is_sent:
        return f"Sent to {target}."
    if is_retry:
        return (
            f"You sent this to {target} earlier, and it arrived, once. "
            "Nothing new was posted. To say it a second time, send it again."
        )
    return f"Sent to {target}: Raft confirms that it arrived, once."


def _describe_newer_messages(held_reply: Json) -> str:
    count = held_reply.get("withheldMessageCount") or held_reply.get("newMessageCount")
    amount = format_count(count, "newer message") if count and isinstance(count, int) else "newer messages"
    return f"at least {amount}" if held_reply.get("mayBeMore") else amount
