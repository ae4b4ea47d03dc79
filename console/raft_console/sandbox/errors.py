"""Raft's error responses."""

from typing import Self

import msgspec

from raft_console.protocol.json_codec import Json

HISTORY_LIMITED_MESSAGE = "This plan hides messages that are over 30 days old."
HISTORY_LIMITED_FIELDS = frozendict(historyLimited=True, historyLimitMessage=HISTORY_LIMITED_MESSAGE)
RATE_LIMIT_WINDOW_SECONDS = 60


class ApiError(Exception):
    """An error response, raised by a route. `extra_fields` are added to its JSON body."""

    def __init__(self, status: int, code: str | None, message: str, **extra_fields: object) -> None:
        super().__init__(message)
        self.status = status
        code_fields = {"code": code, "errorCode": code} if code else {}
        self.body: Json = {"error": message, **code_fields, **extra_fields}
        self.headers: dict[str, str] = {}

    def without_error_code(self) -> Self:
        """Switch to Raft's older schema, which has only `code`. Several routes still use it."""
        del self.body["errorCode"]
        return self

    def with_retry_after(self, seconds: int) -> Self:
        self.headers["retry-after"] = str(seconds)
        return self


def build_contract_error(path: str, message: str) -> ApiError:
    """Return the 400 for a request whose field or parameter at `path` violates the route's schema."""
    issues = [{"path": path, "message": message}]
    return ApiError(400, "agent_api_contract_invalid", "The request breaks the contract.", issues=issues)


def build_rate_limit_error(operation: str, limit: int, retry_after_seconds: int) -> ApiError:
    details = {
        "operation": operation,
        "limit": limit,
        "windowSeconds": RATE_LIMIT_WINDOW_SECONDS,
        "retryAfterSeconds": retry_after_seconds,
    }
    error = ApiError(
        429, "RATE_LIMITED", "Too many requests.", retryAfterSeconds=retry_after_seconds, details=details
    )
    return error.with_retry_after(retry_after_seconds)


def build_unknown_channel_error(code: str = "channel_not_found") -> ApiError:
    return ApiError(404, code, "There is no such conversation.")


def build_unknown_member_error(code: str) -> ApiError:
    return ApiError(404, code, "There is nobody of that name.")


def build_ambiguous_id_error() -> ApiError:
    return ApiError(400, "AMBIGUOUS_ID", "Several messages start with that id.")


def validate_fields[T](fields: object, schema: type[T]) -> T:
    """Convert a body or a query to `schema`, or raise the contract error."""
    try:
        return msgspec.convert(fields, schema)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise build_contract_error("body", str(error)) from None
