"""Parsing messages and wake hints."""

import json

import pytest
from hypothesis import given

from raft_console.protocol import hints, messages
from tests.protocol.strategies import corrupted_objects, json_values, quick_settings, short_texts

EVENT = {
    "seq": 7,
    "message_id": "3fa85f64-5717",
    "channel_type": "channel",
    "channel_name": "deploys",
    "sender_name": "mira",
    "content": "green?",
    "timestamp": "1970-01-01T00:01:00.000Z",
}
THREAD = {"channel_type": "thread", "channel_name": "thread-1a2b3c4d", "parent_channel_name": "mei"}
HINT = {
    "event_id": "wake-hint:7c1e",
    "seq": 7,
    "target": "#ops",
    "channel_id": "d40b",
    "wake_reason": "task_pending",
}


@pytest.mark.parametrize(
    ("fields", "target"),
    [
        ({}, "#deploys"),
        ({"channel_type": "joint"}, "#deploys"),
        ({"channel_type": "dm", "channel_name": "mei"}, "dm:@mei"),
        (THREAD | {"parent_channel_type": "private"}, "#mei:1a2b3c4d"),
        (THREAD | {"parent_channel_type": "dm"}, "dm:@mei:1a2b3c4d"),
        (THREAD | {"channel_name": "#7", "task_conversation_number": 7}, "#mei:#7"),
        ({"task_number": 7}, "#deploys"),
        ({"seq": 0, "third_party_event": {}}, "agent-event:3fa85f64"),
        ({"sender_type": "third_party_app", "external_message": {}}, "#deploys"),
    ],
)
def test_the_target_is_built_from_the_channel_fields(fields, target):
    mail = messages.parse_mail(EVENT | fields)
    assert (mail.target, mail.is_app_event) == (target, target.startswith("agent-event:"))


def test_history_and_events_parse_to_the_same_mail():
    row = {"id": EVENT["message_id"], "seq": 7, "senderName": "mira", "content": "green?"}
    for mail in (
        messages.parse_mail(row | {"createdAt": EVENT["timestamp"]}, "#deploys"),
        messages.parse_mail(EVENT),
    ):
        assert (mail.id, mail.seq, mail.target) == (EVENT["message_id"], 7, "#deploys")
        assert (mail.sender, mail.text, mail.posted_at) == ("mira", "green?", 60)


def test_a_message_that_cannot_be_parsed_keeps_its_id_and_seq_and_displays_its_json():
    raw = EVENT | {"content": {"blocks": []}}
    mail = messages.parse_mail(raw)
    assert (mail.id, mail.seq, json.loads(mail.text)) == (EVENT["message_id"], 7, raw)


@quick_settings
@given(json_values | corrupted_objects(EVENT | THREAD | {"attachments": [], "third_party_event": None}))
def test_any_item_becomes_mail_with_a_stable_id(raw):
    mail = messages.parse_mail(raw)
    assert mail.id == messages.parse_mail(json.loads(json.dumps(raw))).id != ""
    assert mail.raw is raw
    assert all(isinstance(part, str) for part in (mail.target, mail.sender, mail.text))
    assert mail.seq is None or mail.seq > 0


def test_message_and_app_event_hints_have_an_address():
    hint = hints.parse_hint(json.dumps(HINT | {"traceparent": "\ud83d"}))
    assert (hint.seq, hint.address, hint.reason) == (7, "#ops", "task")
    app_event_hint = HINT | {
        "seq": None,
        "message_id": "a1b2c3d4-00",
        "channel_id": "third-party-agent-events:5b0c",
    }
    assert hints.parse_hint(json.dumps(app_event_hint)).address == "agent-event:a1b2c3d4"


@quick_settings
@given(short_texts)
def test_any_name_survives_in_a_hint(name):
    assert hints.parse_hint(json.dumps(HINT | {"target": f"#{name}"})).address == f"#{name}"


@quick_settings
@given(short_texts | corrupted_objects(HINT).map(json.dumps))
def test_any_frame_is_a_usable_hint_or_none(data):
    if hint := hints.parse_hint(data):
        assert all(isinstance(part, str) for part in (hint.event_id, hint.address, hint.reason))
        assert hint.seq is None or type(hint.seq) is int
