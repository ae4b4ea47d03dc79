"""`status send`: reports a status as the agent, unless Raft is predicted to reject it."""

import click

from raft_console.cli import options, runner
from raft_console.cli.prediction_formatter import format_prediction
from raft_console.errors import ConsoleError
from raft_console.protocol.activity import STATES, BatchRejection
from raft_console.session import Session
lazy from raft_console.cli import terminal


@click.command()
@click.argument("state", type=click.Choice(STATES))
@click.option("--detail", help="What the agent is doing. At most 200 UTF-16 units (an emoji takes two).")
@options.yes_option
@options.json_option
@runner.pass_session()
async def send(session: Session, state: str, detail: str | None, yes: bool, as_json: bool) -> int:
    """Report a status as the agent, which teammates see beside its name.

    An agent's first report cannot be undone: from then on, its hook events no longer change that status.
    """
    draft = session.status_draft
    reports = session.status_reports
    event = {"status": state}
    if detail:
        event["detail"] = detail
    draft.load_events([event])
    body = draft.build_request()
    response = reports.predict_result(body).batch_outcome
    if isinstance(response, BatchRejection):
        if as_json:
            terminal.print_json(format_prediction(response, body).json_value)
        raise ConsoleError(f"Nothing was sent, because Raft would answer {response.code}. {response.reason}")

    session.mode_control.allow_writes()
    name_to_type = session.state.handle if reports.may_be_first_report(body) else ""
    terminal.confirm_action(yes, session.state.agent_label, reports.describe_consequence(body), name_to_type)
    # The request is built again, so that its timestamp does not include the time spent at the prompt.
    result = await reports.send_report(draft.build_request())
    terminal.print_result(as_json, result.reply, [result.summary])
    return 0 if result.is_accepted else 1
