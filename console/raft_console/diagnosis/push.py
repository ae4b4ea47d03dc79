"""Checks push delivery, and describes the webhook's registration and what Raft will do next."""

from raft_console.diagnosis.checks import BROKEN, OK, UNKNOWN, UNUSED, build_unknown_check, format_age
from raft_console.protocol import push, timestamps
from raft_console.protocol.push import FailureStreak, Registration
from raft_console.protocol.rules import PUBLISHED, Rules
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import Check
from raft_console.text import format_count, format_duration

_TEST_RECEIVER_FIX = "Test the receiver with raft-console webhook send URL. webhook status shows the URL."
_ERROR_DESCRIPTIONS = frozendict(
    {
        "http_400": "the receiver rejects the notice as malformed",
        "http_401": "the receiver refuses the signature",
        "http_404": "nothing is served at that path",
        "http_410": "the receiver says it is gone",
        "http_429": "the receiver asks Raft to slow down",
        "timeout": f"no answer within {push.DELIVERY_TIMEOUT_SECONDS}s",
        "dns_error": "the name does not resolve",
        "tls_error": "the certificate is not trusted",
        "ssrf_blocked": "Raft does not call private addresses",
        "network_error": "the connection failed",
    }
)
_DISABLED_REASON_DESCRIPTIONS = frozendict(
    {
        "endpoint_rejected": "the receiver kept rejecting notices",
        "credential_revoked": "the credential that registered it was revoked",
        "agent_inactive": "the agent is inactive, or no longer external",
    }
)
# Added to a delay so that `format_duration`, which truncates, rounds it up to a whole second.
_ROUND_UP_SECONDS = 0.999


def check_delivery(state: AgentState, now: float) -> Check:
    registration = state.registration
    if registration is None or not state.is_current(DataSource.WEBHOOK):
        return build_unknown_check("push", state, DataSource.WEBHOOK)
    match describe_state(registration):
        case "not registered":
            return Check("push", UNUSED, describe_next_step(registration, now, state.rules))
        case "disabled":
            return _build_disabled_check(registration)
        case "failing":
            return _build_failing_check(registration, now, state.rules)
    delivered_at = timestamps.parse_timestamp(registration.last_delivery_at)
    if delivered_at is None:
        return Check("push", UNKNOWN, "Registered, and nothing has been delivered yet.")
    return Check("push", OK, f"The last notice was delivered {format_age(now, delivered_at)}.")


def _build_disabled_check(registration: Registration) -> Check:
    evidence = f"Raft turned push off: {_describe_disabled_reason(registration)}."
    first_step = (
        _TEST_RECEIVER_FIX if registration.disabled_reason == "endpoint_rejected" else "Fix the cause."
    )
    return Check("push", BROKEN, evidence, "push_disabled", f"{first_step} Then register the webhook again.")


def _build_failing_check(registration: Registration, now: float, rules: Rules) -> Check:
    failure_count = registration.consecutive_failures
    frequency = "once" if failure_count == 1 else f"{failure_count:,} times in a row"
    next_step = describe_next_step(registration, now, rules)
    evidence = f"Push has failed {frequency}, {describe_error(registration)}. {next_step}"
    return Check("push", BROKEN, evidence, "push_failing", _TEST_RECEIVER_FIX)


def has_delivered_since(state: AgentState, since: float) -> bool:
    """Whether push is enabled, is not failing, and delivered a notice at or after `since`."""
    registration = state.registration if state.is_current(DataSource.WEBHOOK) else None
    if registration is None or describe_state(registration) != "enabled":
        return False
    return (timestamps.parse_timestamp(registration.last_delivery_at) or -1) >= since


def describe_registration_change(registration: Registration | None, url: str | None) -> str:
    """Describe the effect of registering `url`, or of unregistering if `url` is None."""
    current_url = registration.url if registration else None
    if url is None:
        return f"Raft stops pushing to {current_url}, so that no longer wakes the agent. The secret is lost."
    if current_url:
        return f"This replaces {current_url} with {url}. The old secret cannot be read back."
    return f"Raft will push a notice to {url} whenever mail arrives."


