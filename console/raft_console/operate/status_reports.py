"""Reporting a status, and comparing Raft's reply with the prediction."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from raft_console.client.api import Api
from raft_console.client.replies import ActivityReply
from raft_console.diagnosis import presence
from raft_console.errors import ConsoleError, NoResponseError
from raft_console.journal import keys
from raft_console.journal.database import Journal
from raft_console.protocol import timestamps
from raft_console.protocol.activity import BatchRejection, BatchResult
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.json_codec import Json
from raft_console.protocol.prediction import Prediction
from raft_console.protocol.presence import get_served_status, is_same_status
from raft_console.state.agent_state import OwnReports
from raft_console.state.snapshots import PresenceSnapshot
from raft_console.state.store import StateStore
from raft_console.system.clock import Clock

_MAX_STORED_ID_COUNT = 2000
# The statuses with which Raft rejects the body itself. The prediction covers these.
_INVALID_BODY_STATUSES = (400, 413)
_AS_PREDICTED = ", as predicted."


class ReportResult(NamedTuple):
    """Raft's reply to a status report, whether it accepted every event, and a summary for the operator."""

    reply: Json
    is_accepted: bool
    summary: str


class StatusReportService:
    """Predicts the result of a status report, sends it, and stores what later predictions depend on."""

    def __init__(self, api: Api, journal: Journal, store: StateStore, clock: Clock) -> None:
        self._api = api
        self._journal = journal
        self._store = store
        self._clock = clock
        self._last_sent_at_ms = 0
        # The event ids in requests that got no reply, which Raft may have applied.
        self._unconfirmed_ids: set[str] = set()

    def generate_timestamps(self, count: int) -> list[str]:
        """Return strictly increasing times that end now. Raft would clamp future times to the same value."""
        now_ms = timestamps.to_milliseconds(self._clock.now())
        first_ms = max(now_ms - count + 1, self._last_sent_at_ms + 1)
        return [timestamps.format_timestamp((first_ms + offset) / 1000) for offset in range(count)]

    def predict_result(self, body: Any) -> Prediction:
        return presence.predict_report_result(
            self._store.state, body, self._clock.now(), self._unconfirmed_ids
        )

    def may_be_first_report(self, body: Any) -> bool:
        return presence.can_be_first_report(self._store.state, body, self._clock.now())

    def describe_consequence(self, body: Any) -> str:
        """Return the text of the prompt that confirms sending `body`."""
        consequence = "This goes into the agent's activity log, and teammates see its dot change."
        if self.may_be_first_report(body):
            consequence += (
                " After an agent's first report, hook events never move its dot again. That cannot be undone."
            )
        return consequence

    async def send_report(self, body: Json) -> ReportResult:
        """Send `body`, and compare Raft's counts and the resulting dot with the prediction."""
        prediction = self.predict_result(body)
        expected_result = prediction.batch_outcome
        is_first_report = self.may_be_first_report(body)
        self._last_sent_at_ms = timestamps.to_milliseconds(self._clock.now())
        reply, outcome = await self._post_report(body, expected_result)
        result_if_resent = prediction.batch_outcome_if_resent
        was_resent = result_if_resent is not None and outcome == _format_expected_result(result_if_resent)
        previous_presence = self._store.state.presence
        if isinstance(expected_result, BatchResult) and (reply.accepted_count or was_resent):
            self._record_applied_report(prediction, expected_result, is_first_report=is_first_report)
        if was_resent:
            comparison = ": the earlier attempt had arrived, and used the same eventId."
        elif outcome != _format_expected_result(expected_result):
            comparison = f", not the predicted {_format_expected_result(expected_result)}."
        elif isinstance(expected_result, BatchResult) and expected_result.accepted_count:
            comparison = await self._compare_dot(prediction, expected_result, previous_presence)
        else:
            comparison = _AS_PREDICTED
        return ReportResult(reply.raw, reply.rejected_count == 0, f"Raft answered {outcome}{comparison}")

    async def _post_report(
        self, body: Json, expected_result: BatchRejection | BatchResult
    ) -> tuple[ActivityReply, str]:
        """Return Raft's reply, and its outcome in the same format as `_format_expected_result`."""
        try:
            reply = await self._api.report_activity(body)
        except RequestRejectedError as error:
            if error.status not in _INVALID_BODY_STATUSES:
                raise
            return ActivityReply(error.body), _format_rejection(error.status, error.code)
        except NoResponseError:
            if isinstance(expected_result, BatchResult):
                self._unconfirmed_ids |= expected_result.logged_ids
            raise
        return reply, _format_counts(reply.accepted_count, reply.rejected_count)

    async def _compare_dot(
        self, prediction: Prediction, expected_result: BatchResult, previous_presence: PresenceSnapshot | None
    ) -> str:
        """Read the dot back, and return the end of the summary. Raft's counts say nothing about the dot."""
        try:
            entry = await self._api.get_roster_entry(self._store.state.handle)
        except ConsoleError as error:
            return f". The dot could not be read back: {error.message}"
        if entry is None:
            return ". The dot could not be read back: Raft's list of agents does not include this one."
        actual = (entry.activity or "online", entry.activity_detail or "")
        expected = get_served_status(
            expected_result.resulting_activity, self._clock.now(), self._store.state.rules
        )
        is_match = is_same_status(expected, actual)
        is_unchanged = previous_presence is not None and previous_presence.status == actual
        if prediction.depends_on_hooks and is_unchanged and not is_match:
            self._save_reports(replace(self._store.state.reports, was_hook_ignored=True))
        if not prediction.is_dot_known:
            verb = "stayed" if is_unchanged else "is now"
            return f". The dot {verb} {_format_status(*actual)}."
        if is_match:
            return _AS_PREDICTED
        if self._store.state.reports.was_hook_ignored:
            self._save_reports(replace(self._store.state.reports, was_hook_ignored=False))
        return f", but the dot is {_format_status(*actual)}, not the predicted {_format_status(*expected)}."

    def _record_applied_report(
        self, prediction: Prediction, expected_result: BatchResult, *, is_first_report: bool
    ) -> None:
        reports = self._store.state.reports
        activity = reports.predicted_activity
        if prediction.sets_status:
            # Only a presence snapshot that is requested after the reply is sure to reflect the report.
            activity = replace(expected_result.resulting_activity, applied_at=self._clock.now())
        # `expected_result` may infer `reports_status`. Store only what the console's own reports prove.
        activity = replace(
            activity, reports_status=reports.predicted_activity.reports_status or is_first_report
        )
        event_ids = [*reports.event_ids, *expected_result.logged_ids][-_MAX_STORED_ID_COUNT:]
        self._unconfirmed_ids -= expected_result.logged_ids
        self._save_reports(replace(reports, predicted_activity=activity, event_ids=event_ids))

    def _save_reports(self, reports: OwnReports) -> None:
        self._journal.commit({keys.STATUS_REPORTS: reports})


def _format_expected_result(expected_result: BatchRejection | BatchResult) -> str:
    if isinstance(expected_result, BatchRejection):
        return _format_rejection(expected_result.http_status, expected_result.code)
    return _format_counts(expected_result.accepted_count, expected_result.rejected_count)


def _format_rejection(http_status: int, code: object) -> str:
    return f"HTTP {http_status} {code}"


def _format_counts(accepted_count: int | None, rejected_count: int | None) -> str:
    return f"{accepted_count} accepted, {rejected_count} rejected"


def _format_status(state: str, detail: str) -> str:
    return f"{state} ({detail})" if detail and state != "error" else state
