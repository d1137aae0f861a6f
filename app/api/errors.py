"""The one place where errors become statuses."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException

from app.models.language_model import ModelFailed, ModelTooSlow
from index import errors
from index.errors import CrossfindError

log = logging.getLogger(__name__)


class Unauthorized(CrossfindError):
    code = "invalid_api_key"


class Forbidden(CrossfindError):
    code = "forbidden"


class Stalled(CrossfindError):
    code = "request_timeout"


class HungUp(CrossfindError):
    code = "client_closed_request"


class UnsupportedType(CrossfindError):
    code = "unsupported_media_type"


class RangeNotSatisfiable(CrossfindError):
    code = "range_not_satisfiable"


_STATUSES: dict[type[CrossfindError], int] = {
    errors.InvalidInput: 400,
    Unauthorized: 401,
    Forbidden: 403,
    errors.NotAllowed: 403,
    errors.NotFound: 404,
    Stalled: 408,
    errors.Conflict: 409,
    errors.Changed: 412,
    errors.TooLarge: 413,
    UnsupportedType: 415,
    RangeNotSatisfiable: 416,
    errors.Busy: 429,
    HungUp: 499,
    ModelFailed: 502,
    errors.NotReady: 503,
    errors.DeviceFault: 503,
    errors.FolderUnavailable: 503,
    ModelTooSlow: 504,
    errors.DiskFull: 507,
}
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


def envelope(status: int, message: str, param: str | None, code: str) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else _TYPES.get(status, "invalid_request_error")
    # A message may quote a lone surrogate from the client, which would make the error reply impossible to encode.
    message, param = (text and text.encode(errors="replace").decode() for text in (message, param))  # type: ignore[assignment]
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def _in_dialect(path: str, status: int, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """Reshapes errors for /embed (ClawGallery) and /retrieval (Dify), whose clients expect other error formats."""
    message, param = body["error"]["message"], body["error"]["param"]
    if path.rstrip("/") == "/embed":
        return status, {"error": f"{param}: {message}" if param else message}
    if path.rstrip("/") == "/retrieval":
        # When Dify tries a new address, only a 403 tells it that the key is wrong.
        code = {401: 1002, 404: 2001}.get(status, status)
        return 403 if status == 401 else status, body | {"error_code": code, "error_msg": message}
    return status, body


def describe(error: Exception, path: str = "") -> tuple[int, dict[str, Any], dict[str, str]]:
    """Returns the status, body and headers of the reply to an error."""
    headers: dict[str, str] = {}
    # A path or query parameter has the wrong type.
    if isinstance(error, ValidationException) and isinstance(error.extra, list):
        name, problem = error.extra[0]["key"], error.extra[0]["message"]
        error = errors.InvalidInput(f"{name}: {problem[:200]}.", name)
    if isinstance(error, CrossfindError):
        status = next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 500)
        body = envelope(status, error.message, error.param, error.code)
    elif isinstance(error, HTTPException) and error.status_code < 500:
        status, headers = error.status_code, dict(error.headers or {})
        message = "There is no such route. /schema lists them." if status == 404 else error.detail
        body = envelope(
            status, message, None, {404: "not_found", 405: "method_not_allowed"}.get(status, "invalid_input")
        )
    else:
        log.error("A request failed", exc_info=error)
        status, body = (
            500,
            envelope(500, "Something went wrong in the server; see its log.", None, "internal_error"),
        )
    return *_in_dialect(path, status, body), headers | _HEADERS.get(status, {})


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[dict[str, Any]]:
    status, body, headers = describe(error, request.scope["path"])
    return Response(body, status_code=status, headers=headers, media_type="application/json")
