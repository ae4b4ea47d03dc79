"""What each step of the tour does. Nothing is faked: each action goes through the sandbox or the session."""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import aclosing, suppress

from raft_console.demo import faulty_agent
from raft_console.demo.controller import DemoController
from raft_console.dev import fault_presets
from raft_console.errors import NoResponseError, RefusedError
from raft_console.operate.status_draft import PRESETS
from raft_console.protocol import ack, json_codec, notices, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.targets import Target
from raft_console.sandbox.sample_data import GENERAL, JONAS, MEI, OPS
from raft_console.webhooks.notice_sender import NoticeSender
from raft_console.webhooks.signing import generate_secret

_TIMEOUT_SECONDS = 15
_POLL_INTERVAL_SECONDS = 0.05
# Covers Raft's second and third delivery attempts, which follow after 5 s and another 15 s.
_WEBHOOK_RETRIES_SECONDS = 20
# Just over the two minutes for which a request keeps an agent Online.
_PRESENCE_EXPIRY_SECONDS = 125
_REMINDER_DELAY_SECONDS = 3600


class TourActions:
    """One method for each step of the tour, in the order of the steps."""

    def __init__(self, controller: DemoController) -> None:
        self._controller = controller
        self._session = controller.session
        self._sandbox = controller.sandbox

    async def reset_sandbox(self, *, is_out_of_order: bool) -> None:
        """Revert the effects of earlier steps and of the user's own actions."""
        await self._controller.kill_agent()
        if is_out_of_order:
            # The agent would otherwise keep its timers and its unfinished runs.
            agent_directory = self._session.paths.get_agent_directory(
                self._sandbox.workspace.id, self._sandbox.agent.id
            )
            shutil.rmtree(agent_directory, ignore_errors=True)
        self._session.mode_control.hand_back()
        self._session.watcher.tap.reset_traffic()
        self._sandbox.webhook.unregister_endpoint()
        await self._controller.revert_faults_and_incidents()
        journal = self._session.journal
        journal.flush()
        for feed in (journal.exchanges, journal.deliveries):
            _, last_id = feed.get_id_range()
            feed.delete_oldest(last_id, older_than=0, keep_count=0)

    async def post_first_message(self) -> None:
        self._sandbox.post_message(MEI, "mei", "Remember that the incident review moved to Thursday.")

    async def start_agent(self) -> None:
        await self._controller.start_agent()

    async def post_two_questions(self) -> None:
        self._sandbox.post_message(MEI, "mei", "Can you summarise the incident from yesterday?")
        self._sandbox.post_message(OPS, "mei", "@scout is staging green?")

    async def pull_batch(self) -> None:
        await self._enter_operate_mode()
        await self._session.batch_consumer.pull_batch()

    async def lose_pull_reply(self) -> None:
        """Pull with a lost reply, and then pull again."""
        if not self._sandbox.mailbox.list_unread_ranges():
            # The user has acknowledged the previous step's batch.
            await self.post_two_questions()
            await self.pull_batch()
        await self._controller.inject_fault(fault_presets.DEMO_FAULTS["lose_reply"])
        with suppress(NoResponseError):
            await self.pull_batch()
        await self.pull_batch()

    async def acknowledge_batch(self) -> None:
        await self._enter_operate_mode()
        batch = self._session.batch_consumer.pending_batch
        confirmations = ack.build_confirmations(batch.mail if batch else [])
        await self._session.batch_consumer.acknowledge_mail(confirmations)

    async def reply_to_wrong_target(self) -> None:
        self._sandbox.post_message(JONAS, "jonas", "Which release is on the canary?")
        await faulty_agent.reply_to_wrong_target(self._sandbox, self._session, "2.4.1, at 25% of traffic.")

    async def deliver_signed_and_forged_notices(self) -> None:
        await self._deliver_notice("Release 2.4 is out 🚀")
        agent = self._sandbox.agent
        post = self._sandbox.get_channel(GENERAL).posts[-1]
        forged_notice = notices.build_notice(agent.id, [post.to_pending_target(agent)], post.at)
        body = json_codec.dumps(forged_notice).encode()
        wrong_secret = generate_secret()
        headers = notices.build_headers(forged_notice["noticeId"], body, wrong_secret)
        async with aclosing(NoticeSender(self._session.state.receiver_url or "")) as sender:
            await sender.post_notice(body, headers)

    async def fail_delivery(self) -> None:
        """Raft retries a 500 indefinitely, so this state lasts however long the user stays on the step."""
        await self._deliver_notice("Canary is at 25%.", response_status=500)

    async def disable_webhook(self) -> None:
        await self._deliver_notice("Canary is at 50%.", response_status=404)
        await self._sandbox.scheduler.advance_clock(_WEBHOOK_RETRIES_SECONDS)

    async def report_oversized_status(self) -> None:
        await self._send_status_report(PRESETS["Mistake: a detail of 101 emoji"])

    async def report_outdated_status(self) -> None:
        await self._send_status_report(PRESETS["Working, with a detail"])
        one_minute_ago = timestamps.format_timestamp(self._sandbox.clock.now() - 60)
        await self._send_status_report([{"status": "online", "occurredAt": one_minute_ago}])
        await self._session.watcher.presence.fetch_presence()

    async def expire_presence(self) -> None:
        await self._session.watcher.presence.fetch_presence()
        # The console's own requests and stream would keep the agent Online.
        self._session.mode_control.hand_back(local=True)
        await _wait_until(lambda: not self._sandbox.streams.connections)
        await self._sandbox.scheduler.advance_clock(_PRESENCE_EXPIRY_SECONDS)

    async def request_reminder(self) -> None:
        self._sandbox.post_message(JONAS, "jonas", "Remind me in 1 hour to check the canary.")
        await self._controller.start_agent()

    async def fire_timer(self) -> None:
        await self._controller.start_agent()
        # The agent has set its timer by the time that it answers.
        await _wait_until(lambda: self._is_last_post_from_agent(JONAS))
        await self._sandbox.scheduler.advance_clock(_REMINDER_DELAY_SECONDS)

    async def request_announcement(self) -> None:
        self._sandbox.post_message(OPS, "tomas", "@scout announce the freeze starts at five in #general")
        await self._controller.start_agent()

    async def _enter_operate_mode(self) -> None:
        await self._controller.kill_agent()
        self._session.mode_control.take_over()

    async def _deliver_notice(self, text: str, response_status: int | None = None) -> None:
        """Register the console's receiver, post `text`, and run the delivery that is then due."""
        await self._controller.register_receiver(response_status)
        self._sandbox.post_message(GENERAL, "priya", text)
        await self._sandbox.scheduler.advance_clock(0)

    async def _send_status_report(self, events: list[Json]) -> None:
        await self._enter_operate_mode()
        draft = self._session.status_draft
        draft.load_events(events)
        response = await self._session.status_reports.send_report(draft.build_request())
        draft.record_response(response.summary)

    def _is_last_post_from_agent(self, target: Target) -> bool:
        return self._sandbox.get_channel(target).posts[-1].author.kind == "agent"


async def _wait_until(condition: Callable[[], bool]) -> None:
    for _ in range(round(_TIMEOUT_SECONDS / _POLL_INTERVAL_SECONDS)):
        if condition():
            return
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    raise RefusedError(
        f"The setup of this step timed out after {_TIMEOUT_SECONDS} s.", "Go back a step, and try it again."
    )
