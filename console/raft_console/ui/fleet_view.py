"""Switches between the table of all agents and one agent's dashboard."""

from collections.abc import Mapping

from raft_console.diagnosis.summary import AgentSummary
from raft_console.ui.base import BaseConsole
from raft_console.ui.fleet_table import FleetTable
from raft_console.ui.setup import FleetOpener


class FleetView:
    """Runs the fleet's poller, and keeps the table's selection and filter while a dashboard is open."""

    def __init__(self, console: BaseConsole) -> None:
        self._console = console
        self._summaries: Mapping[str, AgentSummary] = {}
        self._table: FleetTable | None = None
        # The profile whose dashboard is open, or "" while the table is shown.
        self._open_profile = ""
        self._table_badge = console.setup.get_badge()
        # The dashboard's header names the key that returns to the table.
        dashboard_badge = f"{self._table_badge} {console.keymap.get_key('pane.back')}: fleet".strip()
        console.setup.get_badge = lambda: dashboard_badge

    async def run(self, open_fleet: FleetOpener) -> None:
        """Show the table, and poll the agents until cancelled."""
        async with open_fleet() as poller:
            self._summaries = poller.summaries
            self.show_table()
            # Skip `_open_profile`: its dashboard polls it, and in Operate mode no other request may read
            # its mail between two pulls.
            await poller.run(lambda profile: profile != self._open_profile)

    def show_table(self) -> None:
        filter_text = self._table.filter_text if self._table else ""
        self._table = FleetTable(self._summaries, self._table_badge, self._open_profile, filter_text)
        self._open_profile = ""
        self._console.push_screen(self._table, self._open_dashboard)

    def _open_dashboard(self, profile: str | None) -> None:
        if profile:
            self._open_profile = profile
            self._console.connect_profile(profile)
