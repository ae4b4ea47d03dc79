"""When alerts fire, repeat and resolve.

A sequence of polls is a string with one character for each poll: a key of POLL_RESULTS. The alerts are a
string of the same length: "f" for firing, "r" for resolved, "m" for a reminder, and a space for none.
"""

import pytest

from raft_console.alerts.rules import AlertRules, Incidents
from raft_console.diagnosis.summary import AgentSummary
from raft_console.protocol import json_codec
from raft_console.state.snapshots import Diagnosis

# The verdict and the severity for each code.
POLL_RESULTS = frozendict(
    {
        "B": ("not_answering", "broken"),
        "w": ("unanswered", "warning"),
        "?": ("unknown", "unknown"),
        ".": ("healthy", "ok"),
        "C": ("credential_missing", "broken"),
        "D": ("server_unreachable", "broken"),
    }
)
EVENT_CODES = frozendict(firing="f", resolved="r")


def build_summary(code, profile="a"):
    verdict, severity = POLL_RESULTS[code]
    diagnosis = Diagnosis(0, verdict, "evidence", "fix", [], severity)
    return AgentSummary(
        profile=profile, server="https://a.test", diagnosis=diagnosis, is_server_down=code == "D"
    )


def simulate_polls(*polls_by_agent, **rule_options):
    """Return the alert codes. The state is serialized and reloaded after every poll, as in a restart."""
    incidents = Incidents()
    alert_codes = ""
    for now, codes in enumerate(zip(*polls_by_agent, strict=True)):
        alerts = []
        for agent_index, code in enumerate(codes):
            summary = build_summary(code, profile=str(agent_index))
            alerts += AlertRules(incidents, **rule_options).evaluate_poll(summary, now)
            incidents = json_codec.parse_or_none(json_codec.dumps(incidents), Incidents)
        alerts += AlertRules(incidents, **rule_options).collect_reminders(now)
        alert_codes += "".join("m" if alert.reminder else EVENT_CODES[alert.event] for alert in alerts) or " "
    return alert_codes


@pytest.mark.parametrize(
    ("polls", "expected_alerts"),
    [
        ("BBBBB....", "  f   r  "),
        ("BB.BB.BB.", "         "),
        ("BBB.B.B..", "  f     r"),
        ("B?B??B.?.", "     f  r"),
        ("wwwBBBww.", "     f r "),
        ("BBBDDDBB..", "  f  f r r"),
    ],
)
def test_an_alert_fires_after_three_failures_and_resolves_after_two_successes(polls, expected_alerts):
    assert simulate_polls(polls) == expected_alerts


def test_a_firing_warning_fires_again_when_the_agent_breaks():
    assert simulate_polls("wwwBBBw..", include_warnings=True) == "  f  f  r"


def test_a_firing_alert_is_repeated_at_the_reminder_interval():
    assert simulate_polls("BBBBBBB..", remind_seconds=2) == "  f m m r"


def test_a_server_outage_fires_one_alert_for_all_of_its_agents():
    assert simulate_polls("DDDDD....", ".DDDDD...", ".DDDD....") == "  f    r "


def test_an_agent_with_a_firing_alert_is_polled_less_often_until_a_poll_succeeds():
    rules = AlertRules(Incidents())
    polled_minutes = []
    for minute in range(27):
        if rules.can_call_raft("a", interval_seconds=60, now=minute * 60):
            polled_minutes.append(minute)
            rules.evaluate_poll(build_summary("B" if minute < 15 else "."), minute * 60 + 1)
    assert polled_minutes == [0, 1, 2, 12, 22, 23, 24, 25, 26]


@pytest.mark.parametrize(("code", "expected_fix"), [("B", "fix"), ("C", "evidence fix")])
def test_an_alert_includes_evidence_only_for_a_missing_credential(code, expected_fix):
    rules = AlertRules(Incidents())
    alerts = [*rules.evaluate_poll(build_summary(code), now) for now in range(3)]
    assert [alert.fix for alert in alerts] == [expected_fix]
