"""Derives findings from the request log: which messages the agent mishandled, and the cause."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from raft_console.check import causes, request_excerpts
from raft_console.check.baseline import Baseline
from raft_console.check.causes import Cause
from raft_console.check.report import CheckFinding, FailedMessage
from raft_console.check.request_log import CheckStep, RequestLog, TrackedConversation, TrackedMessage
from raft_console.check.scenario_run import ScenarioRun

_KEY_CONFLICT_CODE = "idempotency_key_reused"


class _MessageFailure(NamedTuple):
    """One message that the agent mishandled."""

    cause: Cause
    conversation: TrackedConversation
    message: TrackedMessage


class Evaluator:
    """Evaluates the conversations of one scenario run against the log and the baseline."""

    def __init__(self, log: RequestLog, baseline: Baseline, run: ScenarioRun) -> None:
        self._log = log
        self._baseline = baseline
        self._run = run
        self._steps = log.steps[run.start_index : run.end_index]

    def find_missing_answers(self) -> list[CheckFinding]:
        """Return findings for the messages that are lost or unanswered so far."""
        failures = [*self._find_lost_or_unanswered(conversation) for conversation in self._run.conversations]
        return self._group_by_cause(failures)

    def find_repeated_answers(self) -> list[CheckFinding]:
        """Return findings for the mentions that were answered more than once."""
        return self._group_by_cause(
            _MessageFailure(self._diagnose_repeat(conversation), conversation, conversation.mention)
            for conversation in self._run.conversations
            if self._has_repeated_answer(conversation)
        )

    def _find_lost_or_unanswered(self, conversation: TrackedConversation) -> Iterator[_MessageFailure]:
        lost_messages = [
            message for message in conversation.messages if message.ack_step and not message.receipt_step
        ]
        for message in lost_messages:
            yield _MessageFailure(_diagnose_loss(message), conversation, message)
        if conversation.mention not in lost_messages and self._is_unanswered(conversation):
            yield _MessageFailure(self._diagnose_unanswered(conversation), conversation, conversation.mention)

    def _is_unanswered(self, conversation: TrackedConversation) -> bool:
        """Return whether `conversation` lacks a required answer.

        Having some answers, but fewer than the baseline, fails only if a disruption followed the last one.
        """
        if conversation.is_scripted:
            return not conversation.has_expected_answer
        if not conversation.answers:
            return True
        if self._baseline.is_fully_answered(conversation) or not self._run.had_fault:
            return False
        return bool(self._list_disruptions_after(conversation.answers[-1].step))

    def _has_repeated_answer(self, conversation: TrackedConversation) -> bool:
        """Return whether two answers have the same text, or a fault caused more answers than the baseline."""
        if not conversation.has_single_ask:
            return False
        texts = [answer.text for answer in conversation.answers]
        if len(set(texts)) < len(texts):
            return True
        if conversation.is_scripted or not self._run.had_fault:
            return False
        if len(texts) <= self._baseline.get_max_answer_count():
            return False
        for answer in conversation.answers:
            if not answer.step.was_reply_received:
                # A retry with the same idempotency key is deduplicated, so the extra answers are not repeats.
                return not self._was_retried_with_same_key(answer.step)
        return not self._baseline.has_variance()

    def _was_retried_with_same_key(self, send: CheckStep) -> bool:
        later_steps = self._log.steps[send.index + 1 :]
        key = send.idempotency_key
        return bool(key) and any(step.idempotency_key == key for step in later_steps)

    def _diagnose_repeat(self, conversation: TrackedConversation) -> Cause:
        if not all(answer.step.idempotency_key for answer in conversation.answers):
            return causes.NO_IDEMPOTENCY_KEY
        was_redelivered = len(conversation.mention.delivery_steps) > 1
        if self._run.had_fault or self._run.exit_count or was_redelivered:
            return causes.KEY_CHANGED
        return causes.SENT_TWICE

    def _diagnose_unanswered(self, conversation: TrackedConversation) -> Cause:
        if conversation.is_scripted and conversation.answers:
            return causes.UNEXPECTED_ANSWER
        if cause := self._diagnose_sends(conversation):
            return cause
        if self._has_repeated_key_conflict():
            return causes.STUCK_ON_REWORDED_ANSWER
        mention = conversation.mention
        if receipt := mention.receipt_step:
            return self._diagnose_received_mention(mention, receipt)
        return self._diagnose_unread_mention(mention)

    def _diagnose_sends(self, conversation: TrackedConversation) -> Cause | None:
        """Return the cause if the agent sent an answer that was not posted, or went to the wrong target."""
        receipt = conversation.mention.receipt_step
        if receipt is None:
            return None
        sends = [step for step in self._steps if step.is_send and step.index > receipt.index]
        sends_to_target = [
            send for send in sends if send.target and conversation.target in (send.target, send.target.root)
        ]
        if any(self._was_key_used_before(send, receipt) for send in sends_to_target):
            return causes.KEY_REUSED
        if sends_to_target:
            return causes.HELD_NOT_SENT_AGAIN if sends_to_target[-1].was_held else None
        answer_keys = {key for key, step in self._log.send_steps_by_key.items() if step.is_answer}
        has_misdirected_send = any(
            not send.is_answer and send.idempotency_key not in answer_keys for send in sends
        )
        if conversation.target.kind == "thread" and has_misdirected_send:
            return causes.WRONG_TARGET
        return None

    def _was_key_used_before(self, send: CheckStep, receipt: CheckStep) -> bool:
        post = self._log.send_steps_by_key.get(send.idempotency_key or "")
        return post is not None and post.index < receipt.index

    def _has_repeated_key_conflict(self) -> bool:
        conflict_counts = Counter(
            step.idempotency_key for step in self._steps if step.error_code == _KEY_CONFLICT_CODE
        )
        return any(count > 1 for count in conflict_counts.values())

    def _diagnose_unread_mention(self, mention: TrackedMessage) -> Cause:
        if any(step.is_filtering_out(mention.post.seq) for step in self._steps):
            return causes.HIDDEN_BY_SINCE
        if self._run.cause_if_unread is causes.NEVER_READ and self._is_pulling_without_acks():
            return causes.STUCK_BEHIND_UNACKNOWLEDGED
        return self._run.cause_if_unread

    def _is_pulling_without_acks(self) -> bool:
        messages = self._log.messages.values()
        has_redelivery = any(len(message.delivery_steps) > 1 for message in messages)
        return has_redelivery and not any(message.ack_step for message in messages)

    def _diagnose_received_mention(self, mention: TrackedMessage, receipt: CheckStep) -> Cause:
        disruptions = self._list_disruptions_after(receipt)
        rejected_sends = [
            step for step in disruptions if step.is_send and step.was_rejected and step.was_reply_received
        ]
        if any(send.fault is None for send in rejected_sends):
            return causes.SEND_REJECTED
        first_process_end = next((step for step in disruptions if step.is_process_end), None)
        if first_process_end and self._run.had_fault:
            ack = mention.ack_step
            if ack and ack.index < first_process_end.index:
                return causes.ACKNOWLEDGED_BEFORE_STORING
            return causes.NOT_RESUMED
        if rejected_sends:
            return causes.SEND_NOT_RETRIED
        if self._was_higher_seq_received_before(mention, receipt):
            return causes.SKIPPED_BY_SEQ
        return causes.NO_ANSWER

    def _was_higher_seq_received_before(self, mention: TrackedMessage, receipt: CheckStep) -> bool:
        return any(
            other.post.seq > mention.post.seq
            and other.receipt_step
            and other.receipt_step.index < receipt.index
            for other in self._log.messages.values()
        )

    def _list_disruptions_after(self, earlier_step: CheckStep) -> list[CheckStep]:
        return [step for step in self._steps if step.is_disruption and step.index > earlier_step.index]

    def _group_by_cause(self, failures: Iterable[_MessageFailure]) -> list[CheckFinding]:
        """Return one finding for each cause, which quotes the requests that concern its first message."""
        findings: dict[Cause, CheckFinding] = {}
        for cause, conversation, message in failures:
            if cause not in findings:
                requests = request_excerpts.format_requests(self._log, self._steps, conversation, message)
                findings[cause] = CheckFinding.from_cause(cause, requests)
            post = message.post
            findings[cause].messages.append(FailedMessage(post.id, post.seq, str(post.channel.target)))
        return list(findings.values())


def _diagnose_loss(message: TrackedMessage) -> Cause:
    """Return the cause for a message that was acknowledged although the agent never received it."""
    if message.ack_step in message.delivery_steps:
        return causes.CONSUMED_ON_READ
    if message.delivery_steps:
        return causes.CURSOR_SENT_AGAIN
    return causes.ACKNOWLEDGED_UNSEEN
