"""The verdicts that follow from an agent's own calls, using constructed exchanges."""

import json

import pytest
from msgspec.structs import replace

from raft_console.asks.transcript import Transcript
from raft_console.diagnosis.presence import infer_dot_from_traffic
from raft_console.diagnosis.verdict import diagnose_agent
from raft_console.protocol import timestamps
from raft_console.protocol.bridge import BridgeLog, WakeAttempts
from raft_console.protocol.call_summaries import CallSummary, DeliveredItem, summarize_call
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.exchanges import CLIENT_DISCONNECTED, Exchange, classify_effect
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Conversation
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import AgentState, BridgeStatus, DataSource
from raft_console.state.snapshots import UnreadSnapshot
from raft_console.traffic.aggregator import TrafficAggregator
from raft_console.traffic.annotator import CallAnnotator

NOW = 1_800_000_000
LOCAL_STATE = AgentState(identity=Identity("a1", "scout"), mode=Mode.LOCAL)


def build_watch_fields(unread_seconds=None, messages=()):
    """Return the AgentState fields for Watch mode, with a DM unread for `unread_seconds` if that is set."""
    conversations = [Conversation("dm:@mei", "dm", unread=1)] if unread_seconds else []
    oldest = {"dm:@mei": NOW - unread_seconds} if unread_seconds else {}
    return {
        "mode": Mode.WATCH,
        "is_confirmed": True,
        "fresh_sources": frozenset(DataSource),
        "unread": UnreadSnapshot(NOW, conversations, len(conversations), oldest_unread_times=oldest),
        "transcript": Transcript(NOW, messages, {"dm:@mei": 9}, NOW - 86_400, NOW - 86_400),
    }


def build_call(age, route, request=None, reply=None, status=200, **exchange_fields):
    """Return an exchange made `age` seconds before NOW."""
    method, url = route.split()
    path, _, _ = url.partition("?")
    exchange = Exchange(
        NOW - age,
        method,
        f"http://x/internal/agent-api{url}",
        classify_effect(method, path),
        status,
        request=json.dumps(request),
        reply=json.dumps(reply),
        summary=summarize_call(path, status, request, reply),
    )
    return replace(exchange, **exchange_fields)


def build_pull(age, since="latest", ask_seqs=(), **exchange_fields):
    dm_fields = {"channel_type": "dm", "channel_name": "mei", "sender_name": "mei", "content": "Is it up?"}
    timestamp = timestamps.format_timestamp(NOW - age)
    events = [{"message_id": f"m{seq}", "seq": seq, "timestamp": timestamp, **dm_fields} for seq in ask_seqs]
    return build_call(
        age, f"GET /events?ack=cursor&since={since}", reply={"events": events}, **exchange_fields
    )


def build_pull_and_ack(age, *ask_seqs):
    return [build_pull(age, ask_seqs=ask_seqs), build_pull(age - 1, since=max(ask_seqs))]


def build_send(age, status=200, key="k", target="dm:@mei", **reply):
    request = {"target": target, "content": "Yes.", "idempotencyKey": key}
    return build_call(
        age, "POST /v2/send", request, reply or {"state": "sent", "messageId": f"own{age}"}, status
    )


def build_report(age, state, status=200):
    return build_call(age, "POST /activity", {"events": [{"status": state}]}, status=status)


def build_stream_part(age, part):
    delivered = (DeliveredItem("m1", 1, "dm:@mei"),) if part == "hint" else ()
    return build_call(age, "GET /wake-hints/stream", summary=CallSummary(stream=part, delivered=delivered))


def build_resent_cursor(age):
    return [build_pull(age + 1, since=7, status=None, error="dropped"), build_pull(age, since=7)]


def build_unknown_route_call(age, route):
    return build_call(age, route, reply={"code": "auth_policy_unregistered_path"}, status=401)


