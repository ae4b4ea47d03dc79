"""Merges the tap's record into the checks. In Local mode it is the only evidence of the agent's calls."""

from collections.abc import Iterator

from msgspec.structs import replace

from raft_console.asks.matcher import LOOKBACK_SECONDS
from raft_console.diagnosis import answers
from raft_console.diagnosis.bridge import get_accepted_wakes
from raft_console.diagnosis.checks import BROKEN, OK, UNKNOWN, UNUSED, format_age
from raft_console.diagnosis.inbox import NOT_READING_FIX, Arrival, list_unread_arrivals
from raft_console.diagnosis.tap_findings import RECENT_CALL_SECONDS, check_findings
from raft_console.protocol.modes import Mode
from raft_console.protocol.stream_state import STALE_SECONDS
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import Check, PresenceSnapshot
from raft_console.state.traffic import RecordedCall, Traffic
from raft_console.text import format_duration
from raft_console.traffic.fault_detector import FIXES, NEVER_ACKNOWLEDGES

# A post this long after the last recorded call cannot have passed through the tap.
_BYPASS_SECONDS = 120
# Once mail is overdue, pulling it for this long without an ack is reported as the cause.
_MIN_MISSING_ACK_SECONDS = 5


def merge_tap_checks(checks: list[Check], state: AgentState, now: float) -> list[Check]:
    """Return `checks`, with some replaced by the tap's evidence, followed by the tap's own checks."""
    traffic = state.traffic
    if traffic is None:
        return checks
    if answers.get_last_post_time(state) > traffic.last_call.at + _BYPASS_SECONDS:
        age = format_age(now, traffic.last_call.at)
        return [
            *checks,
            Check("tap", UNUSED, f"It now posts without the tap. Its last call there was {age}."),
        ]

    checks_by_name = {check.name: check for check in checks}
    tapped_state = _build_tapped_state(state, traffic, now)
    for tap_check in (*_check_access(traffic, now), *_check_progress(tapped_state, traffic, now)):
        if _should_replace(checks_by_name.get(tap_check.name), tap_check, state.mode):
            checks_by_name[tap_check.name] = tap_check
    inbox_check = checks_by_name["inbox"]
    missing_ack = _check_missing_ack(state, traffic, now, min_seconds=_MIN_MISSING_ACK_SECONDS)
    if inbox_check.state == BROKEN and missing_ack:
        checks_by_name["inbox"] = replace(missing_ack, verdict=inbox_check.verdict)
    return [
        *checks_by_name.values(),
        _check_liveness(state, traffic, now),
        *check_findings(tapped_state, traffic, now),
    ]


def _should_replace(existing_check: Check | None, tap_check: Check, mode: Mode) -> bool:
    """An existing fault is never replaced. Outside Local mode, the tap's check must itself be a fault."""
    if existing_check is None:
        return True
    if existing_check.verdict:
        return False
    return bool(tap_check.verdict) or mode is Mode.LOCAL


def _build_tapped_state(state: AgentState, traffic: Traffic, now: float) -> AgentState:
    """Substitute the tap's evidence, so that the checks in `answers` evaluate it as they do Raft's."""
    presence = None
    if status := traffic.status:
        presence = PresenceSnapshot(now, status.state, detail="", since=status.at, watched_since=status.at)
    return replace(
        state,
        transcript=answers.get_current_transcript(state) or traffic.mail.transcript,
        presence=presence,
        has_reported_status=True,
        fresh_sources=frozenset({DataSource.TRANSCRIPT, DataSource.PRESENCE}),
        failures={},
    )


def _check_access(traffic: Traffic, now: float) -> Iterator[Check]:
    """Yield the tap's versions of the server, credential and permission checks."""
    if now - traffic.last_call.at >= RECENT_CALL_SECONDS:
        return
    if call := traffic.unreachable:
        evidence = f"The agent's calls fail. The last, {_describe_call(call, now)}."
        fix = "Check the network of the tap's machine."
        yield Check("server", BROKEN, evidence, "server_unreachable", fix)
    elif traffic.last_seen or traffic.rejected:
        yield Check("server", OK, "Raft answers the agent's calls.")
    if call := traffic.rejected:
        evidence = f"Raft rejected the agent's token {format_age(now, call.at)}: {call.description}."
        fix = "Check that it sends the header Authorization: Bearer TOKEN, and that the token is valid."
        yield Check("credential", BROKEN, evidence, "credential_rejected", fix)
    elif traffic.last_seen:
        yield Check("credential", OK, "Raft accepts the agent's token.")
    if call := traffic.denied:
        evidence = f"Raft does not let the agent read its mail: {call.description}."
        fix = "It needs a token with the read scope, and the message:read grant from its owner."
        yield Check("permission", BROKEN, evidence, "permission_denied", fix)


