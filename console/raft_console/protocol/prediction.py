"""Predicts Raft's response to a status report, and identifies the parts that cannot be known in advance."""

from collections.abc import Mapping, Set

from msgspec import Struct
from msgspec.structs import replace

from raft_console.protocol import activity
from raft_console.protocol.activity import Activity, BatchRejection, BatchResult, EventOutcome, EventResult

# The conditions that the console cannot observe. Each is displayed after "unless".
_EARLIER_ATTEMPT_ARRIVED = "the earlier attempt arrived"
_HAS_REPORTED = "the agent has ever reported a status"
_CURRENT_STATUS_IS_NEWER = "the current status is newer"


class KnownServerState(Struct, frozen=True, kw_only=True):
    """The known part of the server's state. Raft exposes no event times, event ids or `reports_status`."""

    current: Activity = Activity()
    used_ids: Set[str] = frozenset()
    # The event ids in requests that got no reply.
    unconfirmed_ids: Set[str] = frozenset()
    # If another client set the current status, when it was first observed. Its `occurred_at` is no later.
    first_observed_at: float | None = None


class Prediction(Struct, frozen=True):
    """The expected response to a report, and how certain it is."""

    # The reason of each event result names the conditions under which it would not hold.
    batch_outcome: BatchRejection | BatchResult
    is_dot_known: bool = True
    # The only unknown is whether hook events still change the status.
    depends_on_hooks: bool = False
    # The outcome if Raft applied the requests that got no reply. None if `accepted_count` is the same.
    batch_outcome_if_resent: BatchResult | None = None

    @property
    def sets_status(self) -> bool:
        if isinstance(self.batch_outcome, BatchRejection):
            return False
        return any(result.outcome is EventOutcome.ACCEPTED for result in self.batch_outcome.event_results)


def predict_report(body: object, server_state: KnownServerState, now: float) -> Prediction:
    """Evaluate `body` against `server_state`, and again under each condition that cannot be observed."""
    expected = activity.evaluate_batch(body, server_state.current, server_state.used_ids, now)
    if isinstance(expected, BatchRejection):
        return Prediction(expected)
    alternatives = _evaluate_alternatives(body, server_state, now)
    conditions_changing_dot = [
        condition
        for condition, alternative in alternatives.items()
        if not _is_same_dot(alternative, expected)
    ]
    resent = alternatives[_EARLIER_ATTEMPT_ARRIVED]
    return Prediction(
        replace(expected, event_results=_append_conditions(expected.event_results, alternatives)),
        is_dot_known=not conditions_changing_dot,
        depends_on_hooks=conditions_changing_dot == [_HAS_REPORTED],
        batch_outcome_if_resent=resent if resent.accepted_count != expected.accepted_count else None,
    )


def _evaluate_alternatives(
    body: object, server_state: KnownServerState, now: float
) -> dict[str, BatchResult]:
    """Return the result of the valid batch `body` under each condition."""

    def evaluate_against(assumed: Activity, used_ids: Set[str] = server_state.used_ids) -> BatchResult:
        result = activity.evaluate_batch(body, assumed, used_ids, now)
        assert isinstance(result, BatchResult), "a BatchRejection depends only on `body`"
        return result

    current = server_state.current
    all_sent_ids = server_state.used_ids | server_state.unconfirmed_ids
    alternatives = {
        _EARLIER_ATTEMPT_ARRIVED: evaluate_against(current, all_sent_ids),
        _HAS_REPORTED: evaluate_against(replace(current, reports_status=True)),
    }
    if server_state.first_observed_at is not None:
        latest_time = max(current.occurred_at, server_state.first_observed_at)
        alternatives[_CURRENT_STATUS_IS_NEWER] = evaluate_against(replace(current, occurred_at=latest_time))
    return alternatives


def _append_conditions(
    results: list[EventResult], alternatives: Mapping[str, BatchResult]
) -> list[EventResult]:
    """Append to each result's reason the conditions under which its outcome differs."""
    qualified_results = []
    for index, result in enumerate(results):
        conditions = [
            condition
            for condition, alternative in alternatives.items()
            if alternative.event_results[index].outcome is not result.outcome
        ]
        suffix = f", unless {' or '.join(conditions)}" if conditions else ""
        qualified_results.append(replace(result, reason=result.reason + suffix))
    return qualified_results


def _is_same_dot(first: BatchResult, second: BatchResult) -> bool:
    return (
        first.resulting_activity.state == second.resulting_activity.state
        and first.resulting_activity.detail == second.resulting_activity.detail
    )
