"""The `/sandbox` control routes, the scheduler, and the environment for a child process."""

import json
from pathlib import Path

import pytest

from raft_console.protocol import targets
from tests.sandbox.driver import START_TIME, format_time, get_seqs, get_status_and_code, with_sockets


@pytest.mark.parametrize("header", ["", "Bearer {token}"])
async def test_only_the_control_token_authorizes_the_control_routes(raft, header):
    reply = await raft.http.get("/sandbox/clock", headers={"authorization": header.format(token=raft.token)})
    assert get_status_and_code(reply) == (401, "control_token_required")


async def test_control_routes_are_neither_seen_nor_logged(raft):
    await raft.post_message()
    await raft.advance_clock(1)
    assert (await raft.get_presence())["seen"] is False
    assert await raft.get_request_log() == []


async def test_an_unknown_control_route_lists_the_existing_routes(raft):
    reply = await raft.request_control("GET", "/nothing")
    assert get_status_and_code(reply) == (404, "no_such_route")
    assert "POST /sandbox/messages" in reply.json()["error"]


async def test_the_clock_moves_forward(raft):
    advanced = await raft.call_control("POST", "/clock", {"advanceSeconds": 90.5})
    assert (
        advanced
        == await raft.call_control("GET", "/clock")
        == {"now": format_time(90.5), "epochSeconds": START_TIME + 90.5}
    )


async def test_timers_fire_in_order_each_at_its_own_time(raft):
    sandbox = raft.sandbox
    fired_timers = []
    for name, seconds in zip("abcdef", (30, 10, 10, 10, 60, 61), strict=True):
        sandbox.scheduler.call_later(
            seconds, lambda name=name: fired_timers.append((name, sandbox.clock.now() - START_TIME))
        )
    await raft.advance_clock(60)
    assert fired_timers == [("b", 10), ("c", 10), ("d", 10), ("a", 30), ("e", 60)]


@pytest.mark.parametrize(
    ("content", "mentioned"),
    [
        ("@scout", True),
        ("(@Scout)", True),
        ("请@scout看看", True),
        ("@scouts", False),
        ("me@scout.io", False),
    ],
)
async def test_a_mention_is_the_whole_handle_in_any_case(raft, content, mentioned):
    await raft.post_message(content=content)
    assert (await raft.pull_batch())["events"][0].get("mentioned", False) is mentioned


async def test_a_dm_to_the_agent_has_the_sender_as_its_target(raft):
    await raft.post_message("dm:@scout", sender="@mira")
    assert (await raft.pull_batch())["reply_target"] == "dm:@mira"


async def test_a_long_conversation_is_read_in_pages_without_marking_it(raft):
    posted_seqs = [
        raft.sandbox.post_message(targets.parse_target("#ops"), "mei", "hi").seq for _ in range(1001)
    ]
    first_page = await raft.call_control("GET", "/messages", target="#ops")
    second_page = await raft.call_control(
        "GET", "/messages", target="#ops", after=first_page["messages"][-1]["seq"]
    )
    assert get_seqs(first_page["messages"] + second_page["messages"]) == posted_seqs
    assert first_page["hasMore"] is True
    assert second_page["hasMore"] is False
    assert second_page["lastReadSeq"] == 0


async def test_the_request_log_records_the_effects_of_each_request(raft):
    post = await raft.post_message()
    await raft.get_hint_seqs()
    await raft.pull_batch()
    send_reply = (await raft.send_message(idempotencyKey="k")).json()
    await raft.pull_batch(post["seq"])
    log = await raft.get_request_log()
    assert [(entry["path"], entry["effect"], entry["delivered"], entry["acknowledged"]) for entry in log] == [
        ("/wake-hints", "reads", [], []),
        ("/events", "consumes", [post["id"]], []),
        ("/v2/send", "writes", [], []),
        ("/events", "consumes", [], [post["id"]]),
    ]
    assert log[2]["posted"] == send_reply["messageId"]
    assert log[2]["idempotencyKey"] == "k"
    assert raft.token not in json.dumps(log)


async def test_the_request_log_records_the_error_code(raft):
    await raft.get_hint_seqs()
    await raft.send_message("#nowhere")
    logged = [(entry["status"], entry["code"]) for entry in await raft.get_request_log()]
    assert logged == [(200, None), (404, "target_not_found")]


MESSAGE = {"target": "#ops", "sender": "mei", "content": "hi"}


@pytest.mark.parametrize(
    ("route", "body", "expected"),
    [
        ("POST /messages", MESSAGE | {"target": "ops"}, (400, "invalid_target")),
        ("POST /messages", MESSAGE | {"sender": "scout"}, (400, "invalid_body")),
        ("POST /messages", MESSAGE | {"sender": "@"}, (400, "invalid_body")),
        ("POST /messages", MESSAGE | {"text": "hi"}, (400, "invalid_body")),
        ("POST /messages", MESSAGE | {"content": "x" * 32_001}, (400, "invalid_body")),
        ("POST /messages", MESSAGE | {"content": "x" * 2**20}, (413, "body_too_large")),
        ("GET /messages?target=%23ops&after=x", None, (400, "invalid_after")),
        ("POST /clock", {"advanceSeconds": -1}, (400, "invalid_body")),
        (
            "POST /app-events",
            {"app": "a", "summary": "b", "lifetimeSeconds": 8 * 86_400},
            (400, "invalid_body"),
        ),
        ("POST /revoke", {"credentialId": "nobody"}, (404, "no_such_credential")),
        ("PUT /agent", {"deniedGrants": ["everything"]}, (400, "invalid_body")),
    ],
)
async def test_an_invalid_control_request_is_rejected(raft, route, body, expected):
    assert get_status_and_code(await raft.request_control(*route.split(), body)) == expected


@with_sockets
async def test_every_credential_source_of_a_child_points_to_the_sandbox(raft, tmp_path):
    names = ["RAFT_PROFILE", "RAFT_PROFILE_DIR", "RAFT_AGENT_CREDENTIAL", "RAFT_SERVER_URL", "RAFT_HOME"]
    names += ["RAFT_CONSOLE_HOME", "RAFT_WEBHOOK_SECRET", "SLOCK_PROFILE", "SLOCK_HOME", "raft_other"]
    inherited = dict.fromkeys(names, "the-real-one") | {"PATH": "/bin", "NO_PROXY": "corp.example"}
    child_environment = raft.sandbox.build_child_environment(inherited, tmp_path)
    assert "the-real-one" not in child_environment.values()
    assert child_environment["PATH"] == "/bin"
    assert child_environment["no_proxy"] == "127.0.0.1,localhost,corp.example"
    assert all(
        Path(child_environment[name]).is_relative_to(tmp_path)
        for name in ("RAFT_PROFILE_DIR", "RAFT_CONSOLE_HOME")
    )
    profile = json.loads((tmp_path / child_environment["RAFT_PROFILE_DIR"] / "credential.json").read_text())
    assert profile["serverUrl"] == child_environment["RAFT_SERVER_URL"] == raft.sandbox.url
    assert raft.sandbox.url.startswith("http://127.0.0.1:")
    assert profile["apiKey"] == child_environment["RAFT_AGENT_CREDENTIAL"]
    assert (await raft.get_json("/", token=profile["apiKey"]))["agentId"] == profile["agentId"]
