"""Formats mail for the `inbox` commands."""

from collections.abc import Iterator

from raft_console.protocol.messages import Mail
from raft_console.text import sanitize_lines


def format_full_mail(mail: Mail) -> Iterator[str]:
    """Yield a heading line, then the whole text and the name of each attachment, indented."""
    yield _format_heading(mail)
    for line in sanitize_lines(mail.text):
        yield f"    {line}"
    if mail.message and mail.message.attachments:
        for attachment in mail.message.attachments:
            yield f"    file: {attachment.filename}"


def _format_heading(mail: Mail) -> str:
    fields = [str(mail.seq or "app event"), mail.target, mail.sender, mail.id[:8]]
    if message := mail.message:
        fields.append(message.timestamp or "")
        if message.task_number:
            fields.append(f"task #{message.task_number} {message.task_status}")
    else:
        fields.append("cannot be parsed, so shown raw")
    return "  ".join(fields)
