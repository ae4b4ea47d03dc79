"""`inbox pull` and `inbox ack`: fetch a batch as the agent would, and acknowledge what was printed."""

from collections.abc import Sequence

import click

from raft_console.cli import options, runner
from raft_console.cli.message_formatter import format_full_mail
from raft_console.errors import RefusedError
from raft_console.journal.keys import BATCH_SUBJECT, DisplayRecord
from raft_console.operate.display_records import DisplayRecordStore
from raft_console.protocol import ack
from raft_console.session import Session
from raft_console.state.snapshots import PendingBatch
from raft_console.text import format_count, sanitize_line
lazy from raft_console.cli import terminal

# How the holder of the consumer lock is described to another process, while an inbox command has it.
LOCK_HOLDER = "a raft-console inbox command"

_PULL_CONSEQUENCE = (
    "Raft remembers only the last batch that was pulled, so a running agent can lose mail."
    " App events pulled here will not reach it."
)


@click.command()
@options.yes_option
@options.json_option
@runner.pass_session()
async def pull(session: Session, yes: bool, as_json: bool) -> None:
    """Fetch unread messages as the agent would. Acknowledges nothing.

    Stop the agent first. Raft remembers only the last batch pulled, so a running agent can lose mail.
    """
    session.mode_control.take_over(LOCK_HOLDER)
    terminal.confirm_action(yes, session.state.agent_label, _PULL_CONSEQUENCE)
    batch = await session.batch_consumer.pull_batch()
    display_record = _print_batch(session, batch, as_json)
    await DisplayRecordStore(session.journal, BATCH_SUBJECT).save_record(display_record)


@click.command("ack")
@click.option(
    "--through",
    "through_seq",
    type=click.IntRange(1),
    metavar="SEQ",
    help="Acknowledge only the messages numbered up to SEQ, and no app events.",
)
@options.yes_option
@options.json_option
@runner.pass_session()
async def acknowledge(session: Session, through_seq: int | None, yes: bool, as_json: bool) -> int:
    """Acknowledge the batch last printed in this shell. Then print the next one.

    The agent will never receive those messages. A script may pull in one shell and acknowledge in another,
    as long as no other shell was shown different mail in between.
    """
    session.mode_control.take_over(LOCK_HOLDER)
    record_store = DisplayRecordStore(session.journal, BATCH_SUBJECT)
    display_record = await record_store.get_clearable_record("Run inbox pull in this shell first.")
    if through_seq:
        selected_mail = [mail for mail in display_record.mail if mail.seq and mail.seq <= through_seq]
        if not selected_mail:
            raise RefusedError(f"The batch last printed has no message up to seq {through_seq}.")
        skip_through_seq = 0
    else:
        selected_mail = list(display_record.mail)
        skip_through_seq = display_record.position

    consequence = _describe_ack([mail.label for mail in selected_mail], skips_withheld=bool(skip_through_seq))
    terminal.confirm_action(yes, session.state.agent_label, consequence)
    content_hashes = {mail.id: mail.content_hash for mail in selected_mail}
    result = await session.batch_consumer.acknowledge_mail(content_hashes, skip_through_seq)
    terminal.print_stderr(result.summary)
    next_record = _print_batch(session, result.batch, as_json)
    await record_store.save_record(next_record, after_clearing=True)
    return 0 if result.is_complete else 1


def _describe_ack(mail_labels: Sequence[str], *, skips_withheld: bool) -> str:
    lines = [f"{format_count(len(mail_labels), 'message')} will leave the inbox for good."]
    lines += [f"  {sanitize_line(label)}" for label in mail_labels]
    if skips_withheld:
        lines.append(f"{ack.WITHHELD_EXPLANATION} They will be skipped for good, unseen.")
    return "\n".join(lines)


def _print_batch(session: Session, batch: PendingBatch, as_json: bool) -> DisplayRecord:
    """Print `batch` in full. Return the record of what was printed, which limits what an ack may cover."""
    batch_mail = batch.mail
    lines = (*format_full_mail(batch.with_payload(mail)) for mail in batch_mail)
    terminal.print_result(as_json, batch.reply, lines)
    session.replies.record_shown(batch_mail)
    summary = f"{len(batch_mail)} pulled, not yet acknowledged." if batch_mail else "The batch is empty."
    if batch.reply.get("has_more"):
        summary += " More is waiting."
    terminal.print_stderr(summary)
    if batch.withheld_through:
        terminal.print_stderr(f"{ack.WITHHELD_EXPLANATION} Run inbox ack to skip them.")
    return DisplayRecord.from_mail(batch_mail, batch.withheld_through)
