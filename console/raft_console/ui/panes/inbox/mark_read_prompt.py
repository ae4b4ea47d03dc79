"""The prompt that must be confirmed before mail is marked read. It names each conversation and its count."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from raft_console.errors import ConsoleError
from raft_console.protocol import ack, addressing
from raft_console.protocol.ack import ConfirmedMail
from raft_console.protocol.identity import Identity
from raft_console.text import format_message_counts
from raft_console.ui import styled_text
from raft_console.ui.base import BaseConsole
from raft_console.ui.styled_text import Block, Part
lazy from raft_console.operate.mark_read import MarkReadPlan
lazy from raft_console.ui import dialogs, mail_view

_MAX_TEXT_CELLS = 84
# The cells of the terminal's width that the dialog's margin, border and padding take.
_DIALOG_OVERHEAD_CELLS = 8
_COLUMN_GAP_CELLS = 3
_MAX_NAMED_TARGET_COUNT = 5


async def confirm_mark_read(
    console: BaseConsole,
    plans: Sequence[MarkReadPlan],
    failures: Mapping[str, ConsoleError],
    previously_rendered: ConfirmedMail,
) -> bool:
    """Return whether the operator confirmed `plans`.

    `failures` has the targets that could not be scanned. `previously_rendered` is the mail that had been
    drawn in full when the action started.
    """
    title = f"Mark {format_covered_counts([plan for plan in plans if plan.mail_to_mark])} read"
    text_width = min(console.size.width - _DIALOG_OVERHEAD_CELLS, _MAX_TEXT_CELLS)
    blocks: list[Block] = [_render_plan_details(plan) for plan in plans if not _is_only_chatter(plan)]
    blocks += _render_chatter_table([plan for plan in plans if _is_only_chatter(plan)], text_width)
    if failures:
        blocks.append(styled_text.build_marked_field("✗", "error", (format_failures(failures), "error")))
    blocks += _render_newly_rendered_mail(plans, previously_rendered, console.state.agent)
    consequence = "The agent will never receive this mail."
    return await dialogs.confirm_action(
        console, title, consequence, "Mark read", blocks, requires_full_scroll=True
    )


def _is_only_chatter(plan: MarkReadPlan) -> bool:
    return not (plan.addressed_count or plan.remaining)


def _render_covered_count(plan: MarkReadPlan) -> Text:
    return styled_text.build_line((plan.target, "accent"), f" {len(plan.mail_to_mark):,}")


def _render_plan_details(plan: MarkReadPlan) -> Text:
    parts: list[Part] = [_render_covered_count(plan)]
    if plan.addressed_count:
        parts.append((f"{plan.addressed_count:,} for the agent, which you have seen", "warning"))
    if plan.remaining:
        parts.append((f"{len(plan.remaining):,} left unread, as you have not seen all of it", "muted"))
    return styled_text.join_parts(parts)


def _render_chatter_table(plans: Sequence[MarkReadPlan], width: int) -> Iterator[Block]:
    """Yield the target and count of each plan, in as many columns as fit in `width`."""
    if not plans:
        return
    entries = [_render_covered_count(plan) for plan in plans]
    column_width = max(entry.cell_len for entry in entries) + _COLUMN_GAP_CELLS
    column_count = max(width // column_width, 1)
    yield styled_text.build_line(("Only chatter, with no DM, mention or task:", "muted"))
    for *leading_entries, last_entry in itertools.batched(entries, column_count, strict=False):
        padded_entries = [styled_text.pad_to_width(entry, column_width) for entry in leading_entries]
        yield styled_text.build_line(*padded_entries, last_entry)


def _render_newly_rendered_mail(
    plans: Sequence[MarkReadPlan], previously_rendered: ConfirmedMail, agent: Identity
) -> Iterator[Block]:
    """Yield the addressed mail that is not in `previously_rendered`: the operator has not read it yet."""
    newly_rendered = [
        mail
        for plan in plans
        for mail in plan.mail_to_mark
        if not (addressing.is_chatter(mail, agent) or ack.is_confirmed(mail, previously_rendered))
    ]
    if newly_rendered:
        yield styled_text.BLANK
        yield from mail_view.render_mail_to_clear(newly_rendered, agent, ())


def format_covered_counts(plans: Sequence[MarkReadPlan]) -> str:
    return format_message_counts({plan.target: len(plan.mail_to_mark) for plan in plans})


def format_failures(failures: Mapping[str, ConsoleError]) -> str:
    """Return one sentence for each distinct error message in `failures`, which is keyed by target."""
    targets_by_message: defaultdict[str, list[str]] = defaultdict(list)
    for target, error in failures.items():
        targets_by_message[str(error)].append(target)
    return " ".join(
        f"Failed in {_format_targets(targets)}: {message}" for message, targets in targets_by_message.items()
    )


def _format_targets(targets: Sequence[str]) -> str:
    names = ", ".join(targets[:_MAX_NAMED_TARGET_COUNT])
    omitted_count = len(targets) - _MAX_NAMED_TARGET_COUNT
    return f"{names} and {omitted_count} more" if omitted_count > 0 else names
