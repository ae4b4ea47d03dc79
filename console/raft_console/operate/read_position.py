"""Moving one conversation's read position over confirmed mail, and verifying that Raft stored it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from raft_console.client.api import Api
from raft_console.errors import ConsoleError, NoResponseError
from raft_console.journal import cleared_mail
from raft_console.journal.database import Journal
from raft_console.protocol import ack, messages, rules
from raft_console.protocol.ack import ConfirmedMail
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import HistoryReply, Mail
from raft_console.system.clock import Clock
from raft_console.watch.fetchers.history import HistoryPage, HistoryReader

# Raft defers the write for a message that is under 3 s old by a few seconds.
_WRITE_TIMEOUT_SECONDS = 10
_INITIAL_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 2


def build_hidden_unread_error() -> ConsoleError:
    """Return the error for a conversation in which the workspace's plan hides unread messages."""
    message = f"{rules.HIDDEN_UNREAD_NOTICE} Marking it read would clear them unseen."
    return ConsoleError(message, "Pull and acknowledge instead.")


class MarkRange(NamedTuple):
    """The messages of `target` with a seq above `after_seq`, up to and including `through_seq`."""

    target: str
    after_seq: int
    through_seq: int
    confirmed: ConfirmedMail
    # The agent's own messages need no confirmation.
    agent_id: str
    # Whether to mark the messages below one that has changed.
    allow_partial: bool


