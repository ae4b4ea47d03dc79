"""`inbox reply`: posts a message as the agent."""

from pathlib import Path

import click

from raft_console.cli import options, runner
from raft_console.operate.replies import ReplyResult
from raft_console.protocol.send_rules import SendOutcome
from raft_console.session import Session
from raft_console.system import files
from raft_console.text import format_count
lazy from raft_console.cli import terminal

_EXIT_CODES_BY_OUTCOME = frozendict({SendOutcome.SENT: 0, SendOutcome.HELD: 1, SendOutcome.UNKNOWN: 4})


@click.command()
@click.argument("target")
@click.argument("text")
@click.option("--anyway", is_flag=True, help="Send even if others have written since you last looked.")
@options.yes_option
@options.json_option
@runner.pass_session()
async def reply(session: Session, target: str, text: str, anyway: bool, yes: bool, as_json: bool) -> int:
    """Post TEXT to the conversation TARGET as the agent. A TEXT of - reads stdin. Marks nothing read."""
    if text == "-":
        text = files.read_text(Path("-")).replace("\r\n", "\n").rstrip("\n")
    session.mode_control.allow_writes()
    terminal.confirm_action(
        yes, session.state.agent_label, f"This is posted to {target} as the agent, and cannot be taken back."
    )

    def print_outcome(result: ReplyResult) -> None:
        advice = " Peek at them first, or pass --anyway." if result.outcome is SendOutcome.HELD else ""
        terminal.print_result(as_json, result.reply, [result.summary + advice])

    result = await session.replies.send_reply(target, text, force=anyway, on_result=print_outcome)
    pending_sends = session.replies.list_pending_sends(target.strip())
    if other_count := sum(text not in pending_send.texts for pending_send in pending_sends):
        other_replies = format_count(other_count, "other reply", "other replies")
        terminal.print_stderr(
            f"The outcome of {other_replies} to {target} is not known yet. Run inbox peek to find out."
        )
    return _EXIT_CODES_BY_OUTCOME[result.outcome]
