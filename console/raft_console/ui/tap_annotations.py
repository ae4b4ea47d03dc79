"""What the tap's record adds under a message of the transcript: exact times, and sends that failed."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from raft_console.protocol.chat import ChatMessage
from raft_console.state.agent_state import AgentState
from raft_console.state.traffic import FailedSend
from raft_console.text import truncate_text
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block
from raft_console.ui.time_format import TimeFormatter
lazy from raft_console.asks.matcher import Ask

_MAX_SEND_TEXT_CHARACTERS = 300


def render_exact_times(state: AgentState, ask: Ask, time_formatter: TimeFormatter) -> Iterator[Block]:
    """Yield when `ask` was pulled, acknowledged and answered, if the tap recorded its pull."""
    if state.traffic is None:
        return
    pulled_at = state.traffic.mail.pulled_at.get(ask.message.id)
    if not pulled_at:
        return
    timestamp_by_step = {
        "pulled": pulled_at,
        "acknowledged": state.traffic.mail.acknowledged_at.get(ask.message.id),
        "answered": ask.answered_at,
    }
    timeline = sorted((timestamp, step) for step, timestamp in timestamp_by_step.items() if timestamp)
    text = " · ".join(f"{step} {time_formatter.format_exact(timestamp)}" for timestamp, step in timeline)
    yield styled_text.build_marked_field(" ", "", (text, "muted"))


def render_failed_sends(
    state: AgentState, messages: Sequence[ChatMessage], index: int, time_formatter: TimeFormatter
) -> Iterator[Block]:
    """Yield the failed sends that belong under `messages[index]`, with identical attempts merged."""
    attempt_counts: Counter[tuple[str, str, str]] = Counter()
    last_attempts = {}
    for send in _find_failed_sends(state, messages, index):
        key = (send.target, send.text, send.rejection_code or "")
        attempt_counts[key] += 1
        last_attempts[key] = send
    for key, send in last_attempts.items():
        yield from _render_failed_send(send, attempt_counts[key], time_formatter)


def _find_failed_sends(
    state: AgentState, messages: Sequence[ChatMessage], index: int
) -> Iterator[FailedSend]:
    """Yield the failed sends to the same target between `messages[index]` and the next message.

    A send to an unknown target is yielded if its `ask_id` is the id of `messages[index]`.
    """
    if not (state.traffic and state.transcript):
        return
    message = messages[index]
    conversations = state.transcript.conversations
    next_message_at = messages[index + 1].at if index + 1 < len(messages) else math.inf
    for send in state.traffic.mail.failed_sends:
        if send.target in conversations:
            is_under_message = send.target == message.target and message.at <= send.at < next_message_at
        else:
            is_under_message = send.ask_id == message.id
        if is_under_message:
            yield send


def _render_failed_send(
    send: FailedSend, attempt_count: int, time_formatter: TimeFormatter
) -> Iterator[Block]:
    outcome = f"refused: {send.rejection_code}" if send.rejection_code else "held"
    style_name = "error" if send.rejection_code else "warning"
    repeat_label = f" ×{attempt_count}" if attempt_count > 1 else ""
    summary = f"not posted: send to {send.target or 'no target'} {outcome}{repeat_label}"
    time = time_formatter.format_short(send.at).strip()
    yield styled_text.build_marked_field("✗", style_name, (summary, style_name), (f"  {time}", "muted"))
    if send.text:
        excerpt = truncate_text(" ".join(send.text.split()), _MAX_SEND_TEXT_CHARACTERS)
        yield styled_text.build_marked_field("│", style_name, (excerpt, "muted"))
