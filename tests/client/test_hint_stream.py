"""The hint stream against literal SSE bytes: parsing, reconnection, staleness and polling."""

import asyncio

import pytest

from raft_console import limits
from raft_console.client.hint_stream import HintStream
from raft_console.errors import CredentialRejectedError
from raft_console.protocol.stream_state import StreamPhase
from tests.support.polling import wait_until
from tests.support.stub_server import HANG, SSE, build_response

STREAM_PATH = "/wake-hints/stream"
REVOKED_FRAME = b'event: credential-revoked\ndata: {"code":"credential_revoked"}\n\n'
APP_EVENT_FRAME = (
    b'event: wake-hint\nid: null\ndata: {"event_id":"wake-hint:e1","seq":null,"message_id":"e1e1e1e1-0",'
    b'"channel_id":"third-party-agent-events:a1"}\n\n'
)


def build_frame(seq, target="#ops"):
    data = (
        f'{{"event_id":"wake-hint:m{seq}","seq":{seq},"target":"{target}","wake_reason":"message_pending"}}'
    )
    return f"event: wake-hint\nid: {seq}\ndata: {data}\n\n".encode()


class StreamRecorder:
    """A hint stream that records its states, and each hint or the text of a malformed one."""

    def __init__(self, session):
        self.hints = []
        self.states = []
        self.clock = session.clock
        self.task = None
        self.stream = HintStream(
            session.api, session.clock, lambda hint, data: self.hints.append(hint or data), self.states.append
        )

    @property
    def phases(self):
        return [state.phase for state in self.states]

    async def advance_until(self, condition):
        """Wait until `condition` is true, and advance the clock through each backoff meanwhile."""

        def check_condition_or_advance_clock():
            if condition():
                return True
            if self.phases[-1:] == [StreamPhase.RETRYING]:
                self.clock.shift(1)
            return False

        await wait_until(check_condition_or_advance_clock)


@pytest.fixture
async def start_stream(stub, stub_session):
    recorder = StreamRecorder(stub_session)

    def start_with_responses(*responses):
        stub.routes[STREAM_PATH] = list(responses)
        recorder.task = asyncio.create_task(recorder.stream.run())
        return recorder

    yield start_with_responses
    recorder.task.cancel()


async def test_unicode_line_separator_and_split_character_are_decoded_intact(start_stream):
    frame = build_frame(1, "#研发\u2028x")
    split_index = frame.index("研".encode()) + 1
    recorder = start_stream(
        [SSE, b": connected\n\n", frame[:split_index], frame[split_index:], b": ka\n\n", HANG]
    )
    await wait_until(lambda: recorder.hints)
    assert [hint.target for hint in recorder.hints] == ["#研发\u2028x"]


async def test_malformed_frame_is_delivered_raw_and_in_order(start_stream):
    invalid_frames = b"event: wake-hint\ndata: {oops\n\nevent: something-new\ndata: {}\n\n"
    recorder = start_stream([SSE, build_frame(1), invalid_frames, build_frame(2, "\\ud800"), HANG])
    await wait_until(lambda: len(recorder.hints) == 3)
    assert [getattr(hint, "seq", hint) for hint in recorder.hints] == [1, "{oops", 2]


async def test_stream_resumes_from_the_highest_seq_and_delivers_each_hint_once(stub, start_stream):
    recorder = start_stream(
        [SSE, build_frame(7), APP_EVENT_FRAME, APP_EVENT_FRAME],
        [SSE, APP_EVENT_FRAME, build_frame(7), build_frame(8), HANG],
    )
    await recorder.advance_until(lambda: len(recorder.hints) >= 3)
    assert [hint.seq for hint in recorder.hints] == [7, None, 8]
    assert "since=7 " in stub.get_requests(STREAM_PATH)[1]
    assert "last-event-id" not in stub.get_requests(STREAM_PATH)[1].lower()
    assert recorder.states[-1].gap is not None


