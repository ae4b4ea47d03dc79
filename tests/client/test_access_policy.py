"""The access policy blocks a request that the mode does not allow, before it is sent."""

import pytest

from raft_console.client.access_policy import WrongModeError
from raft_console.protocol.modes import Mode

REQUESTS_WITH_SIDE_EFFECTS = [
    ("GET", "/events", {"ack": "cursor", "since": "latest"}),
    ("GET", "/history", {"channel": "#ops"}),
    ("GET", "/history", {"channel": "#ops", "consume": "False"}),
    ("GET", "/history", {"channel": "#ops", "consume": ["false", "true"]}),
    ("GET", "/history", {"channel": "agent-event:1a2b3c4d", "consume": "false"}),
    ("GET", "/history", {"channel": " Agent-Event:1a2b3c4d", "consume": "false"}),
    ("GET", "/history", {"channel": ["#ops", "agent-event:1a2b3c4d"], "consume": "false"}),
    ("GET", "/context/../events", None),
    ("GET", "/activity/drain", None),
    ("POST", "/inbox/dismiss", None),
    ("POST", "/v2/send", None),
    ("POST", "/activity", None),
    ("PUT", "/push-webhook", None),
    ("DELETE", "/push-webhook", None),
]


@pytest.mark.parametrize(("method", "path", "query"), REQUESTS_WITH_SIDE_EFFECTS)
async def test_watch_blocks_a_request_with_side_effects(stub, stub_session, method, path, query):
    stub.requests.clear()
    with pytest.raises(WrongModeError):
        await stub_session.api.connection.send_request(method, path, query)
    assert stub.requests == []


async def test_local_blocks_every_request(stub, stub_session):
    stub.requests.clear()
    stub_session.mode_control.hand_back(local=True)
    with pytest.raises(WrongModeError):
        await stub_session.api.get_whoami()
    with pytest.raises(WrongModeError):
        await stub_session.api.connection.open_stream("/wake-hints/stream", {}).__aenter__()
    assert stub.requests == []


async def test_taking_over_sends_nothing(stub, stub_session):
    stub.requests.clear()
    stub_session.mode_control.take_over()
    assert stub_session.state.mode == Mode.OPERATE
    assert stub.requests == []


async def test_writing_does_not_allow_consuming_without_the_lock(stub, stub_session):
    stub.requests.clear()
    stub_session.mode_control.allow_writes()
    for request in (stub_session.api.pull_events(), stub_session.api.mark_read("#ops", 0, 1)):
        with pytest.raises(WrongModeError, match="lock"):
            await request
    assert stub.requests == []
