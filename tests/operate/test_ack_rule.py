"""The ack rule: only confirmed mail is acknowledged, despite lost replies, restarts and other consumers."""

import random
from contextlib import suppress

import pytest

from raft_console.errors import NoResponseError, RefusedError
from raft_console.protocol import ack, targets
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.system.paths import AppPaths
from tests.support.stub_server import build_response


def get_mail_ids(batch):
    return {mail.id for mail in batch.mail}


def build_confirmations(session, mail_ids):
    return ack.build_confirmations(
        mail for mail in session.batch_consumer.pending_batch.mail if mail.id in mail_ids
    )


def get_acknowledged_ids(sandbox):
    return {
        post.id
        for channel in sandbox.workspace.channels.values()
        for post in channel.views["scout"].incoming
        if post.seq <= channel.views["scout"].read_seq
    }


def list_cursor_requests(sandbox):
    return [
        request
        for request in sandbox.api.log
        if request.path == "/events" and request.query["since"] != "latest"
    ]


@pytest.fixture
async def other_consumer(open_session, tmp_path):
    """The API of a second consumer, which has its own lock as if it were on another machine."""
    session = await open_session(AppPaths.under_directory(tmp_path / "another machine"))
    session.mode_control.take_over()
    return session.api


async def test_a_pull_acknowledges_nothing_and_an_ack_covers_what_was_chosen(sandbox, post_message, operator):
    first = post_message()
    second = post_message("dm:@mei")
    third = post_message()
    assert get_mail_ids(await operator.batch_consumer.pull_batch()) == {first.id, second.id, third.id}
    assert get_acknowledged_ids(sandbox) == set()
    result = await operator.batch_consumer.acknowledge_mail(
        build_confirmations(operator, {first.id, second.id})
    )
    assert result.is_complete
    assert get_acknowledged_ids(sandbox) == {first.id, second.id}
    assert get_mail_ids(result.batch) == {third.id}


async def test_a_lost_ack_is_not_repeated_where_two_batches_share_a_cursor(sandbox, post_message, operator):
    backlog = [post_message("#build") for _ in range(10)]
    post_message("dm:@mei")
    shown_ids = get_mail_ids(await operator.batch_consumer.pull_batch())
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "ack"))
    result = await operator.batch_consumer.acknowledge_mail(build_confirmations(operator, shown_ids))
    assert result.is_in_doubt
    assert len(list_cursor_requests(sandbox)) == 1
    assert get_acknowledged_ids(sandbox) == shown_ids
    assert get_mail_ids(result.batch) == {post.id for post in backlog[5:]}


async def test_pull_by_another_consumer_cannot_make_an_ack_clear_unseen_mail(
    sandbox, post_message, operator, other_consumer
):
    older_posts = [post_message("#old"), post_message("#old")]
    for index in range(20):
        post_message(f"#busy{index // 5}")
    shown_ids = get_mail_ids(await operator.batch_consumer.pull_batch())
    post_message("#old", "@scout look")
    await other_consumer.pull_events()
    result = await operator.batch_consumer.acknowledge_mail(build_confirmations(operator, shown_ids))
    assert result.acknowledged_count == 0
    assert list_cursor_requests(sandbox) == []
    assert get_acknowledged_ids(sandbox) == set()
    assert {post.id for post in older_posts} <= get_mail_ids(result.batch)
    assert "Acknowledged 0 of 20" in result.summary


async def test_app_event_stays_pending_across_restarts_until_acknowledged(sandbox, open_session, operator):
    event = sandbox.mailbox.emit_app_event("ci", "failed", {})
    await operator.batch_consumer.pull_batch()
    await operator.aclose()
    restarted = await open_session()
    restarted.mode_control.take_over()
    assert get_mail_ids(await restarted.batch_consumer.pull_batch()) == {event.id}
    result = await restarted.batch_consumer.acknowledge_mail(build_confirmations(restarted, {event.id}))
    assert get_mail_ids(result.batch) == set()


async def test_an_app_event_in_a_lost_reply_is_fetched_again(sandbox, operator):
    event = sandbox.mailbox.emit_app_event("ci", "failed", {"build": 88})
    sandbox.inject_fault(Fault(FaultName.LOSE_REPLY, "/events"))
    with pytest.raises(NoResponseError):
        await operator.batch_consumer.pull_batch()
    assert sandbox.mailbox.list_pending_app_events() == []
    assert get_mail_ids(await operator.batch_consumer.pull_batch()) == {event.id}


async def test_lock_error_names_the_holder(open_session, operator):
    second = await open_session()
    assert "a console in Operate" in second.mode_control.get_other_consumer()
    with pytest.raises(RefusedError, match=r"a console in Operate \(pid \d+\)"):
        second.mode_control.take_over()
    operator.mode_control.hand_back()
    second.mode_control.take_over()


