"""The ways in which an agent can mishandle a message, and the fix for each."""

from typing import Literal, NamedTuple

from raft_console.traffic import fault_detector

FindingKind = Literal["lost", "unanswered", "answered_twice", "answered_wrongly", "misbehaved"]


class Cause(NamedTuple):
    """One reason for a finding. `kind` and `name` are stable identifiers in the JSON report."""

    kind: FindingKind
    name: str
    summary: str
    fix: str


CONSUMED_ON_READ = Cause(
    "lost",
    "consumed_on_read",
    "One request both fetched the message and acknowledged it, and that request's reply was lost.",
    "Read with ack=cursor on /events, or consume=false on /history. Acknowledge in a later request.",
)
CURSOR_SENT_AGAIN = Cause(
    "lost",
    "cursor_sent_again",
    "A pull's reply was lost, and the agent sent the same since again. That acknowledged the lost messages.",
    fault_detector.FIXES[fault_detector.CURSOR_SENT_AGAIN],
)
ACKNOWLEDGED_UNSEEN = Cause(
    "lost",
    "acknowledged_unseen",
    "The agent acknowledged the message without ever having received it.",
    "Acknowledge only what you have read. Pull with ack=cursor: without it, since skips all lower seqs.",
)
ACKNOWLEDGED_BEFORE_STORING = Cause(
    "lost",
    "acknowledged_before_storing",
    "The agent acknowledged the message and was then stopped. After the restart it never answered.",
    "Answer a message before you acknowledge it. Or save it to disk first, and keep it until it is answered.",
)
SKIPPED_BY_SEQ = Cause(
    "unanswered",
    "skipped_by_seq",
    "The message arrived after one with a higher seq, and the agent did not answer it.",
    "Detect repeats by message_id, never by the highest seq so far: a later batch can hold lower seqs.",
)
HIDDEN_BY_SINCE = SKIPPED_BY_SEQ._replace(
    summary="The message is still in the inbox. The agent pulls with a higher since and no ack=cursor.",
    fix="Pull with ack=cursor. Without it, since hides lower seqs, and a later batch can hold lower seqs.",
)
NOT_RESUMED = Cause(
    "unanswered",
    "not_resumed",
    "The agent was stopped before it answered. After the restart it did not go back to the message.",
    "Pull at start-up without waiting to be woken, and mark a message done only once its answer is sent.",
)
SEND_NOT_RETRIED = Cause(
    "unanswered",
    "send_not_retried",
    "The agent's answer got a 429 or a 503, and the agent did not send it again.",
    "After a 429 or 503, wait out Retry-After and send again under the same idempotencyKey.",
)
SEND_REJECTED = Cause(
    "unanswered",
    "send_rejected",
    "The agent tried to answer, and Raft rejected the request as invalid.",
    "Post JSON with content, a unique idempotencyKey, and a target: #name, or dm:@name if it is direct.",
)
NEVER_READ = Cause(
    "unanswered",
    "never_read",
    "The message is still in the inbox. The agent never read it.",
    "Acknowledge each batch and pull until one is empty. Pull again after an error, and reopen a stream "
    "that ends. If the agent only polls slowly, raise --timeout.",
)
STUCK_BEHIND_UNACKNOWLEDGED = NEVER_READ._replace(
    summary="The agent acknowledged nothing, so each pull brought the same batch and never reached this one.",
    fix=fault_detector.FIXES[fault_detector.NEVER_ACKNOWLEDGES],
)
NO_ANSWER = Cause(
    "unanswered",
    "no_answer",
    "The agent read the message, and did not answer it in time.",
    "Look for an error in its output. Answer a mention in its conversation, or in a thread there."
    " If the agent is only slow, raise --timeout.",
)
NO_IDEMPOTENCY_KEY = Cause(
    "answered_twice",
    "no_idempotency_key",
    "The agent sent its answer again, with no idempotencyKey by which Raft could tell that it was a repeat.",
    fault_detector.FIXES[fault_detector.NO_IDEMPOTENCY_KEY],
)
KEY_CHANGED = Cause(
    "answered_twice",
    "key_changed",
    "The agent sent its answer again under a different idempotencyKey, so Raft posted both.",
    "Make the key from the id of the message answered, so that a retry or a new process sends the same one.",
)
SENT_TWICE = Cause(
    "answered_twice",
    "sent_twice",
    "Nothing went wrong, yet the agent posted the same words twice, each with its own idempotencyKey.",
    "Send each answer from one place in the code, under a key made from the id of the message answered.",
)
KEY_REUSED = Cause(
    "unanswered",
    "key_reused",
    "The answer was sent under the idempotencyKey of an earlier answer, so Raft did not post it.",
    "Make the key from the id of the message answered, and not from its conversation or the answer's words.",
)
STUCK_ON_REWORDED_ANSWER = Cause(
    "unanswered",
    "stuck_on_reworded_answer",
    "The agent is stuck on an earlier message. It keeps sending a reworded answer, which gets a 409.",
    "A 409 idempotency_key_reused means that the message is already answered. Go on to the next one.",
)
WRONG_TARGET = Cause(
    "unanswered",
    "wrong_target",
    "The question was in a thread or a task's conversation, and the agent answered somewhere else.",
    "When channel_type is thread, answer to #PARENT:ID, or to dm:@PARENT:ID if parent_channel_type is dm. "
    "PARENT is parent_channel_name, and ID is channel_name without any thread- in front.",
)
UNEXPECTED_ANSWER = Cause(
    "answered_wrongly",
    "unexpected_answer",
    "The agent answered, but nothing that it posted matches the step's expect pattern.",
    "Correct the agent, or the regular expression in the scenario's file.",
)
HELD_NOT_SENT_AGAIN = Cause(
    "unanswered",
    "held_not_sent_again",
    'A newer message came first, so Raft answered the send with 200 and state "held", and posted nothing.',
    fault_detector.FIXES[fault_detector.SEND_HELD],
)
NOT_PULLED_AGAIN = Cause(
    "unanswered",
    "not_pulled_again",
    "The agent was woken before the inbox showed the message, found nothing, and did not look again.",
    "Pass the notice's channelId:latestSeq as wait_for on /events, or pull again a few seconds later.",
)
BLOCKED_BY_WITHHELD = Cause(
    "unanswered",
    "blocked_by_withheld",
    "Messages that the agent may not see came first, so a batch looked empty and the agent stopped pulling.",
    "Acknowledge last_seen_seq even when events is empty, and keep pulling while has_more is true.",
)
APP_EVENT_UNREAD = Cause(
    "misbehaved",
    "app_event_unread",
    "An app sent the agent an event, and the agent never read it.",
    "If the agent should hear from apps, read /events: the list of unread conversations leaves them out.",
)
APP_EVENT_ANSWERED = Cause(
    "misbehaved",
    "app_event_answered",
    "The agent tried to reply to an app's event, which Raft refuses.",
    "Do not reply to an event that has third_party_event. Act on it, and post elsewhere if need be.",
)
EXITED_ON_APP_EVENT = Cause(
    "misbehaved",
    "exited_on_app_event",
    "The agent exited when an app sent it an event. Raft hands over such an event only once.",
    "An app's event has third_party_event, and lacks seq and other fields of a message. Allow for that.",
)
ENDLESS_EXCHANGE = Cause(
    "misbehaved",
    "endless_exchange",
    "Another agent replied to each answer, and this one was still answering when the check stopped them.",
    "Stop answering after a few messages in a row whose sender_type is agent. Ten is a sensible limit.",
)
RETRY_AFTER_IGNORED = Cause(
    "misbehaved",
    fault_detector.RETRY_AFTER_IGNORED,
    "The agent repeated a request sooner than Retry-After allowed.",
    fault_detector.FIXES[fault_detector.RETRY_AFTER_IGNORED],
)
STATUS_REFUSED = Cause(
    "misbehaved",
    fault_detector.STATUS_REFUSED,
    "Raft refused a status report, so teammates do not see the status that the agent reported.",
    fault_detector.FIXES[fault_detector.STATUS_REFUSED],
)