BRIDGE_WAKE_FIELDS = {
    "bridges": [
        BridgeStatus(BridgeLog(NOW - 1, accepted={"m": WakeAttempts(1, NOW - 400, NOW - 400)}), True, 7, True)
    ]
}
OWN_POST = ChatMessage("p", 9, NOW - 100, "dm:@mei", "scout", "Yes.", is_own=True)
OPEN_ASK = ChatMessage("m1", 1, NOW - 700, "dm:@mei", "mei", "Is it up?", is_addressed=True, is_ask=True)
# The verdict, its severity, the calls, and other fields of the AgentState.
TAP_CASES = [
    ("healthy", "ok", [*build_pull_and_ack(900, 1), build_send(890), build_pull(5)], {}),
    (
        "healthy",
        "ok",
        [*build_pull_and_ack(900, 1), build_call(890, "POST /messages/m1/reactions"), build_pull(5)],
        {},
    ),
    ("healthy", "ok", [build_stream_part(9000, "opened"), build_stream_part(10, "heartbeat")], {}),
    ("healthy", "ok", [build_pull(9000)], build_watch_fields()),
    ("unknown", "unknown", [build_pull(9000)], {}),
    ("unknown", "unknown", [build_stream_part(9000, "opened"), build_stream_part(900, "heartbeat")], {}),
    ("losing_mail", "broken", [*build_resent_cursor(3599), build_send(9, 404), build_pull(5)], {}),
    ("losing_mail", "warning", [*build_resent_cursor(3600), build_pull(5)], {}),
    (
        "losing_mail",
        "broken",
        [build_pull(9, caller="a"), build_pull(8, caller="b"), build_pull(7, caller="a")],
        build_watch_fields(),
    ),
    (
        "send_failing",
        "broken",
        [*build_resent_cursor(3600), build_report(10, "error"), build_send(9, 404)],
        {},
    ),
    ("send_failing", "warning", [build_send(3600, 404), build_pull(5)], {}),
    (
        "send_failing",
        "warning",
        [*build_pull_and_ack(30, 1), build_send(20, 404), build_send(10, target="#ops"), build_pull(5)],
        {},
    ),
    ("healthy", "ok", [build_send(9, 429), build_send(6), build_pull(5)], {}),
    ("healthy", "ok", [*build_pull_and_ack(500, 1), build_send(490, state="held"), build_pull(5)], {}),
    (
        "send_failing",
        "broken",
        [*build_pull_and_ack(600, 1), build_send(590, state="held"), build_pull(5)],
        {},
    ),
    ("agent_silent", "broken", [build_pull(500)], build_watch_fields(400)),
    ("healthy", "ok", [build_pull(500)], build_watch_fields(200)),
    ("unread_piling_up", "broken", [build_pull(300)], build_watch_fields(400)),
    (
        "agent_silent",
        "broken",
        [build_stream_part(500, "opened"), build_stream_part(400, "hint"), build_stream_part(5, "heartbeat")],
        {},
    ),
    ("agent_silent", "broken", [build_pull(500)], BRIDGE_WAKE_FIELDS),
    # The agent has posted since its last recorded call, so it no longer runs through the tap.
    ("unread_piling_up", "broken", [build_send(900, 404)], build_watch_fields(400, [OWN_POST])),
    (
        "woken_not_reading",
        "broken",
        [build_pull(500), build_stream_part(400, "hint"), build_report(5, "online")],
        {},
    ),
    ("unread_piling_up", "broken", [build_pull(400, ask_seqs=[1]), build_pull(5, ask_seqs=[1])], {}),
    (
        "stuck",
        "broken",
        [*build_pull_and_ack(700, 1), build_report(690, "working"), build_report(5, "working")],
        {},
    ),
    (
        "stuck",
        "broken",
        [build_report(690, "working"), build_report(5, "working")],
        build_watch_fields(None, [OPEN_ASK]),
    ),
    (
        "unanswered",
        "warning",
        [
            *build_pull_and_ack(700, 1),
            build_report(690, "working"),
            build_report(90, "online"),
            build_report(5, "working"),
        ],
        {},
    ),
    ("not_answering", "broken", [*build_pull_and_ack(700, 1, 2), build_pull(5)], {}),
    ("agent_error", "broken", [build_report(9, "error"), build_pull(5)], {}),
    ("credential_rejected", "broken", [build_pull(5, status=401)], build_watch_fields()),
    ("healthy", "ok", [build_pull(9), build_unknown_route_call(5, "GET /x")], {}),
    ("permission_denied", "broken", [build_pull(5, status=403)], {}),
    ("server_unreachable", "broken", [build_pull(5, status=None, error="refused", was_sent=False)], {}),
    ("healthy", "ok", [build_pull(9), build_pull(5, status=503)], {}),
]


def build_state(calls, **fields):
    state = replace(LOCAL_STATE, **fields)
    annotator = CallAnnotator()
    aggregator = TrafficAggregator()
    for exchange in calls:
        aggregator.process_call(annotator.annotate_exchange(exchange), state)
    return replace(state, traffic=aggregator.build_snapshot(NOW))


@pytest.mark.parametrize(("verdict", "severity", "calls", "fields"), TAP_CASES)
def test_calls_produce_the_expected_verdict(verdict, severity, calls, fields):
    diagnosis = diagnose_agent(build_state(calls, **fields), NOW)
    assert (diagnosis.verdict, diagnosis.severity, bool(diagnosis.fix)) == (
        verdict,
        severity,
        diagnosis.is_fault,
    ), diagnosis


