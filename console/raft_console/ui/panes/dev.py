"""The Agent pane of the `dev` command."""

from collections.abc import Iterable
from typing import override

from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandlers, create_disabled_handler
from raft_console.ui.calls_pane import CallsPane
from raft_console.ui.styled_text import Block, StyledString


class DevPane(CallsPane):
    """Lists the output and the calls of the agent under development, in chronological order."""

    NAME = "agent"
    HELP_TEXT = """\
Your agent is running against a Raft that exists only in this process. It finds that in RAFT_SERVER_URL \
and RAFT_AGENT_CREDENTIAL. The folder in RAFT_CHECK_DATA survives its restarts.

→ is a call that it made, ✗ one that failed, and ▲ a fault with its fix. │ is a line that it printed, \
and » something that you did. Enter shows a row in full, with a call's JSON.

The command list has faults to try on it. What you do can be saved as a scenario for raft-console check."""

    @property
    @override
    def scope(self) -> str:
        """This differs from NAME, so that the keys of the sample agent's pane are not active."""
        return "dev"

    @override
    def build_handlers(self) -> ActionHandlers:
        disabled_handler = create_disabled_handler("That is for the sample agent.")
        return super().build_handlers() | {"agent.approve": disabled_handler, "agent.deny": disabled_handler}

    @override
    def build_empty_state(self) -> Iterable[Block]:
        return [styled_text.LOADING]

    @override
    def get_badge(self) -> StyledString:
        """Return the state of the agent's process, unless the feed is paused."""
        chat = self.console.setup.chat
        return chat.get_process_state() if chat and self.view.is_following else super().get_badge()
