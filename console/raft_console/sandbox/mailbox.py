"""One agent's inbox: its unread messages, its pending batch, its hint streams and its webhook."""

import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from raft_console.protocol import rules
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.agent import AgentKey, SandboxAgent
from raft_console.sandbox.faults import FaultInjector
from raft_console.sandbox.late_rows import LateRows
from raft_console.sandbox.models import Channel, ChannelView, Post, count_up_to_seq, insert_by_seq
from raft_console.sandbox.scheduler import Scheduler
from raft_console.sandbox.streams import HintStreams
from raft_console.sandbox.unread_index import UnreadIndex, UnreadRange
from raft_console.sandbox.unsequenced_events import AppEvent, SystemNotice
from raft_console.sandbox.webhook_sender import WebhookSender

type InboxItem = AppEvent | SystemNotice | Post

# The person of this name owns the workspace. Everyone else is a member.
OWNER_NAME = "owner"
_MAX_APP_EVENTS_PER_PULL = 100
_MAX_APP_EVENTS_PER_SWEEP = 50


class ListingSnapshot(NamedTuple):
    """The upper bounds of a `turnEnded` report.

    `latest_post_by_target` has each conversation's newest message at the time it was first listed.
    """

    id: str
    expires_at: float
    latest_post_by_target: dict[str, Post]


class IdempotentWrite(NamedTuple):
    """A completed write, stored so that a request with the same idempotency key gets the same reply."""

    at: float
    request: object
    reply: Json


class BatchSelection(NamedTuple):
    """The unread messages that fit in one batch, and the number of conversations that have more."""

    posts: list[Post]
    remaining_conversation_count: int


