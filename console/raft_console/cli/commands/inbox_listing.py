"""`inbox list`, `inbox peek` and `inbox cleared`: print mail without marking any of it read."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence

import click

from raft_console.cli import options, runner
from raft_console.cli.commands.inbox_batch import LOCK_HOLDER
from raft_console.cli.message_formatter import format_full_mail
from raft_console.diagnosis.inbox import describe_undeliverable_mail
from raft_console.journal import cleared_mail
from raft_console.journal.cleared_mail import ClearedMail
from raft_console.journal.keys import DisplayRecord
from raft_console.operate.display_records import DisplayRecordStore
from raft_console.protocol import timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.messages import Mail
from raft_console.protocol.rules import HIDDEN_UNREAD_NOTICE
from raft_console.protocol.targets import APP_EVENT_PREFIX
from raft_console.session import Session
from raft_console.state.snapshots import EMPTY_BATCH, UnreadSnapshot
from raft_console.text import format_count, format_duration
lazy from raft_console.cli import terminal


@click.command("list")
@options.json_option
@runner.pass_session(confirm_identity=False)
async def list_unread(session: Session, as_json: bool) -> int:
    """List the conversations that have unread messages. Marks nothing read.

    It exits 1 if an app event was pulled here and not acknowledged, as the agent will never receive that.
    """
    _, listing = await asyncio.gather(
        session.watcher.confirm_identity(), session.watcher.unread.fetch_listing()
    )
    undeliverable_mail = session.state.undeliverable_mail
    if undeliverable_mail:
        terminal.print_stderr(
            f"held_by_console: {describe_undeliverable_mail(undeliverable_mail)} Print it with inbox peek, "
            "and clear it with inbox ack."
        )
    if not as_json:
        _print_unread_table(session.watcher.unread.build_snapshot(listing), undeliverable_mail)
    elif undeliverable_mail:
        terminal.print_json(listing.raw | {"heldByConsole": [mail.raw for mail in undeliverable_mail]})
    else:
        terminal.print_json(listing.raw)
    return 1 if undeliverable_mail else 0


def _print_unread_table(unread: UnreadSnapshot, undeliverable_mail: Sequence[Mail]) -> None:
    rows = []
    for conversation in unread.conversations:
        posted_at = unread.get_oldest_unread_time(conversation)
        age = f"{format_duration(unread.at - posted_at)} ago" if posted_at else ""
        mentions = format_count(conversation.mentions, "mention") if conversation.mentions else ""
        latest_message = f"latest from {conversation.latest_sender_name or '?'} {age}"
        rows.append((conversation.target, f"{conversation.unread} unread", mentions, latest_message))
    rows += [(app.target, f"{app.unread} unread", "", app.preview or "") for app in unread.apps]
    for mail in undeliverable_mail:
        first_line, _, _ = mail.text.partition("\n")
        rows.append((mail.target, "held here", "", first_line))
    lines = terminal.format_table(rows) + [f"Cannot be parsed: {item}" for item in unread.unparsed]
    if lines:
        terminal.print_lines(*lines)
    else:
        terminal.print_stderr("Nothing is unread.")


@click.command()
@click.argument("target")
@options.json_option
@runner.pass_session()
async def peek(session: Session, target: str, as_json: bool) -> None:
    """Show a conversation's unread messages. If none is unread, its latest. Marks nothing read.

    TARGET is a conversation, such as '#ops' or dm:@mei. It can also be an app event that was pulled here,
    such as agent-event:1a2b3c4d. If a reply of yours to TARGET got no answer from Raft, this finds out
    whether it arrived.
    """
    if app_event := await _load_pending_app_event(session, target.strip()):
        terminal.print_result(as_json, {"messages": [app_event.raw]}, format_full_mail(app_event))
        return
    page = await session.watcher.history.peek_conversation(target)
    shown_mail = page.unread_mail or page.read_mail
    terminal.print_result(as_json, page.raw_reply, (*format_full_mail(mail) for mail in shown_mail))
    display_record = DisplayRecord.from_mail(page.unread_mail, page.read_seq)
    await DisplayRecordStore(session.journal, page.target).save_record(display_record)
    session.replies.record_shown(shown_mail)

    summary = f"The agent has {format_count(len(page.unread_mail), 'unread message')} here."
    if page.has_newer:
        summary += " More will show once inbox done has marked these read."
    terminal.print_stderr(summary)
    if page.has_hidden_mail:
        terminal.print_stderr(HIDDEN_UNREAD_NOTICE)
    await session.replies.reconcile_pending_sends(page.target, terminal.print_stderr)


async def _load_pending_app_event(session: Session, address: str) -> Mail | None:
    """Return the app event at `address`, with its payload, if it is in the pending batch."""
    batch = session.batch_consumer.pending_batch or EMPTY_BATCH
    for mail in batch.mail:
        if mail.is_app_event and address in (mail.target, APP_EVENT_PREFIX + mail.id):
            if mail.id not in batch.payloads:
                # The event is already consumed, so fetching its payload takes nothing from the agent.
                session.mode_control.take_over(LOCK_HOLDER)
                batch = await session.batch_consumer.fetch_payloads()
            return batch.with_payload(mail)
    return None


@click.command("cleared")
@click.option(
    "--last",
    "max_message_count",
    type=click.IntRange(1, 10**6),
    default=1000,
    show_default=True,
    help="Print the newest N messages.",
    metavar="N",
)
@options.json_option
@runner.pass_session()
async def list_cleared(session: Session, max_message_count: int, as_json: bool) -> None:
    """Print the mail that was acknowledged or marked read here."""
    records = await cleared_mail.list_cleared(session.journal, max_message_count)
    json_rows = [_serialize_cleared_mail(record) for record in records]
    terminal.print_result(as_json, {"cleared": json_rows}, _format_cleared_mail(records))
    if records:
        terminal.print_stderr(f"{format_count(len(records), 'message')} cleared here.")
    else:
        terminal.print_stderr("Nothing has been cleared here.")


def _serialize_cleared_mail(record: ClearedMail) -> Json:
    return {
        "clearedAt": timestamps.format_timestamp(record.at),
        "how": record.method,
        "confirmed": record.is_confirmed,
        "target": record.mail.target,
        "message": record.mail.raw,
    }


def _format_cleared_mail(records: Iterable[ClearedMail]) -> Iterator[str]:
    for record in records:
        heading, *body_lines = format_full_mail(record.mail)
        yield heading if record.is_confirmed else f"{heading}  ({cleared_mail.UNCONFIRMED_NOTE})"
        yield from body_lines