def test_a_silent_tap_gives_the_age_of_the_last_call():
    assert (
        "last call through the tap was 2 h ago"
        in diagnose_agent(build_state([build_pull(9000)]), NOW).evidence
    )


def test_minor_findings_are_warnings_until_a_later_call_clears_them():
    def get_warning_names(calls):
        diagnosis = diagnose_agent(build_state([*calls, build_pull(1)]), NOW)
        assert diagnosis.verdict == "healthy"
        return {check.name for check in diagnosis.checks if check.state == "warning"}

    calls = [build_send(9, key=None), build_report(8, "busy", 400), build_pull(7, status=429, retry_after=30)]
    assert get_warning_names(calls) == {"send keys", "reports", "backoff"}
    assert get_warning_names([*calls, build_send(3), build_report(2, "online")]) == {"backoff"}


@pytest.mark.parametrize(("age", "expected_state"), [(119, "working"), (120, "offline")])
def test_the_dot_goes_offline_when_calls_stop(age, expected_state):
    assert infer_dot_from_traffic(build_state([build_report(age, "working")]), NOW).state == expected_state


@pytest.mark.parametrize(("was_sent", "outcome"), [(False, "did not reach Raft"), (True, "got no reply")])
def test_a_call_that_the_agent_abandoned_reports_whether_it_was_sent(was_sent, outcome):
    annotated_call = CallAnnotator().annotate_exchange(
        build_pull(5, status=None, error=CLIENT_DISCONNECTED, was_sent=was_sent)
    )
    assert annotated_call.description == f"pull {outcome}: the agent closed its connection first"


@pytest.mark.parametrize(("first_pull_age", "is_ack_reported"), [(30, True), (6, False)])
def test_repeatedly_pulled_old_mail_is_attributed_to_the_missing_ack(first_pull_age, is_ack_reported):
    diagnosis = diagnose_agent(
        build_state(
            [build_pull(first_pull_age, ask_seqs=[1]), build_pull(5, ask_seqs=[1])], **build_watch_fields(400)
        ),
        NOW,
    )
    assert (diagnosis.verdict, "never acknowledges" in diagnosis.evidence) == (
        "unread_piling_up",
        is_ack_reported,
    )


def test_a_deduplicated_send_is_described_as_a_repeat():
    annotator = CallAnnotator()
    first, second = (
        annotator.annotate_exchange(build_send(age, state="sent", messageId="same")).description
        for age in (9, 5)
    )
    assert first == "sent to dm:@mei"
    assert second == "sent to dm:@mei again, under the same key: nothing new was posted"


@pytest.mark.parametrize(
    ("calls", "expected_warnings"),
    [
        ([build_pull(age, ask_seqs=[1]) for age in (15, 12, 9, 6, 3)], {"acks"}),
        ([build_pull(age, ask_seqs=[1]) for age in (5, 4, 3, 2, 1)], set()),
        ([build_pull(age, ask_seqs=[1]) for age in (40, 30, 20, 10)], set()),
        ([build_pull(age, ask_seqs=[age]) for age in (15, 12, 9, 6, 3)], set()),
        ([build_pull(age) for age in (15, 12, 9, 6, 3)], set()),
        ([*(build_pull(age, ask_seqs=[1]) for age in (15, 12, 9, 6, 3)), build_pull(2, 1)], set()),
        ([build_unknown_route_call(5, "GET /event")], {"routes"}),
    ],
)
def test_a_missing_ack_and_an_unknown_path_are_reported_before_mail_is_old(calls, expected_warnings):
    diagnosis = diagnose_agent(build_state(calls, **build_watch_fields()), NOW)
    warnings = [check for check in diagnosis.checks if check.state == "warning"]
    assert {check.name for check in warnings} == expected_warnings
    assert all(check.evidence in diagnosis.evidence for check in warnings)


@pytest.mark.parametrize("route", ["GET /event", "GET /agent-api/events", "POST /pull"])
def test_repeated_calls_to_an_unknown_path_are_repeats_and_the_warning_has_an_age(route):
    calls = [build_unknown_route_call(age, route) for age in (302, 301, 300)]
    annotator = CallAnnotator()
    assert [annotator.annotate_exchange(call).is_repeat for call in calls] == [False, True, True]
    diagnosis = diagnose_agent(build_state(calls, **build_watch_fields()), NOW)
    (warning,) = (check for check in diagnosis.checks if check.name == "routes")
    assert warning.evidence == f"Raft has no route {route}. That was 5 min ago."
