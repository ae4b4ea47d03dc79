"""Webhook delivery: notices, retries, auto-disable, recovery probes and reminders."""

import hmac
import json
import re

import pytest

from tests.sandbox.driver import both_presets, format_time, source_preset, with_sockets
from tests.sandbox.receiver import DISCONNECT, SECRET, Receiver
from tests.support.polling import wait_until

pytestmark = with_sockets

HOUR_SECONDS = 3600


@pytest.fixture
async def receiver(raft):
    async with Receiver(raft.sandbox.clock).listen() as started_receiver:
        yield started_receiver


async def register_webhook(raft, receiver, *responses, secret=SECRET, **request_options):
    receiver.responses = list(responses or [200])
    response = await raft.call_api(
        "PUT", "/push-webhook", {"url": receiver.url, "secret": secret}, **request_options
    )
    assert response.status_code == 200
    return response.json()


async def register_and_post(raft, receiver, *responses, seconds=0):
    """Register, post one message, and advance the clock by `seconds`."""
    await register_webhook(raft, receiver, *responses)
    await raft.post_message()
    await raft.advance_clock(seconds)


async def get_status_fields(raft, *keys):
    registration = await raft.get_json("/push-webhook")
    return tuple(registration[key] for key in keys)


def is_signed_with(secret, delivery):
    digest = hmac.new(secret.encode(), delivery.body, "sha256").hexdigest()
    return delivery.headers["x-raft-signature-256"] == f"sha256={digest}"


async def test_a_notice_is_compact_signed_and_marks_nothing_read(raft, receiver):
    await register_webhook(raft, receiver)
    post = await raft.post_message("#研发", "@scout 你好")
    await raft.advance_clock()
    (delivery,) = receiver.deliveries
    notice = delivery.notice
    short_id = post["id"][:8]
    expected = {
        "schema": "raft-agent-inbox-notice.v1",
        "noticeId": delivery.headers["x-raft-delivery-id"],
        "recipientAgentId": (await raft.get_json("/"))["agentId"],
        "occurredAt": format_time(0),
        "text": "Inbox update: 1 changed target\n#研发  pending: 1 message"
        f" · first msg={short_id} · latest sender @mei · latest msg={short_id} · you were mentioned",
        "targets": [
            {
                "target": "#研发",
                "channelId": (await raft.get_json("/wake-hints"))["wake_hints"][0]["channel_id"],
                "channelType": "channel",
                "pendingCount": 1,
                "firstPendingMsgId": post["id"],
                "latestMsgId": post["id"],
                "latestSenderName": "mei",
                "latestSenderType": "human",
                "flags": ["mention"],
                "latestSeq": str(post["seq"]),
            }
        ],
    }
    assert delivery.body == json.dumps(expected, ensure_ascii=False, separators=(",", ":")).encode()
    assert delivery.request_line == "POST /in?k=1 HTTP/1.1"
    assert is_signed_with(SECRET, delivery)
    assert re.fullmatch("ntc_[0-9a-f-]{36}", notice["noticeId"])
    assert re.fullmatch("[0-9a-f]{32}", delivery.headers["x-raft-trace-id"])
    assert delivery.headers["user-agent"] == "Raft-Agent-Inbox/2.0"
    assert delivery.headers["content-type"] == "application/json"
    assert await raft.get_unread_seqs("#研发") == [post["seq"]]


async def test_targets_carry_their_flags_newest_first_and_app_events_last(raft, receiver):
    event_id = await raft.emit_app_event()
    for target in ("dm:@mei", "dm:@mei:0a1b2c3d", "#ops:#7"):
        await raft.post_message(target)
    await register_webhook(raft, receiver)
    await raft.advance_clock()
    targets = receiver.deliveries[0].targets
    assert [(target["target"], target["flags"]) for target in targets] == [
        ("#ops:#7", ["task"]),
        ("dm:@mei:0a1b2c3d", ["thread"]),
        ("dm:@mei", ["dm"]),
        (f"agent-event:{event_id[:8]}", []),
    ]
    assert not {"channelId", "channelType", "latestSeq"} & set(targets[-1])
    assert targets[-1]["firstPendingMsgId"] == targets[-1]["latestMsgId"] == event_id


