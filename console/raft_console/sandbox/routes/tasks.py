"""`/tasks` and its writes, as on a server where a task is a message whose content is its title."""

from copy import replace
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from raft_console.protocol import targets, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.sandbox import errors
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.mailbox import IdempotentWrite
from raft_console.sandbox.models import Channel, Member, Post, StoredTask, format_optional_timestamp
from raft_console.sandbox.routes.call import RouteCall

_TaskStatus = Literal["backlog", "todo", "in_progress", "in_review", "done", "closed"]
_OPEN_STATUSES = ("todo", "in_progress", "in_review")
_MAX_TASKS_PER_REQUEST = 50
_IDEMPOTENCY_KEY_LIFETIME_SECONDS = 86_400
_CLAIM_CONFLICT_FIELDS = frozendict(
    {
        "kind": "claim_conflict",
        "conflictScope": "implementation_execution",
        "blockedActions": ["start_conflicting_execution"],
        "unblockedActionExamples": ["read", "coordinate", "review", "request_reassign", "handoff"],
    }
)


class _TaskQuery(Struct):
    """The query of `GET /tasks`."""

    channel: str | None = None
    mine: Literal["true"] | None = None
    status: _TaskStatus | Literal["all"] | None = None


class _NewTask(Struct):
    """One task to create."""

    title: Annotated[str, Meta(pattern=r"\S")]
    description: str | None = None


class _CreateRequest(Struct):
    """The body of `POST /tasks`."""

    channel: str
    tasks: Annotated[list[_NewTask], Meta(min_length=1)]
    assignee: str | None = None
    idempotency_key: str | None = field(default=None, name="idempotencyKey")


class _ClaimRequest(Struct):
    """The body of `POST /tasks/claim`."""

    channel: str
    task_numbers: list[int] = []
    message_ids: list[str] = []


class _TaskReference(Struct):
    """Identifies one task. It is the body of `POST /tasks/unclaim`."""

    channel: str
    task_number: int


class _StatusChange(_TaskReference):
    """The body of `POST /tasks/update-status`."""

    status: _TaskStatus
    reason: str | None = None


async def list_tasks(call: RouteCall) -> Json:
    query = errors.validate_fields(call.query, _TaskQuery)
    if (query.channel is None) == (query.mine is None):
        raise errors.build_contract_error("channel", "Give either channel or mine=true.")
    pagination = {"mode": "complete", "truncated": False}
    if query.channel is not None:
        tasks = _resolve_channel(call, query.channel).tasks
        rows = [
            _serialize_task(call, task, with_target=False)
            for task in tasks
            if _is_status_selected(task, query)
        ]
        return {"scope": "channel", "pagination": pagination, "tasks": rows}
    channels = (channel for channel in call.workspace.channels.values() if call.agent.name in channel.views)
    tasks = [task for channel in channels for task in channel.tasks if task.assignee is call.agent]
    rows = [
        _serialize_task(call, task, with_target=True) for task in tasks if _is_status_selected(task, query)
    ]
    return {"scope": "mine", "pagination": pagination, "coverage": {"status": "incomplete"}, "tasks": rows}


def _is_status_selected(task: StoredTask, query: _TaskQuery) -> bool:
    """Without a `status` filter, a channel lists all of its tasks, and `mine` only the open ones."""
    if query.status is None:
        return query.mine is None or task.status in _OPEN_STATUSES
    return query.status in ("all", task.status)


async def create_tasks(call: RouteCall) -> Json:
    request = _parse_write_request(call, _CreateRequest)
    channel = _resolve_joined_channel(call, request.channel)
    if len(request.tasks) > _MAX_TASKS_PER_REQUEST:
        raise ApiError(400, "too_many_tasks", f"One request creates at most {_MAX_TASKS_PER_REQUEST} tasks.")
    if replayed_reply := _find_replayed_reply(call, request):
        return replayed_reply
    assignee = _resolve_assignee(call, channel, request.assignee) if request.assignee else None

    tasks = [_create_task(call, channel, new_task, assignee) for new_task in request.tasks]
    announcement = _announce_tasks(call, channel, tasks, assignee)
    reply: Json = {"tasks": [_serialize_summary(task) for task in tasks]}
    if assignee:
        reply["assignmentReceipt"] = {
            "messageId": announcement.id,
            "content": announcement.content,
            "assignee": f"@{assignee.name}",
            "state": "started" if assignee is call.agent else "assigned",
        }
    if request.idempotency_key:
        call.mailbox.task_creations_by_key[request.idempotency_key] = IdempotentWrite(
            call.now, request, reply
        )
    return reply


