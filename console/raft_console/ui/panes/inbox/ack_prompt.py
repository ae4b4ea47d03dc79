"""The prompt that must be confirmed before pulled mail is acknowledged."""

from collections.abc import Collection, Sequence

from raft_console.protocol import ack
from raft_console.protocol.messages import Mail
from raft_console.text import format_count
from raft_console.ui.backends import BatchBackend
from raft_console.ui.base import BaseConsole
lazy from raft_console.ui import dialogs, mail_view
lazy from raft_console.ui.panes.inbox import pull_prompt


async def confirm_and_acknowledge(
    console: BaseConsole,
    backend: BatchBackend,
    covered: Sequence[Mail],
    *,
    batch_size: int,
    listed_ids: Collection[str],
    skip_through: int,
) -> bool:
    """Acknowledge `covered` if the operator confirms, and return whether they did.

    `listed_ids` are the ids that match the pane's filter. The prompt shows the other mail too, and says
    that it is hidden. A non-zero `skip_through` also skips the rows that Raft withheld, up to that seq.
    """
    hidden_ids = {mail.id for mail in covered if mail.id not in listed_ids}
    app_events = await backend.fetch_pending_app_events()
    consequence = _describe_consequence(len(hidden_ids), len(app_events), skips_withheld=bool(skip_through))
    blocks = list(mail_view.render_mail_to_clear(covered, console.state.agent, hidden_ids))
    title = f"Acknowledge {len(covered)} of the {batch_size} pulled"
    if not await dialogs.confirm_action(
        console, title, consequence, "Acknowledge", blocks, requires_full_scroll=True
    ):
        return False
    result = await backend.acknowledge_mail(ack.build_confirmations(covered), skip_through)
    console.show_notification(result.summary, "information" if result.is_complete else "warning")
    return True


def _describe_consequence(hidden_count: int, app_event_count: int, *, skips_withheld: bool) -> str:
    sentences = ["This mail leaves the inbox for good, and the agent will never receive it."]
    if hidden_count:
        sentences.append(f"The filter hides {hidden_count} of them.")
    if skips_withheld:
        sentences.append(ack.WITHHELD_EXPLANATION)
        sentences.append("They will be skipped for good, unseen.")
    if app_event_count:
        sentences.append(f"This also pulls {format_count(app_event_count, 'app event')}.")
        sentences.append(pull_prompt.APP_EVENT_CONSEQUENCE)
    return " ".join(sentences)
