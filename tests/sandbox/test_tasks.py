"""Listing, creating, claiming and updating tasks."""

import pytest

from tests.sandbox.driver import START_TIME, format_time, get_status_and_code, with_sockets

pytestmark = with_sockets
CREATE_BODY = {"channel": "#ops", "tasks": [{"title": "Renew the cert"}]}
FIRST_TASK = {"channel": "#ops", "task_number": 1}


async def post_task_request(raft, path, body):
    reply = await raft.call_api("POST", "/tasks" + path, body)
    assert reply.status_code == 200, reply.text
    return reply.json()


async def claim_tasks(raft, *numbers, **extra_fields):
    return (
        await post_task_request(raft, "/claim", {"channel": "#ops", "task_numbers": numbers, **extra_fields})
    )["results"]


async def list_task_statuses(raft, **query):
    return [(row["taskNumber"], row["status"]) for row in (await raft.get_json("/tasks", **query))["tasks"]]


async def test_every_route_shows_a_tasks_current_state(raft):
    async def get_task_state():
        event = (await raft.pull_batch())["events"][0]
        [message] = (await raft.get_json("/history", channel="#ops", consume="false"))["messages"]
        [row] = (await raft.get_json("/search", q="cert"))["results"]
        [task] = (await raft.get_json("/tasks", channel="#ops"))["tasks"]
        [status] = {event["task_status"], message["taskStatus"], row["taskStatus"], task["status"]}
        [assignee] = {event["task_assignee_name"], message["taskAssigneeName"], task["claimedByName"]}
        return status, assignee, message["taskClaimedAt"], message["taskCompletedAt"]

    post = await raft.post_message(content="Renew the cert", task=True)
    assert await get_task_state() == ("todo", None, None, None)
    assert await claim_tasks(raft, 1) == [
        {"taskNumber": 1, "messageId": post["id"], "title": "Renew the cert", "success": True}
    ]
    assert await get_task_state() == ("in_progress", "scout", format_time(0), None)
    assert await post_task_request(raft, "/unclaim", FIRST_TASK) == {"ok": True, "title": "Renew the cert"}
    assert await get_task_state() == ("in_progress", None, None, None)
    assert (await post_task_request(raft, "/update-status", FIRST_TASK | {"status": "done"}))[
        "status"
    ] == "done"
    assert await get_task_state() == ("done", None, None, format_time(0))
    [system_message] = (await raft.get_json("/history", channel=f"#ops:{post['id'][:8]}"))["messages"]
    assert system_message["senderType"] == "system"


async def test_mine_lists_the_open_tasks_assigned_to_the_agent(raft):
    await raft.post_message(task=True)
    await raft.post_message(assignee="@scout")
    await raft.post_message("dm:@mei", assignee="scout", senderDisplayName="Mei Lin")
    await post_task_request(raft, "/update-status", {"channel": "#ops", "task_number": 2, "status": "done"})
    reply = await raft.get_json("/tasks", mine="true")
    [row] = reply["tasks"]
    assert row["channelRef"] == "dm:@mei"
    assert row["taskNumber"] == 1
    assert row["claimedAt"] is None
    assert row["createdByType"] == "user"
    assert row["createdByName"] == "Mei Lin"
    assert row["createdByHandle"] == "mei"
    assert reply["coverage"]["status"] == "incomplete"
    assert await list_task_statuses(raft, mine="true", status="all") == [(2, "done"), (1, "todo")]
    assert await list_task_statuses(raft, channel="#ops", status="todo") == [(1, "todo")]
    for query in ({}, {"mine": "true", "channel": "#ops"}):
        response = await raft.call_api("GET", "/tasks", **query)
        assert get_status_and_code(response) == (400, "agent_api_contract_invalid")


async def test_a_claim_gives_a_reason_for_each_task_that_cannot_be_claimed(raft):
    for assignee in ("scout", "mira", None, None):
        await raft.post_message(task=True, assignee=assignee)
    for number, status in ((3, "done"), (4, "closed")):
        await post_task_request(
            raft, "/update-status", {"channel": "#ops", "task_number": number, "status": status}
        )
    plain_message = await raft.post_message()
    results = await claim_tasks(raft, 1, 1, 2, 3, 4, 9, message_ids=[plain_message["id"], "none"])
    assert [result.get("reason") for result in results] == [
        *(None, "already claimed by you", "already assigned to @mira", "task is done", "task is closed"),
        *("task not found", None, "message not found"),
    ]
    assert results[2]["conflict"]["currentAssignee"] == {"type": "user", "name": "mira"}
    assert await list_task_statuses(raft, mine="true") == [(1, "in_progress"), (5, "in_progress")]


async def test_creating_posts_the_task_and_a_system_message_once_for_a_key(raft):
    await raft.post_message()
    body = CREATE_BODY | {"assignee": "@scout", "idempotencyKey": "k"}
    created = await post_task_request(raft, "", body)
    assert created["tasks"][0]["status"] == "in_progress"
    assert created["assignmentReceipt"]["state"] == "started"
    assert await post_task_request(raft, "", body) == created
    messages = (await raft.get_json("/history", channel="#ops"))["messages"]
    assert [message["senderType"] for message in messages] == ["human", "agent", "system"]
    response = await raft.call_api("POST", "/tasks", body | {"assignee": "@mei"})
    assert get_status_and_code(response) == (409, "idempotency_key_reused")
    await raft.advance_clock(86_400)
    assert (await post_task_request(raft, "", body))["tasks"][0]["taskNumber"] == 2


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("", CREATE_BODY | {"channel": "#nowhere"}, (404, "task_channel_not_found")),
        ("", CREATE_BODY | {"channel": "#ops:0a1b2c3d"}, (409, "thread_target")),
        ("", CREATE_BODY | {"tasks": CREATE_BODY["tasks"] * 51}, (400, "too_many_tasks")),
        ("", CREATE_BODY | {"assignee": "@nobody"}, (404, "assignee_not_found")),
        ("/claim", {"channel": "#ops"}, (400, "task_numbers_required")),
        ("/unclaim", FIRST_TASK, (409, "task_not_assigned")),
        ("/unclaim", FIRST_TASK | {"task_number": 0}, (404, "task_not_found")),
        ("/update-status", FIRST_TASK | {"status": "todo"}, (409, "task_status_unchanged")),
        ("/update-status", FIRST_TASK | {"status": "backlog"}, (400, "task_status_not_available")),
        (
            "/update-status",
            FIRST_TASK | {"status": "done", "reason": "x"},
            (400, "task_status_reason_invalid"),
        ),
    ],
)
async def test_an_invalid_task_request_is_rejected(raft, path, body, expected):
    await raft.post_message(task=True)
    assert get_status_and_code(await raft.call_api("POST", "/tasks" + path, body)) == expected


async def test_backdated_messages_can_be_posted_from_python(raft):
    task = raft.sandbox.post_message("#ops", "mei", "Renew the cert", assignee="scout", at=START_TIME - 60)
    raft.sandbox.claim_task(task, at=START_TIME - 50)
    raft.sandbox.add_reaction(task, "👀")
    raft.sandbox.post_message("#ops", "scout", "Renewed.", at=START_TIME - 40)
    task_message, agent_message = (await raft.get_json("/history", channel="#ops"))["messages"]
    assert task_message["createdAt"] == format_time(-60)
    assert task_message["taskClaimedAt"] == format_time(-50)
    assert task_message["reactions"][0]["reactorIds"] == [agent_message["senderId"]]
    assert agent_message["createdAt"] == format_time(-40)
    assert agent_message["senderType"] == "agent"
