"""Pulling and acknowledging by the ack rule: only mail that the operator saw and chose is cleared.

The order of the journal commits and the requests in this module is what makes a crash safe at any point.
"""

import asyncio
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from raft_console.client.api import Api
from raft_console.client.replies import Reply
from raft_console.errors import ConsoleError, NoResponseError, RefusedError
from raft_console.journal import cleared_mail
from raft_console.journal.cleared_mail import ClearAttempt
from raft_console.journal.database import Journal
from raft_console.journal.feed import FeedEntry
from raft_console.journal.keys import IGNORES_CURSOR_ACK, PENDING_BATCH, PULLED_FOR_SAMPLE_AGENT
from raft_console.operate.ack_result import AckResult
from raft_console.operate.app_events import CLEAR_RECOVERY_STATE, AppEventTracker, describe_loss
from raft_console.protocol import ack, messages, targets
from raft_console.protocol.ack import ConfirmedMail
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.hints import Hint
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import EventsReply, Mail
from raft_console.protocol.notices import Notice
from raft_console.state.snapshots import EMPTY_BATCH, PendingBatch
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.system.concurrency import gather_all

_MAX_AWAITED_CHANNEL_COUNT = 20
_CHANNEL_ID_PATTERN = re.compile("[0-9a-f-]{36}")


class _AckPulls(NamedTuple):
    """The two pulls of an ack: one with `since=latest`, and then one with the numeric `cursor`."""

    fresh_batch: PendingBatch
    # None if no cursor was safe to send.
    cursor: int | None
    # None if the reply to `cursor` was lost.
    next_batch: PendingBatch | None

    @property
    def is_reply_lost(self) -> bool:
        return self.next_batch is None

    @property
    def skips_withheld(self) -> bool:
        return self.cursor is not None and self.cursor == self.fresh_batch.withheld_through


