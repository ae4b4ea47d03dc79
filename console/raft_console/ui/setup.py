"""What a command passes to the dashboard. The dashboard cannot tell a demo from a real server."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from raft_console.settings import Settings
from raft_console.state.sample_agent import AgentView
from raft_console.system.paths import AppPaths
from raft_console.ui import input_queue
from raft_console.ui.extra_actions import ExtraAction
lazy from raft_console.fleet.poller import FleetPoller
lazy from raft_console.session import Session

# @dataclass evaluates its fields' annotations, which would load the lazy imports before the first frame.
# An alias is not evaluated.
type SessionOpener = Callable[[str | None], AbstractAsyncContextManager[Session]]
type SessionRunner = Callable[[Session], Awaitable[None]]
type AgentViewFactory = Callable[[Session], AgentView | None]
type FleetOpener = Callable[[], AbstractAsyncContextManager[FleetPoller]]


class Caption(NamedTuple):
    """Text that is shown under the panes, such as a step of the tour."""

    heading: str
    text: str
    # The ids of the actions that come first in the footer while it is shown.
    action_ids: Sequence[str] = ()


class AgentChat(Protocol):
    """An agent that this process runs, and that the operator can write to as a person."""

    # The placeholder of the chat box, which lists the accepted forms of a line.
    syntax_help: str

    def post_message(self, line: str) -> None:
        """Post `line`, or raise RefusedError if it is invalid."""

    def get_process_state(self) -> tuple[str, str]:
        """Return a short description of the agent's process, and its style name."""


@dataclass
class DashboardSetup:
    """The configuration of one dashboard. The defaults turn each optional feature off."""

    paths: AppPaths
    settings: Settings
    # Opens a session on the named profile, or on the default credential for None.
    connect: SessionOpener
    # Keeps the session's state current until cancelled.
    run: SessionRunner = lambda session: session.run()
    # Returns a label for the header, such as "DEMO".
    get_badge: Callable[[], str] = lambda: ""
    extra_actions: Sequence[ExtraAction] = ()
    get_caption: Callable[[], Caption | None] = lambda: None
    list_profiles: Callable[[], list[str]] = list
    # Takes the server, the token and the profile's name, and returns the name that it was saved under.
    log_in: Callable[[str, str, str], Awaitable[str]] | None = None
    get_default_server: Callable[[], str] = lambda: ""
    create_agent_view: AgentViewFactory = lambda _session: None
    # Stops a consumer that the setup itself started. Called once a take-over is confirmed.
    stop_own_consumer: Callable[[], Awaitable[object]] | None = None
    chat: AgentChat | None = None
    # Whether changes outlive this process, as they do on any server but an embedded sandbox.
    is_persistent: bool = True
    # If this is set and `should_open_fleet` returns true, the console starts on the table of all agents.
    open_fleet: FleetOpener | None = None
    should_open_fleet: Callable[[], bool] = lambda: True
    # How long a prompt must have been on screen before the `prompt.yes` key confirms it.
    confirm_delay_seconds: float = 0.5
    # The clock of each key event's `time`. A prompt reads it when it is first drawn.
    keyboard_clock: Callable[[], float] = input_queue.get_key_time
