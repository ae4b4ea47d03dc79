"""Polls the webhook registration, and runs the built-in receiver."""

from contextlib import AsyncExitStack
from functools import partial

from raft_console.client.api import Api
from raft_console.client.replies import Reply
from raft_console.journal.feed import Feed
from raft_console.protocol.json_codec import Json
from raft_console.protocol.notices import Notice
from raft_console.protocol.push import Registration
from raft_console.pubsub import Topic
from raft_console.state.agent_state import DataSource
from raft_console.state.snapshots import WebhookSnapshot
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock
from raft_console.watch.poller import Poller, RateLimiter
from raft_console.webhooks.deliveries import Delivery
from raft_console.webhooks.signing import SigningSecret
lazy from raft_console.webhooks.receiver import Receiver

_IDLE_INTERVAL_SECONDS = 120
_MAX_FRESH_AGE_SECONDS = 5
_UNVERIFIED_REFRESH_INTERVAL_SECONDS = 60


class WebhookWatch:
    """Keeps `AgentState.webhook` current, and records what the built-in receiver gets."""

    def __init__(
        self,
        api: Api,
        deliveries: Feed,
        store: StateStore,
        clock: Clock,
        rate_limiter: RateLimiter,
        secret: SigningSecret,
    ) -> None:
        self._api = api
        self._deliveries = deliveries
        self._store = store
        self._clock = clock
        self._secret = secret
        self._receiver: Receiver | None = None
        self._receiver_stack = AsyncExitStack()
        self._next_unverified_refresh_at = 0.0
        self.notices: Topic[Notice] = Topic()
        on_outcome = partial(store.set_failure, DataSource.WEBHOOK)
        self.poller = Poller(clock, rate_limiter, _IDLE_INTERVAL_SECONDS, self.fetch_registration, on_outcome)

    async def fetch_registration(self) -> Json:
        """Fetch the registration, apply it to the store, and return it as Raft sent it."""
        return self.apply_registration(await self._api.get_webhook())

    def apply_registration(self, reply: Reply[Registration]) -> Json:
        self._store.apply_snapshot(WebhookSnapshot(self._clock.now(), reply.value))
        return reply.raw

    def refresh_if_stale(self) -> None:
        """Request one refresh unless the snapshot is fresh. Another client may have changed the webhook."""
        snapshot = self._store.state.webhook
        if snapshot and self._clock.now() - snapshot.at > _MAX_FRESH_AGE_SECONDS:
            self.poller.request_refresh(once=True)

    async def start_listening(self, port: int) -> str:
        """Start the receiver if it is stopped, and return its URL. With no secret, no delivery verifies."""
        url = self._store.state.receiver_url
        if url is None:
            receiver = Receiver(self._secret, self._clock, self._on_delivery)
            url = await self._receiver_stack.enter_async_context(receiver.serve_notices(port))
            self._receiver = receiver
            self._store.update(receiver_url=url)
        return url

    async def stop_listening(self) -> None:
        await self._receiver_stack.aclose()
        self._receiver = None
        self._store.update(receiver_url=None, receiver_response_status=None)

    def set_response_status(self, status: int | None) -> None:
        """Make the running receiver respond with the HTTP `status`, or normally again if it is None."""
        if self._receiver:
            self._receiver.response_status = status
            self._store.update(receiver_response_status=status)

    def _on_delivery(self, delivery: Delivery) -> None:
        self._deliveries.append_entry(delivery.to_feed_entry())
        if delivery.notice:
            self.notices.publish(delivery.notice)
        now = self._clock.now()
        if delivery.is_verified:
            self.poller.request_refresh()
        elif now >= self._next_unverified_refresh_at:
            # Anyone can send an unverified delivery, and each refresh costs a request and a journal row.
            self._next_unverified_refresh_at = now + _UNVERIFIED_REFRESH_INTERVAL_SECONDS
            self.poller.request_refresh()
