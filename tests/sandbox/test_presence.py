"""Which requests count as seen, and for how long."""

import pytest

from tests.sandbox.driver import both_presets, with_sockets
from tests.support.polling import wait_until


async def assert_seen_for(raft, seconds):
    await raft.advance_clock(seconds - 0.001)
    assert (await raft.get_presence())["seen"]
    await raft.advance_clock(0.001)
    assert not (await raft.get_presence())["seen"]


async def test_an_agent_that_never_called_is_offline(raft):
    assert await raft.get_presence() == {"seen": False, "state": "offline", "detail": "", "label": "Offline"}


@both_presets
async def test_one_call_is_seen_for_just_under_two_minutes(raft):
    await raft.get_json("/")
    await assert_seen_for(raft, 120)
    assert (await raft.get_presence())["label"] == "Last active 2 minutes ago"


@pytest.mark.parametrize(("preset", "seen_until_seconds"), [("source", 120), ("published", 179)])
async def test_a_call_inside_the_throttle_is_not_recorded(raft, seen_until_seconds):
    await raft.get_json("/")
    await raft.advance_clock(59)
    await raft.get_json("/")
    await assert_seen_for(raft, seen_until_seconds - 59)


@with_sockets
@pytest.mark.parametrize(("preset", "seen_until_seconds"), [("source", 195), ("published", 220)])
async def test_heartbeats_count_and_closing_the_stream_does_not(raft, seen_until_seconds):
    async with raft.open_stream():
        await raft.advance_clock(110)
    await wait_until(lambda: not raft.sandbox.streams.connections)
    await assert_seen_for(raft, seen_until_seconds - 110)


@pytest.mark.parametrize(("preset", "state"), [("published", "online"), ("source", "offline")])
async def test_the_presets_disagree_on_a_seen_agent_that_never_reported(raft, state):
    await raft.get_json("/")
    assert (await raft.get_presence())["state"] == state


async def test_any_live_key_counts_with_a_throttle_of_its_own(raft):
    other_key = await raft.mint_key("read")
    await raft.get_json("/")
    await raft.advance_clock(10)
    await raft.get_json("/", token=other_key["credential"])
    await raft.advance_clock(115)
    assert (await raft.get_presence())["seen"]
    await raft.call_control("POST", "/revoke", {"credentialId": other_key["credentialId"]})
    assert not (await raft.get_presence())["seen"]


async def test_calls_that_fail_before_the_key_is_accepted_do_not_count(raft):
    responses = [
        await raft.call_api("GET", "/whoami"),
        await raft.call_api("GET", "/", token="sk_agent_" + "0" * 64),
        await raft.call_api("POST", "/activity", content=b"{", headers={"content-type": "application/json"}),
    ]
    assert [response.status_code for response in responses] == [401, 401, 400]
    assert not (await raft.get_presence())["seen"]


async def test_a_rate_limited_call_counts(raft):
    await raft.inject_fault("rate_limit")
    assert (await raft.call_api("GET", "/")).status_code == 429
    assert (await raft.get_presence())["seen"]
