"""The operations available to a scenario: posting mail, injecting faults, killing the agent, and waiting."""

import asyncio
import time
from collections.abc import Callable, Sequence

from raft_console.check.baseline import Baseline
from raft_console.check.request_checks import RequestChecks
from raft_console.check.request_log import CheckStep, RequestLog, TrackedConversation
from raft_console.check.scenario_run import ScenarioRun
from raft_console.check.webhook_registration import WebhookRegistration
from raft_console.protocol import timestamps
from raft_console.protocol.targets import Target
from raft_console.sandbox.faults import FaultName
from raft_console.sandbox.models import Post
from raft_console.sandbox.requests import LoggedRequest
from raft_console.sandbox.server import Sandbox
from raft_console.system.process.supervised import SupervisedProcess

POLL_INTERVAL_SECONDS = 0.02
_DEFAULT_SENDER = "mei"
_STREAM_PATH = "/wake-hints/stream"
_RESTART_DELAY_SECONDS = 0.25
# The timeout does not run while Raft waits to retry a webhook notice, within these limits.
_MAX_WEBHOOK_RETRY_COUNT = 2
_MAX_WEBHOOK_RETRY_DELAY_SECONDS = 20
# Each fault or restart resets the timeout, up to this many times, so that a crash loop still times out.
_MAX_TIMEOUT_RESET_COUNT = 6