def _check_progress(tapped_state: AgentState, traffic: Traffic, now: float) -> Iterator[Check]:
    """Yield the tap's versions of the answers, inbox and status checks."""
    is_local = tapped_state.mode is Mode.LOCAL
    if is_local:
        yield answers.check_answers(tapped_state, now)
        yield _check_inbox(tapped_state, traffic, now)
    if traffic.status and now - traffic.last_call.at < LOOKBACK_SECONDS:
        status_check = answers.check_status(tapped_state, now)
        # Raft serves the current status, but only the tap shows for how long it has been unchanged.
        if is_local or status_check.verdict == "stuck":
            yield status_check


def _check_inbox(state: AgentState, traffic: Traffic, now: float) -> Check:
    if missing_ack := _check_missing_ack(state, traffic, now, min_seconds=state.old_unread_seconds):
        return missing_ack
    last_read_at = traffic.last_read_at
    hint = traffic.unhandled_hint
    if hint and now - hint.at >= state.old_unread_seconds:
        evidence = f"It was told of mail in {hint.target} {format_age(now, hint.at)}, and has not read since."
        if last_read_at and traffic.last_call.at > hint.at:
            return Check("inbox", BROKEN, evidence, "woken_not_reading", NOT_READING_FIX)
        return Check("inbox", UNKNOWN, evidence)
    if last_read_at and now - last_read_at < state.old_unread_seconds:
        return Check("inbox", OK, f"It last read its mail {format_age(now, last_read_at)}.")
    if _is_stream_live(traffic, now):
        return Check("inbox", OK, "Its hint stream is open, and no hint is waiting.")
    return Check("inbox", UNKNOWN, _describe_last_call(traffic, now))


def _check_missing_ack(
    state: AgentState, traffic: Traffic, now: float, *, min_seconds: float
) -> Check | None:
    """Return BROKEN if the agent is still pulling a message that it has pulled for at least `min_seconds`."""
    last_read_at = traffic.last_read_at
    message = traffic.redelivered_message
    if not last_read_at or message is None:
        return None
    pending_seconds = last_read_at - message.at
    if pending_seconds < min_seconds or now - last_read_at >= state.old_unread_seconds:
        return None
    evidence = (
        f"It has pulled the same message in {message.target} for {format_duration(pending_seconds)}, "
        "and never acknowledges it."
    )
    return Check("inbox", BROKEN, evidence, "unread_piling_up", FIXES[NEVER_ACKNOWLEDGES])


def _check_liveness(state: AgentState, traffic: Traffic, now: float) -> Check:
    """Return the "tap" check, which is BROKEN if the agent has made no call since overdue mail arrived."""
    last_call_text = _describe_last_call(traffic, now)
    missed_arrivals = [
        arrival
        for arrival in _list_arrivals(state, traffic, now)
        if traffic.last_call.at < arrival.at <= now - state.old_unread_seconds
    ]
    if missed_arrivals:
        oldest = min(missed_arrivals)
        location = f" in {oldest.target}" if oldest.target else ""
        age = format_age(now, oldest.at)
        evidence = f"Mail came{location} {age}, and the agent has made no call since. {last_call_text}"
        fix = "Check that the agent and the tap are both running, and that the agent is woken or polls."
        return Check("tap", BROKEN, evidence, "agent_silent", fix)
    is_active = now - traffic.last_call.at < state.old_unread_seconds or _is_stream_live(traffic, now)
    return Check("tap", OK if is_active else UNKNOWN, last_call_text)


def _list_arrivals(state: AgentState, traffic: Traffic, now: float) -> list[Arrival]:
    """Return the unread arrivals. Without a current unread list, hints and wakes count too."""
    arrivals = list_unread_arrivals(state, now)
    if not state.is_current(DataSource.UNREAD):
        if hint := traffic.unhandled_hint:
            arrivals.append(Arrival(hint.at, hint.target))
        for wakes in get_accepted_wakes(state).values():
            arrivals.append(Arrival(wakes.first_at + state.clock_skew, target=""))
    return arrivals


def _is_stream_live(traffic: Traffic, now: float) -> bool:
    return traffic.stream_active_at is not None and now - traffic.stream_active_at < STALE_SECONDS


def _describe_last_call(traffic: Traffic, now: float) -> str:
    return f"Its last call through the tap was {_describe_call(traffic.last_call, now)}."


def _describe_call(call: RecordedCall, now: float) -> str:
    return f"{format_age(now, call.at)}: {call.description.rstrip('.')}"
