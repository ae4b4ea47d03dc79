"""The prompt before a pull that would take an app event, which Raft delivers only once."""

from raft_console.text import format_count
from raft_console.ui import styled_text
from raft_console.ui.backends import BatchBackend
from raft_console.ui.base import BaseConsole
lazy from raft_console.ui import dialogs

APP_EVENT_CONSEQUENCE = "Raft delivers an app event only once, so the agent will never receive it."


async def confirm_pull(console: BaseConsole, backend: BatchBackend) -> bool:
    """Return whether to pull. An app event that arrives while the prompt is open causes another prompt."""
    confirmed_addresses: set[str] = set()
    while True:
        pending_addresses = await backend.fetch_pending_app_events()
        if pending_addresses <= confirmed_addresses:
            return True
        title = f"Pull {format_count(len(pending_addresses), 'app event')}"
        blocks = [styled_text.build_line((address, "accent")) for address in sorted(pending_addresses)]
        if not await dialogs.confirm_action(console, title, APP_EVENT_CONSEQUENCE, "Pull", blocks):
            return False
        confirmed_addresses = pending_addresses