class BatchConsumer:
    """Pulls and acknowledges one agent's mail, and stores the pending batch in the journal."""

    def __init__(self, api: Api, journal: Journal, store: StateStore, clock: Clock) -> None:
        self._api = api
        self._journal = journal
        self._store = store
        self._clock = clock
        self._operation_lock = asyncio.Lock()
        self._app_events = AppEventTracker(api, journal, store, clock)
        # The seq that a notice announced, by channel id. The next pull sends these as `wait_for`.
        self._awaited_seqs: dict[str, int] = {}
        # The sample agent stores its own copy of the mail, and reads the pending batch when it next runs.
        self.is_for_sample_agent = False

    @property
    def pending_batch(self) -> PendingBatch | None:
        return self._journal.get_value(PENDING_BATCH, PendingBatch)

    def record_notice(self, notice: Notice) -> None:
        """Make the next pull wait until Raft's unread index includes what `notice` announces."""
        for pointer in notice.targets:
            if pointer.target.startswith(targets.APP_EVENT_PREFIX) and isinstance(pointer.latest_msg_id, str):
                self._app_events.add_announcement(pointer.latest_msg_id)
            channel_id = str(pointer.channel_id)
            if pointer.seq and _CHANNEL_ID_PATTERN.fullmatch(channel_id):
                self._awaited_seqs[channel_id] = pointer.seq
        self._awaited_seqs = dict(list(self._awaited_seqs.items())[-_MAX_AWAITED_CHANNEL_COUNT:])

    def record_hint(self, hint: Hint | None) -> None:
        """Record an app event's id from a stream that is not journaled, so that it survives a lost reply."""
        if hint and hint.is_app_event and hint.message_id:
            self._app_events.add_announcement(hint.message_id)

    async def pull_batch(self) -> PendingBatch:
        """Pull with `since=latest`, which acknowledges nothing, and store the batch."""
        async with self._operation_lock:
            with self._warn_on_lost_reply():
                batch = await self._pull_latest()
            return await self._add_payloads(batch)

    async def acknowledge_mail(self, confirmed: ConfirmedMail, skip_through: float = 0) -> AckResult:
        """Acknowledge as much of `confirmed` as one cursor can cover without reaching any other mail.

        `skip_through` is the cursor up to which the operator agreed to skip withheld rows.
        """
        async with self._operation_lock:
            attempt = ClearAttempt(self._journal, self._clock, cleared_mail.ACKNOWLEDGED)
            batch = self.pending_batch
            if batch and self._journal.get_value(IGNORES_CURSOR_ACK, bool):
                # The server has already acknowledged this batch, so only the local copy is left to clear.
                pulls = _AckPulls(batch, cursor=None, next_batch=batch)
            else:
                with self._warn_on_lost_reply():
                    pulls = await self._send_ack(confirmed, skip_through, attempt)
                    batch = await self._commit_next_batch(pulls)
            return await self._complete_ack(confirmed, pulls, batch, attempt)

    def remove_from_batch(self, mail_ids: Collection[str]) -> None:
        """Remove from the pending batch the mail that has been marked read in some other way."""
        batch = self.pending_batch
        if batch and any(mail.id in mail_ids for mail in batch.mail):
            self._remove_mail(batch, mail_ids)

    async def fetch_payloads(self) -> PendingBatch:
        """Return the pending batch, after fetching the payload of each app event that has none yet."""
        async with self._operation_lock:
            return await self._add_payloads(self.pending_batch or EMPTY_BATCH)

    async def _send_ack(
        self, confirmed: ConfirmedMail, skip_through: float, attempt: ClearAttempt
    ) -> _AckPulls:
        """Pull, and then send the cursor, with no other request between the two.

        A pull by another reader in that gap would change what the cursor covers, so the gap must be short.
        """
        await self._prepare_pull()
        previous_batch = self.pending_batch or EMPTY_BATCH
        async with self._api.connection.acquire_exclusive():
            fresh_batch = await self._pull_events(None, previous_batch)
            cursor = _select_cursor(fresh_batch, confirmed, skip_through)
            if cursor is None:
                return _AckPulls(fresh_batch, cursor=None, next_batch=fresh_batch)
            pulls_without_reply = _AckPulls(fresh_batch, cursor, next_batch=None)
            # An item that is delivered only once must be saved before the next request can fail.
            if fresh_batch.once_only_ids != previous_batch.once_only_ids:
                self._save_batch(fresh_batch)
            mail_to_record = (
                [] if self.is_for_sample_agent else ack.select_through_seq(fresh_batch.mail, cursor)
            )
            attempt.record_mail(mail_to_record)
            if pulls_without_reply.skips_withheld:
                self._record_skip(cursor)
            try:
                return _AckPulls(fresh_batch, cursor, await self._pull_events(cursor, fresh_batch))
            except NoResponseError:
                return pulls_without_reply
            except ConsoleError:
                attempt.retract_mail(mail_to_record)
                raise

    async def _commit_next_batch(self, pulls: _AckPulls) -> PendingBatch:
        """If the reply to the cursor was lost, pull with `since=latest`: a cursor is never sent twice."""
        if pulls.next_batch is not None:
            return self._commit_final_batch(pulls.next_batch)
        try:
            return await self._pull_latest()
        except ConsoleError:
            if not self.is_for_sample_agent:
                self._store.warnings.publish(
                    "The ack got no reply, so Raft may have applied it. "
                    "Its messages are among the cleared mail (inbox cleared)."
                )
            raise

    async def _complete_ack(
        self, confirmed: ConfirmedMail, pulls: _AckPulls, batch: PendingBatch, attempt: ClearAttempt
    ) -> AckResult:
        """Record what the ack cleared, which is the requested mail that `batch` no longer offers."""
        offered_ids = {mail.id for mail in batch.mail}
        requested = ack.select_through_seq(pulls.fresh_batch.mail, pulls.cursor or 0)
        acknowledged = [mail for mail in requested if mail.id not in offered_ids]
        returned = [] if pulls.is_reply_lost else [mail for mail in requested if mail.id in offered_ids]
        # No cursor covers an item that is delivered only once. It is cleared by deleting the local copy.
        released = [
            pulls.fresh_batch.with_payload(mail)
            for mail in pulls.fresh_batch.mail
            if mail.id in batch.once_only_ids and ack.is_confirmed(mail, confirmed)
        ]
        if not self.is_for_sample_agent:
            attempt.retract_mail(returned)
            attempt.confirm_mail(acknowledged)
            if released:
                attempt.record_mail(released)
                attempt.confirm_mail(released)
                # The pending batch has the only other copy.
                await self._journal.wait_until_saved()
        batch = self._remove_mail(batch, {mail.id for mail in released})
        batch = await self._add_payloads(batch)
        cleared_count = len({mail.id for mail in [*acknowledged, *released]})
        skip_notice = _describe_skip(pulls, batch)
        return AckResult(
            len(confirmed), cleared_count, pulls.is_reply_lost, batch, skip_notice, len(returned)
        )

    async def _pull_latest(self) -> PendingBatch:
        await self._prepare_pull()
        batch = await self._pull_events(None, self.pending_batch or EMPTY_BATCH)
        return self._commit_final_batch(batch)

    async def _prepare_pull(self) -> None:
        """Recover the app events of a lost reply, and record those that the next pull puts at risk."""
        policy = self._api.access_policy
        policy.require_effect(Effect.CONSUMES)
        self._journal.require_disk_space()
        if self._journal.get_value(IGNORES_CURSOR_ACK, bool) or not policy.require_expected_agent().external:
            raise RefusedError(
                f"Raft may ignore ack=cursor for {self._store.state.agent_label}, "
                "so a pull could clear mail unseen.",
                "Read each conversation and mark it done instead.",
            )
        for event_id in await self._app_events.collect_ids_to_recover():
            await self._recover_app_event(event_id)
        changes = await self._app_events.begin_pull()
        changes[PULLED_FOR_SAMPLE_AGENT] = True if self.is_for_sample_agent else None
        self._journal.commit(changes)

    async def _pull_events(self, cursor: int | None, previous_batch: PendingBatch) -> PendingBatch:
        """Make one pull. The caller commits the result, unless the server ignored `ack=cursor`."""
        wait_for = ",".join(f"{channel_id}:{seq}" for channel_id, seq in self._awaited_seqs.items())
        try:
            reply = await self._api.pull_events(cursor, wait_for="" if cursor else wait_for)
            # Validated here, because a malformed reply counts as a lost one.
            is_acked_on_delivery = _is_acked_on_delivery(reply)
        except NoResponseError:
            self._app_events.record_lost_reply()
            raise
        except ConsoleError:
            self._app_events.record_refusal()
            raise
        if "retry_after_ms" not in reply.raw:
            self._awaited_seqs.clear()
        batch = _build_batch(reply, cursor, previous_batch, self._clock.now())
        if is_acked_on_delivery:
            self._journal.commit({PENDING_BATCH: batch, IGNORES_CURSOR_ACK: True})
            self._store.warnings.publish("This server acknowledged the batch at once. A copy is kept here.")
        return batch

    @contextmanager
    def _warn_on_lost_reply(self) -> Iterator[None]:
        """Warn of possibly lost app events immediately. The sample agent warns on its next pull."""
        try:
            yield
        except NoResponseError:
            interval = None if self.is_for_sample_agent else self._app_events.get_possible_loss()
            if interval:
                advice = "Pull again to fetch those whose ids are known."
                self._store.warnings.publish(f"{describe_loss(interval)} {advice}")
            raise

    async def _recover_app_event(self, event_id: str) -> None:
        """Fetch an app event by id, and add it to the pending batch."""
        try:
            reply = await self._api.consume_app_event(event_id)
        except RequestRejectedError as error:
            if error.status not in (404, 410):
                raise
            address = targets.get_app_event_target(event_id)
            self._store.warnings.publish(f"Raft no longer has {address}, so it cannot be read again.")
            return
        batch = self.pending_batch or replace(EMPTY_BATCH, at=self._clock.now())
        recovered_batch = batch.with_once_only([messages.parse_mail(item) for item in reply.messages])
        if recovered_batch != batch:
            self._save_batch(recovered_batch)

    async def _add_payloads(self, batch: PendingBatch) -> PendingBatch:
        """A pull omits an app event's payload, which Raft retains only until the event expires."""
        missing_ids = [mail.id for mail in batch.mail if mail.is_app_event and mail.id not in batch.payloads]
        if self.is_for_sample_agent or not missing_ids:
            return batch
        results = await gather_all(map(self._fetch_payload, missing_ids))
        new_payloads = {
            event_id: payload
            for event_id, payload in zip(missing_ids, results, strict=True)
            if payload is not None
        }
        return self._save_batch(replace(batch, payloads=batch.payloads | new_payloads))

    async def _fetch_payload(self, event_id: str) -> Json | None:
        try:
            reply = await self._api.consume_app_event(event_id)
        except ConsoleError:
            return None
        payload = reply.messages[0] if reply.messages else None
        return payload if isinstance(payload, dict) else None

    def _commit_final_batch(self, batch: PendingBatch) -> PendingBatch:
        """Save the reply to the last pull of an operation, and resolve what earlier pulls left in doubt."""
        batch = replace(batch, reply=batch.reply | self._app_events.report_possible_loss())
        self._journal.commit({PENDING_BATCH: batch, **CLEAR_RECOVERY_STATE})
        self._store.snapshots.publish(batch)
        cleared_mail.update_unconfirmed_clears(self._journal, {mail.id for mail in batch.mail})
        return batch

    def _remove_mail(self, batch: PendingBatch, mail_ids: Collection[str]) -> PendingBatch:
        if not mail_ids:
            return batch
        reply = batch.reply | {"events": [mail.raw for mail in batch.mail if mail.id not in mail_ids]}
        once_only = [mail_id for mail_id in batch.once_only_ids if mail_id not in mail_ids]
        payloads = {mail_id: item for mail_id, item in batch.payloads.items() if mail_id not in mail_ids}
        return self._save_batch(replace(batch, reply=reply, once_only_ids=once_only, payloads=payloads))

    def _save_batch(self, batch: PendingBatch) -> PendingBatch:
        self._journal.commit({PENDING_BATCH: batch})
        self._store.snapshots.publish(batch)
        return batch

    def _record_skip(self, cursor: int) -> None:
        summary = f"Asked Raft to skip messages that it withholds, up to seq {cursor}. {ack.WITHHELD_CAUSE}"
        self._journal.hints.append_entry(FeedEntry(self._clock.now(), "skipped", summary=summary, seq=cursor))
        self._journal.hints.flush()


