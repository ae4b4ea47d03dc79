"""Converts Raft's error responses to exceptions that carry advice for the user."""

from typing import Any

from raft_console.errors import ConsoleError, CredentialRejectedError, NoResponseError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.text import format_duration

# Raft answers an unknown path with a 401 and this code, which implies nothing about the token.
UNKNOWN_PATH_CODE = "auth_policy_unregistered_path"

_MAX_DESCRIPTION_LENGTH = 300
_MAX_RETRY_AFTER_SECONDS = 3600
_DEFAULT_RETRY_AFTER_SECONDS = 60
# These count as a rejection even without a JSON body.
_BODYLESS_REJECTION_STATUSES = (404, 405, 413, 429, 501)


class RequestRejectedError(ConsoleError):
    """Raft rejected the request, so it was not applied."""

    def __init__(self, message: str, advice: str, status: int, body: Json, retry_after: float | None) -> None:
        super().__init__(message, advice)
        self.status = status
        self.body = body
        self.code = get_error_code(body)
        self.retry_after = retry_after

    @property
    def is_not_found_or_unsupported(self) -> bool:
        """Whether the server lacks the route or the resource."""
        return self.status in (404, 405, 501) or self.code == UNKNOWN_PATH_CODE


class ServerError(NoResponseError):
    """Raft or a gateway failed or is restarting. The request may have been applied."""

    def __init__(self, message: str, cause: str, code: object, retry_after: float | None) -> None:
        retry_time = f"in {_format_retry_after(retry_after)}" if retry_after else "shortly"
        super().__init__(message, f"{cause}; try again {retry_time}.")
        self.code = code
        self.retry_after = retry_after


class UnexpectedResponseError(NoResponseError):
    """A response arrived, but it is not in Raft's format."""

    def __init__(self, status: int) -> None:
        advice = "Check the server URL, and any proxy, firewall or sign-in page in between."
        super().__init__(f"The answer (HTTP {status}) is not what Raft sends.", advice)
        self.status = status


def get_error_code(body: Json) -> Any:
    return body.get("code") or body.get("errorCode")


def get_retry_after_seconds(error: ConsoleError) -> float:
    """Return the server's Retry-After, clamped to `_MAX_RETRY_AFTER_SECONDS`, or 0 if it sent none."""
    retry_after = error.retry_after if isinstance(error, RequestRejectedError | ServerError) else None
    return min(max(retry_after or 0, 0), _MAX_RETRY_AFTER_SECONDS)


def is_server_fault(status: int) -> bool:
    """Whether `status` is a 5xx other than 501, which only means that the route is not implemented."""
    return status >= 500 and status != 501


def build_response_error(status: int, data: bytes, retry_after: float | None) -> ConsoleError:
    """Return the exception for a response whose `status` is not a success and whose body is `data`."""
    if 300 <= status < 400:
        message = f"The server redirects (HTTP {status}), and the console never follows a redirect."
        return NoResponseError(message, "Check its URL.")
    body = json_codec.parse_or_none(data, dict)
    if body is None and is_server_fault(status):
        cause = "Raft is down or restarting, or a proxy cannot reach it"
        return ServerError(f"A gateway answered HTTP {status} in Raft's place.", cause, None, retry_after)
    if body is None and status not in _BODYLESS_REJECTION_STATUSES:
        return UnexpectedResponseError(status)

    body = body or {}
    code = get_error_code(body)
    description = _describe_response(status, body)
    if status == 401 and code != UNKNOWN_PATH_CODE:
        advice = "Log in again, or set a valid token."
        return CredentialRejectedError(f"Raft rejected the credential. {description}", advice)
    if code == "server_draining":
        return ServerError("Raft is restarting.", "That is routine", code, retry_after)
    if is_server_fault(status):
        return ServerError(f"Raft failed. {description}", "The fault is on Raft's side", code, retry_after)
    advice = _get_rejection_advice(status, body, retry_after)
    return RequestRejectedError(f"Raft declined. {description}", advice, status, body, retry_after)


def _describe_response(status: int, body: Json) -> str:
    code = get_error_code(body)
    heading = f"HTTP {status} {code}" if code else f"HTTP {status}"
    description = f"{heading}: {body.get('error') or 'no reason given'}"
    return description[:_MAX_DESCRIPTION_LENGTH].rstrip(".") + "."


def _get_rejection_advice(status: int, body: Json, retry_after: float | None) -> str:
    if status == 429:
        return f"Try again in {_format_retry_after(retry_after or _DEFAULT_RETRY_AFTER_SECONDS)}."
    if token_scope := body.get("requiredCapability"):
        return f"Use a token with the {token_scope} scope."
    if grant := body.get("requiredScope"):
        return f"Ask the agent's owner for the {grant} grant."
    return ""


def _format_retry_after(seconds: float) -> str:
    return format_duration(min(seconds, _MAX_RETRY_AFTER_SECONDS))