@both_presets
class TestUnderEitherPreset:
    """Behaviour on which the `published` and `source` presets agree."""

    async def test_a_failing_receiver_is_retried_indefinitely(self, raft, receiver):
        await register_and_post(raft, receiver, 500, seconds=700)
        assert receiver.times == [0, 5, 20, 80, 380, 680]
        assert len({delivery.notice["noticeId"] for delivery in receiver.deliveries}) == 6
        assert await get_status_fields(raft, "enabled", "nextAttemptAt") == (True, format_time(980))

    async def test_three_404_or_410_responses_disable_push(self, raft, receiver):
        await register_and_post(raft, receiver, 404, 410, 404, seconds=600)
        assert receiver.times == [0, 5, 20]
        fields = await get_status_fields(raft, "enabled", "disabledReason", "disabledAt")
        assert fields == (False, "endpoint_rejected", format_time(20))
        fields = await get_status_fields(raft, "lastError", "consecutiveFailures", "nextAttemptAt")
        assert fields == ("http_404", 3, None)

    @pytest.mark.parametrize(
        ("status_code", "retry_after", "expected_delay"),
        [(429, 7200, 3600), (429, 0, 1), (429, "soon", 5), (503, 900, 300), (500, 900, 5)],
    )
    async def test_retry_after_is_followed_within_limits(
        self, raft, receiver, status_code, retry_after, expected_delay
    ):
        await register_and_post(
            raft, receiver, (status_code, f"Retry-After: {retry_after}"), 200, seconds=expected_delay
        )
        assert receiver.times == [0, expected_delay]

    async def test_messages_that_arrive_in_flight_merge_into_one_notice(self, raft, receiver):
        receiver.can_respond.clear()
        await register_webhook(raft, receiver)
        await raft.post_message()
        await wait_until(lambda: receiver.deliveries)
        second = await raft.post_message(content="@scout")
        third = await raft.post_message(sender="jonas")
        receiver.can_respond.set()
        await raft.advance_clock()
        assert receiver.times == [0, 0]
        (target,) = receiver.deliveries[1].targets
        assert target["pendingCount"] == 2
        assert target["latestSenderName"] == "jonas"
        assert target["flags"] == ["mention"]
        assert target["firstPendingMsgId"] == second["id"]
        assert target["latestMsgId"] == third["id"]

    async def test_an_unread_backlog_causes_one_reminder(self, raft, receiver):
        await register_and_post(raft, receiver, seconds=3 * HOUR_SECONDS)
        first, reminder = receiver.times
        assert 300 <= reminder - first <= 360

    async def test_a_pulled_batch_causes_no_reminder(self, raft, receiver):
        await register_and_post(raft, receiver)
        await raft.pull_batch()
        await raft.advance_clock(HOUR_SECONDS)
        assert receiver.times == [0]

    async def test_registering_announces_what_is_already_unread(self, raft, receiver):
        await raft.post_messages("#ops", 3)
        await register_webhook(raft, receiver)
        await raft.advance_clock()
        assert [delivery.targets[0]["pendingCount"] for delivery in receiver.deliveries] == [3]

    async def test_a_revoked_key_disables_push_at_the_next_message(self, raft, receiver):
        registering_key = await raft.mint_key("read")
        await register_webhook(raft, receiver, token=registering_key["credential"])
        await raft.call_control("POST", "/revoke", {"credentialId": registering_key["credentialId"]})
        assert await get_status_fields(raft, "enabled") == (True,)
        await raft.post_message()
        await raft.advance_clock(2 * HOUR_SECONDS)
        assert receiver.deliveries == []
        assert await get_status_fields(raft, "disabledReason", "lastError") == ("credential_revoked",) * 2


@source_preset
async def test_under_the_source_preset_401_disables_only_after_a_day(raft, receiver):
    await register_and_post(raft, receiver, 401, seconds=24 * HOUR_SECONDS)
    assert await get_status_fields(raft, "enabled") == (True,)
    await raft.advance_clock(300)
    assert receiver.times[-2] < 24 * HOUR_SECONDS <= receiver.times[-1]
    assert await get_status_fields(raft, "enabled", "disabledAt") == (False, format_time(receiver.times[-1]))


async def test_under_the_published_preset_three_401s_disable_until_the_next_registration(raft, receiver):
    await register_and_post(raft, receiver, 401, 401, 401, 200, seconds=48 * HOUR_SECONDS)
    assert receiver.times == [0, 5, 20]
    registration = await register_webhook(raft, receiver, secret=SECRET[::-1])
    assert registration["enabled"] is True
    assert registration["consecutiveFailures"] == 0
    assert registration["lastError"] is None
    assert registration["lastAttemptAt"] == format_time(20)
    await raft.advance_clock()
    assert is_signed_with(SECRET[::-1], receiver.deliveries[3])


@source_preset
async def test_a_probe_re_enables_a_recovered_receiver_and_a_sweep_follows(raft, receiver):
    await register_and_post(raft, receiver, 404, 410, 404, 200, seconds=20 + HOUR_SECONDS)
    assert receiver.times[3:] == [20 + HOUR_SECONDS] * 2
    probe, sweep = receiver.deliveries[3:]
    assert probe.targets == []
    assert probe.notice["text"] == "Inbox update: no pending targets"
    assert is_signed_with(SECRET, probe)
    assert sweep.targets[0]["pendingCount"] == 1
    assert await get_status_fields(raft, "enabled", "consecutiveFailures", "recovery") == (True, 0, None)


