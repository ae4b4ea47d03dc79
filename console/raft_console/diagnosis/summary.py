"""The per-agent summary that the fleet table, the alerts and the metrics read. It holds no transcript."""

from collections.abc import Iterable

from msgspec import Struct

from raft_console.asks.matcher import AskTotals, compute_totals, find_asks
from raft_console.diagnosis import answers
from raft_console.diagnosis.checks import BROKEN, OK, UNKNOWN, WARNING
from raft_console.diagnosis.presence import get_served_dot, is_status_ambiguous
from raft_console.diagnosis.verdict import VERDICTS
from raft_console.errors import ConsoleError, NoResponseError
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import Diagnosis
from raft_console.text import format_duration

CREDENTIAL_MISSING = "credential_missing"
# Most severe first.
SEVERITIES = (BROKEN, WARNING, UNKNOWN, OK)
HEADINGS = ("name", "server", "dot", "verdict", "waiting", "unread", "answered", "median")
_VERDICT_RANKS = frozendict({verdict: rank for rank, verdict in enumerate((*VERDICTS, CREDENTIAL_MISSING))})


class AgentSummary(Struct, frozen=True, kw_only=True):
    """The result of polling one agent. A field is None if its value could not be observed."""

    profile: str
    server: str
    # None until the first poll has ended.
    diagnosis: Diagnosis | None = None
    dot: str | None = None
    # The age of the oldest unanswered ask, or 0 if there is none.
    waiting_seconds: float | None = None
    unread: int | None = None
    totals: AskTotals | None = None
    # The console's own requests got no response, which implies nothing about the agent.
    is_server_down: bool = False

    @property
    def severity(self) -> str:
        return self.diagnosis.severity if self.diagnosis else UNKNOWN

    @property
    def verdict(self) -> str:
        return self.diagnosis.verdict if self.diagnosis else "loading"

    def to_cells(self) -> tuple[str, ...]:
        """Return the table row, in the order of HEADINGS."""
        totals = self.totals
        median_seconds = totals.median_seconds if totals else None
        _, _, server_without_scheme = self.server.partition("://")
        return (
            self.profile,
            server_without_scheme or self.server,
            self.dot or "-",
            self.verdict,
            format_duration(self.waiting_seconds) if self.waiting_seconds else "-",
            "-" if self.unread is None else f"{self.unread:,}",
            f"{totals.answered_count} of {totals.ask_count}" if totals and totals.ask_count else "-",
            "-" if median_seconds is None else format_duration(median_seconds),
        )


def summarize_poll(profile: str, state: AgentState, diagnosis: Diagnosis) -> AgentSummary:
    now = diagnosis.at
    transcript = answers.get_current_transcript(state)
    if transcript is None and state.traffic and state.mode is Mode.LOCAL:
        transcript = state.traffic.mail.transcript
    asks = find_asks(transcript)
    oldest_open_ask_at = next((ask.message.at for ask in asks if not ask.answered_by), now)
    dot = get_served_dot(state, now)
    has_unanswered_request = any(isinstance(failure, NoResponseError) for failure in state.failures.values())
    return AgentSummary(
        profile=profile,
        server=state.server,
        diagnosis=diagnosis,
        dot=dot.state if dot and not is_status_ambiguous(state) else None,
        waiting_seconds=max(now - oldest_open_ask_at, 0) if transcript else None,
        unread=state.unread.count if state.unread and state.is_current(DataSource.UNREAD) else None,
        totals=compute_totals(asks) if transcript else None,
        is_server_down=diagnosis.verdict == "server_unreachable" and has_unanswered_request,
    )


def summarize_missing_credential(profile: str, server: str, error: ConsoleError, now: float) -> AgentSummary:
    fix = error.advice or "Correct its profile, or its [agents] entry in config.toml."
    diagnosis = Diagnosis(now, CREDENTIAL_MISSING, error.message, fix, checks=[], severity=BROKEN)
    return AgentSummary(profile=profile, server=server, diagnosis=diagnosis)


def summarize_skipped_poll(profile: str, server: str, reason: str, now: float) -> AgentSummary:
    diagnosis = Diagnosis(now, "unknown", reason, fix="", checks=[], severity=UNKNOWN)
    return AgentSummary(profile=profile, server=server, diagnosis=diagnosis)


def is_tap_sufficient(state: AgentState, diagnosis: Diagnosis) -> bool:
    """Whether the tap's record suffices for a verdict: it is current, and the agent's calls reach Raft."""
    is_current = any(check.name == "tap" and check.state == OK for check in diagnosis.checks)
    is_unreachable = state.traffic is not None and state.traffic.unreachable is not None
    return is_current and diagnosis.severity != UNKNOWN and not is_unreachable


def sort_by_severity(summaries: Iterable[AgentSummary]) -> list[AgentSummary]:
    """Sort the most severe first, then by the precedence of the verdict, and then by profile name."""

    def rank_summary(summary: AgentSummary) -> tuple[int, int, str]:
        return SEVERITIES.index(summary.severity), _VERDICT_RANKS.get(summary.verdict, 0), summary.profile

    return sorted(summaries, key=rank_summary)
