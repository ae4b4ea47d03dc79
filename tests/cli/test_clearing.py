"""`ack` and `done` cover only the mail that was printed, and report any that the agent will not receive."""

import pytest

from tests.support.inbox_steps import ACK, DONE, PEEK, PULL, get_read_seq
from tests.support.stub_server import build_response

for_ack_and_done = pytest.mark.parametrize(("show_command", "clear_command"), [(PULL, ACK), (PEEK, DONE)])


@for_ack_and_done
async def test_mail_printed_in_another_shell_is_not_cleared(
    post_message, run_cli, show_command, clear_command
):
    shown_message = post_message()
    await run_cli(*show_command)
    post_message(content="prod is down")
    await run_cli(*show_command, own_shell=True)
    assert (await run_cli(*clear_command, own_shell=True)).exit_code == 2
    assert get_read_seq(shown_message) == 0
    assert (await run_cli(*clear_command)).exit_code == 0
    assert get_read_seq(shown_message) == shown_message.seq


async def test_a_script_may_run_every_step_in_a_new_shell(post_message, run_cli):
    for _ in range(2):
        messages = [post_message() for _ in range(7)]
        for command in (PULL, ACK, ACK):
            assert (await run_cli(*command, own_shell=True)).exit_code == 0
        assert get_read_seq(messages[-1]) == messages[-1].seq


@for_ack_and_done
async def test_a_message_edited_after_it_was_printed_is_not_cleared(
    post_message, run_cli, show_command, clear_command
):
    message = post_message(content="never mind")
    await run_cli(*show_command)
    message.content = "roll back now"
    assert (await run_cli(*clear_command)).exit_code == 1
    assert get_read_seq(message) == 0


@pytest.mark.parametrize(
    "command",
    [
        "inbox pull",
        "inbox ack",
        "inbox done #ops",
        "inbox reply #ops hi",
        "status send online",
        "webhook register http://127.0.0.1:9/",
        "webhook unregister",
        "agent run",
    ],
)
async def test_the_token_of_an_unexpected_agent_changes_nothing(sandbox, post_message, run_cli, command):
    post_message()
    result = await run_cli(*command.split(), "--yes", RAFT_EXPECTED_AGENT_ID="another")
    assert result.exit_code == 2
    assert "agent another was expected" in result.stderr
    assert {request.effect for request in sandbox.api.log} == {"reads"}


async def test_the_two_requests_of_an_ack_are_consecutive(sandbox, post_message, run_cli):
    post_message()
    await run_cli(*PULL)
    await run_cli(*ACK)
    last_requests = list(sandbox.api.log)[-2:]
    assert [(request.path, request.query.get("since")) for request in last_requests] == [
        ("/events", "latest"),
        ("/events", "1001"),
    ]


async def test_done_bounds_its_request_at_both_ends(sandbox, post_message, run_cli):
    message = post_message()
    await run_cli(*PEEK)
    await run_cli(*DONE)
    (mark_read_request,) = (request for request in sandbox.api.log if request.effect == "consumes")
    assert mark_read_request.query["after"] == "0"
    assert mark_read_request.query["before"] == str(message.seq + 1)


async def test_a_pulled_app_event_is_listed_with_its_payload_until_it_is_acknowledged(sandbox, run_cli):
    event = sandbox.mailbox.emit_app_event("ci", "failed", {"step": "lint"})
    address = f"agent-event:{event.id[:8]}"
    await run_cli(*PULL)
    listing = await run_cli("inbox", "list")
    assert listing.exit_code == 1
    assert address in listing.stdout
    diagnosis = await run_cli("doctor", "--json")
    assert diagnosis.exit_code == 1
    assert diagnosis.json["verdict"] == "held_by_console"

    await sandbox.scheduler.advance_clock(2 * 86_400)
    assert '{"step":"lint"}' in (await run_cli("inbox", "peek", address)).stdout
    await run_cli(*ACK)
    assert (await run_cli("inbox", "list")).exit_code == 0
    assert (await run_cli("doctor")).exit_code == 0


async def test_ack_skips_the_withheld_rows_that_pull_reported(sandbox, post_message, run_cli):
    sandbox.agent.denied_grants = {"inbox:receive"}
    for _ in range(5):
        post_message()
    blocked_message = post_message(content="behind them", sender="owner")
    assert "inbox:receive" in (await run_cli(*PULL)).stderr
    result = await run_cli(*ACK)
    assert "Skipped" in result.stderr
    assert "behind them" in result.stdout
    assert get_read_seq(blocked_message) == blocked_message.seq - 1
    assert "inbox:receive" in (await run_cli("export")).stdout


async def test_a_notice_with_no_id_stays_in_the_batch_and_does_not_block_an_ack(stub, run_cli):
    notice = {"sender_type": "system", "sender_name": "system", "content": "Welcome aboard"}
    message = {"seq": 7, "message_id": "m7", "content": "hi"}
    batches = ([notice, message], [message], [])
    stub.routes["/events"] = [build_response({"ack_mode": "cursor", "events": events}) for events in batches]
    assert "    Welcome aboard" in (await run_cli(*PULL)).stdout
    assert "Welcome aboard" in (await run_cli(*ACK, "--through", 7)).stdout
    assert "since=7&" in stub.get_requests("/events")[-1]


async def test_done_does_not_clear_unread_mail_that_a_history_limit_hides(stub, run_cli):
    page = {
        "messages": [{"id": "m9", "seq": 9, "content": "hi"}],
        "last_read_seq": 1,
        "historyLimited": True,
        "model_seen_up_to_seq": None,
    }
    stub.routes["/history"] = [build_response(page)]
    assert "hidden" in (await run_cli(*PEEK)).stderr
    assert (await run_cli(*DONE)).exit_code == 1
    assert all("consume=false" in request for request in stub.get_requests("/history"))