async def test_a_silent_socket_goes_stale_after_two_heartbeats(stub, start_stream):
    recorder = start_stream([SSE, HANG])
    await wait_until(lambda: StreamPhase.LIVE in recorder.phases)
    recorder.clock.shift(49)
    # Longer than the stream's real-time grace period. A stream that stays live emits no event to wait for.
    await asyncio.sleep(0.4)
    assert recorder.phases[-1] is StreamPhase.LIVE
    recorder.clock.shift(7)
    await recorder.advance_until(lambda: len(stub.get_requests(STREAM_PATH)) == 2)
    assert any("stale" in state.problem for state in recorder.states)


@pytest.mark.parametrize(
    "response",
    [
        build_response({"error": "Failed to open"}, 500),
        build_response(b"<html>"),
        build_response({"ok": True}),
    ],
)
async def test_stream_that_fails_to_open_is_never_live(stub, start_stream, response):
    recorder = start_stream(response)
    await recorder.advance_until(lambda: len(stub.get_requests(STREAM_PATH)) == 3)
    assert StreamPhase.LIVE not in recorder.phases
    assert recorder.states[1].problem
    assert recorder.states[1].retry_at


async def test_retry_after_is_honoured(start_stream):
    recorder = start_stream(build_response({"code": "RATE_LIMITED"}, 429, "retry-after: 40\r\n"))
    await wait_until(lambda: StreamPhase.RETRYING in recorder.phases)
    assert recorder.states[-1].retry_at - recorder.clock.now() > 20


@pytest.mark.parametrize(
    "response", [build_response(b"", 404), build_response({"code": "auth_policy_unregistered_path"}, 401)]
)
async def test_hints_are_polled_if_the_server_has_no_stream(stub, start_stream, response):
    stub.routes["/wake-hints"] = [build_response({"wake_hints": [{"event_id": "e", "seq": 3}]})]
    recorder = start_stream(response)
    await wait_until(lambda: StreamPhase.POLLING in recorder.phases)
    assert [hint.seq for hint in recorder.hints] == [3]


async def test_revoked_is_final_only_once_a_401_confirms_it(stub, start_stream):
    stub.routes["/"].append(build_response({"error": "Invalid agent credential"}, 401))
    recorder = start_stream([SSE, REVOKED_FRAME])
    await recorder.advance_until(recorder.task.done)
    assert isinstance(recorder.task.exception(), CredentialRejectedError)
    assert recorder.phases == [
        StreamPhase.CONNECTING,
        StreamPhase.LIVE,
        StreamPhase.RETRYING,
        StreamPhase.LIVE,
        StreamPhase.REJECTED,
    ]


@pytest.mark.parametrize("repeated_bytes", [b"x", b"data: x\n"])
async def test_event_over_the_size_limit_closes_the_stream(start_stream, repeated_bytes):
    recorder = start_stream(
        [SSE, b"data: " + repeated_bytes * (2 * limits.MAX_STREAM_EVENT_BYTES // len(repeated_bytes)), HANG]
    )
    await wait_until(lambda: StreamPhase.RETRYING in recorder.phases)
    assert "over the limit of 1 MiB" in recorder.states[2].problem


async def test_silent_stream_falls_back_to_polling(stub, start_stream):
    stub.routes["/wake-hints"] = [build_response({"wake_hints": [{"event_id": "e", "seq": 3}]})]
    recorder = start_stream([SSE, HANG], [SSE, HANG], [SSE, build_frame(4), HANG])
    await wait_until(lambda: StreamPhase.LIVE in recorder.phases)
    recorder.clock.shift(56)
    await recorder.advance_until(lambda: recorder.hints and recorder.phases[-1] is StreamPhase.POLLING)
    recorder.clock.shift(56)
    await recorder.advance_until(lambda: len(recorder.hints) == 2)
    assert [hint.seq for hint in recorder.hints] == [3, 4]
    assert recorder.phases[-1] is StreamPhase.LIVE


async def test_draining_server_is_retried_without_increasing_backoff(stub, start_stream):
    recorder = start_stream(build_response({"code": "server_draining"}, 503, "retry-after: 1\r\n"))
    await recorder.advance_until(lambda: len(stub.get_requests(STREAM_PATH)) == 6 and recorder.states[6:])
    assert recorder.states[-1].retry_at - recorder.clock.now() <= 1
    assert "restarting" in recorder.states[-1].problem
