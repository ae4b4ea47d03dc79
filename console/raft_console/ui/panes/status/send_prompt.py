"""The prompt that must be confirmed before a status report is sent."""

from raft_console.errors import ConsoleError, NoResponseError
from raft_console.operate.status_draft import DraftSendResult, StatusDraft
from raft_console.protocol.json_codec import Json
from raft_console.protocol.prediction import Prediction
from raft_console.ui import styled_text
from raft_console.ui.backends import StatusBackend
from raft_console.ui.base import BaseConsole
lazy from raft_console.ui import dialogs, json_view
lazy from raft_console.ui.panes.status import prediction_view


async def confirm_and_send(
    console: BaseConsole, backend: StatusBackend, draft: StatusDraft, body: Json, prediction: Prediction
) -> None:
    """Send `body` if the operator confirms. Any outcome, even an error, is stored in `draft.result`."""
    if not await _confirm_report(console, backend, body, prediction):
        draft.result = DraftSendResult("not sent", "The prompt was cancelled.")
        return
    draft.mark_sent(body)
    try:
        result = await backend.send_report(body)
    except NoResponseError:
        advice = "It may have been applied. Sent again unchanged, it keeps its eventId."
        draft.result = DraftSendResult("no reply", advice)
        raise
    except ConsoleError as error:
        draft.result = DraftSendResult("failed", error.message)
        raise
    draft.record_response(result.summary)
    console.show_notification(result.summary, "information" if result.is_accepted else "warning")


async def _confirm_report(
    console: BaseConsole, backend: StatusBackend, body: Json, prediction: Prediction
) -> bool:
    # An agent's first report permanently stops hook events from changing its dot.
    is_irreversible = backend.may_be_first_report(body) and console.setup.is_persistent
    blocks = [
        styled_text.build_line(("Raft would answer", "muted")),
        *prediction_view.render_prediction(prediction, console.state.rules, console.now()),
        styled_text.BLANK,
        *json_view.render_request(body),
    ]
    consequence = backend.describe_consequence(body)
    return await dialogs.confirm_action(
        console, "Report a status", consequence, "Send", blocks, requires_typed_name=is_irreversible
    )