def describe_state(registration: Registration) -> str:
    if not registration.registered:
        return "not registered"
    if not registration.enabled:
        return "disabled"
    return "failing" if registration.consecutive_failures else "enabled"


def describe_error(registration: Registration) -> str:
    code = registration.last_error or "no error given"
    return f"{code}: {_ERROR_DESCRIPTIONS[code]}" if code in _ERROR_DESCRIPTIONS else code


def _describe_disabled_reason(registration: Registration) -> str:
    code = registration.disabled_reason or "no reason given"
    if code == "endpoint_rejected" and registration.last_error:
        return f"the receiver kept answering {registration.last_error} ({code})"
    description = _DISABLED_REASON_DESCRIPTIONS.get(code)
    return f"{description} ({code})" if description else code


def describe_fields(registration: Registration, now: float) -> list[tuple[str, str]]:
    """Return the label and display value of each field that applies to `registration`."""

    def format_timestamp_age(timestamp: str | None) -> str:
        at = timestamps.parse_timestamp(timestamp)
        return "" if at is None else format_age(now, at)

    if not registration.registered:
        return []
    failure_count = registration.consecutive_failures
    values = {"url": registration.url}
    if not registration.enabled:
        disabled_age = format_timestamp_age(registration.disabled_at)
        values["disabled"] = f"{disabled_age}, {_describe_disabled_reason(registration)}"
    values["delivered"] = format_timestamp_age(registration.last_delivery_at) or "never"
    if failure_count:
        values["attempted"] = format_timestamp_age(registration.last_attempt_at)
    if registration.last_error:
        values["error"] = describe_error(registration)
    if failure_count:
        values["failures"] = f"{failure_count} in a row"
    if registration.probe_stopped_at:
        values["probing"] = f"stopped {format_timestamp_age(registration.probe_stopped_at)}"
    values["Raft says"] = registration.recovery
    return [(label, value) for label, value in values.items() if value]


def describe_next_step(registration: Registration, now: float, rules: Rules) -> str:
    """Describe what Raft will do next with this webhook."""
    if not registration.registered:
        return "No webhook is registered, so Raft pushes nothing."
    if not registration.enabled:
        if registration.disabled_reason == "endpoint_rejected" and not registration.probe_stopped_at:
            verb = "sends" if rules.recovery_probes else "may send"
            return f"Push is off until you register again. Raft {verb} test notices, the first after an hour."
        return "Push is off until you register again."
    if not registration.consecutive_failures:
        return "Raft pushes a notice as soon as mail arrives."
    return f"{_describe_next_attempt(registration, now)} {_describe_disable_risk(registration, rules)}"


def _describe_next_attempt(registration: Registration, now: float) -> str:
    delay_seconds = (timestamps.parse_timestamp(registration.next_attempt_at) or now) - now
    if delay_seconds <= 0:
        return "Raft's next attempt is due."
    return f"Raft tries again in {format_duration(delay_seconds + _ROUND_UP_SECONDS)}."


def _describe_disable_risk(registration: Registration, rules: Rules) -> str:
    if registration.last_error == push.UNAUTHORIZED_ERROR and rules.unauthorized_grace_seconds:
        return "A day of 401s turns push off."
    if registration.last_error in (*push.GONE_ERRORS, push.UNAUTHORIZED_ERROR):
        # Raft counts only consecutive rejections, and does not report how many of the failures those are.
        remaining_count = max(push.REJECTIONS_TO_DISABLE - registration.consecutive_failures, 1)
        return f"{format_count(remaining_count, 'more rejection')} can turn push off."
    return "This kind of failure never turns push off."


def describe_retry_behavior(error: str | None, retry_after: str | None, now: float) -> str:
    """Describe what Raft does after a first delivery that ends in `error`, where None is a success."""
    if error is None:
        return "Raft counts it delivered."
    streak, delay_seconds = push.apply_failure(FailureStreak(), error, retry_after, now, PUBLISHED)
    retry_text = f"Raft retries in {format_duration(delay_seconds or 0)}"
    if streak.rejection_kind:
        return f"{retry_text}; {push.REJECTIONS_TO_DISABLE} in a row can turn push off."
    return f"{retry_text}, and never gives up."
