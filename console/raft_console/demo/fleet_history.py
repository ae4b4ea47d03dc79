"""Generates the message history of the fleet demo's agents. Five of them show evidence of a failure."""

from typing import NamedTuple

from raft_console.protocol.activity import Activity
from raft_console.sandbox.mailbox import Mailbox
from raft_console.sandbox.server import Sandbox

AGENT_COUNT = 9


class _AnsweredQuestion(NamedTuple):
    """A DM to an agent, with the agent's answer."""

    sender: str
    question: str
    answer: str


_ANSWERED_QUESTIONS = (
    _AnsweredQuestion("mei", "Is staging green?", "Yes, all 212 tests passed."),
    _AnsweredQuestion("jonas", "Which release is on the canary?", "2.4.1, at 25% of traffic."),
    _AnsweredQuestion(
        "priya", "Can you summarise last night's alerts?", "Two disk warnings on db-2. Both cleared."
    ),
    _AnsweredQuestion("mei", "When does the certificate expire?", "In 41 days. Renewal is scheduled."),
)


class _AgentHistory:
    """Writes the past DMs of one agent. `age_seconds` counts back from `now`."""

    def __init__(self, sandbox: Sandbox, mailbox: Mailbox, now: float) -> None:
        self.agent = mailbox.agent
        self._sandbox = sandbox
        self._mailbox = mailbox
        self._now = now

    def post_question(self, age_seconds: float, sender: str, text: str) -> None:
        self._sandbox.post_message(f"dm:@{self.agent.name}", sender, text, at=self._now - age_seconds)

    def post_answer(self, age_seconds: float, recipient: str, text: str) -> None:
        self._sandbox.post_message(f"dm:@{recipient}", self.agent.name, text, at=self._now - age_seconds)

    def mark_all_read(self) -> None:
        for unread in self._mailbox.list_unread_ranges():
            self._mailbox.mark_read(unread.view.channel, unread.view.incoming[-1].seq)


def populate_sandbox(sandbox: Sandbox, overdue_seconds: float) -> None:
    """Give all `AGENT_COUNT` agents a history, and make five of them fail in different ways.

    `overdue_seconds` is the age at which the diagnosis reports an unread or unanswered message.
    """
    now = sandbox.clock.now()
    histories = [_AgentHistory(sandbox, mailbox, now) for mailbox in sandbox.mailboxes]
    for agent_index, history in enumerate(histories):
        history.agent.activity = Activity("online", applied_at=now, reports_status=True)
        _post_answered_questions(history, agent_index, overdue_seconds)

    # The other four agents are healthy.
    _, not_answering, _, not_reading, reporting_error, _, missing_one_answer, revoked, _ = histories
    not_answering.post_question(overdue_seconds + 1500, "jonas", "The deploy is stuck, can you look?")
    not_answering.post_question(overdue_seconds + 900, "mei", "Is the incident review still on Thursday?")
    missing_one_answer.post_question(overdue_seconds + 840, "tomas", "Can you rotate the staging key?")
    missing_one_answer.post_question(overdue_seconds, "priya", "Are the release notes ready?")
    missing_one_answer.post_answer(overdue_seconds - 20, "priya", "Yes, they are up for review.")
    for history in histories:
        history.mark_all_read()
    not_reading.post_question(overdue_seconds + 2400, "priya", "Please restart the nightly export.")
    reporting_error.agent.activity = Activity(
        "error", "The model's API key has expired", applied_at=now, reports_status=True
    )
    sandbox.revoke_key(revoked.agent.key)


def _post_answered_questions(history: _AgentHistory, agent_index: int, overdue_seconds: float) -> None:
    """The count, ages and latencies depend on `agent_index`, so that the rows of the table differ."""
    question_count = len(_ANSWERED_QUESTIONS) - agent_index % 3
    for question_index, (sender, question, answer) in enumerate(_ANSWERED_QUESTIONS[:question_count]):
        age_seconds = overdue_seconds + 9000 - 1500 * question_index - 60 * agent_index
        latency_seconds = 5 + 3 * agent_index + 4 * question_index
        history.post_question(age_seconds, sender, question)
        history.post_answer(age_seconds - latency_seconds, sender, answer)
