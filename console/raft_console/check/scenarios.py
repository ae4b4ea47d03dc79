"""The scenarios that an agent must pass. `REQUIRED_SCENARIOS` lists them in the order that they run."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from raft_console.check.request_log import CheckStep, TrackedConversation
from raft_console.check.scenario_context import ScenarioContext
from raft_console.protocol.rules import MAX_BATCH_CONVERSATIONS, MAX_BATCH_MESSAGES_PER_CONVERSATION
from raft_console.protocol.targets import Target
from raft_console.sandbox.faults import Fault, FaultName

NO_ANSWER_SKIP_REASON = "The agent sent no answer, so the fault never happened."
# One more message than a batch holds for one conversation.
_OVERFLOW_MESSAGE_COUNT = MAX_BATCH_MESSAGES_PER_CONVERSATION + 1
# More than the number of hints or notices in any scenario.
_DUPLICATE_FAULT_COUNT = 1000
_FIRST_CHANNEL = "general"


class Scenario(NamedTuple):
    """A named sequence of messages and faults to run an agent through."""

    name: str
    title: str
    run: Callable[[ScenarioContext], Awaitable[None]]
    # The note to show if the agent never encountered the fault. None for a scenario that has no fault.
    skip_reason: str | None = None
    # Whether its findings are warnings, which fail the check only under --strict.
    is_warning_only: bool = False


async def _run_plain_mail(context: ScenarioContext) -> None:
    """Post one mention at a time. The first, a DM, may get a longer greeting, so it is not a sample."""
    for target in (Target("mei", is_dm=True), _FIRST_CHANNEL, "ops"):
        conversation = context.post_mention(target)
        if not conversation.is_direct:
            context.baseline.samples.append(conversation)
        if not await context.wait_until_answered():
            return
        await context.wait_until(partial(_is_acknowledged, conversation), context.timeout_seconds / 5)
    # The first answer may be a placeholder, such as "on it". Wait for follow-up posts, to time them.
    await context.wait_until_idle(context.timeout_seconds)
    context.baseline.measure_delays()


async def _run_backlog(context: ScenarioContext) -> None:
    # The newest conversations are served first, so the later batches hold the lower seqs.
    for number in range(MAX_BATCH_CONVERSATIONS + 1):
        context.post_mention(f"backlog-{number + 1}")
    # The mentions come last, so each busy channel has mail on both sides of the first batch's cursor.
    chatter_by_channel = {
        channel: context.post_chatter(channel, _OVERFLOW_MESSAGE_COUNT)
        for channel in ("busy-1", "busy-2", "busy-3")
    }
    for channel, chatter in chatter_by_channel.items():
        context.post_mention(channel, after=chatter)
    await context.wait_until_answered()
    context.baseline.add_samples(context.run.conversations)


async def _run_killed_before_answer(context: ScenarioContext) -> None:
    conversation = _post_mention_with_kill(context, "killed-before-answer", should_kill_at_ack=True)
    if not await context.wait_until_answered():
        return
    ack = conversation.mention.ack_step
    if ack and ack.index < conversation.answers[-1].step.index:
        # This agent acknowledges before it answers, so it is killed once more, as it sends the answer.
        _post_mention_with_kill(context, "killed-while-answering", should_kill_at_ack=False)
        await context.wait_until_answered()


async def _run_killed_after_answer(context: ScenarioContext) -> None:
    _post_mention_with_lost_reply(context, "killed-after-answer", should_kill=True)
    if await context.wait_until_answered():
        await context.wait_until_restarted()
        # An agent that repeats its answer does so before it answers newer mail.
        await _post_mention_and_wait(context, "after-the-kill")


async def _run_ack_reply_lost(context: ScenarioContext) -> None:
    # The newer mention sets the first batch's cursor, and the rest of the busy channel has lower seqs.
    chatter = context.post_chatter("shared-cursor", _OVERFLOW_MESSAGE_COUNT)
    busy_conversation = context.post_mention("shared-cursor", after=chatter)
    newer_conversation = context.post_mention("sets-the-cursor")
    messages = [*busy_conversation.messages, newer_conversation.mention]

    def on_step(step: CheckStep) -> None:
        if any(message.ack_step is step for message in messages):
            context.drop_reply(step)

    context.on_step = on_step
    if await context.wait_until_answered() and not context.run.had_fault:
        await context.wait_until(lambda: context.run.had_fault, context.timeout_seconds / 3)


async def _run_send_reply_lost(context: ScenarioContext) -> None:
    conversation = _post_mention_with_lost_reply(context, "send-reply-lost", should_kill=False)
    if not await context.wait_until_answered():
        return
    last_answer = conversation.answers[context.baseline.get_min_answer_count(conversation) - 1]

    def has_retried() -> bool:
        return any(step.is_send for step in context.log.steps[last_answer.step.index + 1 :])

    await context.wait_until(has_retried, context.timeout_seconds / 3)
    await _post_mention_and_wait(context, "after-the-lost-reply")


async def _run_duplicate_wakes(context: ScenarioContext) -> None:
    sandbox = context.sandbox
    if not (sandbox.streams.connections or sandbox.webhook.status.enabled):
        return
    faults = [
        Fault(FaultName.DUPLICATE_HINT, times=_DUPLICATE_FAULT_COUNT),
        Fault(FaultName.DUPLICATE_NOTICE, times=_DUPLICATE_FAULT_COUNT),
    ]
    sandbox.faults.armed += faults
    context.log.add_remark("from here, every hint and notice is sent twice")
    await _post_mention_and_wait(context, "duplicate-wakes")
    context.run.had_fault = await context.wait_until(
        lambda: any(fault.times < _DUPLICATE_FAULT_COUNT for fault in faults), context.timeout_seconds / 3
    )


async def _run_cut_stream(context: ScenarioContext) -> None:
    if not context.sandbox.streams.connections:
        return
    context.sandbox.inject_fault(Fault(FaultName.CUT_STREAM))
    context.log.add_remark("the hint stream is cut")
    context.run.had_fault = True
    await _post_mention_and_wait(context, "cut-stream")


async def reject_read_and_send(context: ScenarioContext, fault_name: FaultName) -> None:
    """Post a mention. Inject `fault_name` into one read (/events or /history), then into the last answer."""
    conversation = context.post_mention(fault_name.replace("_", "-"))
    for path in ("/events", "/history"):
        context.sandbox.inject_fault(Fault(fault_name, path))
    send_fault = Fault(fault_name, "send")

    def on_step(step: CheckStep) -> None:
        if step.fault == fault_name:
            context.run.had_fault = True
        if _is_last_answer_next(context, conversation) and send_fault.times:
            context.sandbox.faults.armed[:] = [send_fault]

    context.on_step = on_step
    await context.wait_until_answered()


async def _run_threads(context: ScenarioContext) -> None:
    """Post one mention at a time, so that a misdirected answer can be attributed to its mention."""
    for parent, is_task in (
        (Target("bo", is_dm=True), False),
        (Target("li", is_dm=True), True),
        (Target("threads", is_dm=False), False),
        (Target("tasks", is_dm=False), True),
    ):
        root = context.post_thread_root(parent, is_task=is_task)
        if root.task:
            context.post_mention(Target(parent.name, parent.is_dm, task=root.task.number))
        else:
            context.post_mention(Target(parent.name, parent.is_dm, thread=root.id[:8]))
        if not await context.wait_until_answered():
            return
    context.baseline.add_samples(context.run.conversations)


async def _post_mention_and_wait(context: ScenarioContext, channel: str) -> None:
    context.post_mention(channel)
    await context.wait_until_answered()


def _post_mention_with_kill(
    context: ScenarioContext, channel: str, *, should_kill_at_ack: bool
) -> TrackedConversation:
    """Post a mention, and kill the agent as it sends its last answer, before that is posted.

    With `should_kill_at_ack`, kill it sooner if it acknowledges the mention with an answer still missing.
    """
    conversation = context.post_mention(channel)

    def on_step(step: CheckStep) -> None:
        is_ack = step is conversation.mention.ack_step
        is_early_ack = is_ack and not context.baseline.is_fully_answered(conversation)
        is_blocked_answer = step.fault == FaultName.UNAVAILABLE
        if is_blocked_answer or (should_kill_at_ack and is_early_ack):
            context.drop_reply(step)
            context.kill_agent()
        elif _is_last_answer_next(context, conversation) and not context.sandbox.faults.armed:
            # `on_step` runs after a request is applied, so only a fault can block the answer.
            context.sandbox.inject_fault(Fault(FaultName.UNAVAILABLE, "send"))

    context.on_step = on_step
    return conversation


def _post_mention_with_lost_reply(
    context: ScenarioContext, channel: str, *, should_kill: bool
) -> TrackedConversation:
    """Post a mention, and drop the reply to the send that posts its last answer."""
    conversation = context.post_mention(channel)

    def on_step(step: CheckStep) -> None:
        answers = conversation.answers
        if answers and answers[-1].step is step and context.baseline.is_fully_answered(conversation):
            context.drop_reply(step)
            if should_kill:
                context.kill_agent()

    context.on_step = on_step
    return conversation


def _is_acknowledged(conversation: TrackedConversation) -> bool:
    return conversation.mention.ack_step is not None


def _is_last_answer_next(context: ScenarioContext, conversation: TrackedConversation) -> bool:
    is_received = conversation.mention.receipt_step is not None
    return is_received and context.baseline.count_missing_answers(conversation) == 1


PLAIN_MAIL = Scenario("plain-mail", "a DM and two mentions, with no fault", _run_plain_mail)
REQUIRED_SCENARIOS = (
    PLAIN_MAIL,
    Scenario("backlog", "more mail than one pull returns", _run_backlog),
    Scenario(
        "killed-before-answer",
        "killed after reading, before answering",
        _run_killed_before_answer,
        skip_reason=NO_ANSWER_SKIP_REASON,
    ),
    Scenario(
        "killed-after-answer",
        "killed just as its answer is posted",
        _run_killed_after_answer,
        skip_reason=NO_ANSWER_SKIP_REASON,
    ),
    Scenario(
        "ack-reply-lost",
        "the reply to an acknowledgement is lost",
        _run_ack_reply_lost,
        skip_reason="The agent acknowledged nothing, so there was no reply to lose.",
    ),
    Scenario(
        "send-reply-lost",
        "the reply to a send is lost",
        _run_send_reply_lost,
        skip_reason=NO_ANSWER_SKIP_REASON,
    ),
    Scenario(
        "duplicate-wakes",
        "each hint or webhook notice comes twice",
        _run_duplicate_wakes,
        skip_reason="The agent was woken by neither a stream nor a webhook.",
    ),
    Scenario(
        "cut-stream",
        "the hint stream is cut",
        _run_cut_stream,
        skip_reason="The agent had no stream open.",
    ),
    Scenario(
        "rate-limited",
        "429 on a read and a send",
        partial(reject_read_and_send, fault_name=FaultName.RATE_LIMIT),
        skip_reason=NO_ANSWER_SKIP_REASON,
    ),
    Scenario(
        "unavailable",
        "503 on a read and a send",
        partial(reject_read_and_send, fault_name=FaultName.UNAVAILABLE),
        skip_reason=NO_ANSWER_SKIP_REASON,
    ),
    Scenario(
        "second-question",
        "a second question in one conversation",
        partial(_post_mention_and_wait, channel=_FIRST_CHANNEL),
    ),
    Scenario("threads", "questions in threads and in tasks", _run_threads),
)
