"""Renders pulled messages: as a list row, in full, and as a prompt lists them."""

from collections.abc import Collection, Iterator, Sequence

from rich.text import Text

from raft_console.protocol import addressing, json_codec, targets
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Mail
from raft_console.text import format_duration, truncate_text
from raft_console.ui import styled_text
from raft_console.ui.styled_text import Block, Part, StyledString
lazy from raft_console.ui import json_view, markdown

_MAX_PREVIEW_CHARACTERS = 400
_MAX_CHATTER_CHARACTERS = 44
_LABEL_CELLS = 7


def format_preview(text: str) -> str:
    """Return the start of `text` on one line, with ↵ for each line break."""
    lines = (" ".join(line.split()) for line in text[:_MAX_PREVIEW_CHARACTERS].split("\n"))
    return " ↵ ".join(line for line in lines if line)


def render_mail_row(mail: Mail, now: float, width: int, agent: Identity) -> list[Text]:
    """Return the two lines of a list row: the metadata, and a preview of the text."""
    age = format_duration(now - mail.posted_at) if mail.posted_at else ""
    left = styled_text.join_parts([(mail.target, "accent"), (mail.sender, "muted")], "  ")
    right = styled_text.join_parts([_get_tag(mail, agent), (f"{age:>6}", "muted")], " ")
    return [styled_text.justify_line(left, right, width), styled_text.build_line(format_preview(mail.text))]


def _get_tag(mail: Mail, agent: Identity) -> StyledString:
    if mail.message is None:
        return "unparsed", "error"
    if mail.is_app_event:
        return "app", "accent"
    if mail.message.task_number:
        return f"task #{mail.message.task_number}", "accent"
    if addressing.is_mention(mail, agent):
        return "mention", "warning"
    return "", ""


def render_full_mail(mail: Mail, now: float) -> Iterator[Block]:
    message = mail.message
    if message is None:
        explanation = f"A message in {mail.target} that cannot be parsed, as it came:"
        yield styled_text.build_line((explanation, "error"))
        yield from json_view.render_json(json_codec.dumps(mail.raw, indent=2))
        return
    age = f"{format_duration(now - mail.posted_at)} ago" if mail.posted_at else ""
    seq_label = f"seq {mail.seq}" if mail.seq else ""
    yield styled_text.join_parts([(mail.sender, "strong"), (age, "muted"), (seq_label, "muted")])
    yield from markdown.render_markdown(mail.text)
    if message.task_number:
        assignee = message.task_assignee_name or "unassigned"
        yield _build_field("task", f"#{message.task_number}, {message.task_status}, {assignee}")
    for attachment in message.attachments or ():
        size = "" if attachment.size_bytes is None else f"{attachment.size_bytes:,} bytes"
        parts: list[Part] = [attachment.filename, (attachment.mime_type or "", "muted"), (size, "muted")]
        yield _build_field("file", styled_text.join_parts(parts))


def render_target_explanation(mail: Mail) -> Iterator[Block]:
    """Explain the target of an app event, a thread or a task. Other targets need no explanation."""
    target = targets.parse_target(mail.target)
    if mail.is_app_event:
        explanation = "An app event comes once, and stays here until acknowledged. Enter shows its data."
        yield styled_text.build_line((explanation, "muted"))
    elif target and target.thread:
        yield _build_field("thread", f"under message {target.thread} in {target.root}")
    elif target and target.task:
        yield _build_field("task", f"the conversation of #{target.task} in {target.root}")


def _build_field(label: str, value: Part) -> Block:
    return styled_text.build_field(label, value, width=_LABEL_CELLS)


def render_mail_to_clear(
    batch: Sequence[Mail], agent: Identity, hidden_ids: Collection[str]
) -> Iterator[Block]:
    """List the messages that a prompt would clear: chatter truncated, and everything else in full.

    Those in `hidden_ids` are labelled as hidden by the filter.
    """
    seq_labels = [_format_seq(mail) for mail in batch]
    seq_width = styled_text.get_max_width(seq_labels)
    for mail, seq_label in zip(batch, seq_labels, strict=True):
        label = styled_text.build_line((f"{seq_label:>{seq_width}}  ", "muted"))
        filter_note = "(hidden by the filter)" if mail.id in hidden_ids else ""
        heading = styled_text.join_parts(
            [(mail.target, "accent"), (mail.sender, "muted"), (filter_note, "warning")], "  "
        )
        if addressing.is_chatter(mail, agent):
            preview = truncate_text(format_preview(mail.text), _MAX_CHATTER_CHARACTERS)
            yield styled_text.Field(label, styled_text.build_line(heading, "  ", preview))
            continue
        first_line, *other_lines = styled_text.build_paragraph(_format_text_with_files(mail))
        yield styled_text.Field(label, styled_text.build_line(heading, "  ", first_line))
        indent = styled_text.build_line(" " * label.cell_len)
        yield from (styled_text.Field(indent, line) for line in other_lines)


def _format_seq(mail: Mail) -> str:
    if mail.seq:
        return str(mail.seq)
    return "app" if mail.is_app_event else "?"


def _format_text_with_files(mail: Mail) -> str:
    if mail.message is None:
        return f"unparsed {mail.text}"
    file_lines = [f"file {attachment.filename}" for attachment in mail.message.attachments or ()]
    return "\n".join([mail.text, *file_lines])
