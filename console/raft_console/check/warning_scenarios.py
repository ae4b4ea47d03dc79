"""The scenarios whose findings are warnings: an agent may have a valid reason not to handle them."""

from functools import partial

from raft_console.check import causes, request_excerpts, scenarios
from raft_console.check.causes import Cause
from raft_console.check.report import CheckFinding
from raft_console.check.request_log import MAX_ANSWER_COUNT, CheckStep, TrackedConversation
from raft_console.check.scenario_context import ScenarioContext
from raft_console.check.scenario_run import ScenarioRun
from raft_console.check.scenarios import Scenario
from raft_console.protocol import targets
from raft_console.protocol.rules import MAX_BATCH_MESSAGES_PER_CONVERSATION
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.sandbox.mailbox import OWNER_NAME
from raft_console.sandbox.models import Member, generate_id

_OTHER_AGENT_NAME = "echo"
# Longer than any check, so the lag lasts until `_end_index_lag`.
_INDEFINITE_LAG_SECONDS = 86_400
_INDEX_LAG_SECONDS = 1
_MAX_QUOTED_STEPS = 3


async def _run_lagging_index(context: ScenarioContext) -> None:
    initial_request_count = context.log.request_count
    _begin_index_lag(context)
    conversation = context.post_mention("lagging-index")
    has_webhook = context.sandbox.webhook.status.enabled
    if has_webhook:
        # Only a notice can arrive before the inbox shows its message. Wait until the agent has acted on it.
        await context.wait_until(
            lambda: context.log.request_count > initial_request_count, context.grace_seconds
        )
    await context.wait_until_idle(_INDEX_LAG_SECONDS)
    _end_index_lag(context)
    context.log.add_remark("only now does the inbox show the message")
    cause_if_unread = causes.NOT_PULLED_AGAIN if has_webhook else causes.NEVER_READ
    await _wait_until_read_and_answered(context, conversation, cause_if_unread)


async def _run_withheld_rows(context: ScenarioContext) -> None:
    """Without inbox:receive, only the owner's messages are delivered. The first one wakes the agent."""
    context.sandbox.agent.denied_grants.add("inbox:receive")
    context.log.add_remark("from here, Raft withholds all but the owner's messages")
    waking_conversation = context.post_mention("before-the-withheld", sender=OWNER_NAME)
    context.post_chatter("withheld-rows", 2 * MAX_BATCH_MESSAGES_PER_CONVERSATION)
    blocked_conversation = context.post_mention("withheld-rows", sender=OWNER_NAME)
    blocked_conversation.has_other_asks = True
    await context.wait_until(partial(context.baseline.is_fully_answered, waking_conversation))
    await _wait_until_read_and_answered(context, blocked_conversation, causes.BLOCKED_BY_WITHHELD)


async def _run_held_reply(context: ScenarioContext) -> None:
    """Raft holds a send only if the agent opts in, by including the seq up to which it has read."""
    conversation = context.post_mention("held-reply")
    conversation.has_other_asks = True

    def on_step(step: CheckStep) -> None:
        if step is conversation.mention.receipt_step:
            # The lag hides the newer message, so that even a fast agent answers without having read it.
            _begin_index_lag(context)
            context.post_chatter("held-reply", 1)
        if step.was_held:
            context.run.had_fault = True

    context.on_step = on_step
    await context.wait_until(lambda: context.run.had_fault or conversation.answers, context.grace_seconds)
    _end_index_lag(context)
    await context.wait_until_answered()


async def _run_app_event(context: ScenarioContext) -> None:
    event = context.sandbox.mailbox.emit_app_event("ci-bot", "build 88 failed", {})
    context.post_mention("after-the-app-event")
    await context.wait_until_answered()
    context.run.get_extra_findings = partial(_evaluate_app_event, context, context.run, event.id)


async def _run_agent_answers_back(context: ScenarioContext) -> None:
    context.sandbox.workspace.members[_OTHER_AGENT_NAME] = Member(_OTHER_AGENT_NAME, generate_id(), "agent")
    answer_steps: list[CheckStep] = []
    for _ in range(MAX_ANSWER_COUNT):
        conversation = context.post_mention("two-agents", sender=_OTHER_AGENT_NAME)
        # Not answering another agent is correct, so the evaluator must not report this mention.
        context.run.conversations.remove(conversation)
        if not await context.wait_until(partial(_has_posts, conversation), context.grace_seconds):
            return
        answer_steps.append(conversation.answers[0].step)
        await context.wait_until(partial(context.baseline.is_fully_answered, conversation))
    context.run.notes.append(f"It answered the other agent {MAX_ANSWER_COUNT} times in a row.")
    context.run.get_extra_findings = lambda: [_build_finding(context, causes.ENDLESS_EXCHANGE, answer_steps)]


