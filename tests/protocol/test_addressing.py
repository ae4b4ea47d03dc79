"""The rule for whether a message is addressed to the agent."""

import pytest

from raft_console.protocol import addressing, messages
from raft_console.protocol.identity import Identity

AGENT = Identity("a1", "scout")
EVENT = {"message_id": "m1", "seq": 7, "channel_type": "channel", "channel_name": "ops", "content": "hello"}


@pytest.mark.parametrize(
    ("fields", "is_addressed", "is_chatter"),
    [
        ({}, False, True),
        ({"channel_type": "dm"}, True, False),
        ({"mentioned": True}, True, False),
        ({"mentions": [{"type": "agent", "id": "a1", "name": "ranger"}]}, True, False),
        ({"mentions": [{"type": "user", "id": "u1", "name": "mei"}, "junk"]}, False, True),
        ({"mentions": 3}, False, True),
        ({"content": "*_@Scout_*, is it up?"}, True, False),
        ({"content": "请@scout看看"}, True, False),
        ({"content": "@scout-2 @scout_bot @scouts my_@scout me@scout.example"}, False, True),
        ({"content": "type `@scout` or\n```\n@scout\n```"}, False, False),
        ({"task_number": 1, "task_assignee_id": "a1", "task_assignee_name": "ranger"}, True, False),
        ({"task_number": 1, "task_assignee_id": "u1", "task_assignee_name": "scout"}, False, False),
        ({"task_number": 1, "task_assignee_name": "scout"}, True, False),
        ({"content": {"blocks": []}}, False, False),
    ],
)
def test_message_fields_determine_addressed_and_chatter(fields, is_addressed, is_chatter):
    mail = messages.parse_mail(EVENT | fields)
    assert addressing.is_addressed(mail, AGENT) is is_addressed
    assert addressing.is_chatter(mail, AGENT) is is_chatter


@pytest.mark.parametrize(
    ("fields", "is_in_mentions_list", "expected"),
    [
        ({}, True, True),
        ({"content": "@scout hello"}, False, False),
        ({"content": "_@scout_ hello"}, False, True),
        ({"mentioned": True}, False, True),
        ({"sender_id": "a1"}, True, False),
    ],
)
def test_the_list_of_mentions_overrides_only_a_handle_that_raft_parses(fields, is_in_mentions_list, expected):
    mail = messages.parse_mail(EVENT | fields)
    assert addressing.is_addressed(mail, AGENT, is_in_mentions_list=is_in_mentions_list) is expected