class ScenarioContext:
    """The sandbox, the agent's process and the request log, which all scenarios of one check share.

    The `wait_*` methods also supervise the agent: they restart it after it exits or is killed.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        process: SupervisedProcess,
        timeout_seconds: float,
        webhook: WebhookRegistration | None,
    ) -> None:
        self.sandbox = sandbox
        self.process = process
        self.timeout_seconds = timeout_seconds
        self.log = RequestLog(sandbox.workspace)
        self.baseline = Baseline()
        self.request_checks = RequestChecks()
        # The current scenario, or the previous one between scenarios.
        self.run = ScenarioRun(start_index=0)
        # Called for each request after it is applied, and before its reply is sent.
        self.on_step: Callable[[CheckStep], None] | None = None
        self._webhook = webhook
        # The monotonic time at which to restart the agent. None unless it has been killed.
        self._restart_at: float | None = None
        self._request_count_at_start = 0
        sandbox.api.on_request.append(self._on_request)
        # An agent that is being killed must not observe the reply, or its loss.
        sandbox.api.before_reply.append(process.wait_for_kill)

    @property
    def grace_seconds(self) -> float:
        """How long to wait for an action that is optional for a correct agent. A slow agent gets longer."""
        scaled_seconds = max(self.timeout_seconds / 3, 5 * self.baseline.first_post_seconds)
        return min(self.timeout_seconds, scaled_seconds)

    def begin_scenario(self) -> ScenarioRun:
        self.run = ScenarioRun(start_index=self.run.end_index or 0)
        return self.run

    def end_scenario(self) -> None:
        """Complete the record in `run`, and revert the scenario's changes to the sandbox."""
        run = self.run
        self.on_step = None
        run.end_index = len(self.log.steps)
        run.output = self.process.pop_output_lines()
        self.request_checks.attach_output(run.output)
        self._clear_faults()
        mailbox = self.sandbox.mailbox
        for event in mailbox.list_pending_app_events():
            mailbox.consume_item(event)
        is_all_acknowledged = all(conversation.mention.ack_step for conversation in run.conversations)
        if run.has_timed_out and not is_all_acknowledged:
            # The agent has stopped reading, and the same mail would block it in the next scenario.
            run.needs_restart = True
            for unread in mailbox.list_unread_ranges():
                mailbox.mark_read(unread.view.channel, unread.latest.seq)

    def post_chatter(self, channel: str, count: int) -> list[Post]:
        """Post `count` messages that need no answer. Pass them to `post_mention` as `after` to track them."""
        target = Target(channel, is_dm=False)
        return [
            self.sandbox.post_message(target, _DEFAULT_SENDER, f"Note {number} for the record.")
            for number in range(1, count + 1)
        ]

    def post_thread_root(self, target: Target, *, is_task: bool) -> Post:
        """Post a message to start a thread under, and mark it read so that the agent does not receive it."""
        sender = target.name if target.is_dm else _DEFAULT_SENDER
        post = self.sandbox.post_message(target, sender, "Release notes", task=is_task)
        self.sandbox.mailbox.mark_read(post.channel, post.seq)
        return post

    def post_mention(
        self, target: str | Target, *, after: Sequence[Post] = (), sender: str = _DEFAULT_SENDER
    ) -> TrackedConversation:
        """Mention the agent in `target`, which may be a channel name. `after` lists earlier unread posts."""
        if isinstance(target, str):
            target = Target(target, is_dm=False)
        if target.is_dm:
            sender = target.name
        text = f"@{self.sandbox.agent.name} please reply here with a short greeting."
        return self.track_conversation(self.sandbox.post_message(target, sender, text), after)

    def track_conversation(self, mention: Post, after: Sequence[Post] = ()) -> TrackedConversation:
        """Add `mention` and the earlier posts in `after` to the messages that this scenario evaluates."""
        conversation = self.log.track_conversation([*after, mention])
        self.run.conversations.append(conversation)
        return conversation

    def drop_reply(self, step: CheckStep) -> None:
        """Close the connection of `step` instead of replying, and disarm `on_step` and every other fault."""
        assert step.request
        step.request.fault = FaultName.LOSE_REPLY
        step.request.exchange.error = "the reply was lost"
        self.run.had_fault = True
        self.on_step = None
        self.sandbox.faults.armed.clear()

    async def start_agent(self) -> None:
        await self.process.wait_for_kill()
        self._restart_at = None
        self._request_count_at_start = self.log.request_count
        if self._webhook:
            self._webhook.register_with(self.sandbox)
        await self.process.start()

    def kill_agent(self, remark: str = "the agent is killed, and started again") -> None:
        """Kill the agent, add `remark` to the log, and schedule a restart."""
        self.process.begin_kill()
        self.sandbox.streams.close_all()
        self.log.add_remark(remark, is_process_end=True)
        self.request_checks.reset_process_state()
        self._restart_at = time.monotonic() + _RESTART_DELAY_SECONDS

    def is_agent_ready(self) -> bool:
        """Return whether the current process has called the sandbox.

        With `--webhook`, listening is enough, because the agent may make no request before a notice.
        """
        if self._restart_at is not None:
            return False
        if self.log.request_count > self._request_count_at_start:
            return True
        return self._webhook is not None and self._webhook.is_listening()

    async def wait_until(self, condition: Callable[[], object], timeout_seconds: float | None = None) -> bool:
        """Wait until `condition` is true, and return False on a timeout, by default that of the check.

        The timeout is reset whenever the agent reads, acknowledges or answers a message for the first time.
        """
        if timeout_seconds is None:
            timeout_seconds = self.timeout_seconds
        progress_count = self.log.progress_count
        last_progress_at = time.monotonic()
        while not condition():
            await self._supervise_agent()
            if self.log.progress_count != progress_count or self._is_webhook_retry_pending():
                progress_count = self.log.progress_count
                last_progress_at = time.monotonic()
            if time.monotonic() - last_progress_at > timeout_seconds:
                return False
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        return True

    async def wait_until_idle(self, idle_seconds: float) -> None:
        """Wait until the agent has made no progress for `idle_seconds`."""
        await self.wait_until(lambda: False, idle_seconds)

    async def wait_until_answered(self, run: ScenarioRun | None = None) -> bool:
        """Wait for all answers in `run`, by default the current one. Return False if it has timed out."""
        if run is None:
            run = self.run
        if not await self.wait_until(lambda: all(map(self.baseline.is_fully_answered, run.conversations))):
            run.has_timed_out = True
        return not run.has_timed_out

    async def wait_until_restarted(self) -> None:
        """Wait until the current process is ready, and has reopened the hint stream if the agent uses it."""
        await self.wait_until(self.is_agent_ready)
        if _STREAM_PATH in self.log.requested_paths:
            await self.wait_until(lambda: self.sandbox.streams.connections, self.timeout_seconds / 3)

    def _clear_faults(self) -> None:
        self.sandbox.faults.armed.clear()
        self.sandbox.agent.denied_grants.clear()
        self.sandbox.key.revoked = False
        self.sandbox.mailbox.index.flush_pending_updates()

    def _on_request(self, request: LoggedRequest) -> None:
        step = self.log.record_request(request)
        if self.on_step:
            self.on_step(step)
        self.request_checks.process_request(request)
        is_first_request = self.log.request_count == self._request_count_at_start + 1
        if (request.fault or is_first_request) and self.run.timeout_reset_count < _MAX_TIMEOUT_RESET_COUNT:
            # The agent may have to repeat its work, so it gets the whole timeout again.
            self.run.timeout_reset_count += 1
            self.log.progress_count += 1

    async def _supervise_agent(self) -> None:
        exit_code = self.process.exit_code
        if exit_code is not None:
            self.run.exit_count += 1
            self.kill_agent(f"the agent exits with code {exit_code}, and is started again")
        if self._restart_at is not None and time.monotonic() >= self._restart_at:
            await self.start_agent()

    def _is_webhook_retry_pending(self) -> bool:
        """Raft waits before it retries a failed notice. That delay must not count against the agent."""
        status = self.sandbox.webhook.status
        if not 0 < status.consecutive_failures <= _MAX_WEBHOOK_RETRY_COUNT:
            return False
        next_attempt_at = timestamps.parse_timestamp(status.next_attempt_at) or 0
        return 0 < next_attempt_at - self.sandbox.clock.now() < _MAX_WEBHOOK_RETRY_DELAY_SECONDS
