"""Tool permissions: denial, the operator's approval and the reviewer command."""

import pytest

from raft_console.errors import RefusedError

REVIEWER_SOURCE = """
import json, sys
text = json.load(sys.stdin)["call"]["arguments"]["text"]
assert text != "crash"
print(json.dumps({"allow": text == "polite", "reason": "That is rude."}))
"""


@pytest.fixture
async def parked_call(driver, post_message):
    """An `announce` call of the running agent that waits for approval."""
    post_message("#general", "morning")
    await driver.start()
    post_message("#ops", "@scout announce hello in #general")
    return (await driver.wait_until(driver.list_parked))[0]


async def test_other_events_are_processed_while_a_call_is_parked(driver, parked_call):
    assert "still there?" in await driver.send_and_get_reply("@scout still there?", "#ops")
    assert driver.get_component("permissions").needs_attention
    assert "1 parked" in driver.get_component("inbox").summary
    await driver.view.resolve_call(parked_call.id, approved=False)
    await driver.wait_until_idle()
    assert driver.list_replies("#ops")[1:] == ["I could not do that. The operator denied this call."]
    assert driver.list_replies("#general") == []
    assert "held" not in [event.kind for event in driver.progress_events]


async def test_a_decision_persists_while_the_agent_is_down_and_is_accepted_once(driver, parked_call):
    await driver.kill()
    await driver.view.resolve_call(parked_call.id, approved=True)
    with pytest.raises(RefusedError, match="already been answered"):
        await driver.view.resolve_call(parked_call.id, approved=True)
    await driver.start()
    await driver.wait_until_idle()
    assert driver.list_replies("#general") == ["hello"]
    assert driver.list_parked() == []


async def test_one_approval_covers_one_call(driver):
    await driver.execute_calls(*[("announce", {"target": "dm:@mei", "text": "same"})] * 2)
    (first_call,) = driver.list_parked()
    await driver.view.resolve_call(first_call.id, approved=True)
    await driver.wait_until_idle()
    (second_call,) = driver.list_parked()
    assert driver.list_replies() == ["same"]
    assert second_call.id > first_call.id


async def test_a_denied_or_malformed_call_is_explained_to_the_brain(driver):
    results = await driver.execute_calls(
        ("reply", {"text": "hi"}),
        ("shell", {}),
        ("announce", {"target": 7}),
        ("schedule", {"cron": "* * * * * *", "note": "each second"}),
        ("schedule", {"cron": "0 0 30 2 *", "note": "never"}),
        permissions={"reply": "deny"},
    )
    expected_messages = ["deny", "no such tool", "do not fit", "five", "cron"]
    for result, expected_message in zip(results, expected_messages, strict=True):
        assert expected_message in result["error"]
    assert driver.list_replies() == []
    assert driver.list_parked() == []


async def test_a_reviewer_decides_and_its_failure_is_a_refusal(driver, create_python_command):
    rude_result, crash_result, polite_result = await driver.execute_calls(
        *(("reply", {"text": text}) for text in ("rude", "crash", "polite")),
        permissions={"reply": "auto"},
        reviewer=create_python_command(REVIEWER_SOURCE),
    )
    assert rude_result["error"] == "The reviewer refused: That is rude."
    assert "could not be reviewed" in crash_result["error"]
    assert polite_result["ok"] is True
    assert driver.list_replies() == ["polite"]


@pytest.mark.parametrize(
    ("permissions", "expected_message"),
    [({"replly": "deny"}, "no tool replly"), ({"reply": "auto"}, "no reviewer")],
)
async def test_invalid_permissions_are_refused_at_startup(driver, permissions, expected_message):
    await driver.start(permissions=permissions)
    with pytest.raises(RefusedError, match=expected_message):
        await driver.task
