"""The interfaces through which panes and commands act on the connected agent.

Each pane is given only its own. `session_adapter` implements them all. Apart from those of `StateSource`,
every method raises RefusedError while no session is connected.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

lazy from raft_console.journal.cleared_mail import ClearedMail
lazy from raft_console.journal.feed import Feed
lazy from raft_console.operate.ack_result import AckResult
lazy from raft_console.operate.mark_read import MarkReadPlan, MarkReadResult, UnreadScan
lazy from raft_console.operate.replies import ReplyResult
lazy from raft_console.operate.status_draft import StatusDraft
lazy from raft_console.operate.status_reports import ReportResult
lazy from raft_console.protocol.ack import ConfirmedMail
lazy from raft_console.protocol.chat import ChatMessage
lazy from raft_console.protocol.json_codec import Json
lazy from raft_console.protocol.messages import Mail
lazy from raft_console.protocol.prediction import Prediction
lazy from raft_console.secret import Secret
lazy from raft_console.state.agent_state import AgentState
lazy from raft_console.state.sample_agent import AgentView
lazy from raft_console.state.snapshots import PendingBatch
lazy from raft_console.watch.fetchers.history import PeekResult, UnreadMail
lazy from raft_console.watch.trace import Trace

# Called with the number of items that were completed since the previous call.
type ProgressCallback = Callable[[int], None]


class StateSource(Protocol):
    """The connected agent's state and clock, or an empty state and the system clock."""

    @property
    def is_connected(self) -> bool: ...

    @property
    def state(self) -> AgentState: ...

    def now(self) -> float: ...


class CommandsBackend(Protocol):
    """Mode changes and the diagnosis, for the actions that belong to no pane."""

    def get_other_consumer(self) -> str | None:
        """Return a description of the process that holds the consumer lock, if another one does."""

    def take_over(self) -> None: ...

    def hand_back(self, *, local: bool = False) -> None:
        """Switch to Watch mode, or to Local mode if `local` is true."""

    def refresh_webhook_if_stale(self) -> None: ...


class TraceBackend(Protocol):
    """The timeline of one message, from posted to answered."""

    async def trace_message(self, message_id: str, target: str) -> Trace: ...


class HintsBackend(TraceBackend, Protocol):
    """The Hints pane's feed."""

    def get_hints(self) -> Feed: ...


class CallsBackend(Protocol):
    """The feeds of calls to Raft."""

    def get_agent_calls(self) -> Feed: ...

    def get_console_calls(self) -> Feed: ...


class AgentBackend(Protocol):
    """The sample agent's files."""

    def create_view(self) -> AgentView | None:
        """Return None if this dashboard cannot have a sample agent."""


class WebhookBackend(TraceBackend, Protocol):
    """The agent's registration, its signing secret and the built-in receiver."""

    def get_deliveries(self) -> Feed: ...

    def refresh_if_stale(self) -> None: ...

    async def fetch_is_registered(self) -> bool:
        """Refresh the registration in the state, and return whether a webhook is registered."""

    async def start_listening(self, port: int) -> str:
        """Start the built-in receiver, and return its URL."""

    async def stop_listening(self) -> None: ...

    def set_response_status(self, status: int) -> None: ...

    async def load_secret(self) -> Secret | None: ...

    async def generate_secret(self, show_secret: Callable[[Secret], Awaitable[None]]) -> tuple[Secret, bool]:
        """Return a new secret and whether it is in the keyring. If not, `show_secret` is awaited first."""

    def validate_url(self, url: str) -> None:
        """Raise RefusedError if Raft would not accept `url`."""

    async def register_webhook(self, url: str, secret: Secret) -> None: ...

    async def register_receiver(self) -> None: ...

    async def unregister_webhook(self) -> None: ...


class StatusBackend(Protocol):
    """Status reports. Each `body` is a parsed request, which need not be valid."""

    def get_draft(self) -> StatusDraft: ...

    def predict_result(self, body: object) -> Prediction: ...

    def may_be_first_report(self, body: object) -> bool: ...

    def describe_consequence(self, body: object) -> str: ...

    async def send_report(self, body: Json) -> ReportResult: ...


class ConversationsBackend(TraceBackend, Protocol):
    """Reads of conversations. None of them marks a message read."""

    async def load_conversation(self, target: str) -> None: ...

    async def peek_conversation(self, target: str) -> PeekResult: ...

    def set_visible_target(self, target: str) -> None:
        """Tell the poller which conversation is on screen."""

    def request_next_page(self) -> None:
        """Request more rows of the unread list."""

    def request_refresh(self) -> None:
        """Request a poll for new messages."""

    def request_full_refresh(self) -> None:
        """Request a reload of every source, including the unread list."""


class BatchBackend(Protocol):
    """Pulling and acknowledging a batch."""

    async def fetch_pending_app_events(self) -> set[str]:
        """Return the address of each app event that a pull would take now. This consumes nothing."""

    async def pull_batch(self) -> None: ...

    async def fetch_payloads(self) -> PendingBatch: ...

    async def acknowledge_mail(self, confirmed: ConfirmedMail, skip_through: int) -> AckResult: ...


class RepliesBackend(Protocol):
    """Drafting and sending replies."""

    def save_draft(self, target: str, text: str) -> None: ...

    def record_shown(self, messages: Iterable[Mail | ChatMessage]) -> None: ...

    async def reconcile_pending_sends(
        self, target: str, on_outcome: Callable[[str], None], *, excluded_text: str = ""
    ) -> bool:
        """Resolve each send with an unknown outcome, call `on_outcome`, and return whether one was posted."""

    async def send_reply(self, target: str, text: str) -> ReplyResult: ...


class MarkReadBackend(Protocol):
    """Clearing conversations, and the record of what was cleared."""

    async def list_unread_targets(self) -> list[str]: ...

    async def scan_unread(
        self, targets: Sequence[str], on_progress: ProgressCallback = ..., *, reuse: bool = False
    ) -> UnreadScan: ...

    def publish_unread(self) -> None:
        """Update the state's unread list with what a scan has read."""

    def build_plan(
        self, unread: UnreadMail, rendered: ConfirmedMail, *, counts_chatter: bool = True
    ) -> MarkReadPlan: ...

    def build_chatter_plans(self, scan: UnreadScan) -> list[MarkReadPlan]: ...

    async def execute_plans(
        self, plans: Sequence[MarkReadPlan], on_progress: ProgressCallback
    ) -> list[MarkReadResult]: ...

    def publish_read_positions(self) -> None:
        """Update the state after `execute_plans`, and request a poll."""

    async def list_cleared(self, max_count: int) -> list[ClearedMail]: ...


class InboxBackends(NamedTuple):
    """One backend for each part of the Inbox pane."""

    conversations: ConversationsBackend
    batch: BatchBackend
    replies: RepliesBackend
    mark_read: MarkReadBackend


class Backends(NamedTuple):
    """Every backend, for the dashboard to distribute."""

    commands: CommandsBackend
    hints: HintsBackend
    inbox: InboxBackends
    webhook: WebhookBackend
    status: StatusBackend
    calls: CallsBackend
    agent: AgentBackend
