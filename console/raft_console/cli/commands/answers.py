"""`answers`: lists the agent's asks, and whether each was read and answered."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import click

from raft_console.asks import matcher
from raft_console.asks.matcher import Ask, AskTotals
from raft_console.asks.transcript import Transcript
from raft_console.cli import options, runner
from raft_console.protocol import rules, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.session import Session
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.text import format_duration, truncate_text
lazy from raft_console.cli import terminal

_AGE_PATTERN = re.compile(r"(?P<amount>[0-9]{1,9}(?:\.[0-9]+)?) *(?P<unit>s|m|min|h|d)")
_SECONDS_PER_UNIT = frozendict(s=1, m=60, min=60, h=3600, d=86_400)
_MAX_PREVIEW_SOURCE_CHARACTERS = 400
_MAX_PREVIEW_COLUMNS = 60


class _AskRow(NamedTuple):
    """The cells of one ask in the text table."""

    age: str
    target: str
    sender: str
    progress: str
    preview: str


def _parse_age_seconds(context: click.Context, parameter: click.Parameter, text: str) -> float:
    if match := _AGE_PATTERN.fullmatch(text.strip().lower()):
        seconds = float(match["amount"]) * _SECONDS_PER_UNIT[match["unit"]]
        if 0 < seconds <= rules.MAX_SEARCH_AGE_SECONDS:
            return seconds
    raise click.BadParameter("Give a number and s, m, h or d, such as 90m or 24h, of at most 29d.")


@click.command()
@click.option(
    "--since",
    "lookback_seconds",
    default="24h",
    show_default=True,
    metavar="AGE",
    callback=_parse_age_seconds,
    help="How far back to look, such as 90m or 7d. At most 29d.",
)
@options.answer_within_option
@options.json_option
@runner.pass_session()
async def answers(
    session: Session, lookback_seconds: float, answer_within_seconds: int | None, as_json: bool
) -> None:
    """List what the agent was asked, and whether it has read and answered that. Marks nothing read.

    An ask is a DM, a mention or a task for the agent. It counts as answered once the agent posts in that
    conversation or in the thread under it, reacts to it, or claims the task.
    """
    await session.watcher.conversations.refresh_asks(lookback_seconds)
    if not as_json:
        # Only the text output has read times, which come from the tap.
        await session.watcher.tap.read_records()
    state = session.state
    if failure := state.failures.get(DataSource.TRANSCRIPT):
        raise failure
    transcript = state.transcript
    assert transcript
    now = session.clock.now()
    overdue_seconds = answer_within_seconds or state.answer_within_seconds
    asks = matcher.find_asks(transcript)
    if as_json:
        terminal.print_json(_serialize_report(asks, transcript, now, overdue_seconds))
    else:
        rows = [_build_row(ask, state, now, overdue_seconds) for ask in asks]
        _print_table(rows, _format_totals(transcript, matcher.compute_totals(asks)))
    _print_coverage_warnings(asks, transcript)


def _serialize_report(
    asks: Sequence[Ask], transcript: Transcript, now: float, overdue_seconds: float
) -> Json:
    totals = matcher.compute_totals(asks)
    return {
        "asks": [_serialize_ask(ask, ask.is_overdue(now, overdue_seconds)) for ask in asks],
        "summary": {
            "count": totals.ask_count,
            "answered": totals.answered_count,
            "overdue": sum(ask.is_overdue(now, overdue_seconds) for ask in asks),
            "medianSeconds": _round_seconds(totals.median_seconds),
            "p95Seconds": _round_seconds(totals.p95_seconds),
            "since": timestamps.format_timestamp(transcript.asks_since),
            "dmsSince": timestamps.format_timestamp(transcript.dms_since),
            "tasksSeen": transcript.includes_tasks,
        },
    }


def _serialize_ask(ask: Ask, is_overdue: bool) -> Json:
    message = ask.message
    return {
        "messageId": message.id,
        "target": message.target,
        "sender": message.sender,
        "text": message.text,
        "askedAt": timestamps.format_timestamp(message.at),
        "state": ask.state,
        "overdue": is_overdue,
        "answeredBy": ask.answered_by or None,
        "answeredAt": ask.answered_at and timestamps.format_timestamp(ask.answered_at),
        "secondsToAnswer": _round_seconds(ask.seconds_to_answer),
    }


def _round_seconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)


def _build_row(ask: Ask, state: AgentState, now: float, overdue_seconds: float) -> _AskRow:
    message = ask.message
    pulled_at = None
    if state.traffic:
        pulled_at = state.traffic.mail.get_first_pull_time(message.id, ask.answered_at)
    progress = matcher.describe_progress(ask, now, pulled_at)
    if ask.is_overdue(now, overdue_seconds):
        progress += ", overdue"
    single_line_text = " ".join(message.text[:_MAX_PREVIEW_SOURCE_CHARACTERS].split())
    return _AskRow(
        age=f"{format_duration(now - message.at)} ago",
        target=message.target,
        sender=message.sender,
        progress=progress,
        preview=truncate_text(single_line_text, _MAX_PREVIEW_COLUMNS),
    )


def _format_totals(transcript: Transcript, totals: AskTotals) -> str:
    line = matcher.format_totals(transcript)
    if totals.p95_seconds is not None:
        line += f" · 95th percentile {matcher.format_latency(totals.p95_seconds)}"
    return line


def _print_table(rows: Sequence[_AskRow], totals_line: str) -> None:
    lines = terminal.format_table(rows)
    if rows:
        lines.append("")
    terminal.print_lines(*lines, totals_line)
    if any(row.progress.startswith("read within") for row in rows):
        terminal.print_stderr(
            "“read within” is an upper bound: Raft keeps no read times. The tap records exact ones."
        )


def _print_coverage_warnings(asks: Sequence[Ask], transcript: Transcript) -> None:
    if gaps := matcher.describe_coverage_gaps(transcript):
        terminal.print_stderr(gaps)
    if unknown_count := sum(ask.is_read is None and not ask.answered_by for ask in asks):
        terminal.print_stderr(f"Raft did not say whether {unknown_count} of these had been read.")
