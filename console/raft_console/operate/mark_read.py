"""Marking conversations read. Addressed mail must have been displayed; chatter needs only to be counted."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from raft_console.client.api import Api
from raft_console.errors import ConsoleError
from raft_console.journal.database import Journal
from raft_console.operate.batch_consumer import BatchConsumer
from raft_console.operate.read_position import MarkRange, ReadMarker, build_hidden_unread_error
from raft_console.protocol import ack, addressing
from raft_console.protocol.ack import ConfirmedMail
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Mail
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.system.concurrency import gather_all
from raft_console.watch.fetchers.history import UnreadMail
from raft_console.watch.watcher import Watcher

# Called with the number of conversations or messages that have been completed since the previous call.
type ProgressCallback = Callable[[int], None]

_CHATTER_CACHE_TTL_SECONDS = 60


class MarkReadPlan(NamedTuple):
    """Which unread messages of one conversation would be marked read, and which would remain."""

    target: str
    read_seq: int
    mail_to_mark: Sequence[Mail]
    remaining: Sequence[Mail]
    # How many of `mail_to_mark` are addressed to the agent.
    addressed_count: int


class MarkReadResult(NamedTuple):
    """The outcome in one conversation. `cleared_count` can be positive even if there is a `failure`."""

    target: str
    cleared_count: int
    failure: ConsoleError | None
    reply: Json


class UnreadScan(NamedTuple):
    """The unread mail of each conversation that could be read, and the errors of the others by target."""

    conversations: list[UnreadMail]
    failures: dict[str, ConsoleError]
    started_at: float


def _ignore_progress(_count: int) -> None:
    pass


class MarkReadService:
    """Scans unread mail, plans what the ack rule allows to be marked read, and executes those plans."""

    def __init__(
        self,
        api: Api,
        watcher: Watcher,
        batch_consumer: BatchConsumer,
        journal: Journal,
        store: StateStore,
        clock: Clock,
    ) -> None:
        self._api = api
        self._watcher = watcher
        self._batch_consumer = batch_consumer
        self._journal = journal
        self._store = store
        self._clock = clock
        # The conversations that `build_chatter_plans` last accepted. Only the next scan may reuse them.
        self._chatter_cache: UnreadScan | None = None

    async def scan_unread(
        self, targets: Iterable[str], on_progress: ProgressCallback = _ignore_progress, *, reuse: bool = False
    ) -> UnreadScan:
        """Fetch all unread mail of `targets` without consuming it, and store it in the journal.

        With `reuse`, a conversation that `build_chatter_plans` has just accepted is not fetched again, unless
        the transcript shows a change. An undetected change is safe too: `ReadMarker` reads each page again.
        """
        started_at = self._clock.now()
        cached_chatter = self._pop_cached_chatter(started_at)
        failures: dict[str, ConsoleError] = {}
        reused_targets: set[str] = set()

        async def scan_conversation(target: str) -> UnreadMail | None:
            unread = cached_chatter.get(target)
            if reuse and unread and self._matches_transcript(unread):
                reused_targets.add(target)
            else:
                try:
                    unread = await self._fetch_unread(target)
                except ConsoleError as error:
                    failures[target] = error
                    return None
                self._watcher.transcript.add_history(target, unread.mail, unread.read_seq)
            on_progress(1)
            return unread

        results = await gather_all(map(scan_conversation, targets))
        conversations = [unread for unread in results if unread]
        fetched = [unread for unread in conversations if unread.target not in reused_targets]
        flagged = {unread.target: unread for unread in await self._watcher.mentions.flag_mentions(fetched)}
        self._watcher.transcript.publish_snapshot()
        self._journal.flush()
        conversations = [flagged.get(unread.target, unread) for unread in conversations]
        return UnreadScan(conversations, failures, started_at)

    def _pop_cached_chatter(self, now: float) -> dict[str, UnreadMail]:
        """Empty the cache, and return its conversations by target unless they have expired."""
        cache = self._chatter_cache
        self._chatter_cache = None
        if cache is None or now - cache.started_at >= _CHATTER_CACHE_TTL_SECONDS:
            return {}
        return {unread.target: unread for unread in cache.conversations}

    async def _fetch_unread(self, target: str) -> UnreadMail:
        unread = await self._watcher.history.fetch_all_unread(target)
        if unread.has_hidden_mail:
            raise build_hidden_unread_error()
        return unread

    def _matches_transcript(self, unread: UnreadMail) -> bool:
        """Whether the transcript still shows exactly these messages as unread, with the same content."""
        if self._watcher.transcript.read_seqs.get(unread.target) != unread.read_seq:
            return False
        incoming = self._store.state.get_incoming_after(unread.target, unread.read_seq)
        content_hashes = {message.id: message.content_hash for message in incoming}
        return content_hashes == ack.build_confirmations(unread.mail)

    def build_plan(
        self, unread: UnreadMail, displayed: ConfirmedMail, *, counts_chatter: bool = True
    ) -> MarkReadPlan:
        """Plan to mark the longest prefix of `unread` whose messages are in `displayed` or are chatter.

        Pass `counts_chatter=False` if no prompt shows the count. Then only `displayed` is marked.
        """

        def is_clearable(mail: Mail) -> bool:
            return ack.is_confirmed(mail, displayed) or (counts_chatter and self._is_chatter(mail))

        mail_to_mark = ack.select_clearable_prefix(unread.mail, is_clearable)
        remaining = unread.mail[len(mail_to_mark) :]
        addressed_count = sum(not self._is_chatter(mail) for mail in mail_to_mark)
        return MarkReadPlan(unread.target, unread.read_seq, mail_to_mark, remaining, addressed_count)

    def _is_chatter(self, mail: Mail) -> bool:
        return addressing.is_chatter(mail, self._store.state.agent)

    def build_chatter_plans(self, scan: UnreadScan) -> list[MarkReadPlan]:
        """Return a plan for each conversation whose unread mail is all chatter."""
        plans = {unread.target: self.build_plan(unread, displayed={}) for unread in scan.conversations}
        plans = {target: plan for target, plan in plans.items() if plan.mail_to_mark and not plan.remaining}
        chatter = [unread for unread in scan.conversations if unread.target in plans]
        self._chatter_cache = scan._replace(conversations=chatter)
        return list(plans.values())

    async def execute_plans(
        self, plans: Iterable[MarkReadPlan], on_progress: ProgressCallback = _ignore_progress
    ) -> list[MarkReadResult]:
        """Execute `plans` concurrently. A failure of one does not stop the others."""
        return await gather_all(
            self.mark_conversation_read(
                plan.target,
                after_seq=plan.read_seq,
                through_seq=plan.mail_to_mark[-1].seq or 0,
                confirmed=ack.build_confirmations(plan.mail_to_mark),
                on_progress=on_progress,
            )
            for plan in plans
            if plan.mail_to_mark
        )

    async def mark_conversation_read(
        self,
        target: str,
        after_seq: int,
        through_seq: int,
        confirmed: ConfirmedMail,
        on_progress: ProgressCallback = _ignore_progress,
        *,
        allow_partial: bool = True,
    ) -> MarkReadResult:
        """Move the read position from `after_seq` to `through_seq`, checking each page against `confirmed`.

        If a message has changed, `allow_partial` decides whether the messages before it are still marked.
        """
        self._api.access_policy.require_effect(Effect.CONSUMES)
        mark_range = MarkRange(
            target, after_seq, through_seq, confirmed, self._store.state.agent_id, allow_partial
        )
        marker = ReadMarker(
            self._api, self._watcher.history, self._journal, self._clock, mark_range, on_progress
        )
        failure = None
        try:
            await marker.run()
        except ConsoleError as error:
            failure = error
        if marker.verified_seq > after_seq:
            self._watcher.transcript.advance_read_seq(target, marker.verified_seq)
            self._batch_consumer.remove_from_batch({mail.id for mail in marker.cleared_mail})
        return MarkReadResult(target, len(marker.cleared_mail), failure, marker.last_reply)