def _find_replayed_reply(call: RouteCall, request: _CreateRequest) -> Json | None:
    """Return the stored reply for an unexpired idempotency key. Raise a 409 if the request differs."""
    previous = call.mailbox.task_creations_by_key.get(request.idempotency_key or "")
    if previous is None or call.now - previous.at >= _IDEMPOTENCY_KEY_LIFETIME_SECONDS:
        return None
    if previous.request != request:
        raise ApiError(409, "idempotency_key_reused", "That key was used for other tasks.")
    return previous.reply


def _create_task(
    call: RouteCall, channel: Channel, new_task: _NewTask, assignee: Member | None
) -> StoredTask:
    post = call.workspace.post_message(channel, call.agent.name, new_task.title, task=True, assignee=assignee)
    assert post.task
    post.task.description = new_task.description
    if assignee is call.agent:
        post.task.claim_for(call.agent, call.now)
    return post.task


def _announce_tasks(
    call: RouteCall, channel: Channel, tasks: list[StoredTask], assignee: Member | None
) -> Post:
    numbers = ", ".join(f"#{task.number}" for task in tasks)
    content = f"{call.agent.name} created task {numbers}"
    if assignee:
        content += f" for @{assignee.name}"
    return call.workspace.post_message(channel, "system", content)


async def claim_tasks(call: RouteCall) -> Json:
    """Return a result for each task. The status is 200 even if some of the claims fail."""
    request = _parse_write_request(call, _ClaimRequest)
    if not (request.task_numbers or request.message_ids):
        raise ApiError(400, "task_numbers_required", "Give task_numbers or message_ids.")
    channel = _resolve_joined_channel(call, request.channel)
    results = []
    for number in request.task_numbers:
        if task := channel.get_task(number):
            results.append(_claim_task(call, task))
        else:
            results.append({"taskNumber": number, "success": False, "reason": "task not found"})
    for message_id in request.message_ids:
        post = call.workspace.posts.get(message_id)
        if post and post.channel is channel:
            results.append(_claim_task(call, post.task or channel.add_task(post)))
        else:
            results.append({"messageId": message_id, "success": False, "reason": "message not found"})
    return {"results": results}


async def unclaim_task(call: RouteCall) -> Json:
    task = _resolve_task(call, _parse_write_request(call, _TaskReference))
    if task.status == "done":
        raise ApiError(409, "task_done", "That task is done.")
    if task.assignee is None:
        raise ApiError(409, "task_not_assigned", "That task has no assignee.")
    task.assignee = None
    task.claimed_at = None
    return {"ok": True, "title": task.post.content}


async def update_status(call: RouteCall) -> Json:
    change = _parse_write_request(call, _StatusChange)
    if change.status == "backlog":
        raise ApiError(400, "task_status_not_available", "This server has no backlog status.")
    if change.reason is not None:
        raise ApiError(400, "task_status_reason_invalid", "A reason goes only with backlog.")
    task = _resolve_task(call, change)
    if task.status == change.status:
        raise ApiError(409, "task_status_unchanged", f"That task is already {task.status}.")
    task.status = change.status
    task.completed_at = call.now if task.status == "done" else None
    if task.status == "todo":
        task.claimed_at = None
    thread_target = replace(call.mailbox.get_view(task.post.channel).target, thread=task.post.short_id)
    thread = call.workspace.open_channel(thread_target, call.agent.name)
    content = f"{call.agent.name} moved task #{task.number} to {task.status}"
    call.workspace.post_message(thread, "system", content)
    return {"ok": True, "status": task.status, "title": task.post.content}


