"""Flags the mentions in rows of `/history`, using `GET /mentions` and the counts in the unread list."""

from collections.abc import Sequence

from raft_console.protocol import addressing
from raft_console.protocol.messages import Mail
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.watch.fetchers.history import UnreadMail
from raft_console.watch.fetchers.search import MessageSearch
from raft_console.watch.planner.jobs import Priority
from raft_console.watch.results import MentionList
from raft_console.watch.unread import UnreadWatch


class MentionLookup:
    """Identifies the mentions that `/history` does not flag, so that none is marked read as chatter."""

    def __init__(self, search: MessageSearch, unread: UnreadWatch, store: StateStore, clock: Clock) -> None:
        self._search = search
        self._unread = unread
        self._store = store
        self._clock = clock

    async def flag_mentions(self, conversations: Sequence[UnreadMail]) -> list[UnreadMail]:
        """Return `conversations`, with `mentioned` set on each message that is or may be a mention.

        Call it after history was read, so that Raft's list covers every row.
        """
        agent = self._store.state.agent
        all_mail = (mail for unread in conversations for mail in unread.mail)
        chatter = [mail for mail in all_mail if addressing.is_chatter(mail, agent)]
        if not chatter:
            return list(conversations)
        mentions = await self._search.fetch_mentions(Priority.INTERACTIVE, self._clock.now())
        oldest = min(chatter, key=lambda mail: mail.seq or 0)
        is_covered = mentions is not None and mentions.is_covered(oldest)
        if not is_covered and any(self._unread.get_mention_count(unread) is None for unread in conversations):
            # Refresh the mention counts, which are the fallback when `mentions` is missing or incomplete.
            await self._unread.fetch_all_targets()
        return [unread._replace(mail=self._flag_mail(unread, mentions)) for unread in conversations]

    def _flag_mail(self, unread: UnreadMail, mentions: MentionList | None) -> list[Mail]:
        agent = self._store.state.agent
        listed_ids = mentions.by_message_id.keys() if mentions else set()
        flagged_ids = {
            mail.id
            for mail in unread.mail
            if mail.id in listed_ids or addressing.is_flagged_as_mention(mail, agent)
        }
        if len(flagged_ids) < (self._unread.get_mention_count(unread) or 0):
            # Raft counts a mention that was not identified, so any row may be that mention.
            flagged_ids = {mail.id for mail in unread.mail}
        return [addressing.flag_as_mention(mail) if mail.id in flagged_ids else mail for mail in unread.mail]