class ReadMarker:
    """Marks one `MarkRange` read, page by page.

    Raft answers a consuming `/history` request before it writes the read position, and the write can fail.
    Only a later `last_read_seq` proves it. Each request is anchored at both ends, so a repeat is safe.
    """

    def __init__(
        self,
        api: Api,
        history: HistoryReader,
        journal: Journal,
        clock: Clock,
        mark_range: MarkRange,
        on_progress: Callable[[int], None],
    ) -> None:
        self._api = api
        self._history = history
        self._journal = journal
        self._clock = clock
        self._range = mark_range
        self._on_progress = on_progress
        self._attempt = cleared_mail.ClearAttempt(journal, clock, cleared_mail.DONE)
        self._recorded_mail: dict[str, Mail] = {}
        # The highest seq that Raft was asked to mark.
        self._requested_seq = mark_range.after_seq
        self._has_passed_unconfirmed_mail = False
        # The read position that Raft is verified to have stored, and the incoming messages that it covers.
        self.verified_seq = mark_range.after_seq
        self.cleared_mail: list[Mail] = []
        self.last_reply: Json = {}

    async def run(self) -> None:
        """Raises `ConsoleError` unless the whole range is marked. `cleared_mail` is valid in either case."""
        deadline = None
        retry_seconds = _INITIAL_RETRY_SECONDS
        while True:
            previous_seq = self.verified_seq
            if await self._mark_and_verify():
                return
            if deadline is None or self.verified_seq > previous_seq:
                deadline = self._clock.now() + _WRITE_TIMEOUT_SECONDS
                retry_seconds = _INITIAL_RETRY_SECONDS
            elif self._clock.now() >= deadline:
                raise ConsoleError(
                    f"Raft has not moved the read position in {self._range.target} "
                    f"to seq {self._requested_seq} within {_WRITE_TIMEOUT_SECONDS} s.",
                    "Try again.",
                )
            await self._clock.sleep(retry_seconds)
            retry_seconds = min(retry_seconds * 2, _MAX_RETRY_SECONDS)

    async def _mark_and_verify(self) -> bool:
        """Make one pass over the range, and return whether all of it is verified to be marked."""
        try:
            has_reached_end = await self._mark_pages()
        except ConsoleError:
            with suppress(ConsoleError):
                await self._verify_position()
            raise
        await self._verify_position()
        if self._has_passed_unconfirmed_mail:
            raise ConsoleError(
                f"{self._range.target} changed while it was being marked read.",
                "Read the new text among the cleared mail (inbox cleared).",
            )
        if self.verified_seq >= self._range.through_seq:
            return True
        return has_reached_end and self.verified_seq >= self._requested_seq

    async def _mark_pages(self) -> bool:
        """Read, check and mark each page above `verified_seq`. False if Raft did not accept one."""
        after_seq = self.verified_seq
        page_task = self._start_page_fetch(after_seq)
        try:
            while True:
                page = await page_task
                if page.is_limited:
                    raise build_hidden_unread_error()
                unchanged = ack.select_clearable_prefix(page.mail, self._is_confirmed)
                has_changed = len(unchanged) < len(page.mail)
                if not unchanged or (has_changed and not self._range.allow_partial):
                    raise self._build_changed_error(after_seq)
                last_seq = unchanged[-1].seq or 0
                is_last_page = (
                    last_seq >= self._range.through_seq or len(unchanged) < rules.MAX_HISTORY_PAGE_SIZE
                )
                if not is_last_page:
                    # The next page is read while this one is marked.
                    page_task = self._start_page_fetch(last_seq)
                self.last_reply = page.raw_reply
                if not await self._mark_page(after_seq, last_seq, unchanged):
                    return False
                if has_changed:
                    raise self._build_changed_error(last_seq)
                if is_last_page:
                    return True
                after_seq = last_seq
        finally:
            page_task.cancel()
            await asyncio.gather(page_task, return_exceptions=True)

    def _start_page_fetch(self, after_seq: int) -> asyncio.Task[HistoryPage]:
        return asyncio.create_task(
            self._history.fetch_page(
                self._range.target,
                after=after_seq,
                before=self._range.through_seq + 1,
                limit=rules.MAX_HISTORY_PAGE_SIZE,
            )
        )

    def _is_confirmed(self, mail: Mail) -> bool:
        return mail.is_from(self._range.agent_id) or ack.is_confirmed(mail, self._range.confirmed)

    def _build_changed_error(self, marked_seq: int) -> ConsoleError:
        extent = "the rest was not" if marked_seq > self._range.after_seq else "nothing was"
        message = f"{self._range.target} has changed since it was shown, so {extent} marked."
        return ConsoleError(message, "Read it again.")

    async def _mark_page(self, after_seq: int, last_seq: int, page: Sequence[Mail]) -> bool:
        """False if the reply was lost, or if Raft marked nothing because the previous write is missing."""
        target = self._range.target
        incoming = [mail for mail in page if not mail.is_from(self._range.agent_id)]
        new_mail = [mail for mail in incoming if mail.id not in self._recorded_mail]
        self._journal.require_disk_space()
        self._attempt.record_mail(new_mail)
        try:
            reply = await self._api.mark_read(target, after_seq, last_seq)
        except NoResponseError:
            reply = None
        except ConsoleError:
            self._attempt.retract_mail(new_mail)
            raise
        self._recorded_mail |= {mail.id: mail for mail in new_mail}
        self._requested_seq = max(self._requested_seq, last_seq)
        self._on_progress(len(new_mail))
        if reply is None or reply.raw.get("model_seen_up_to_seq") is None:
            return False
        self.last_reply = reply.raw
        return self._check_marked_mail(reply.value)

    def _check_marked_mail(self, marked_page: HistoryReply) -> bool:
        """Return whether all of `marked_page` was confirmed, and record any message that was not.

        A message can be edited, or stored late, between the check and the request that marks it.
        """
        target = self._range.target
        marked = [messages.parse_mail(item, target) for item in marked_page.messages]
        if unconfirmed := [mail for mail in marked if not self._is_confirmed(mail)]:
            self._attempt.record_mail(unconfirmed)
            self._recorded_mail |= {mail.id: mail for mail in unconfirmed}
            self._has_passed_unconfirmed_mail = True
            return False
        return True

    async def _verify_position(self) -> None:
        """Read Raft's stored position, and confirm the recorded mail that it now covers."""
        if self.verified_seq >= self._requested_seq:
            return
        page = await self._history.fetch_page(self._range.target, after=self._requested_seq, limit=1)
        stored_seq = min(page.read_seq, self._requested_seq)
        verified_mail = [
            mail for mail in self._recorded_mail.values() if self.verified_seq < (mail.seq or 0) <= stored_seq
        ]
        self.verified_seq = max(self.verified_seq, stored_seq)
        self.cleared_mail += verified_mail
        self._attempt.confirm_mail(verified_mail)
