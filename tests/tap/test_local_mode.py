"""`doctor --local` and the local dashboard read the tap's record, and make no requests."""

from raft_console.cli.dashboard import build_live_setup
from tests.support.dashboard_driver import run_dashboard
from tests.tap.tap_process import API_PREFIX, create_agent_client, stop_tap


async def test_local_mode_diagnoses_from_the_tap_record(sandbox, start_tap, run_cli, paths):
    process, url = await start_tap()
    async with create_agent_client(url + API_PREFIX, sandbox.key.token.reveal()) as client:
        await client.post("/v2/send", json={"target": "#opss", "content": "[b]hi", "idempotencyKey": "k"})
    await stop_tap(process)
    result = await run_cli("doctor", "--local", "--json")
    assert result.exit_code == 1
    assert result.json["verdict"] == "send_failing"
    assert result.json["severity"] == "broken"
    async with run_dashboard(
        build_live_setup(paths, None, None, local=True), ready_text="✗ send failing"
    ) as driver:
        await driver.wait_for_text("● online")
        driver.session.clock.shift(120)
        await driver.wait_for_text("● offline")
        await driver.press_keys("6")
        await driver.wait_for_text("✗ send to #opss refused: target_not_found")
        await driver.press_keys("enter")
        await driver.wait_for_text('"content": "[b]hi"')
        await driver.press_keys("escape", "u")
        await driver.wait_for_text("No requests yet")
    assert len(sandbox.api.log) == 1
