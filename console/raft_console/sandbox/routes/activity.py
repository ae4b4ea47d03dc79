"""`/activity`, which accepts status reports, hook events and the `turnEnded` report."""

from raft_console.protocol import activity
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.routes import turn_end
from raft_console.sandbox.routes.call import RouteCall


async def post_activity(call: RouteCall) -> Json:
    if call.body is None:
        raise ApiError(400, "body_required", "Send a JSON object, as application/json.")
    agent = call.agent
    batch_result = activity.evaluate_batch(call.body, agent.activity, agent.event_ids, call.now)
    if isinstance(batch_result, activity.BatchRejection):
        raise ApiError(batch_result.http_status, batch_result.code, batch_result.reason)
    call.log_entry.rejections = [
        event_result.reason
        for event_result in batch_result.event_results
        if event_result.outcome is activity.EventOutcome.REJECTED
    ]
    agent.activity = batch_result.resulting_activity
    agent.event_ids |= batch_result.logged_ids
    reply = batch_result.to_response_body()
    if isinstance(call.body, dict) and "turnEnded" in call.body:
        call.log_entry.exchange.effect = Effect.CONSUMES
        if outcome := turn_end.apply_turn_end(call, call.body["turnEnded"]):
            reply["turnEnded"] = outcome
        else:
            reply["ignoredFields"] = [*batch_result.ignored_fields, "turnEnded"]
    return reply
