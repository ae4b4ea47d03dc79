"""Recovering app events. A pull consumes those that it returns, so a lost reply leaves only their ids."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from raft_console.client.api import Api
from raft_console.journal import cleared_mail
from raft_console.journal.database import Journal
from raft_console.journal.errors import JournalError
from raft_console.journal.feed import FeedEntry
from raft_console.journal.filters import FilterTerm
from raft_console.journal.keys import APP_EVENTS_AT_RISK, UNANSWERED_PULL, UNREPORTED_LOSS, LossInterval
from raft_console.protocol import hints, timestamps
from raft_console.protocol.hints import Hint
from raft_console.protocol.json_codec import Json
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock

# Raft caches the list of hints for this long, so the list can lack an event that is this old.
_HINT_CACHE_SECONDS = 2
# How long after its event a hint or a notice may arrive.
_MAX_ANNOUNCEMENT_DELAY_SECONDS = 5
# The longest that the requests of one ack can take. It ends the interval if the process is killed.
_MAX_PULL_SECONDS = 60
_MAX_ANNOUNCEMENT_COUNT = 1000
# The journal changes to commit with a batch, once every pull has had its reply and any loss is reported.
CLEAR_RECOVERY_STATE = frozendict({APP_EVENTS_AT_RISK: None, UNANSWERED_PULL: None, UNREPORTED_LOSS: None})


class _Announcement(NamedTuple):
    """A hint or a webhook notice that named an app event."""

    received_at: float
    event_id: str


def describe_loss(interval: LossInterval) -> str:
    start = timestamps.format_timestamp(interval.start)
    end = timestamps.format_timestamp(interval.end)
    return f"A pull got no reply, so an app event that arrived between {start} and {end} may be lost."


class AppEventTracker:
    """Finds the ids of the app events in a lost reply, and reports when others may have been lost."""

    def __init__(self, api: Api, journal: Journal, store: StateStore, clock: Clock) -> None:
        self._api = api
        self._journal = journal
        self._store = store
        self._clock = clock
        # The announcements that are not recorded in the journal's hints feed.
        self._announcements: deque[_Announcement] = deque(maxlen=_MAX_ANNOUNCEMENT_COUNT)

    def add_announcement(self, event_id: str) -> None:
        self._announcements.append(_Announcement(self._clock.now(), event_id))

    async def begin_pull(self) -> Json:
        """Return the journal changes to commit before a pull.

        They are the ids of the pending app events, and the interval for which that list is incomplete.
        """
        start = self._clock.now() - _HINT_CACHE_SECONDS
        _, last_hint_id = self._journal.hints.get_id_range()
        reply = await self._api.list_hints()
        end = self._clock.now() + _MAX_PULL_SECONDS
        return {
            APP_EVENTS_AT_RISK: _get_app_event_ids(reply.hints),
            UNANSWERED_PULL: LossInterval(start, end, last_hint_id),
        }

    def record_refusal(self) -> None:
        """Record that the pull was not applied, and so consumed nothing."""
        self._journal.commit({APP_EVENTS_AT_RISK: None, UNANSWERED_PULL: None})

    def record_lost_reply(self) -> None:
        """End the loss interval now. A journal error must not make the lost reply look like a refusal."""
        with suppress(JournalError):
            if interval := self._journal.get_value(UNANSWERED_PULL, LossInterval):
                self._journal.commit({UNANSWERED_PULL: replace(interval, end=self._clock.now())})

    def get_possible_loss(self) -> LossInterval | None:
        """Return one interval that covers every pull that got no reply since the last report."""
        unreported = self._journal.get_value(UNREPORTED_LOSS, LossInterval)
        latest = self._journal.get_value(UNANSWERED_PULL, LossInterval)
        if latest is None:
            return unreported
        return replace(unreported or latest, end=min(latest.end, self._clock.now()))

    async def collect_ids_to_recover(self) -> list[str]:
        """Return the ids of the app events that the last pull may have consumed, if its reply was lost."""
        event_ids = self._journal.get_value(APP_EVENTS_AT_RISK, list[str]) or []
        if interval := self._journal.get_value(UNANSWERED_PULL, LossInterval):
            announced_ids = await self._find_announced_ids(interval)
            event_ids = list(dict.fromkeys([*event_ids, *announced_ids]))
            self._journal.commit(
                {
                    APP_EVENTS_AT_RISK: event_ids,
                    UNANSWERED_PULL: None,
                    UNREPORTED_LOSS: self.get_possible_loss(),
                }
            )
        return event_ids

    async def _find_announced_ids(self, interval: LossInterval) -> list[str]:
        """Return the app events that were announced in `interval`, except those acknowledged here."""
        end = interval.end + _MAX_ANNOUNCEMENT_DELAY_SECONDS
        event_ids = [
            announcement.event_id
            for announcement in await self._list_announcements(interval)
            if interval.start <= announcement.received_at <= end
        ]
        if not event_ids:
            return []
        records = await cleared_mail.list_cleared(self._journal, _MAX_ANNOUNCEMENT_COUNT)
        cleared_ids = {record.mail.id for record in records}
        return [event_id for event_id in event_ids if event_id not in cleared_ids]

    async def _list_announcements(self, interval: LossInterval) -> list[_Announcement]:
        """Return `_announcements`, and the announcements in the hints feed near `interval.start`."""
        feed = self._journal.hints
        feed.flush()
        terms = [FilterTerm(["kind"], "hint", False), FilterTerm(["text"], "app event", False)]
        # The interval starts before `last_hint_id` was read.
        after_id = interval.last_hint_id - _MAX_ANNOUNCEMENT_COUNT
        announcements = list(self._announcements)
        entries = await feed.search_entries(terms, 2 * _MAX_ANNOUNCEMENT_COUNT, after=after_id, forwards=True)
        for entry in entries:
            event_ids = _get_app_event_ids([hints.parse_hint(entry.raw)])
            announcements += [_Announcement(entry.at, event_id) for event_id in event_ids]
        return announcements

    def report_possible_loss(self) -> Json:
        """Warn of any unreported loss, and return the keys that report it in the batch's JSON."""
        interval = self._journal.get_value(UNREPORTED_LOSS, LossInterval)
        if interval is None:
            return {}
        summary = describe_loss(interval)
        self._journal.hints.append_entry(FeedEntry(self._clock.now(), "gap", summary=summary))
        self._journal.hints.flush()
        advice = "The batch has any that could be recovered. Check the apps' own logs for others."
        self._store.warnings.publish(f"{summary} {advice}")
        return {
            "appEventsMayBeLost": {
                "from": timestamps.format_timestamp(interval.start),
                "to": timestamps.format_timestamp(interval.end),
            }
        }


def _get_app_event_ids(parsed_hints: Iterable[Hint | None]) -> list[str]:
    return [hint.message_id for hint in parsed_hints if hint and hint.is_app_event and hint.message_id]