async def test_a_managed_agent_is_never_pulled(sandbox, post_message, open_session):
    sandbox.agent.external = False
    post_message()
    session = await open_session()
    session.mode_control.take_over()
    with pytest.raises(RefusedError, match="ack=cursor"):
        await session.batch_consumer.pull_batch()
    assert get_acknowledged_ids(sandbox) == set()


async def test_a_server_that_acknowledges_at_once_is_pulled_once_and_the_batch_is_kept(stub, stub_session):
    stub.routes["/events"] = [build_response({"events": [{"seq": 5, "message_id": "m5", "content": "hi"}]})]
    stub_session.mode_control.take_over()
    assert get_mail_ids(await stub_session.batch_consumer.pull_batch()) == {"m5"}
    with pytest.raises(RefusedError):
        await stub_session.batch_consumer.pull_batch()
    assert get_mail_ids(stub_session.batch_consumer.pending_batch) == {"m5"}
    assert len(stub.get_requests("/events")) == 1


async def test_unparsed_message_is_stored_raw_and_blocks_every_cursor_until_confirmed(stub, stub_session):
    deeply_nested = b"[" * 5000 + b"]" * 5000
    events = (
        b'[{"seq":1,"message_id":"a","content":"\\ud800","x":%s},{"seq":"two","content":{}}]' % deeply_nested
    )
    stub.routes["/events"] = [build_response(b'{"ack_mode":"cursor","events":%s}' % events)]
    stub_session.mode_control.take_over()
    valid_mail, malformed_mail = (await stub_session.batch_consumer.pull_batch()).mail
    assert valid_mail.text == "\ud800"
    assert malformed_mail.message is None
    assert malformed_mail.raw == {"seq": "two", "content": {}}
    await stub_session.batch_consumer.acknowledge_mail(ack.build_confirmations([valid_mail]))
    assert all("since=latest" in request for request in stub.get_requests("/events"))


async def acknowledge_by_the_rule(session, confirmations, cursor):
    return (await session.batch_consumer.acknowledge_mail(confirmations)).batch


async def acknowledge_with_cursor_retries(session, confirmations, cursor):
    for _ in range(5):
        with suppress(NoResponseError):
            await session.api.pull_events(cursor)
            break
    return await session.batch_consumer.pull_batch()


async def run_random_scenario(sandbox, open_session, other_consumer, acknowledge, seed):
    """Run random posts, pulls, acks, lost replies and restarts. Return the ids cleared unconfirmed."""
    rng = random.Random(seed)
    session = await open_session()
    batch = None
    confirmed_ids = set()
    session.mode_control.take_over()

    def lose_some_pull_replies(request):
        if request.path == "/events" and rng.random() < 0.2:
            request.fault = FaultName.LOSE_REPLY

    sandbox.api.on_request.append(lose_some_pull_replies)
    for _ in range(60):
        with suppress(NoResponseError):
            match rng.choice(
                ["post", "post", "app", "other consumer", "restart", "pull", "ack", "ack", "ack"]
            ):
                case "post":
                    target = targets.parse_target(rng.choice([f"#c{rng.randrange(10)}", "dm:@mei"]))
                    for _ in range(rng.randint(1, 14)):
                        sandbox.post_message(target, "mei", rng.choice(["hello", "hello", "@scout"]))
                case "app":
                    sandbox.mailbox.emit_app_event("ci", "built", {})
                case "other consumer" if not sandbox.mailbox.list_pending_app_events():
                    await other_consumer.pull_events()
                case "restart":
                    await session.aclose()
                    session = await open_session()
                    session.mode_control.take_over()
                    batch = session.batch_consumer.pending_batch
                case "ack" if batch and batch.mail:
                    selected_mail = batch.mail[: rng.choice([99, rng.randint(1, len(batch.mail))])]
                    confirmed_ids |= {mail.id for mail in selected_mail}
                    cursor = max(mail.seq or 0 for mail in selected_mail)
                    batch = await acknowledge(session, ack.build_confirmations(selected_mail), cursor)
                case _:
                    batch = await session.batch_consumer.pull_batch()
    sandbox.api.on_request.clear()
    pending_ids = get_mail_ids(await session.batch_consumer.pull_batch())
    assert len(get_acknowledged_ids(sandbox)) > 10
    return (get_acknowledged_ids(sandbox) | set(sandbox.mailbox.app_events)) - confirmed_ids - pending_ids


@pytest.mark.parametrize("seed", range(10))
async def test_no_unshown_message_is_ever_acknowledged(sandbox, open_session, other_consumer, seed):
    assert (
        await run_random_scenario(sandbox, open_session, other_consumer, acknowledge_by_the_rule, seed)
        == set()
    )


@pytest.mark.parametrize("seed", range(2))
async def test_the_same_scenario_loses_mail_if_the_cursor_is_retried(
    sandbox, open_session, other_consumer, seed
):
    assert await run_random_scenario(
        sandbox, open_session, other_consumer, acknowledge_with_cursor_retries, seed
    )
