"""Parsing the log of `raft agent bridge`."""

import json

from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol import timestamps
from raft_console.protocol.bridge import BridgeLog
from tests.protocol.strategies import corrupted_objects, quick_settings

WAKE = {"schema": "slock-external-agent-wake-event.v1", "messageId": "m1", "outcome": "ok"}
FAILED_WAKE = WAKE | {"outcome": "failed", "failureMeta": {"failureClass": "no_session"}}
FATAL = {"type": "bridge_fatal", "errorCode": "BRIDGE_WAKE_HINTS_FAILED", "message": "401"}
RETRY = {"type": "bridge_retry", "errorCode": "SERVER_5XX"}


def build_log_line(at, event):
    return json.dumps({"ts": timestamps.format_timestamp(at), **event}).encode() + b"\r\n"


def test_wakes_are_counted_by_message_and_a_success_clears_a_failure():
    log = BridgeLog()
    assert log.apply_line(build_log_line(10, FAILED_WAKE)).is_error
    assert (log.failure_class, log.accepted) == ("no_session", {})
    log.apply_line(build_log_line(20, WAKE))
    log.apply_line(build_log_line(30, WAKE))
    assert (log.failed_wake, log.accepted) == (None, {"m1": (2, 20, 30)})


def test_only_a_process_start_clears_a_fatal_error():
    log = BridgeLog()
    log.apply_line(b"\xef\xbb\xbf" + build_log_line(10, FATAL))
    assert log.apply_line(build_log_line(20, {"type": "agent_comms.lifecycle", "state": "starting"})) is None
    assert "BRIDGE_WAKE_HINTS_FAILED" in log.fatal.summary
    assert log.last_line_at == 20
    log.apply_line(build_log_line(30, {"type": "bridge_process_started", "pid": 7}))
    assert (log.last_line_at, log.fatal) == (30, None)


def test_a_retry_lasts_until_the_bridge_recovers():
    log = BridgeLog()
    assert log.apply_line(build_log_line(10, RETRY)) == log.retrying is not None
    log.apply_line(build_log_line(20, {"type": "bridge_recovered"}))
    assert log.retrying is None


def test_a_drain_is_reported_only_when_it_fails():
    drain = {"type": "agent_comms.activity_drain"}
    assert BridgeLog().apply_line(build_log_line(1, drain | {"outcome": "no_events"})) is None
    assert BridgeLog().apply_line(build_log_line(1, drain | {"outcome": "failed"})).is_error


@quick_settings
@given(
    st.binary(max_size=20)
    | st.sampled_from([FAILED_WAKE, FATAL, RETRY])
    .flatmap(lambda event: corrupted_objects(event | {"ts": timestamps.format_timestamp(5)}))
    .map(lambda event: json.dumps(event).encode())
)
def test_an_invalid_line_does_not_affect_the_next(invalid_line):
    log = BridgeLog()
    log_event = log.apply_line(invalid_line)
    assert log_event is None or isinstance(log_event.summary, str)
    log.apply_line(build_log_line(10, WAKE | {"messageId": "next"}))
    assert (log.last_line_at, log.accepted["next"].attempts) == (10, 1)


def test_the_least_recently_woken_message_is_evicted_at_the_limit():
    log = BridgeLog()
    for message_number in [*range(1000), 0, 1000]:
        log.apply_line(build_log_line(10, WAKE | {"messageId": f"m{message_number}"}))
    assert len(log.accepted) == 1000
    assert "m0" in log.accepted
    assert "m1" not in log.accepted
