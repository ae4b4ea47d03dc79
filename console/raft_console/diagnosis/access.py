"""Checks that Raft responds, accepts the token, maps it to the expected agent, and permits reads."""

from raft_console.diagnosis.checks import BROKEN, OK, build_unknown_check
from raft_console.errors import ConsoleError, CredentialRejectedError, NoResponseError
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import Check


def check_server(state: AgentState, now: float) -> Check:
    failure = _get_server_failure(state)
    if isinstance(failure, NoResponseError):
        return Check("server", BROKEN, failure.message, "server_unreachable", failure.advice)
    has_responded = state.is_confirmed or DataSource.IDENTITY in state.failures
    if state.mode is Mode.LOCAL or not has_responded:
        return build_unknown_check("server", state)
    return Check("server", OK, f"{state.server} answers.")


def _get_server_failure(state: AgentState) -> ConsoleError | None:
    if identity_failure := state.failures.get(DataSource.IDENTITY):
        return identity_failure
    # If one of the two reads fails while the other succeeds, the server is not down.
    if isinstance(state.failures.get(DataSource.TRANSCRIPT), NoResponseError):
        return state.failures.get(DataSource.UNREAD)
    return None


def check_credential(state: AgentState, now: float) -> Check:
    for failure in state.failures.values():
        if isinstance(failure, CredentialRejectedError):
            fix = "Give the console and the agent a valid token. If it has a webhook, register that again."
            return Check("credential", BROKEN, failure.message, "credential_rejected", fix)
    if state.mode is Mode.LOCAL or not state.is_confirmed:
        return build_unknown_check("credential", state)
    return Check("credential", OK, f"Raft accepts the token from {state.credential_source}.")


def check_identity(state: AgentState, now: float) -> Check:
    agent = state.identity
    if agent is None:
        return build_unknown_check("identity", state)
    if mismatch := agent.describe_mismatch(state.expected_agent_ids):
        fix = "Use the right agent's token, or correct the profile or RAFT_EXPECTED_AGENT_ID."
        return Check("identity", BROKEN, mismatch, "wrong_identity", fix)
    if state.mode is Mode.LOCAL or not state.is_confirmed:
        return build_unknown_check("identity", state)
    suffix = ", as expected" if state.expected_agent_ids else ""
    return Check("identity", OK, f"The token belongs to @{agent.name}{suffix}.")


def check_permission(state: AgentState, now: float) -> Check | None:
    """Return a check only if Raft denied a read. A 403 with no JSON body may come from a proxy."""
    for source in (DataSource.TRANSCRIPT, DataSource.UNREAD):
        failure = state.failures.get(source)
        if isinstance(failure, RequestRejectedError) and failure.status == 403 and failure.body:
            evidence = f"Raft does not let the agent read its mail: {_describe_denial(failure)}."
            fix = failure.advice or "Ask the agent's owner to check its permissions."
            return Check("permission", BROKEN, evidence, "permission_denied", fix)
    return None


def _describe_denial(failure: RequestRejectedError) -> str:
    if grant := failure.body.get("requiredScope"):
        return f"it lacks the {grant} grant"
    if token_scope := failure.body.get("requiredCapability"):
        return f"its token lacks the {token_scope} scope"
    return failure.message.rstrip(".")
