"""Finds the asks in a transcript, matches each with its answer, and describes the result."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
lazy import statistics

from raft_console.asks.transcript import Transcript
from raft_console.protocol.chat import ChatMessage
from raft_console.text import format_duration

LOOKBACK_SECONDS = 86_400

# The values of `Ask.state`.
WAITING = "waiting"
READ = "read"
ANSWERED = "answered"

# By `Ask.answered_by`.
_ANSWER_LABELS = frozendict(
    post="answered",
    thread="answered in its thread",
    claim="claimed",
    reaction="answered with a reaction",
)

type _PostsByTarget = Mapping[str, Sequence[ChatMessage]]


class Ask(NamedTuple):
    """A message that needs a reply, with whether the agent has read and answered it."""

    message: ChatMessage
    # None if the conversation's read position is unknown.
    is_read: bool | None
    # "post", "thread", "reaction" or "claim"; "" if there is no answer.
    answered_by: str = ""
    # None for a reaction, because Raft stores no time for one.
    answered_at: float | None = None
    answer: ChatMessage | None = None

    @property
    def state(self) -> str:
        if self.answered_by:
            return ANSWERED
        return READ if self.is_read else WAITING

    @property
    def seconds_to_answer(self) -> float | None:
        return None if self.answered_at is None else max(self.answered_at - self.message.at, 0)

    def is_overdue(self, now: float, timeout_seconds: float) -> bool:
        return not self.answered_by and now - self.message.asked_at >= timeout_seconds


class AskTotals(NamedTuple):
    """The number of asks and answers, and the time to answer."""

    ask_count: int
    answered_count: int
    median_seconds: float | None
    p95_seconds: float | None


@lru_cache(maxsize=8)
def find_asks(transcript: Transcript | None) -> Sequence[Ask]:
    """Return the asks within the coverage of `transcript`, oldest first."""
    if transcript is None:
        return ()
    own_posts = _group_own_posts(transcript.messages)
    return [
        _evaluate_ask(message, own_posts, transcript.read_seqs.get(message.target))
        for message in transcript.messages
        if message.is_ask and message.at >= transcript.asks_since
    ]


def match_answer(message: ChatMessage, later_messages: Sequence[ChatMessage]) -> Ask:
    """Find the answer to `message`, even if it is no ask. `later_messages` is oldest first in each target."""
    return _evaluate_ask(message, _group_own_posts(later_messages), read_seq=None)


def get_sort_key(message: ChatMessage) -> tuple[float, int]:
    return message.at, message.seq


def _group_own_posts(messages: Sequence[ChatMessage]) -> _PostsByTarget:
    own_posts: dict[str, list[ChatMessage]] = defaultdict(list)
    for message in messages:
        if message.is_own:
            own_posts[message.target].append(message)
    return own_posts


def _evaluate_ask(message: ChatMessage, own_posts: _PostsByTarget, read_seq: int | None) -> Ask:
    """Match `message` with its earliest answer. An answer with no time, such as a reaction, ranks last."""
    is_read = None if read_seq is None else 0 < message.seq <= read_seq
    thread_target = f"{message.target}:{message.id[:8]}"
    task_target = f"{message.target}:#{message.task_number}"
    candidates = []
    for target in (message.target, thread_target, task_target):
        posts = own_posts.get(target, ())
        next_index = bisect_right(posts, get_sort_key(message), key=get_sort_key)
        if next_index < len(posts):
            post = posts[next_index]
            answered_by = "post" if target == message.target else "thread"
            candidates.append(Ask(message, is_read, answered_by, post.at, post))
    if message.is_claimed:
        candidates.append(Ask(message, is_read, "claim", message.claimed_at))
    if message.has_own_reaction:
        candidates.append(Ask(message, is_read, "reaction"))
    if candidates:
        return min(candidates, key=lambda ask: ask.answered_at or math.inf)
    # A task that has no message has no seq, and so cannot be read.
    return Ask(message, is_read if message.seq else False)


def compute_totals(asks: Sequence[Ask]) -> AskTotals:
    answered_count = sum(ask.state == ANSWERED for ask in asks)
    latencies = sorted(ask.seconds_to_answer for ask in asks if ask.seconds_to_answer is not None)
    if not latencies:
        return AskTotals(len(asks), answered_count, median_seconds=None, p95_seconds=None)
    p95_index = math.ceil(len(latencies) * 0.95) - 1
    return AskTotals(len(asks), answered_count, statistics.median(latencies), latencies[p95_index])


def format_latency(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 1 else format_duration(seconds)


def format_time_span(transcript: Transcript) -> str:
    """Format the length of the range in which asks were counted."""
    return format_duration(round(transcript.at - transcript.asks_since))


def format_totals(transcript: Transcript) -> str:
    totals = compute_totals(find_asks(transcript))
    time_span = format_time_span(transcript)
    if not totals.ask_count:
        return f"no asks in {time_span}"
    median = "" if totals.median_seconds is None else f" · median {format_latency(totals.median_seconds)}"
    return f"{totals.answered_count} of {totals.ask_count} answered in {time_span}{median}"


def describe_coverage_gaps(transcript: Transcript) -> str:
    """Describe what could not be read, and so was not counted. Return "" if there is no gap."""
    coverage = transcript.coverage
    gaps = []
    if coverage.dms_since > coverage.asks_since:
        dm_time_span = format_duration(transcript.at - coverage.dms_since)
        gaps.append(f"The workspace is busy, so only the last {dm_time_span} of DMs were checked.")
    if not coverage.includes_tasks:
        gaps.append("Its tasks could not be read.")
    return " ".join(gaps)


def describe_progress(ask: Ask, now: float, pulled_at: float | None = None) -> str:
    """Describe whether and when `ask` was read and answered.

    `pulled_at` is the exact read time from the tap's record. Without it, only an upper bound is known.
    """
    if ask.answered_by:
        answer = _describe_answer(ask)
        return f"{_describe_read(ask, pulled_at)}, {answer}" if ask.is_read else answer
    wait_duration = format_duration(now - ask.message.asked_at)
    if ask.is_read:
        return f"{_describe_read(ask, pulled_at)}, no answer for {wait_duration}"
    if ask.is_read is False and ask.message.seq:
        return f"unread for {wait_duration}"
    return f"no answer for {wait_duration}"


def _describe_answer(ask: Ask) -> str:
    label = _ANSWER_LABELS[ask.answered_by]
    if ask.seconds_to_answer is None:
        return label
    preposition = "after" if ask.answered_by == "thread" else "in"
    return f"{label} {preposition} {format_latency(ask.seconds_to_answer)}"


def _describe_read(ask: Ask, pulled_at: float | None) -> str:
    message = ask.message
    if pulled_at:
        return f"read after {format_latency(max(pulled_at - message.at, 0))}"
    if not message.read_by:
        return "read"
    # The agent had read it by the time that the console noticed, or that it answered.
    latest_read_time = min(message.read_by, ask.answered_at or math.inf)
    max_read_seconds = max(math.ceil(latest_read_time - message.at), 1)
    if ask.seconds_to_answer is not None and max_read_seconds > ask.seconds_to_answer:
        return "read"
    return f"read within {format_duration(max_read_seconds)}"
