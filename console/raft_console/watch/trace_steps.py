"""Builds each hop of a message's trace from the evidence for it."""

from collections.abc import Sequence

from msgspec import Struct

from raft_console.asks.matcher import Ask
from raft_console.journal.feed import FeedEntry
from raft_console.protocol.messages import Mail
from raft_console.state.agent_state import AgentState
from raft_console.state.traffic import Traffic
from raft_console.text import format_duration

# A shorter interval is shown in hundredths of a second.
_MIN_ROUNDED_INTERVAL_SECONDS = 120


class TraceStep(Struct, rename="camel"):
    """One hop on the path from a message's post to its answer."""

    name: str
    # None if the console cannot observe this hop.
    happened: bool | None
    note: str
    at: float | None = None
    seconds_after_previous: float | None = None

    @property
    def interval_label(self) -> str:
        """`seconds_after_previous`, formatted for display."""
        seconds = self.seconds_after_previous
        if seconds is None:
            return ""
        if seconds < _MIN_ROUNDED_INTERVAL_SECONDS:
            return f"{seconds:+.2f}s"
        return f"+{format_duration(seconds)}"


def set_intervals(steps: Sequence[TraceStep]) -> None:
    """Set `seconds_after_previous` on each step that has a time, from the last such step before it."""
    previous_at = None
    for step in steps:
        if step.at is None:
            continue
        if previous_at is not None:
            step.seconds_after_previous = round(step.at - previous_at, 3)
        previous_at = step.at


def build_unfetched_step(name: str) -> TraceStep:
    return TraceStep(name, None, "the message could not be fetched from Raft")


def build_posted_step(mail: Mail | None) -> TraceStep:
    if mail is None:
        return build_unfetched_step("posted")
    return TraceStep("posted", True, f"by {mail.sender}", mail.posted_at)


def build_hinted_step(hint: FeedEntry | None) -> TraceStep:
    if hint is None:
        return TraceStep("hinted", None, "no dashboard was open to get a hint")
    return TraceStep("hinted", True, "the console got Raft's hint", hint.at)


def build_pushed_step(delivery: FeedEntry | None) -> TraceStep:
    if delivery is None:
        return TraceStep("pushed", None, "known only if Raft pushes to the built-in receiver")
    return TraceStep("pushed", True, f"the built-in receiver answered {delivery.summary}", delivery.at)


def build_wake_step(state: AgentState, id_prefix: str) -> TraceStep:
    name = "wake accepted"
    bridge = state.bridge
    if bridge is None:
        return TraceStep(name, None, "there is no bridge log here")
    for message_id, wakes in bridge.log.accepted.items():
        if message_id.startswith(id_prefix):
            note = f"{wakes.attempts} times" if wakes.attempts > 1 else "once"
            return TraceStep(name, True, note, wakes.first_at + state.clock_skew)
    failed_wake = bridge.log.failed_wake
    if failed_wake and failed_wake.message_id.startswith(id_prefix):
        return TraceStep(name, False, failed_wake.summary)
    return TraceStep(name, None, "not in the bridge's log")


def build_read_step(
    seq: int | None, read_seq: int | None, recorded_reads: Sequence[FeedEntry], answered_at: float | None
) -> TraceStep:
    """`recorded_reads` has the journal's rows for the reads in the message's conversation, oldest first."""
    if not seq:
        return build_unfetched_step("read")
    recorded_read = next((row for row in recorded_reads if row.seq >= seq), None)
    if recorded_read:
        if answered_at and recorded_read.at > answered_at:
            return TraceStep("read", True, "at some time before it answered")
        return TraceStep("read", True, "the time is when the dashboard noticed", recorded_read.at)
    if read_seq is None:
        return build_unfetched_step("read")
    if read_seq >= seq:
        return TraceStep("read", True, "at an unknown time: no dashboard or tap saw it")
    return TraceStep("read", False, "still unread, or pulled and not acknowledged")


def refine_read_step(
    step: TraceStep, traffic: Traffic | None, id_prefix: str, answered_at: float | None
) -> TraceStep:
    """Return `step` with the time of the agent's own pull, if the tap recorded it. Raft stores none."""
    if traffic is None:
        return step
    message_id = next(
        (pulled_id for pulled_id in traffic.mail.pulled_at if pulled_id.startswith(id_prefix)), ""
    )
    pulled_at = traffic.mail.get_first_pull_time(message_id, answered_at)
    if pulled_at is None:
        return step
    if step.happened or message_id in traffic.mail.acknowledged_at:
        return TraceStep("read", True, "the tap saw the agent pull it", pulled_at)
    return TraceStep(
        "read", step.happened, "the tap saw the agent pull it, but not acknowledge it", pulled_at
    )


def build_answered_step(ask: Ask, traffic: Traffic | None) -> TraceStep:
    if ask.answered_by:
        note = f"in {ask.answer.target}" if ask.answer else f"with a {ask.answered_by}"
        return TraceStep("answered", True, note, ask.answered_at)
    failed_sends = traffic.mail.failed_sends if traffic else ()
    for send in reversed(failed_sends):
        if send.ask_id == ask.message.id:
            return TraceStep("answered", False, send.finding.evidence)
    return TraceStep("answered", False, "the agent has posted nothing there since")
