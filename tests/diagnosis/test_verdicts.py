"""Each verdict, from a constructed AgentState."""

import pytest
from msgspec.structs import replace

from raft_console.asks.transcript import Transcript
from raft_console.diagnosis.verdict import VERDICTS, diagnose_agent
from raft_console.errors import CredentialRejectedError, NoResponseError
from raft_console.protocol import api_errors, messages, timestamps
from raft_console.protocol.bridge import BridgeLog, BridgeLogEvent, WakeAttempts
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Conversation
from raft_console.protocol.modes import Mode
from raft_console.protocol.push import Registration
from raft_console.state.agent_state import AgentState, BridgeStatus, DataSource
from raft_console.state.snapshots import PresenceSnapshot, UnreadSnapshot, WebhookSnapshot
from tests.diagnosis.test_tap_verdicts import TAP_CASES

NOW = 1_800_000_000
IDLE_STATE = AgentState(
    identity=Identity("a1", "scout"),
    is_confirmed=True,
    fresh_sources=frozenset(DataSource),
    unread=UnreadSnapshot(NOW, [], 0),
    transcript=Transcript(NOW, [], {}, NOW - 86_400, NOW - 86_400),
    webhook=WebhookSnapshot(NOW, Registration(registered=False)),
)


def with_unread_mention(age):
    conversations = [Conversation("#ops", unread=1, mentions=1)]
    return {"unread": UnreadSnapshot(NOW, conversations, 1, oldest_unread_times={"#ops": NOW - age})}


def with_bridge(is_alive=True, log_age=1, **log_fields):
    log = BridgeLog(NOW - log_age, **log_fields)
    return {"bridges": [BridgeStatus(log, has_lock=True, pid=7, is_alive=is_alive)]}


def with_webhook(enabled=True, **registration_fields):
    registration = Registration(registered=True, enabled=enabled, **registration_fields)
    return {"webhook": WebhookSnapshot(NOW, registration)}


def with_read_asks(*ages, own_post_age=None):
    """Return a transcript with one read ask of each age, each in a separate conversation."""
    chat_messages = [
        ChatMessage(f"m{age}", 9, NOW - age, f"#c{age}", "bo", "?", is_addressed=True, is_ask=True)
        for age in ages
    ]
    if own_post_age:
        chat_messages.append(ChatMessage("own", 10, NOW - own_post_age, "#else", "scout", "hi", is_own=True))
    read_seqs = {message.target: 9 for message in chat_messages}
    return {"transcript": Transcript(NOW, chat_messages, read_seqs, 0, 0)}


def with_status(state, age=0):
    return {"presence": PresenceSnapshot(NOW, state, "", NOW - age, NOW - age)}


PERMISSION_ERROR = api_errors.build_response_error(
    403, b'{"error": "No", "requiredScope": "message:read"}', None
)
# The expected verdict, and the fields that differ from IDLE_STATE. Ages are in seconds.
CASES = [
    ("healthy", with_read_asks(599, 500)),
    ("healthy", with_status("working", 9000)),
    ("unanswered", with_read_asks(600)),
    ("unanswered", with_read_asks(900, 800, own_post_age=700)),
    ("unanswered", with_read_asks(900) | with_status("working")),
    ("not_answering", with_read_asks(900, 800)),
    ("unread_piling_up", with_read_asks(900, 800) | with_unread_mention(300)),
    ("stuck", with_read_asks(900, 800) | with_status("working", 600)),
    ("agent_error", with_read_asks(900, 800) | with_status("error")),
    (
        "permission_denied",
        with_bridge(is_alive=False) | {"failures": {DataSource.TRANSCRIPT: PERMISSION_ERROR}},
    ),
    ("healthy", {}),
    ("healthy", with_unread_mention(299)),
    ("healthy", with_bridge()),
    (
        "healthy",
        with_bridge(is_alive=False, log_age=900)
        | with_webhook(last_delivery_at=timestamps.format_timestamp(NOW - 5)),
    ),
    ("unknown", {"mode": Mode.LOCAL, "fresh_sources": frozenset()}),
    ("unknown", with_unread_mention(9000) | {"fresh_sources": frozenset()}),
    (
        "credential_rejected",
        with_bridge(is_alive=False) | {"failures": {DataSource.PRESENCE: CredentialRejectedError("No.")}},
    ),
    ("wrong_identity", {"expected_agent_ids": ("a2",)}),
    ("server_unreachable", {"failures": {DataSource.IDENTITY: NoResponseError("No answer.")}}),
    ("server_unreachable", with_bridge(retrying=BridgeLogEvent(NOW, "retrying"))),
    (
        "held_by_console",
        {"undeliverable_mail": [messages.parse_mail({"message_id": "e", "third_party_event": {}})]},
    ),
    ("bridge_fatal", with_bridge(is_alive=False, fatal=BridgeLogEvent(NOW - 9, "fatal: 429"))),
    ("bridge_not_running", with_bridge(is_alive=False) | with_unread_mention(400)),
    ("bridge_not_running", with_bridge(log_age=91)),
    ("wake_failing", with_bridge(failed_wake=BridgeLogEvent(NOW - 5, "failed"), failure_class="busy")),
    (
        "woken_not_reading",
        with_bridge(accepted={"m": WakeAttempts(3, NOW - 390, NOW - 20)}) | with_unread_mention(400),
    ),
    (
        "woken_not_reading",
        with_webhook(last_delivery_at=timestamps.format_timestamp(NOW - 399)) | with_unread_mention(400),
    ),
    ("push_disabled", with_webhook(enabled=False, disabled_reason="endpoint_rejected")),
    ("push_failing", with_webhook(consecutive_failures=2, last_error="http_500")),
    ("unread_piling_up", with_unread_mention(300)),
]


@pytest.mark.parametrize(("verdict", "fields"), CASES)
def test_a_state_produces_the_expected_verdict(verdict, fields):
    diagnosis = diagnose_agent(replace(IDLE_STATE, **fields), NOW)
    assert diagnosis.verdict == verdict
    # The fix for an unreachable server is the error's advice, which can be empty.
    assert (bool(diagnosis.fix) or verdict == "server_unreachable") == (verdict in VERDICTS)


def test_every_verdict_has_a_case():
    assert {verdict for verdict, *_ in [*CASES, *TAP_CASES]} == {*VERDICTS, "healthy", "unknown"}