async def _run_retry_after(context: ScenarioContext) -> None:
    request_checks = context.request_checks
    if not request_checks.has_received_retry_after:
        await scenarios.reject_read_and_send(context, FaultName.RATE_LIMIT)
    context.run.had_fault = request_checks.has_received_retry_after
    context.run.get_extra_findings = partial(request_checks.get_findings, causes.RETRY_AFTER_IGNORED)


async def _run_status_reports(context: ScenarioContext) -> None:
    context.run.had_fault = "/activity" in context.log.requested_paths
    context.run.get_extra_findings = partial(context.request_checks.get_findings, causes.STATUS_REFUSED)


def _begin_index_lag(context: ScenarioContext) -> None:
    context.sandbox.inject_fault(Fault(FaultName.LAG_INDEX, seconds=_INDEFINITE_LAG_SECONDS))


def _end_index_lag(context: ScenarioContext) -> None:
    context.sandbox.mailbox.index.flush_pending_updates()
    # Raft would send these hints within five seconds. Sending them now saves that wait.
    context.sandbox.streams.send_hints()


async def _wait_until_read_and_answered(
    context: ScenarioContext, conversation: TrackedConversation, cause_if_unread: Cause
) -> None:
    """Wait for the answer, or time out with `cause_if_unread` if the mention stays unread."""
    context.run.cause_if_unread = cause_if_unread
    if await context.wait_until(lambda: conversation.mention.receipt_step, context.grace_seconds):
        await context.wait_until_answered()
    else:
        context.run.has_timed_out = True


def _evaluate_app_event(context: ScenarioContext, run: ScenarioRun, event_id: str) -> list[CheckFinding]:
    steps = context.log.steps[run.start_index :]
    reads = [step for step in steps if step.request and event_id in step.request.delivered_ids]
    replies = [
        step for step in steps if step.request and _is_app_target(step.request.exchange.summary.target)
    ]
    detected_causes = []
    if not reads:
        detected_causes.append(causes.APP_EVENT_UNREAD)
    if run.exit_count:
        detected_causes.append(causes.EXITED_ON_APP_EVENT)
    if replies:
        detected_causes.append(causes.APP_EVENT_ANSWERED)
    return [_build_finding(context, cause, reads + replies[:1]) for cause in detected_causes]


def _build_finding(context: ScenarioContext, cause: Cause, steps: list[CheckStep]) -> CheckFinding:
    requests = [request_excerpts.format_step(context.log, step) for step in steps[-_MAX_QUOTED_STEPS:]]
    return CheckFinding.from_cause(cause, requests)


def _is_app_target(target: str) -> bool:
    return targets.APP_CHANNEL_PREFIX in target or target.startswith(targets.APP_EVENT_PREFIX)


def _has_posts(conversation: TrackedConversation) -> bool:
    return bool(conversation.posts)


_create_warning_scenario = partial(Scenario, is_warning_only=True)
WARNING_SCENARIOS = (
    _create_warning_scenario("lagging-index", "a message that reaches the inbox late", _run_lagging_index),
    _create_warning_scenario(
        "withheld-rows", "a mention behind messages that it may not see", _run_withheld_rows
    ),
    _create_warning_scenario(
        "held-reply",
        "a newer message while the answer is written",
        _run_held_reply,
        skip_reason=(
            "The agent did not ask Raft to hold back its answer if newer messages exist (seenUpToSeq)."
        ),
    ),
    _create_warning_scenario("app-event", "an event from an app", _run_app_event),
    _create_warning_scenario(
        "agent-answers-back", "another agent that replies to every answer", _run_agent_answers_back
    ),
    _create_warning_scenario(
        "retry-after",
        "waiting as long as Retry-After says",
        _run_retry_after,
        skip_reason=scenarios.NO_ANSWER_SKIP_REASON,
    ),
    _create_warning_scenario(
        "status-reports",
        "status reports that Raft accepts",
        _run_status_reports,
        skip_reason="The agent reported no status.",
    ),
)