class Mailbox:
    """Receives one agent's mail, tracks its read positions, and selects its batches."""

    def __init__(self, agent: SandboxAgent, scheduler: Scheduler, faults: FaultInjector) -> None:
        self.agent = agent
        self.index = UnreadIndex(scheduler.clock)
        self.app_events: dict[str, AppEvent] = {}
        self.system_notices: list[SystemNotice] = []
        # By idempotency key.
        self.sent_by_key: dict[str, Post] = {}
        self.task_creations_by_key: dict[str, IdempotentWrite] = {}
        self.mentions: list[Post] = []
        self.snapshot: ListingSnapshot | None = None
        # The messages of the last cursor-mode reply. All of the agent's clients share this one batch.
        self.pending_batch: list[Post] = []
        self.late_rows = LateRows()
        self.streams = HintStreams(agent, scheduler, faults, self.list_hints)
        self.webhook = WebhookSender(agent, scheduler, faults, self._list_unpulled_items)
        self._clock = scheduler.clock
        self._undelivered_app_events: dict[str, AppEvent] = {}

    def get_view(self, channel: Channel) -> ChannelView:
        return channel.views[self.agent.name]

    def _is_recipient(self, post: Post) -> bool:
        return self.agent.has_joined(post.channel) or post.is_addressed_to(self.agent)

    def register_uncommitted_post(self, post: Post) -> None:
        """Record that `post` has a seq but is uncommitted. `receive_post` is called when it commits."""
        if self._is_recipient(post):
            self.late_rows.uncommitted.add(post)

    def receive_post(self, post: Post, lag_seconds: float) -> None:
        self.late_rows.uncommitted.discard(post)
        if not self._is_recipient(post):
            return
        view = self.get_view(post.channel)
        is_mention = self.agent.name in post.mentions
        insert_by_seq(view.incoming, post)
        if is_mention:
            insert_by_seq(view.mentions, post)
            insert_by_seq(self.mentions, post)
        self.index.add_message(view, post.seq, is_mention, lag_seconds)
        if not self._is_withheld(post):
            self._wake_agent(post)

    def record_own_post(self, post: Post) -> None:
        """Replying never acknowledges, so the read position moves to the post only if nothing is unread."""
        view = self.get_view(post.channel)
        if not view.incoming or view.incoming[-1].seq <= view.read_seq:
            view.read_seq = post.seq

    def emit_app_event(
        self, app: str, summary: str, payload: Json, lifetime_seconds: float = 86_400
    ) -> AppEvent:
        now = self._clock.now()
        event = AppEvent(now, now + lifetime_seconds, app, summary, payload)
        self.app_events[event.id] = event
        self._undelivered_app_events[event.id] = event
        self._wake_agent(event)
        return event

    def emit_system_notice(self, channel: Channel, content: str) -> None:
        self.system_notices.append(SystemNotice(channel, self._clock.now(), content))
        self.streams.send_hints()

    def revoke_key(self, key: AgentKey) -> None:
        key.revoked = True
        self.streams.close_revoked_streams()

    def list_pending_app_events(self) -> list[AppEvent]:
        now = self._clock.now()
        unexpired = (event for event in self._undelivered_app_events.values() if event.expires_at > now)
        return list(itertools.islice(unexpired, _MAX_APP_EVENTS_PER_PULL))

    def consume_item(self, item: AppEvent | SystemNotice) -> None:
        if isinstance(item, AppEvent):
            self._undelivered_app_events.pop(item.id, None)
        else:
            self.system_notices.remove(item)

    def mark_read(self, channel: Channel, seq: int) -> list[Post]:
        """Raise the read position, and return the messages that became read."""
        view = self.get_view(channel)
        start = count_up_to_seq(view.incoming, view.read_seq)
        end = count_up_to_seq(view.incoming, seq)
        view.read_seq = max(view.read_seq, seq)
        self.index.remove_read_entries(view)
        return view.incoming[start:end]

    def acknowledge_posts(self, posts: Iterable[Post]) -> list[Post]:
        """Mark each post's channel read up to that post, and return the messages that became read."""
        return [*self.mark_read(post.channel, post.seq) for post in posts]

    def acknowledge_batch(self, posts: Collection[Post], *, with_late_rows: bool) -> list[Post]:
        """Apply an ack of `/events`, and return the acknowledged messages.

        A message that the ack passes, but that was uncommitted when the batch was selected, becomes a late
        row. The late rows among `posts` are acknowledged only if `with_late_rows` is set.
        """
        late_rows = self.late_rows
        invisible_unread = [post for post in late_rows.invisible_to_batch if not self._is_read(post)]
        newly_read = self.acknowledge_posts(posts)
        late_rows.add_skipped_posts(filter(self._is_read, invisible_unread))
        acknowledged = [post for post in newly_read if post not in late_rows]
        if with_late_rows:
            acknowledged += late_rows.acknowledge_posts(posts)
        return acknowledged

    def _is_read(self, post: Post) -> bool:
        return post.seq <= self.get_view(post.channel).read_seq

    def list_unread_ranges(self) -> list[UnreadRange]:
        return list(self.index.iter_newest_first())

    def select_batch(self) -> BatchSelection:
        """Select the oldest unread messages of the top-ranked conversations, within Raft's batch limits."""
        selected: list[Post] = []
        remaining_count = self.index.get_totals()["conversations"]
        for unread in itertools.islice(self.index.iter_ranked(), rules.MAX_BATCH_CONVERSATIONS):
            capacity = min(
                rules.MAX_BATCH_MESSAGES_PER_CONVERSATION, rules.MAX_BATCH_MESSAGES - len(selected)
            )
            end = min(unread.end, unread.start + capacity)
            selected += unread.view.incoming[unread.start : end]
            if end == unread.end:
                remaining_count -= 1
        return BatchSelection(sorted(selected, key=lambda post: post.seq), remaining_count)

    def build_batch(self, selected: Iterable[Post], since: float | None) -> list[InboxItem]:
        """Return a reply's items for the `selected` messages. A numeric `since` excludes system notices."""
        notices = self.system_notices if since is None else []
        return [
            *self.list_pending_app_events(),
            *notices,
            *itertools.filterfalse(self._is_withheld, selected),
        ]

    def list_hints(self, since: float | None) -> list[Json]:
        """Return the batch as hints. `since` applies after the limits, so it cannot page a backlog."""
        posts = (post for post in self.select_batch().posts if since is None or post.seq > since)
        return [item.to_hint(self.agent) for item in self.build_batch(posts, since)]

    def _is_withheld(self, post: Post) -> bool:
        """Without the `inbox:receive` grant, only the workspace owner's messages are delivered."""
        return "inbox:receive" in self.agent.denied_grants and post.sender != OWNER_NAME

    def _wake_agent(self, item: Post | AppEvent) -> None:
        self.streams.send_hints()
        self.webhook.queue_notice(item)

    def _list_unpulled_items(self) -> list[AppEvent | Post]:
        posts = (
            post
            for post in self.select_batch().posts
            if not (post in self.pending_batch or self._is_withheld(post))
        )
        return [*self.list_pending_app_events()[:_MAX_APP_EVENTS_PER_SWEEP], *posts]
