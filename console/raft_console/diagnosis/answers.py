"""Checks that the agent answers the asks that it reads, and that its reported status shows no fault."""

from collections.abc import Sequence

from raft_console.asks.matcher import READ, Ask, describe_coverage_gaps, find_asks, format_time_span
from raft_console.asks.transcript import Transcript
from raft_console.diagnosis.checks import BROKEN, OK, UNKNOWN, WARNING, build_unknown_check, format_age
from raft_console.diagnosis.presence import is_status_ambiguous
from raft_console.protocol.presence import BUSY_STATES
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import Check, PresenceSnapshot
from raft_console.text import format_count, format_duration


def get_current_transcript(state: AgentState) -> Transcript | None:
    return state.transcript if state.is_current(DataSource.TRANSCRIPT) else None


def list_open_asks(state: AgentState) -> list[Ask]:
    """Return the unanswered asks in the current transcript, oldest first."""
    return [ask for ask in find_asks(get_current_transcript(state)) if not ask.answered_by]


def get_last_post_time(state: AgentState) -> float:
    """Return the time of the agent's newest message in the transcript, or 0 if there is none."""
    messages = state.transcript.messages if state.transcript else ()
    return next((message.at for message in reversed(messages) if message.is_own), 0)


def check_answers(state: AgentState, now: float) -> Check:
    transcript = get_current_transcript(state)
    if transcript is None:
        return build_unknown_check("answers", state, DataSource.TRANSCRIPT)
    asks = find_asks(transcript)
    overdue_asks = (ask for ask in asks if ask.is_overdue(now, state.answer_within_seconds))
    # A task that has no message is in no unread list, so only this check can detect it.
    ignored_asks = [ask for ask in overdue_asks if ask.state == READ or not ask.message.seq]
    if ignored_asks:
        return _check_silence(state, asks, ignored_asks, now) or _build_unanswered_warning(ignored_asks, now)
    threshold_seconds = min(state.answer_within_seconds, state.old_unread_seconds)
    for ask in asks:
        if ask.is_read is None and ask.is_overdue(now, threshold_seconds):
            evidence = f"{_describe_ask(ask, now)}, and Raft has not said whether that was read."
            return Check("answers", UNKNOWN, evidence)
    return Check("answers", OK, _describe_answer_rate(asks, transcript))


def _check_silence(
    state: AgentState, asks: Sequence[Ask], ignored_asks: Sequence[Ask], now: float
) -> Check | None:
    """Return BROKEN if the agent has read several of `ignored_asks` since it last answered or posted."""
    last_answered_ask_at = next((ask.message.at for ask in reversed(asks) if ask.answered_by), 0)
    silent_since = max(last_answered_ask_at, get_last_post_time(state))
    read_asks = [ask for ask in ignored_asks if ask.is_read and ask.message.at >= silent_since]
    if len(read_asks) < 2:
        return None
    evidence = (
        f"It has read {len(read_asks)} asks and posted nothing since. "
        f"The oldest: {_describe_ask(read_asks[0], now)}."
    )
    fix = "Check that it sends and that Raft accepts: see its log, or use raft-console tap."
    return Check("answers", BROKEN, evidence, "not_answering", fix)


def _build_unanswered_warning(ignored_asks: Sequence[Ask], now: float) -> Check:
    *older_asks, newest_ask = ignored_asks
    progress = "It was read" if newest_ask.is_read else "The task is not claimed"
    evidence = f"{_describe_ask(newest_ask, now)}. {progress}, and nothing was posted there."
    if older_asks:
        evidence += f" {len(older_asks)} more went unanswered too."
    fix = (
        f"Read it with raft-console inbox peek '{newest_ask.message.target}', "
        "and reply if it needs an answer."
    )
    return Check("answers", WARNING, evidence, "unanswered", fix)


def _describe_answer_rate(asks: Sequence[Ask], transcript: Transcript) -> str:
    answered_count = sum(bool(ask.answered_by) for ask in asks)
    rate = f"{answered_count} of {format_count(len(asks), 'ask')} answered" if asks else "No asks"
    return f"{rate} in {format_time_span(transcript)}. {describe_coverage_gaps(transcript)}".strip()


def _describe_ask(ask: Ask, now: float) -> str:
    return f"{ask.message.sender} asked in {ask.message.target} {format_age(now, ask.message.asked_at)}"


def check_status(state: AgentState, now: float) -> Check:
    presence = state.presence
    if presence is None or not state.is_current(DataSource.PRESENCE):
        return build_unknown_check("status", state, DataSource.PRESENCE)
    open_asks = list_open_asks(state)
    detail_suffix = f" (“{presence.detail}”)" if presence.detail else ""
    ask_suffix = f" {_describe_ask(open_asks[0], now)}, and has no answer." if open_asks else ""
    if presence.state == "error":
        evidence = f"The agent reports an error{detail_suffix}.{ask_suffix}"
        fix = "Read the agent's log. Raft does not pass on the text of the error."
        return Check("status", BROKEN, evidence, "agent_error", fix)
    if presence.state in BUSY_STATES and open_asks:
        busy_seconds = _measure_busy_seconds(state, presence, open_asks[0])
        if busy_seconds >= state.answer_within_seconds:
            duration = format_duration(busy_seconds)
            evidence = f"It has been {presence.state}{detail_suffix} for {duration}.{ask_suffix}"
            fix = "Look for a model or tool call that hangs, and restart the agent."
            return Check("status", BROKEN, evidence, "stuck", fix)
    if is_status_ambiguous(state):
        evidence = "It is offline, or has never reported a status. Raft gives the same answer for both."
        return Check("status", UNKNOWN, evidence)
    return Check("status", OK, f"It reports {presence.state}{detail_suffix}.")


def _measure_busy_seconds(state: AgentState, presence: PresenceSnapshot, oldest_open_ask: Ask) -> float:
    """Return for how long the agent is known to have been busy without posting."""
    # The status may have changed between snapshots, so `presence.since` is used only if the ask was posted
    # at most `answer_within_seconds` after it. Otherwise only continuously observed time counts.
    if oldest_open_ask.message.at <= presence.since + state.answer_within_seconds:
        busy_since = presence.since
    else:
        busy_since = presence.watched_since or presence.at
    return presence.at - max(busy_since, get_last_post_time(state))
