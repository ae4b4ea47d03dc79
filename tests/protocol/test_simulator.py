"""The presence simulator's timeline."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol.activity import STATES
from raft_console.protocol.rules import PUBLISHED, SOURCE
from raft_console.protocol.simulator import Simulator, Step
from tests.protocol.strategies import quick_settings


def run_simulation(rules, *steps):
    simulator = Simulator(rules)
    for step in steps:
        simulator.run_step(step)
    simulator.run_until_idle()
    return simulator


def list_transitions(rules, *steps):
    """Return the time and the new state of each change of the dot."""
    timeline = run_simulation(rules, *steps).changes
    return [
        (entry.at, entry.dot.state if entry.dot.seen else "unseen") for entry in timeline if entry.changed
    ]


@pytest.mark.parametrize(("rules", "unseen_at"), [(SOURCE, 120), (PUBLISHED, 179)])
def test_the_throttle_decides_how_long_a_second_call_lasts(rules, unseen_at):
    assert list_transitions(rules, Step(0, "report", "online"), Step(59, "call")) == [
        (0, "online"),
        (unseen_at, "unseen"),
    ]


@pytest.mark.parametrize(("rules", "unseen_at"), [(SOURCE, 195), (PUBLISHED, 220)])
def test_a_stream_is_seen_at_some_of_its_heartbeats(rules, unseen_at):
    assert list_transitions(rules, Step(0, "open"), Step(110, "close"))[-1] == (unseen_at, "unseen")


def test_a_status_expires_with_an_open_stream_only_under_the_source_rules():
    steps = Step(0, "report", "working"), Step(0, "open")
    assert list_transitions(SOURCE, *steps) == [(0, "working"), (150.001, "online"), (600.001, "offline")]
    assert list_transitions(PUBLISHED, *steps, Step(3600, "wait")) == [(0, "working")]


def test_the_first_report_disables_hook_events():
    steps = (
        Step(0, "hook", hook_event_name="Stop"),
        Step(1, "report", "thinking"),
        Step(2, "hook", hook_event_name="Stop"),
    )
    assert list_transitions(PUBLISHED, *steps) == [(0, "online"), (1, "thinking"), (120, "unseen")]


@pytest.mark.parametrize(
    ("step", "expected_reason"),
    [
        (Step(11, "report", "online", occurred_at=5), "older"),
        (Step(10, "report", "online"), "same millisecond"),
        (Step(11, "report", "online", event_id="a"), "has been used"),
        (Step(11, "report", "Online"), "status_invalid"),
    ],
)
def test_a_report_that_changes_nothing_has_a_reason(step, expected_reason):
    entry = run_simulation(PUBLISHED, Step(10, "report", "working", event_id="a"), step).changes[2]
    assert (entry.dot.state, entry.changed, entry.was_rejected) == ("working", False, True)
    assert expected_reason in entry.reason


random_steps = st.builds(
    lambda milliseconds, do, status: Step(milliseconds / 1000, do, status if do == "report" else None),
    st.integers(0, 900_000),
    st.sampled_from(["call", "open", "close", "report"]),
    st.sampled_from(STATES),
)


@quick_settings
@given(st.lists(random_steps, max_size=6), st.sampled_from([PUBLISHED, SOURCE]))
def test_the_timeline_runs_forward_and_misses_no_change(script, rules):
    simulator = Simulator(rules)
    for step in sorted(script, key=lambda step: step.at):
        simulator.advance_time(step.at - simulator.now)
        recorded = simulator.changes[-1].dot
        actual = simulator.dot
        assert (recorded.seen, recorded.state) == (actual.seen, actual.state)
        simulator.run_step(step)
    times = [entry.at for entry in simulator.changes]
    assert times == sorted(times)
