"""Parsing and formatting conversation addresses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol import targets
from raft_console.protocol.targets import Target
from tests.protocol.strategies import quick_settings, short_texts


@pytest.mark.parametrize(
    ("text", "target", "kind"),
    [
        (" #ops\n", Target("ops", False), "channel"),
        ("#研发:1a2b3c4d", Target("研发", False, thread="1a2b3c4d"), "thread"),
        ("#ops:#7", Target("ops", False, task=7), "thread"),
        ("dm:@mei", Target("mei", True), "dm"),
        ("dm:@mei~agent", Target("mei", True), "dm"),
        ("dm:@mei~human:12345678", Target("mei", True, thread="12345678"), "thread"),
        ("dm:@mei:#7", Target("mei", True, task=7), "thread"),
    ],
)
def test_each_target_form_is_parsed(text, target, kind):
    assert (targets.parse_target(text), target.kind) == (target, kind)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "#",
        "ops",
        "@mei",
        "dm:mei",
        "#ops:1a2b",
        "#ops:#0",
        "#a\x1b[0m",
        "agent-event:1a2b3c4d",
        "reminder:1",
    ],
)
def test_text_that_names_no_conversation_parses_to_none(text):
    assert targets.parse_target(text) is None


@quick_settings
@given(
    st.sampled_from(["#", "dm:@"]), short_texts, st.sampled_from(["", ":1a2b3c4d", ":#7", " :#7", "~human"])
)
def test_a_parsed_target_and_its_root_round_trip_through_str(prefix, name, suffix):
    if target := targets.parse_target(prefix + name + suffix):
        assert targets.parse_target(str(target)) == target
        assert targets.parse_target(str(target.root)) == target.root