def _parse_write_request[T](call: RouteCall, schema: type[T]) -> T:
    """Count the request against the rate limit, and then validate its body."""
    call.agent.charge_rate_limit("taskWrite", call.now)
    if isinstance(call.body, dict) and "seenFor" in call.body:
        call.log_entry.warning = "NOT MODELLED: seenFor is ignored here. On Raft it can hold a task's write."
    return errors.validate_fields(call.body, schema)


def _resolve_channel(call: RouteCall, raw_target: str) -> Channel:
    target = targets.parse_target(raw_target)
    if target and target.kind == "thread":
        raise ApiError(409, "thread_target", "A task belongs to a channel or a DM, not to a thread.")
    channel = call.find_channel(target) if target else None
    if channel is None:
        raise errors.build_unknown_channel_error("task_channel_not_found")
    return channel


def _resolve_joined_channel(call: RouteCall, raw_target: str) -> Channel:
    channel = _resolve_channel(call, raw_target)
    call.require_membership(channel)
    return channel


def _resolve_task(call: RouteCall, reference: _TaskReference) -> StoredTask:
    if task := _resolve_joined_channel(call, reference.channel).get_task(reference.task_number):
        return task
    raise ApiError(404, "task_not_found", "That conversation has no task of that number.")


def _resolve_assignee(call: RouteCall, channel: Channel, handle: str) -> Member:
    member = call.workspace.members.get(handle.removeprefix("@"))
    if member is None or member.kind == "system":
        raise errors.build_unknown_member_error("assignee_not_found")
    if channel.dm_agent and member.name not in (channel.dm_agent, channel.target.name):
        raise ApiError(403, "assignee_cannot_claim", "The assignee is not in that conversation.")
    return member


def _claim_task(call: RouteCall, task: StoredTask) -> Json:
    failure = {"taskNumber": task.number, "success": False}
    if task.status == "closed":
        return failure | {"reason": "task is closed"}
    if task.assignee is call.agent and task.status != "todo":
        # Clients match this exact text, and treat it as success.
        return failure | {"reason": "already claimed by you"}
    if task.assignee and task.assignee is not call.agent:
        conflict = {
            **_CLAIM_CONFLICT_FIELDS,
            "currentAssignee": {"type": _get_member_type(task.assignee), "name": task.assignee.name},
            "taskStatus": task.status,
            "claimedAt": format_optional_timestamp(task.claimed_at),
            "observedAt": timestamps.format_timestamp(call.now),
        }
        return failure | {"reason": f"already assigned to @{task.assignee.name}", "conflict": conflict}
    if task.status == "done":
        return failure | {"reason": "task is done"}
    task.claim_for(call.agent, call.now)
    return {"taskNumber": task.number, "messageId": task.post.id, "title": task.post.content, "success": True}


def _get_member_type(member: Member) -> str:
    """A person is a `user` in these replies, and a `human` on a message."""
    return "agent" if member.kind == "agent" else "user"


def _serialize_summary(task: StoredTask) -> Json:
    assignee = task.assignee
    return {
        "taskNumber": task.number,
        "messageId": task.post.id,
        "title": task.post.content,
        "status": task.status,
        "claimedByType": _get_member_type(assignee) if assignee else None,
        "claimedById": assignee.id if assignee else None,
        "claimedByName": assignee.name if assignee else None,
        "claimedAt": format_optional_timestamp(task.claimed_at),
        "requiresResourceReceipt": False,
    }


def _serialize_task(call: RouteCall, task: StoredTask, *, with_target: bool) -> Json:
    post = task.post
    view = call.mailbox.get_view(post.channel)
    target_fields = {"channelRef": str(view.target)} if with_target else {}
    return {
        "id": task.id,
        **_serialize_summary(task),
        "description": task.description,
        "channelId": post.channel.id,
        "channelName": post.channel.stored_name,
        **target_fields,
        "createdByType": _get_member_type(post.author),
        "createdById": post.author.id,
        "createdByName": post.author.display_name_or_handle,
        "createdByHandle": post.sender,
        "completedAt": format_optional_timestamp(task.completed_at),
        "createdAt": timestamps.format_timestamp(post.at),
        "revision": 1,
        "isLegacy": False,
    }
