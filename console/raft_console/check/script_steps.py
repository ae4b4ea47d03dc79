"""The step types of a scenario file, and running them. The field names are the file's TOML keys."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from raft_console.check.request_log import TrackedConversation
from raft_console.check.scenario_context import ScenarioContext
from raft_console.protocol.targets import Target
from raft_console.sandbox.control import AdvanceSeconds, BoundedName, MessageText
from raft_console.sandbox.faults import Fault, FaultName

_PositiveInt = Annotated[int, Meta(ge=1)]


class ScriptStep(Struct, forbid_unknown_fields=True):
    """One `[[step]]` table."""


class PostStep(ScriptStep):
    """Post a message, and wait for an answer that matches the regular expression `expect`, if it is given."""

    post: MessageText
    sender: BoundedName
    target: str = ""
    # The number of the earlier step under whose message to post, as an alternative to `target`.
    thread_of: _PositiveInt | None = None
    # Whether the message is a task that is assigned to the agent.
    task: bool = False
    expect: str | None = None

    @property
    def sender_name(self) -> str:
        return self.sender.strip().removeprefix("@")


class AppEventStep(ScriptStep):
    """Send the agent an event from `app`."""

    app_event: MessageText
    app: BoundedName = "ci-bot"


class FaultStep(ScriptStep):
    """Inject a fault. The fields are those of `Fault`."""

    fault: FaultName
    on: str | None = None
    times: _PositiveInt = 1
    seconds: Annotated[int, Meta(ge=1, le=86_400)] | None = None

    def to_fault(self) -> Fault:
        return Fault(self.fault, self.on, self.times, self.seconds)


class KillStep(ScriptStep):
    """Kill the agent, and restart it."""

    kill: Literal[True]


class AdvanceStep(ScriptStep):
    """Advance the sandbox's clock."""

    advance_seconds: AdvanceSeconds


# A table's type is identified by which of these keys it has.
STEP_TYPES_BY_KEY: frozendict[str, type[ScriptStep]] = frozendict(
    post=PostStep, app_event=AppEventStep, fault=FaultStep, kill=KillStep, advance_seconds=AdvanceStep
)


async def run_steps(steps: Sequence[ScriptStep], context: ScenarioContext) -> None:
    """Run `steps` in order, and stop at the first post that does not get its expected answer."""
    run = context.run
    sandbox = context.sandbox
    conversations_by_step: dict[int, TrackedConversation] = {}
    for number, step in enumerate(steps, 1):
        match step:
            case PostStep():
                conversations_by_step[number] = _post_message(context, step, conversations_by_step)
                if not await context.wait_until_answered():
                    run.notes.append(f"It stopped at step {number}, which did not get the answer expected.")
                    return
            case AppEventStep():
                sandbox.mailbox.emit_app_event(step.app, step.app_event, {})
            case FaultStep():
                sandbox.inject_fault(step.to_fault())
                context.log.add_remark(f"step {number} sets the fault {step.fault}")
                run.had_fault = True
                if step.fault in (FaultName.REVOKE, FaultName.SILENCE_STREAM):
                    run.needs_restart = True
            case KillStep():
                run.had_fault = True
                # As under `dev`, a restart reverts a `revoke` fault.
                sandbox.key.revoked = False
                context.kill_agent(f"step {number} kills the agent, and it is started again")
                await context.wait_until_restarted()
            case AdvanceStep():
                await sandbox.scheduler.advance_clock(step.advance_seconds)
    await _wait_for_remaining_requests(context)
    if unused_fault_names := dict.fromkeys(fault.name for fault in sandbox.faults.armed):
        run.notes.append(f"The agent never met these faults: {', '.join(unused_fault_names)}.")


def _post_message(
    context: ScenarioContext, step: PostStep, conversations_by_step: Mapping[int, TrackedConversation]
) -> TrackedConversation:
    target: Target | str = step.target
    if step.thread_of:
        target = _get_thread_target(conversations_by_step[step.thread_of])
    assignee = context.sandbox.agent.name if step.task else None
    post = context.sandbox.post_message(target, step.sender_name, step.post, assignee=assignee)
    conversation = context.track_conversation(post)
    conversation.is_scripted = True
    if step.expect is not None:
        conversation.expected_pattern = re.compile(step.expect)
    # The agent's next post may still be an answer to an earlier step.
    max_answers = context.baseline.get_max_answer_count()
    conversation.has_other_asks = any(
        earlier.target.root == conversation.target.root and len(earlier.posts) < max_answers
        for earlier in conversations_by_step.values()
    )
    return conversation


def _get_thread_target(parent: TrackedConversation) -> Target:
    if parent.target != parent.target.root:
        # Threads do not nest, so a reply to a message in a thread stays in that thread.
        return parent.target
    return copy.replace(parent.target, thread=parent.mention.post.id[:8])


async def _wait_for_remaining_requests(context: ScenarioContext) -> None:
    """Give the agent time to read the last steps, and to repeat an answer after a fault."""
    mailbox = context.sandbox.mailbox

    def is_inbox_empty() -> bool:
        return not (mailbox.list_unread_ranges() or mailbox.list_pending_app_events())

    await context.wait_until(is_inbox_empty, context.grace_seconds)
    if context.run.had_fault:
        await context.wait_until_idle(context.grace_seconds)
