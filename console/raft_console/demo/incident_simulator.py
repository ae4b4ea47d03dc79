"""Simulates agent failures. Each leaves the same evidence as the real failure, for the diagnosis to find."""

from raft_console.asks.matcher import find_asks
from raft_console.demo.bridge_files import BridgeFileWriter
from raft_console.demo.incidents import DemoIncident
from raft_console.protocol import ack
from raft_console.protocol.modes import Mode
from raft_console.sandbox.sample_data import MEI, OPS, SampleChat
from raft_console.sandbox.server import Sandbox
from raft_console.session import Session

# How far past a threshold of the diagnosis the clock is advanced.
_THRESHOLD_MARGIN_SECONDS = 60
# Long enough for Raft to make three delivery attempts.
_PUSH_RETRIES_SECONDS = 25


class IncidentSimulator:
    """Puts the sandbox into the state of an incident, and reverts it."""

    def __init__(
        self, sandbox: Sandbox, chat: SampleChat, session: Session, bridge_files: BridgeFileWriter
    ) -> None:
        self._sandbox = sandbox
        self._chat = chat
        self._session = session
        self._bridge_files = bridge_files

    async def simulate_incident(self, incident: DemoIncident) -> None:
        """Post a mention, cause `incident`, and advance the clock until the diagnosis can detect it."""
        mention = self._sandbox.post_message(OPS, "jonas", "@scout the deploy is stuck, can you look?")
        await self._cause_incident(incident, mention.id)
        await self._sandbox.scheduler.advance_clock(self._get_detection_seconds(incident))

    async def revert_incident(self) -> None:
        """Remove the evidence of every incident, and answer and read all mail as the agent."""
        mode = self._session.state.mode
        self._bridge_files.remove_files()
        self._sandbox.agent.denied_grants.clear()
        if self._sandbox.agent.activity.state in ("error", "working"):
            self._chat.report_event({"status": "online"})
        await self._acknowledge_app_events(mode)
        if mode is not Mode.LOCAL:
            await self._session.watcher.conversations.refresh_asks()
        self._answer_open_asks()
        self._chat.mark_all_read()

    async def _cause_incident(self, incident: DemoIncident, mention_id: str) -> None:
        match incident:
            case (
                DemoIncident.BRIDGE_DIED
                | DemoIncident.BRIDGE_FATAL
                | DemoIncident.WAKES_FAIL
                | DemoIncident.WAKES_IGNORED
            ):
                self._bridge_files.write_incident(incident, mention_id)
            case DemoIncident.PUSH_DISABLED:
                # `DemoController` has registered a receiver that responds with 404.
                pass
            case DemoIncident.MAIL_PILES_UP:
                self._sandbox.webhook.unregister_endpoint()
            case DemoIncident.PERMISSION_DENIED:
                self._sandbox.agent.denied_grants.add("message:read")
            case DemoIncident.AGENT_ERROR:
                self._chat.report_event({"status": "error", "detail": "The model's API key has expired"})
            case DemoIncident.HELD_BY_CONSOLE:
                await self._pull_app_event()
            case DemoIncident.NOT_ANSWERING | DemoIncident.UNANSWERED | DemoIncident.STUCK:
                await self._read_without_answering(incident)

    def _get_detection_seconds(self, incident: DemoIncident) -> float:
        state = self._session.state
        match incident:
            case DemoIncident.PUSH_DISABLED:
                return _PUSH_RETRIES_SECONDS
            case DemoIncident.MAIL_PILES_UP | DemoIncident.WAKES_IGNORED:
                return state.old_unread_seconds + _THRESHOLD_MARGIN_SECONDS
            case DemoIncident.NOT_ANSWERING | DemoIncident.UNANSWERED | DemoIncident.STUCK:
                return state.answer_within_seconds + _THRESHOLD_MARGIN_SECONDS
        return 0

    async def _read_without_answering(self, incident: DemoIncident) -> None:
        if incident is DemoIncident.STUCK:
            self._chat.report_event({"status": "working", "detail": "Running the test suite"})
            await self._session.watcher.presence.fetch_presence()
        else:
            self._sandbox.post_message(MEI, "mei", "Is the incident review still on Thursday?")
        if incident is DemoIncident.UNANSWERED:
            # Answering the later question shows that the agent is alive, and overlooked the mention.
            self._sandbox.post_message(MEI, "scout", "Yes, Thursday at 10:00.")
        self._chat.mark_all_read()

    async def _pull_app_event(self) -> None:
        self._sandbox.mailbox.emit_app_event("ci-bot", "nightly build finished", {"result": "passed"})
        self._session.mode_control.take_over()
        await self._session.batch_consumer.pull_batch()
        self._session.mode_control.hand_back()

    async def _acknowledge_app_events(self, original_mode: Mode) -> None:
        session = self._session
        batch = session.batch_consumer.pending_batch
        if not (batch and batch.once_only_ids):
            return
        session.mode_control.take_over()
        await session.batch_consumer.acknowledge_mail(ack.build_confirmations(batch.mail))
        if original_mode is not Mode.OPERATE:
            session.mode_control.hand_back(local=original_mode is Mode.LOCAL)

    def _answer_open_asks(self) -> None:
        asks = find_asks(self._session.state.transcript)
        for target in dict.fromkeys(ask.message.target for ask in asks if not ask.answered_by):
            self._sandbox.post_message(
                target, self._sandbox.agent.name, "Sorry for the wait. I am on it now."
            )
