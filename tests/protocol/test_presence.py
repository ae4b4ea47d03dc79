"""The presence dot's label, and the status that each hook event sets."""

import pytest

from raft_console.protocol import hooks, presence
from raft_console.protocol.activity import Activity
from raft_console.protocol.rules import PUBLISHED

HOUR = 3600


@pytest.mark.parametrize(
    ("ages", "expected_age"),
    [
        ((0, 30), "this minute"),
        ((31, 90), "1 minute ago"),
        ((120, 150), "2 minutes ago"),
        ((3571, 3599), "60 minutes ago"),
        ((3600, 5400), "1 hour ago"),
        ((86_399,), "24 hours ago"),
        ((24 * HOUR, 36 * HOUR), "yesterday"),
        ((36 * HOUR + 1,), "2 days ago"),
    ],
)
def test_ages_round_to_nearest_with_halves_going_down(ages, expected_age):
    labels = {presence.build_dot("offline", "", 1000, 1000 + age).label for age in ages}
    assert labels == {f"Last active {expected_age}"}


@pytest.mark.parametrize(
    ("state", "detail", "label"),
    [
        ("online", "idle", "Online"),
        ("thinking", "never shown", "Thinking…"),
        ("working", "Indexing", "Indexing"),
        ("working", "", "Working…"),
        ("error", "disk full", "Error: disk full"),
        ("error", "", "Error"),
    ],
)
def test_a_state_shows_only_while_the_agent_is_seen(state, detail, label):
    assert presence.build_dot(state, detail, 0, 119).label == label
    assert presence.build_dot(state, detail, 0, 120).label == "Last active 2 minutes ago"


@pytest.mark.parametrize(
    ("detail", "title"),
    [("Quota exceeded, then timed out", "Usage limit reached"), ("ECONNREFUSED", "Provider unreachable")],
)
def test_a_recognized_error_is_shown_under_a_fixed_title(detail, title):
    assert presence.compute_dot(Activity("error", detail), 0, 0, PUBLISHED).label == f"Error: {title}"


@pytest.mark.parametrize(
    ("hook", "tool", "error_class", "expected_status"),
    [
        ("UserPromptSubmit", "", "", ("working", "Message received")),
        ("PreToolUse", "", "", ("working", "Using tool…")),
        ("PreToolUse", "shell", "", ("working", "Running command…")),
        ("PostToolUse", "grep", "", ("working", "Using grep…")),
        ("PostToolUse", "mcp__my_db__query", "", ("working", "Using query…")),
        ("PostToolUse", "x" * 21, "", ("working", f"Using {'x' * 20}……")),
        ("BridgeFatal", "", "", ("error", "Bridge fatal: BridgeFatal")),
        ("BridgeFatal", "", "stopped:agent deleted", ("online", "Stopped: agent deleted")),
        ("BridgeFatal", "", "stopped: tired", ("online", "Stopped")),
    ],
)
def test_a_hook_event_maps_to_its_status(hook, tool, error_class, expected_status):
    assert hooks.get_hook_status(hook, tool, error_class) == expected_status


@pytest.mark.parametrize(
    ("status", "include_rejections", "include_redirects", "expected"),
    [
        (200, False, False, True),
        (302, True, False, False),
        (302, False, True, True),
        (403, False, True, False),
        (403, True, False, True),
        (401, True, True, False),
        (500, True, True, False),
        (None, True, True, False),
    ],
)
def test_only_an_authenticated_call_counts_as_seen(status, include_rejections, include_redirects, expected):
    is_counted = presence.is_counted_as_seen(
        status, include_rejections=include_rejections, include_redirects=include_redirects
    )
    assert is_counted is expected
