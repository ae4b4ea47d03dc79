"""Formats the requests that a finding quotes as its evidence."""

from raft_console.check.request_log import CheckStep, RequestLog, TrackedConversation, TrackedMessage
from raft_console.sandbox.faults import FaultName
from raft_console.sandbox.requests import LoggedRequest
from raft_console.secret import mask_secrets
from raft_console.text import truncate_text

_MAX_STEP_COUNT = 12
_MAX_QUOTE_LENGTH = 300
_MAX_TARGET_LENGTH = 60
_MAX_KEY_LENGTH = 60


def format_requests(
    log: RequestLog,
    scenario_steps: list[CheckStep],
    conversation: TrackedConversation,
    message: TrackedMessage,
) -> list[str]:
    """Return a line for each step that concerns `message`. The middle of a long list is omitted."""
    steps = {step for step in scenario_steps if _is_relevant(step, message)}
    steps.update(message.delivery_steps)
    steps.update(answer.step for answer in conversation.answers)
    if message.ack_step:
        steps.add(message.ack_step)
    lines = [format_step(log, step) for step in sorted(steps, key=lambda step: step.index)]
    omitted_count = len(lines) - _MAX_STEP_COUNT
    if omitted_count > 1:
        half_count = _MAX_STEP_COUNT // 2
        lines[half_count:-half_count] = [f"… {omitted_count} more"]
    return lines + _format_unexpected_answers(conversation)


def format_step(log: RequestLog, step: CheckStep) -> str:
    """Return the request line of `step` with its effects, or its remark if it is not a request."""
    request = step.request
    if request is None:
        return f"({step.remark})"
    line = request.format_line()
    if request.fault == FaultName.LOSE_REPLY:
        method_and_path, _, _ = line.rpartition(" -> ")
        outcome = "never applied" if step.was_rejected else "applied, but its reply is lost"
        line = f"{method_and_path} -> {outcome}"
    effects = _describe_inbox_effects(log, request)
    if result := _describe_result(step, request):
        effects.append(result)
    return f"{line}: {'; '.join(effects)}" if effects else line


def _is_relevant(step: CheckStep, message: TrackedMessage) -> bool:
    """True for a disruption, a read that returned mail, or a send that may be a misdirected answer."""
    if not step.request or step.is_disruption or step.request.delivered_ids:
        return True
    return step.is_send and not step.is_answer and message.receipt_step is not None


def _format_unexpected_answers(conversation: TrackedConversation) -> list[str]:
    pattern = conversation.expected_pattern
    if pattern is None or not conversation.answers or conversation.has_expected_answer:
        return []
    answer_lines = [
        f"answered: {truncate_text(mask_secrets(answer.text), _MAX_QUOTE_LENGTH)}"
        for answer in conversation.answers[:_MAX_STEP_COUNT]
    ]
    return [f"expected: {truncate_text(pattern.pattern, _MAX_QUOTE_LENGTH)}", *answer_lines]


def _describe_inbox_effects(log: RequestLog, request: LoggedRequest) -> list[str]:
    effects = []
    for verb, message_ids in (("acknowledges", request.acknowledged_ids), ("returns", request.delivered_ids)):
        if seqs := [message.post.seq for message in log.get_messages(message_ids)]:
            effects.append(f"{verb} {_format_ranges(seqs)}")
    return effects


def _describe_result(step: CheckStep, request: LoggedRequest) -> str | None:
    """Describe what a send did, or the error code of a request that was rejected without a fault."""
    target = truncate_text(request.exchange.summary.target, _MAX_TARGET_LENGTH)
    key = (step.idempotency_key or "")[:_MAX_KEY_LENGTH]
    if request.posted_id:
        return f"posts in {target} under the key {key}" if key else f"posts in {target} under no key"
    if step.was_held:
        return "is held, and not posted"
    if step.is_send and not step.was_rejected:
        return f"posts nothing under the key {key}" if key else "posts nothing"
    if request.code and not request.fault:
        return f"to {target}, {request.code}" if target else request.code
    return None


def _format_ranges(seqs: list[int]) -> str:
    """Format [1, 2, 3, 7] as "1-3, 7"."""
    ranges: list[list[int]] = []
    for seq in sorted(seqs):
        if ranges and ranges[-1][-1] == seq - 1:
            ranges[-1].append(seq)
        else:
            ranges.append([seq])
    return ", ".join(f"{first}-{rest[-1]}" if rest else str(first) for first, *rest in ranges)
