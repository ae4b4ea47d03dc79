"""JSON responses and exception handling, shared by the Agent API and the control API."""

import logging

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from raft_console.protocol import json_codec
from raft_console.sandbox.errors import ApiError

_logger = logging.getLogger(__name__)


def build_json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json_codec.dumps(body), status, headers, "application/json; charset=utf-8")


def log_unexpected_error(request: Request, error: Exception) -> None:
    """Log `error` with its traceback, unless it is an error response or a client's disconnect."""
    if not isinstance(error, ApiError | ClientDisconnect):
        _logger.exception(
            "The sandbox failed on %s %s.", request.method, request.scope["path"], exc_info=error
        )


def to_api_error(request: Request, error: Exception) -> ApiError:
    """Return the error response for an exception that a route raised. An unexpected one is logged."""
    log_unexpected_error(request, error)
    if isinstance(error, ApiError):
        return error
    if isinstance(error, ClientDisconnect):
        return ApiError(400, None, "The client left before its body arrived.")
    return ApiError(500, None, "The sandbox failed. Its log has the traceback.")
