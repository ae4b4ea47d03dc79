"""The agent's behavior without faults, with which its behavior under faults is compared."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from raft_console.check.request_log import MAX_ANSWER_COUNT, TrackedConversation


@dataclass
class Baseline:
    """How many messages the agent posts for one mention when nothing fails, and how soon.

    The posts of `samples` are recounted on every call, because one may arrive after its scenario has ended.
    """

    samples: list[TrackedConversation] = field(default_factory=list)
    # The longest delay in the plain-mail scenario from a mention to its first answer.
    first_post_seconds: float = 0
    # The longest delay in that scenario from one answer to the next.
    follow_up_seconds: float = 0

    def add_samples(self, conversations: Iterable[TrackedConversation]) -> None:
        """Add the comparable, answered `conversations` to `samples`. Call after waiting for their answers."""
        self.samples += [
            conversation
            for conversation in conversations
            if _is_comparable(conversation) and conversation.answers
        ]

    def measure_delays(self) -> None:
        """Update `first_post_seconds` and `follow_up_seconds` from the samples."""
        for sample in self.samples:
            answer_times = [
                answer.step.request.exchange.at for answer in sample.answers if answer.step.request
            ]
            post_times = [sample.mention.post.at, *answer_times]
            first_delay, *follow_up_delays = (later - earlier for earlier, later in pairwise(post_times))
            self.first_post_seconds = max(self.first_post_seconds, first_delay)
            self.follow_up_seconds = max([self.follow_up_seconds, *follow_up_delays[:MAX_ANSWER_COUNT]])

    def get_min_answer_count(self, conversation: TrackedConversation) -> int:
        """Return how many answers `conversation` must receive to count as fully answered."""
        if _is_comparable(conversation) and conversation not in self.samples:
            return self._get_min_sample_answers()
        return 1

    def get_max_answer_count(self) -> int:
        """Return the highest answer count of any sample, and at least 1."""
        return max([1, *map(_count_distinct_answers, self.samples)])

    def has_variance(self) -> bool:
        return self._get_min_sample_answers() < self.get_max_answer_count()

    def count_missing_answers(self, conversation: TrackedConversation) -> int:
        if conversation.is_scripted:
            return 0 if conversation.has_expected_answer else 1
        return max(self.get_min_answer_count(conversation) - len(conversation.answers), 0)

    def is_fully_answered(self, conversation: TrackedConversation) -> bool:
        return self.count_missing_answers(conversation) == 0

    def list_caveats(self, timeout_seconds: float) -> list[str]:
        """Describe the faults that a comparison with this baseline cannot detect."""
        caveats = [
            f"The check waited {timeout_seconds:g}s to see whether the agent adds a post to its first answer."
            " If yours can take longer, raise --timeout, or the loss of that later post would go unnoticed."
        ]
        if self.has_variance():
            caveats.append(
                f"The agent answers one mention with {self._get_min_sample_answers()} to"
                f" {self.get_max_answer_count()} posts. Within that range, "
                "the check cannot tell if a post was"
                " lost, or was repeated in other words."
            )
        return caveats

    def _get_min_sample_answers(self) -> int:
        return max(min(map(_count_distinct_answers, self.samples), default=1), 1)


def _is_comparable(conversation: TrackedConversation) -> bool:
    return conversation.has_single_ask and not conversation.is_direct


def _count_distinct_answers(conversation: TrackedConversation) -> int:
    """Count distinct answer texts, up to `MAX_ANSWER_COUNT`, so that duplicates do not raise the baseline."""
    return min(len({answer.text for answer in conversation.answers}), MAX_ANSWER_COUNT)