@source_preset
async def test_probes_back_off_and_stop_after_thirty_days(raft, receiver):
    await register_and_post(raft, receiver, 404, 404, 404, 500, seconds=HOUR_SECONDS)
    recovery_while_probing = await get_status_fields(raft, "recovery")
    await raft.advance_clock(40 * 24 * HOUR_SECONDS)
    assert [(offset_seconds - 20) / HOUR_SECONDS for offset_seconds in receiver.times[3:]] == [
        1,
        3,
        7,
        15,
        *range(31, 720, 24),
    ]
    fields = await get_status_fields(raft, "probeStoppedAt", "lastError", "consecutiveFailures")
    assert fields == (format_time(20 + 727 * HOUR_SECONDS), "http_500", 3)
    assert await get_status_fields(raft, "recovery") not in (recovery_while_probing, (None,))


async def test_400_is_retried_with_the_long_backoff(raft, receiver):
    await register_and_post(raft, receiver, 400, seconds=17 * HOUR_SECONDS)
    assert [offset_seconds / 60 for offset_seconds in receiver.times] == [0, 5, 20, 80, 260, 620, 980]


async def test_any_other_outcome_resets_a_streak_of_404_or_410_responses(raft, receiver):
    await register_and_post(raft, receiver, 404, 404, DISCONNECT, 404, 404, 200, seconds=20)
    assert await get_status_fields(raft, "lastError") == ("network_error",)
    await raft.advance_clock(660)
    fields = await get_status_fields(raft, "enabled", "lastDeliveryAt", "consecutiveFailures")
    assert fields == (True, format_time(680), 0)


async def test_a_new_message_joins_a_backoff_without_shortening_it(raft, receiver):
    await register_and_post(raft, receiver, 500, 200, seconds=2)
    await raft.post_message()
    await raft.advance_clock(3)
    first, retry = (delivery.targets[0] for delivery in receiver.deliveries)
    assert receiver.times == [0, 5]
    assert retry["pendingCount"] == 2
    assert retry["firstPendingMsgId"] == first["firstPendingMsgId"]


async def test_a_failed_sweep_notice_waits_for_the_next_sweep(raft, receiver):
    await raft.post_message()
    await register_webhook(raft, receiver, 500, 200)
    await raft.advance_clock(100)
    assert receiver.times == [0, 60]


async def test_redirects_and_cookies_are_ignored(raft, receiver):
    await register_and_post(raft, receiver, (302, f"Location: {receiver.url}", "Set-Cookie: a=b"), seconds=5)
    assert receiver.times == [0, 5]
    assert await get_status_fields(raft, "lastError") == ("http_302",)
    assert "cookie" not in map(str.lower, receiver.deliveries[1].headers)


async def test_a_receiver_that_never_responds_times_out(raft, receiver):
    raft.sandbox.webhook.timeout_seconds = 0.05
    receiver.can_respond.clear()
    await register_and_post(raft, receiver)
    assert await get_status_fields(raft, "lastError", "nextAttemptAt") == ("timeout", format_time(5))


async def test_a_url_that_cannot_be_requested_is_a_retried_configuration_error(raft, receiver):
    receiver.url += "x" * 70_000
    await register_and_post(raft, receiver, seconds=5)
    assert await get_status_fields(raft, "lastError", "consecutiveFailures") == ("configuration_error", 2)


async def test_an_agent_that_is_no_longer_external_is_not_notified(raft, receiver):
    await register_webhook(raft, receiver)
    await raft.call_control("PUT", "/agent", {"external": False})
    await raft.post_message()
    await raft.advance_clock()
    assert receiver.deliveries == []
    fields = await get_status_fields(raft, "disabledReason", "lastError", "recovery")
    assert fields == ("agent_inactive", "agent_inactive", None)


async def test_unregistering_ends_the_retries(raft, receiver):
    await register_and_post(raft, receiver, 500)
    await raft.call_api("DELETE", "/push-webhook")
    await raft.advance_clock(HOUR_SECONDS)
    assert receiver.times == [0]


async def test_the_duplicate_notice_fault_repeats_a_notice_under_a_new_id(raft, receiver):
    await raft.inject_fault("duplicate_notice")
    await register_and_post(raft, receiver)
    first, second = receiver.deliveries
    assert first.targets == second.targets
    assert first.notice["noticeId"] != second.notice["noticeId"]
