"""Checks that `raft agent bridge` is running, and that it can wake the agent's runtime."""

from collections.abc import Mapping

from raft_console.asks.matcher import WAITING, find_asks
from raft_console.diagnosis import push
from raft_console.diagnosis.answers import get_current_transcript
from raft_console.diagnosis.checks import BROKEN, OK, UNKNOWN, UNUSED, WARNING, format_age
from raft_console.protocol.bridge import (
    MAX_LOG_SILENCE_SECONDS,
    MAX_REWAKE_INTERVAL_SECONDS,
    BridgeLog,
    WakeAttempts,
)
from raft_console.state.agent_state import AgentState, BridgeStatus, DataSource
from raft_console.state.snapshots import Check

# A bridge that ended longer ago than this is considered unused, not broken.
_ABANDONED_AFTER_SECONDS = 7 * 86_400
_WAKE_FIXES = frozendict(
    no_session="Start the agent's runtime, or correct the bridge's --wake-channel-endpoint.",
    auth_revoked="Give the bridge and the runtime the same RAFT_CHANNEL_TOKEN.",
    busy="The agent's runtime says that it is busy. Look for a model or tool call that hangs.",
    protocol_mismatch="Update the runtime's plugin: its wake reply must name a runtimeSession.",
)


def check_process(state: AgentState, now: float) -> Check:
    """Check the bridge's process. One that has stopped is a fault only if the agent still depends on it."""
    bridge = state.bridge
    if bridge is None:
        if state.has_bridge_directory:
            return Check("bridge", UNUSED, "raft agent bridge has never run. If it should, check its PATH.")
        evidence = "To check raft agent bridge, pass --profile with the raft CLI's profile."
        return Check("bridge", UNKNOWN, evidence)
    local_now = now - state.clock_skew
    check = _check_liveness(bridge, local_now)
    if check.verdict not in ("bridge_fatal", "bridge_not_running"):
        return check
    log_age = _describe_log_age(bridge.log, local_now)
    ended_at = (bridge.log.last_line_at or 0) + state.clock_skew
    if push.has_delivered_since(state, ended_at):
        return Check("bridge", UNUSED, f"The webhook has woken the agent since the bridge ended; {log_age}.")
    if not bridge.is_alive and bridge.log.last_line_at and _is_abandoned(state, ended_at, now):
        return Check("bridge", UNUSED, f"The agent no longer seems to use the bridge; {log_age}.")
    return check


def _check_liveness(bridge: BridgeStatus, local_now: float) -> Check:
    """Check the lock file and the log. `local_now` is on the local clock, as the log's times are."""
    log = bridge.log
    log_age = _describe_log_age(log, local_now)
    is_log_stale = local_now - (log.last_line_at or 0) > MAX_LOG_SILENCE_SECONDS
    if log.fatal:
        evidence = f"The bridge stopped {format_age(local_now, log.fatal.at)}, {log.fatal.summary}."
        fix = "Restart the bridge. It exits on any 4xx, even a single 429."
        return Check("bridge", BROKEN, evidence, "bridge_fatal", fix)
    if not bridge.has_lock:
        return _build_not_running_check(
            f"No bridge is running: there is no bridge.lock, and {log_age}.",
            "Run raft agent bridge by hand to see why. Newer CLIs need RAFT_EXPECTED_AGENT_ID.",
        )
    if bridge.pid is None:
        if not is_log_stale:
            return Check("bridge", UNKNOWN, f"bridge.lock is unreadable, but {log_age}.")
        return _build_not_running_check(
            f"bridge.lock is unreadable, so no bridge can start; {log_age}.",
            "Delete bridge.lock, then start the bridge.",
        )
    if not bridge.is_alive:
        return _build_not_running_check(
            f"The bridge that wakes it is not running: its pid {bridge.pid} is gone, and {log_age}.",
            "Start raft agent bridge again, under a supervisor that restarts it.",
        )
    if log.last_line_at is None:
        return Check("bridge", UNKNOWN, f"Its pid {bridge.pid} is alive, but {log_age}.")
    if is_log_stale:
        return _build_not_running_check(
            f"The bridge has stalled: its pid {bridge.pid} is alive, but {log_age}.",
            "Restart the runtime and the bridge. The bridge stalls when the runtime does not answer a wake.",
        )
    if log.retrying:
        evidence = f"The bridge runs but cannot reach Raft, {log.retrying.summary}."
        fix = "Check the network of the bridge's host."
        return Check("bridge", BROKEN, evidence, "server_unreachable", fix)
    return Check("bridge", OK, f"Running as pid {bridge.pid}; {log_age}.")


def _build_not_running_check(evidence: str, fix: str) -> Check:
    return Check("bridge", BROKEN, evidence, "bridge_not_running", fix)


def _describe_log_age(log: BridgeLog, local_now: float) -> str:
    if not log.last_line_at:
        return "its log is empty"
    return f"it last logged {format_age(local_now, log.last_line_at)}"


def _is_abandoned(state: AgentState, ended_at: float, now: float) -> bool:
    """Whether the bridge ended long ago, or the agent has since read an ask without being woken by it."""
    if now - ended_at > _ABANDONED_AFTER_SECONDS:
        return True
    asks = find_asks(get_current_transcript(state))
    return any(ask.message.at > ended_at + MAX_LOG_SILENCE_SECONDS and ask.state != WAITING for ask in asks)


def check_duplicates(state: AgentState, now: float) -> Check | None:
    """Return a warning if more than one bridge process is alive."""
    pids = sorted({str(bridge.pid) for bridge in state.bridges if bridge.is_alive})
    if len(pids) < 2:
        return None
    evidence = (
        f"{len(pids)} bridges are running for it (pids {', '.join(pids)}), so each message wakes it twice."
    )
    return Check("bridges", WARNING, evidence, fix="Stop all but one.")


def check_wakes(state: AgentState, now: float) -> Check:
    bridge = state.bridge
    if bridge is None or not bridge.is_alive:
        return Check("wake", UNKNOWN, "Only a running bridge's log shows whether the agent is woken.")
    log = bridge.log
    local_now = now - state.clock_skew
    # A failure applies until a wake succeeds, unless it is old and the mail has been read regardless.
    is_all_read = state.is_current(DataSource.UNREAD) and state.unread and not state.unread.conversations
    if log.failed_wake and (local_now - log.failed_wake.at < MAX_REWAKE_INTERVAL_SECONDS or not is_all_read):
        age = format_age(local_now, log.failed_wake.at)
        evidence = f"The bridge cannot wake the agent ({log.failure_class}, {age})."
        fix = _WAKE_FIXES.get(log.failure_class, "Read the runtime's log.")
        return Check("wake", BROKEN, evidence, "wake_failing", fix)
    if not log.accepted:
        return Check("wake", UNKNOWN, "The bridge has not woken the agent yet.")
    last_wake_at = max(wakes.last_at for wakes in log.accepted.values())
    return Check("wake", OK, f"The bridge last woke the agent {format_age(local_now, last_wake_at)}.")


def get_accepted_wakes(state: AgentState) -> Mapping[str, WakeAttempts]:
    """Return the wakes that the runtime accepted, by message id. Their times are on the local clock."""
    return state.bridge.log.accepted if state.bridge else {}
