"""Push: the registration, and delivery with its coalescing, retries, auto-disable, probes and sweep."""

import asyncio
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx

from raft_console.protocol import json_codec, notices, push, timestamps, urls
from raft_console.protocol.notices import PendingTarget
from raft_console.protocol.push import FailureStreak, Registration
from raft_console.sandbox.agent import AgentKey, SandboxAgent
from raft_console.sandbox.faults import FaultInjector, FaultName
from raft_console.sandbox.models import Post
from raft_console.sandbox.scheduler import Scheduler
from raft_console.sandbox.unsequenced_events import AppEvent
from raft_console.secret import Secret

_RECOVERY_ADVICE = frozendict(
    {
        "probing": (
            "The endpoint refused several notices. Fix it: it is probed now and then, or register again."
        ),
        "endpoint_rejected": "The endpoint refused several notices. Fix it, then register again.",
        "credential_revoked": "The registering credential was revoked. Register again with a live one.",
    }
)


class _AttemptResult(NamedTuple):
    """The outcome of one POST: its `lastError`, which is None on success, and its Retry-After header."""

    error: str | None
    retry_after: str | None = None


@dataclass(eq=False)
class _Endpoint:
    """One registration and its delivery state. Its timers do nothing once it has been replaced."""

    url: str
    secret: Secret
    key: AgentKey
    failure_streak: FailureStreak = field(default_factory=FailureStreak)
    # The rows of the next notice, by target.
    queued_targets: dict[str, PendingTarget] = field(default_factory=dict)
    is_sending: bool = False
    is_backing_off: bool = False
    # The highest seq that a reminder has covered.
    reminded_seq: int | None = None

    @property
    def is_idle(self) -> bool:
        return not (self.is_sending or self.is_backing_off)

    def queue_targets(self, pending_targets: list[PendingTarget]) -> None:
        """Add rows to the next notice, merging those that have the same target."""
        for pending in pending_targets:
            if queued := self.queued_targets.get(pending.target):
                [self.queued_targets[pending.target]] = notices.merge_pending_targets([queued, pending])
            else:
                self.queued_targets[pending.target] = pending

    def pop_queued_targets(self) -> list[PendingTarget]:
        pending_targets = list(self.queued_targets.values())
        self.queued_targets.clear()
        return pending_targets


