"""The dialog that lists the mail that was acknowledged or marked read on this machine."""

import itertools
from collections.abc import Iterator, Sequence

from raft_console.journal.cleared_mail import UNCONFIRMED_NOTE, ClearedMail
from raft_console.text import format_count
from raft_console.ui import styled_text
from raft_console.ui.backends import MarkReadBackend
from raft_console.ui.base import BaseConsole
from raft_console.ui.styled_text import Block
lazy from raft_console.ui import dialogs, mail_view

_MAX_RECORD_COUNT = 5000


async def show_cleared_mail(console: BaseConsole, backend: MarkReadBackend) -> None:
    records = await backend.list_cleared(_MAX_RECORD_COUNT)
    title = f"Cleared here: {format_count(len(records), 'message')}, newest first"
    await dialogs.show_lazy_details(console, title, lambda: _render_records(console, records))


def _render_records(console: BaseConsole, records: Sequence[ClearedMail]) -> Iterator[Block]:
    """Group consecutive `records` by target and method, and yield the newest group first."""
    if not records:
        explanation = "Mail that you acknowledge or mark done is kept, and listed here."
        yield styled_text.build_line((explanation, "muted"))
    for _, group in itertools.groupby(reversed(records), lambda record: (record.mail.target, record.method)):
        oldest_first = list(group)[::-1]
        yield from _render_group(console, oldest_first)


def _render_group(console: BaseConsole, records: Sequence[ClearedMail]) -> Iterator[Block]:
    newest = records[-1]
    time = console.time_formatter.format_short(newest.at).strip()
    method = newest.method.replace("done", "marked read")
    summary = f"  {len(records):,} {method} at {time}"
    yield styled_text.build_line((newest.mail.target, "key"), (summary, "muted"))
    for record in records:
        yield from mail_view.render_full_mail(record.mail, console.now())
        if not record.is_confirmed:
            yield styled_text.build_line((UNCONFIRMED_NOTE, "warning"))
    yield styled_text.BLANK
