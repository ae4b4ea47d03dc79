"""What the dashboard shows when the server, the stream, the journal or an external program fails."""

from unittest import mock

from raft_console.sandbox.faults import Fault, FaultName
from tests.support.dashboard_driver import SMALL_SIZE
from tests.support.stub_server import HANG, build_response


async def test_the_panes_show_loading_while_the_server_hangs(stub, open_dashboard):
    stub.routes["/"] = [[HANG]]
    async with open_dashboard(ready_text="connecting") as driver:
        await driver.wait_for_text("1 Hints", "2 Inbox", "3 Webhook", "4 Presence", "5 Status", "loading…")
        assert "unread" not in driver.screen


async def test_each_pane_shows_the_error_of_its_own_request(stub, open_dashboard):
    for route in ("/search", "/wake-hints"):
        stub.routes[route] = [build_response(b"<html>", 502)]
    stub.routes["/server"] = [build_response({"error": "No", "requiredScope": "server:read"}, 403)]
    stub.routes["/push-webhook"] = [build_response({"error": "Slow", "code": "RATE_LIMITED"}, 429)]
    expected_errors = {"2": "HTTP 502", "3": "RATE_LIMITED", "4": "server:read"}
    async with open_dashboard(ready_text="server unreachable") as driver:
        for pane_key, expected_error in expected_errors.items():
            await driver.press_keys(pane_key)
            await driver.wait_for_text(expected_error)


async def test_a_cut_stream_adds_a_gap_row_and_a_revoked_key_rings_the_bell(sandbox, open_dashboard):
    async with open_dashboard() as driver:
        driver.app.bell = mock.Mock()
        sandbox.inject_fault(Fault(FaultName.CUT_STREAM))
        await driver.wait_for_text("resumed")
        await driver.press_keys("D")
        await driver.wait_for_text("✓ credential")
        sandbox.inject_fault(Fault(FaultName.REVOKE))
        await driver.wait_for_text("✗ credential rejected", "stream rejected", "✗ credential  ")
        driver.app.bell.assert_called_once_with()
        assert driver.app.title.startswith("▲ credential rejected")


async def test_a_conversation_can_be_scrolled_to_its_end_under_a_warning(
    sandbox, post_message, open_dashboard
):
    for number in range(30):
        post_message(content=f"line {number}")
    async with open_dashboard(size=SMALL_SIZE, ready_text="30 unread") as driver:
        await driver.press_keys("enter")
        await driver.wait_for_text("not read by the agent yet")
        sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "/inbox/conversations", times=100))
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("not current")
        await driver.press_keys("G")
        await driver.wait_for_text("line 29")


async def test_a_damaged_journal_value_is_reported(open_session, open_dashboard):
    session = await open_session()
    session.journal.commit({"status reports": "not what was stored"})
    async with open_dashboard() as driver:
        await driver.wait_for_text("damaged")


async def test_a_missing_pager_is_reported_by_name(sandbox, open_dashboard, monkeypatch):
    monkeypatch.setenv("PAGER", "no-such-pager -R")
    async with open_dashboard() as driver:
        await driver.press_keys("D", "p")
        await driver.wait_for_text("There is no pager named no-such-pager")
