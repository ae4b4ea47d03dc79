"""Every declared action has a handler, and every handler has a declared action."""

from raft_console.ui.actions import ACTIONS, DIALOG_ACTIONS, PANES
from raft_console.ui.fleet_table import FleetTable
from raft_console.ui.screens.confirm import ConfirmDialog
from raft_console.ui.screens.details import DetailsDialog
from raft_console.ui.screens.picker import PickerDialog


async def test_the_dispatcher_finds_a_handler_for_every_action_in_every_pane(sandbox, open_dashboard):
    async with open_dashboard() as driver:
        app = driver.app
        # The Wire and Agent panes are created when they are first shown.
        await app.dashboard.show_pane("wire")
        await app.dashboard.show_pane("agent")
        for pane_name in PANES:
            await app.dashboard.show_pane(pane_name)
            missing_ids = [action.id for action in ACTIONS if app.dispatcher.find_handler(action) is None]
            assert missing_ids == [], pane_name


async def test_the_handlers_cover_exactly_the_declared_actions(post_message, open_in_operate):
    post_message("#ops")
    async with open_in_operate() as driver:
        app = driver.app
        await driver.wait_for_text("1 unread")
        # The reply box is created when it is first opened.
        await app.perform_action("inbox.reply")
        await driver.wait_for_text("Reply to")
        await app.dashboard.show_pane("wire")
        await app.dashboard.show_pane("agent")
        owners = [
            app.dashboard,
            app.dispatcher.commands,
            *app.dashboard.panes.values(),
            ConfirmDialog("title", [], "Confirm", "", requires_full_scroll=False),
            DetailsDialog("title", list),
            PickerDialog("title", {}, None, "", ""),
            FleetTable({}, "", "", ""),
        ]
        handled_ids = {*owner.build_handlers() for owner in owners}
    assert handled_ids == {action.id for action in (*ACTIONS, *DIALOG_ACTIONS)}