class WebhookSender:
    """Delivers one agent's notices to its webhook. `status` is what `GET /push-webhook` returns."""

    def __init__(
        self,
        agent: SandboxAgent,
        scheduler: Scheduler,
        faults: FaultInjector,
        list_unpulled_items: Callable[[], list[AppEvent | Post]],
    ) -> None:
        self._agent = agent
        self._scheduler = scheduler
        self._clock = scheduler.clock
        self._faults = faults
        self._list_unpulled_items = list_unpulled_items
        self._endpoint: _Endpoint | None = None
        self._transport: httpx.AsyncHTTPTransport | None = None
        self._delivered_at: float | None = None
        self.status = Registration(registered=False)
        # The timeout of one delivery, in real time.
        self.timeout_seconds: float = push.DELIVERY_TIMEOUT_SECONDS

    async def close(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def register_endpoint(self, url: str, secret: Secret, key: AgentKey) -> None:
        """Replace the registration, enable it, and announce any unpulled mail."""
        endpoint = _Endpoint(url, secret, key)
        self._endpoint = endpoint
        self.status = Registration(
            registered=True,
            url=url,
            enabled=True,
            last_attempt_at=self.status.last_attempt_at,
            last_delivery_at=self.status.last_delivery_at,
            next_attempt_at=self._format_now(),
        )
        self._run_sweep(endpoint)

    def unregister_endpoint(self) -> None:
        self._endpoint = None
        self._delivered_at = None
        self.status = Registration(registered=False)

    def queue_notice(self, item: Post | AppEvent) -> None:
        """Announce `item`: now if the endpoint is idle, and otherwise in the next notice."""
        endpoint = self._endpoint
        if endpoint and self.status.enabled:
            endpoint.queue_targets([item.to_pending_target(self._agent)])
            self._send_queued_targets(endpoint)

    def _format_now(self) -> str:
        return timestamps.format_timestamp(self._clock.now())

    def _call_later(self, seconds: float, endpoint: _Endpoint, callback: Callable[[_Endpoint], None]) -> None:
        def call_if_registered() -> None:
            if endpoint is self._endpoint:
                callback(endpoint)

        self._scheduler.call_later(seconds, call_if_registered)

    def _disable_endpoint(self, endpoint: _Endpoint, reason: str) -> None:
        endpoint.queued_targets.clear()
        should_probe = reason == "endpoint_rejected" and self._agent.rules.recovery_probes
        self.status = replace(
            self.status,
            enabled=False,
            disabled_reason=reason,
            disabled_at=self._format_now(),
            next_attempt_at=None,
            recovery=_RECOVERY_ADVICE.get("probing" if should_probe else reason),
        )
        if should_probe:
            self._schedule_probe(endpoint, probe_index=0, disabled_at=self._clock.now())

    def _disable_if_unauthorized(self, endpoint: _Endpoint) -> bool:
        """Disable push, and return True, if the key is revoked or the agent is no longer external.

        Raft checks both only when it is about to send.
        """
        if self._agent.external and not endpoint.key.revoked:
            return False
        reason = "credential_revoked" if endpoint.key.revoked else "agent_inactive"
        self.status.last_error = reason
        self._disable_endpoint(endpoint, reason)
        return True

    def _send_queued_targets(self, endpoint: _Endpoint) -> None:
        if endpoint.queued_targets and endpoint.is_idle:
            self._start_delivery(endpoint, endpoint.pop_queued_targets(), is_sweep=False)

    def _start_delivery(self, endpoint: _Endpoint, pending: list[PendingTarget], *, is_sweep: bool) -> None:
        if not self._disable_if_unauthorized(endpoint):
            endpoint.is_sending = True
            self._scheduler.start_task(self._deliver_notice(endpoint, pending, is_sweep=is_sweep))

    async def _deliver_notice(
        self, endpoint: _Endpoint, pending: list[PendingTarget], *, is_sweep: bool
    ) -> None:
        result = await self._post_notice(endpoint, pending)
        if self._faults.consume_fault(FaultName.DUPLICATE_NOTICE):
            await self._post_notice(endpoint, pending)
        endpoint.is_sending = False
        if endpoint is not self._endpoint:
            return
        self._record_attempt(result)
        if result.error is None:
            self._handle_success(endpoint)
            return
        endpoint.failure_streak, backoff_seconds = push.apply_failure(
            endpoint.failure_streak, result.error, result.retry_after, self._clock.now(), self._agent.rules
        )
        self.status.consecutive_failures = endpoint.failure_streak.failures
        if backoff_seconds is None:
            self._disable_endpoint(endpoint, "endpoint_rejected")
            return
        if is_sweep:
            # A sweep's notice is not retried. The next sweep sends it again.
            endpoint.reminded_seq = None
        else:
            endpoint.queue_targets([*pending, *endpoint.pop_queued_targets()])
        self._start_backoff(endpoint, backoff_seconds)

    def _record_attempt(self, result: _AttemptResult) -> None:
        self.status.last_attempt_at = self._format_now()
        self.status.last_error = result.error

    def _handle_success(self, endpoint: _Endpoint) -> None:
        endpoint.failure_streak = FailureStreak()
        self._delivered_at = self._clock.now()
        self.status.last_delivery_at = self._format_now()
        self.status.consecutive_failures = 0
        self._send_queued_targets(endpoint)

    def _start_backoff(self, endpoint: _Endpoint, seconds: float) -> None:
        endpoint.is_backing_off = True
        self.status.next_attempt_at = timestamps.format_timestamp(self._clock.now() + seconds)
        self._call_later(seconds, endpoint, self._end_backoff)

    def _end_backoff(self, endpoint: _Endpoint) -> None:
        endpoint.is_backing_off = False
        self._send_queued_targets(endpoint)

    async def _post_notice(self, endpoint: _Endpoint, pending: list[PendingTarget]) -> _AttemptResult:
        if not urls.is_loopback(endpoint.url):
            return _AttemptResult("ssrf_blocked")
        notice = notices.build_notice(self._agent.id, pending, self._clock.now())
        body = json_codec.dumps(notice).encode()
        headers = notices.build_headers(notice["noticeId"], body, endpoint.secret)
        headers |= {"content-length": str(len(body))}
        if self._transport is None:
            # A bare transport adds no headers and stores no cookies. Loopback receivers use plain HTTP.
            self._transport = httpx.AsyncHTTPTransport()
        try:
            request = httpx.Request("POST", endpoint.url, content=body, headers=headers)
            async with asyncio.timeout(self.timeout_seconds):
                response = await self._transport.handle_async_request(request)
            await response.aclose()
        except httpx.InvalidURL:
            return _AttemptResult("configuration_error")
        except TimeoutError:
            return _AttemptResult("timeout")
        except httpx.HTTPError:
            return _AttemptResult("network_error")
        error = push.get_delivery_error(response.status_code)
        return _AttemptResult(error, response.headers.get("retry-after"))

    def _run_sweep(self, endpoint: _Endpoint) -> None:
        """Announce the mail that the agent has not pulled, and schedule the next sweep.

        Mail that predates the last delivery has been announced already, and gets a single reminder.
        """
        if not self.status.enabled:
            return
        self._call_later(push.UNREAD_SWEEP_INTERVAL_SECONDS, endpoint, self._run_sweep)
        if not endpoint.is_idle:
            return
        items = self._list_unpulled_items()
        if not items:
            endpoint.reminded_seq = None
            return
        if self._delivered_at is not None and all(item.at <= self._delivered_at for item in items):
            highest_seq = items[-1].seq if isinstance(items[-1], Post) else 0
            was_reminded = endpoint.reminded_seq is not None and highest_seq <= endpoint.reminded_seq
            if was_reminded or self._clock.now() - self._delivered_at < push.REMINDER_DELAY_SECONDS:
                return
            endpoint.reminded_seq = highest_seq
        pending = notices.merge_pending_targets(item.to_pending_target(self._agent) for item in items)
        self._start_delivery(endpoint, pending, is_sweep=True)

    def _schedule_probe(self, endpoint: _Endpoint, probe_index: int, disabled_at: float) -> None:
        def start_probe(endpoint: _Endpoint) -> None:
            self._scheduler.start_task(self._probe_endpoint(endpoint, probe_index, disabled_at))

        # The last interval repeats.
        intervals = push.PROBE_INTERVALS_SECONDS
        self._call_later(intervals[min(probe_index, len(intervals) - 1)], endpoint, start_probe)

    async def _probe_endpoint(self, endpoint: _Endpoint, probe_index: int, disabled_at: float) -> None:
        """Send an empty notice to a disabled endpoint, and enable it again if that succeeds."""
        if self._clock.now() - disabled_at >= push.PROBE_DURATION_SECONDS:
            self.status.probe_stopped_at = self._format_now()
            self.status.recovery = _RECOVERY_ADVICE["endpoint_rejected"]
            return
        if self._disable_if_unauthorized(endpoint):
            return
        result = await self._post_notice(endpoint, [])
        if endpoint is not self._endpoint:
            return
        self._record_attempt(result)
        if result.error is None:
            self.register_endpoint(endpoint.url, endpoint.secret, endpoint.key)
        else:
            self._schedule_probe(endpoint, probe_index + 1, disabled_at)