def _is_acked_on_delivery(reply: Reply[EventsReply]) -> bool:
    """Whether the server ignored `ack=cursor`, and so acknowledged the batch by returning it."""
    return bool(reply.value.ack_mode != "cursor")


def _build_batch(
    reply: Reply[EventsReply], cursor: int | None, previous_batch: PendingBatch, now: float
) -> PendingBatch:
    """Merge `reply` with the items of `previous_batch` that Raft will not deliver again."""
    is_acked = _is_acked_on_delivery(reply)
    delivered = [messages.parse_mail(event) for event in reply.value.events]
    once_only: dict[str, Mail] = {
        mail.id: mail for mail in previous_batch.mail if mail.id in previous_batch.once_only_ids
    }
    once_only |= {mail.id: mail for mail in delivered if mail.is_delivered_once or is_acked}
    all_mail = once_only | {mail.id: mail for mail in delivered}
    withheld = None if is_acked else ack.get_withheld_cursor(delivered, reply.value.last_seen_seq, cursor)
    return PendingBatch(
        at=now,
        reply=reply.raw | {"events": [mail.raw for mail in all_mail.values()]},
        once_only_ids=list(once_only),
        acked_through=cursor or previous_batch.acked_through,
        withheld_through=withheld,
        payloads=previous_batch.payloads,
    )


def _select_cursor(batch: PendingBatch, confirmed: ConfirmedMail, skip_through: float) -> int | None:
    """Return the highest cursor that covers only `confirmed`, and withheld rows up to `skip_through`."""
    offered = [mail for mail in batch.mail if mail.id not in batch.once_only_ids]
    is_all_confirmed = all(ack.is_confirmed(mail, confirmed) for mail in offered)
    if is_all_confirmed and batch.withheld_through and batch.withheld_through <= skip_through:
        return batch.withheld_through
    return ack.get_safe_cursor(offered, confirmed)


def _describe_skip(pulls: _AckPulls, batch: PendingBatch) -> str:
    """Return "" unless the ack skipped withheld rows. `batch` is the one that is pending after it."""
    is_still_withheld = pulls.is_reply_lost and batch.withheld_through == pulls.cursor
    if not pulls.skips_withheld or is_still_withheld:
        return ""
    return f"Skipped messages that Raft withholds, up to seq {pulls.cursor}. {ack.WITHHELD_CAUSE}"
