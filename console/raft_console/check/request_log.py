"""The requests that the sandbox handled, in order, and their effect on each tracked message."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from raft_console.protocol import targets
from raft_console.protocol.targets import Target
from raft_console.sandbox.faults import FaultName
from raft_console.sandbox.models import Post
from raft_console.sandbox.requests import LoggedRequest, parse_since
from raft_console.sandbox.workspace import Workspace

# An agent that posts more answers than this to one mention is considered to be in a loop.
MAX_ANSWER_COUNT = 12


@dataclass(eq=False)
class CheckStep:
    """One entry of the log: a request, or a remark about the agent's process, its stream or a fault."""

    index: int
    request: LoggedRequest | None = None
    remark: str = ""
    is_process_end: bool = False
    # Whether the request posted in a tracked conversation.
    is_answer: bool = False

    @property
    def fault(self) -> str | None:
        """The name of the injected fault that affected the request, if any."""
        return self.request.fault if self.request else None

    @property
    def was_reply_received(self) -> bool:
        return self.request is not None and self.request.fault != FaultName.LOSE_REPLY

    @property
    def is_send(self) -> bool:
        return self.request is not None and self.request.path.endswith("/send")

    @property
    def was_rejected(self) -> bool:
        return self.request is not None and (self.request.exchange.status or 0) >= 400

    @property
    def was_held(self) -> bool:
        return self.is_send and self.request is not None and self.request.exchange.summary.state == "held"

    @property
    def is_disruption(self) -> bool:
        """Whether it is a remark, a rejected request, or a request whose reply was lost."""
        return self.request is None or self.was_rejected or not self.was_reply_received

    @property
    def idempotency_key(self) -> str | None:
        return self.request.idempotency_key if self.request else None

    @property
    def target(self) -> Target | None:
        """The request's target, or None if it names no valid conversation."""
        return targets.parse_target(self.request.exchange.summary.target) if self.request else None

    @property
    def error_code(self) -> str | None:
        return self.request.code if self.request else None

    def is_filtering_out(self, seq: int) -> bool:
        """Return whether this is a pull that hides `seq`. Without ack=cursor, `since` acts as a filter."""
        request = self.request
        if not request or request.path != "/events" or self.was_rejected:
            return False
        since = parse_since(request.query.get("since")) or 0
        return request.query.get("ack") != "cursor" and seq <= since


@dataclass(eq=False)
class TrackedMessage:
    """A message to the agent, with the requests that returned and acknowledged it."""

    post: Post
    # Includes the requests whose reply was lost.
    delivery_steps: list[CheckStep] = field(default_factory=list)
    ack_step: CheckStep | None = None

    @property
    def receipt_step(self) -> CheckStep | None:
        """The first request in `delivery_steps` whose reply reached the agent."""
        return next((step for step in self.delivery_steps if step.was_reply_received), None)


class AgentPost(NamedTuple):
    """A message that the agent posted, with the request that posted it."""

    step: CheckStep
    text: str


@dataclass(eq=False)
class TrackedConversation:
    """Messages to the agent in one conversation, of which only the last is a mention, and the agent's posts.

    A post in one of the conversation's threads counts as a post in the conversation.
    """

    messages: list[TrackedMessage]
    posts: list[AgentPost] = field(default_factory=list)
    # Whether it has untracked messages that the agent may answer as well.
    has_other_asks: bool = False
    # Whether it is a step of a scenario file. Such a step needs an answer only if it has `expected_pattern`.
    is_scripted: bool = False
    expected_pattern: re.Pattern[str] | None = None

    @property
    def target(self) -> Target:
        return self.mention.post.channel.target

    @property
    def mention(self) -> TrackedMessage:
        return self.messages[-1]

    @property
    def is_direct(self) -> bool:
        return self.target.is_dm

    @property
    def has_single_ask(self) -> bool:
        """Whether the mention is the only message to answer, so that every post is an answer to it."""
        return len(self.messages) == 1 and not self.has_other_asks

    @property
    def answers(self) -> list[AgentPost]:
        """The posts that can be answers to the mention."""
        if self.has_single_ask:
            return self.posts
        receipt = self.mention.receipt_step
        if receipt is None:
            return []
        return [post for post in self.posts if post.step.index > receipt.index]

    @property
    def has_expected_answer(self) -> bool:
        """Whether an answer matches `expected_pattern`. True if there is no pattern."""
        pattern = self.expected_pattern
        return pattern is None or any(pattern.search(answer.text) for answer in self.answers)


class RequestLog:
    """Records the agent's requests for the whole check, and updates the tracked conversations from them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._conversations: dict[Target, TrackedConversation] = {}
        # By message id.
        self.messages: dict[str, TrackedMessage] = {}
        # Omits the requests that succeeded without sending, returning or acknowledging a message.
        self.steps: list[CheckStep] = []
        # The send that posted under each idempotency key.
        self.send_steps_by_key: dict[str, CheckStep] = {}
        self.requested_paths: set[str] = set()
        self.warnings: list[str] = []
        self.request_count = 0
        # Each increment resets the timeout. Increments per message are bounded, so a looping agent times out.
        self.progress_count = 0

    def track_conversation(self, posts: list[Post]) -> TrackedConversation:
        """Track `posts`, which share one conversation and end with the mention."""
        conversation = TrackedConversation([TrackedMessage(post) for post in posts])
        self._conversations[posts[0].channel.target] = conversation
        self.messages |= {message.post.id: message for message in conversation.messages}
        return conversation

    def get_messages(self, message_ids: Iterable[str]) -> list[TrackedMessage]:
        """Return the tracked messages among `message_ids`."""
        return [self.messages[message_id] for message_id in message_ids if message_id in self.messages]

    def add_remark(self, text: str, *, is_process_end: bool = False) -> None:
        self.steps.append(CheckStep(len(self.steps), remark=text, is_process_end=is_process_end))

    def record_request(self, request: LoggedRequest) -> CheckStep:
        self.request_count += 1
        self.requested_paths.add(request.path)
        if request.warning and request.warning not in self.warnings:
            self.warnings.append(request.warning)
        step = CheckStep(len(self.steps), request)
        if request.delivered_ids or request.acknowledged_ids or step.is_send or step.was_rejected:
            self.steps.append(step)
        for message in self.get_messages(request.delivered_ids):
            # The first delivery is progress, and so is the second if the reply to the first was lost.
            if message.receipt_step is None and len(message.delivery_steps) < 2:
                self.progress_count += 1
            message.delivery_steps.append(step)
        for message in self.get_messages(request.acknowledged_ids):
            self.progress_count += 1
            message.ack_step = step
        if request.posted_id:
            self._record_post(step, self._workspace.posts[request.posted_id])
        return step

    def _record_post(self, step: CheckStep, post: Post) -> None:
        if step.idempotency_key:
            self.send_steps_by_key[step.idempotency_key] = step
        target = post.channel.target
        conversation = self._conversations.get(target) or self._conversations.get(target.root)
        if conversation is None:
            return
        step.is_answer = True
        if len(conversation.posts) < MAX_ANSWER_COUNT * len(conversation.messages):
            self.progress_count += 1
        conversation.posts.append(AgentPost(step, post.content))
