"""`inbox done`: marks read what `inbox peek` printed, or every conversation that has only chatter."""

from collections.abc import Mapping
from typing import NamedTuple

import click

from raft_console.cli import options, runner
from raft_console.cli.commands.inbox_batch import LOCK_HOLDER
from raft_console.errors import ConsoleError, RefusedError
from raft_console.journal.keys import DisplayRecord
from raft_console.operate.display_records import DisplayRecordStore
from raft_console.protocol import targets
from raft_console.protocol.json_codec import Json
from raft_console.session import Session
from raft_console.text import format_message_counts, sanitize_line
lazy from raft_console.cli import terminal


class _ChatterReport(NamedTuple):
    """The result of `--chatter`. Each mapping is keyed by the conversation's target."""

    # Messages that were marked read, or that would be in a dry run.
    cleared_counts: Mapping[str, int]
    # Messages left unread, because something in their conversation is addressed to the agent.
    remaining_counts: Mapping[str, int]
    failures: Mapping[str, ConsoleError]


@click.command()
@click.argument("target", required=False)
@click.option("--chatter", is_flag=True, help="Clear each conversation with nothing addressed to the agent.")
@click.option("--dry-run", is_flag=True, help="Say what would be marked read, and mark nothing.")
@options.yes_option
@options.json_option
@runner.pass_session()
async def done(
    session: Session, target: str | None, chatter: bool, dry_run: bool, yes: bool, as_json: bool
) -> int:
    """Mark a conversation read, as far as you have seen it.

    It covers the messages in TARGET that inbox peek last printed in this shell. The agent will never receive
    them. --chatter needs no peek: it marks read every conversation (or only TARGET) whose unread messages
    include no DM, mention or task.
    """
    if target is not None:
        target = targets.validate_target(target)
    elif not chatter:
        raise RefusedError("Name a conversation, or pass --chatter.")
    if not dry_run:
        session.mode_control.take_over(LOCK_HOLDER)
    if target is None or chatter:
        report = await _clear_chatter(session, target, dry_run=dry_run, yes=yes)
        _print_chatter_report(report, dry_run=dry_run, as_json=as_json)
        return 1 if report.failures else 0
    await _clear_peeked_mail(session, target, dry_run=dry_run, yes=yes, as_json=as_json)
    return 0


async def _clear_peeked_mail(
    session: Session, target: str, *, dry_run: bool, yes: bool, as_json: bool
) -> None:
    record_store = DisplayRecordStore(session.journal, target)
    display_record = await record_store.get_clearable_record(
        f"Run inbox peek on {target} in this shell first."
    )
    if not display_record.mail:
        raise ConsoleError(f"inbox peek showed nothing unread in {target}, so there is nothing to mark.")
    counts = {target: len(display_record.mail)}
    if dry_run:
        json_value = {"dryRun": True, "conversations": _serialize_counts(counts)}
        terminal.print_result(as_json, json_value, [f"Would mark {format_message_counts(counts)} read."])
        return

    terminal.confirm_action(yes, session.state.agent_label, _describe_consequence(counts))
    read_seq = display_record.position
    through_seq = max(mail.seq or 0 for mail in display_record.mail)
    content_hashes = {mail.id: mail.content_hash for mail in display_record.mail}
    result = await session.mark_read_service.mark_conversation_read(
        target, read_seq, through_seq, content_hashes, allow_partial=False
    )
    if result.failure:
        raise result.failure
    await record_store.save_record(DisplayRecord([]), after_clearing=True)
    terminal.print_result(as_json, result.reply, [f"Marked {format_message_counts(counts)} read."])


async def _clear_chatter(session: Session, target: str | None, *, dry_run: bool, yes: bool) -> _ChatterReport:
    """Mark `target` read if it has only chatter. If `target` is None, do so for every conversation."""
    scanned_targets = [target] if target else await session.watcher.unread.fetch_all_targets()
    scan = await session.mark_read_service.scan_unread(scanned_targets)
    plans = session.mark_read_service.build_chatter_plans(scan)
    planned_counts = {plan.target: len(plan.mail_to_mark) for plan in plans}
    remaining_counts = {
        conversation.target: len(conversation.mail)
        for conversation in scan.conversations
        if conversation.mail and conversation.target not in planned_counts
    }
    if dry_run or not plans:
        return _ChatterReport(planned_counts, remaining_counts, scan.failures)

    prompt_lines = [_describe_consequence(planned_counts)]
    prompt_lines += [f"  {sanitize_line(plan.target)}  {len(plan.mail_to_mark):,}" for plan in plans]
    terminal.confirm_action(yes, session.state.agent_label, "\n".join(prompt_lines))
    results = await session.mark_read_service.execute_plans(plans)
    cleared_counts = {result.target: result.cleared_count for result in results if result.cleared_count}
    failures = scan.failures | {result.target: result.failure for result in results if result.failure}
    return _ChatterReport(cleared_counts, remaining_counts, failures)


def _print_chatter_report(report: _ChatterReport, *, dry_run: bool, as_json: bool) -> None:
    json_value = {
        "dryRun": dry_run,
        "conversations": _serialize_counts(report.cleared_counts),
        "left": _serialize_counts(report.remaining_counts),
        "failed": [{"target": target, "error": str(error)} for target, error in report.failures.items()],
    }
    rows = [(target, f"{count:,}") for target, count in report.cleared_counts.items()]
    terminal.print_result(as_json, json_value, terminal.format_table(rows))

    if report.cleared_counts:
        verb = "Would mark" if dry_run else "Marked"
        terminal.print_stderr(f"{verb} {format_message_counts(report.cleared_counts)} read.")
    elif report.failures:
        terminal.print_stderr("No chatter was cleared.")
    else:
        terminal.print_stderr("No conversation holds only chatter.")
    if report.remaining_counts:
        remaining_messages = format_message_counts(report.remaining_counts)
        terminal.print_stderr(f"Left unread, as some of it is addressed to the agent: {remaining_messages}.")
    for target, error in report.failures.items():
        terminal.print_stderr(f"{target} failed: {error}")


def _describe_consequence(counts: Mapping[str, int]) -> str:
    return f"{format_message_counts(counts)} will be marked read, and never given to the agent."


def _serialize_counts(counts: Mapping[str, int]) -> list[Json]:
    return [{"target": target, "count": count} for target, count in counts.items()]
