"""Conversion of exceptions to one-line JSON errors in the OpenAI API's format."""

import json
import sqlite3

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from vkmn.knowledge.store import AmbiguousSourceError, StoredOptionsError
from vkmn.server.wording import get_source_filename, remove_command_hints
from vkmn.utils.errors import ConflictError, NotFoundError, VkmnError

_ERROR_CODES_BY_STATUS = {
    400: "bad_input",
    401: "invalid_api_key",
    403: "forbidden",
    404: "not_found",
    408: "timeout",
    409: "conflict",
    413: "too_large",
    500: "failed",
    503: "busy",
}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class TooLargeError(VkmnError):
    """A staged upload exceeds a limit."""


class NameInUseError(ConflictError):
    """The edit would join two things by their name. The client may confirm it."""


class UnconfirmedEditError(ConflictError):
    """The edit would remove or publish data. The client may confirm it."""


class StaleEditError(ConflictError):
    """The data that the edit was based on has changed."""


_ERROR_CODES_BY_TYPE: dict[type[Exception], str] = {
    NameInUseError: "name_in_use",
    UnconfirmedEditError: "needs_confirmation",
    StaleEditError: "stale",
    AmbiguousSourceError: "ambiguous_source",
    StoredOptionsError: "stored_options",
}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: None = None
    code: str


class ErrorResponse(BaseModel):
    error: ErrorDetail


def describe_error(error: Exception) -> tuple[int, str, str]:
    """Return the HTTP status, the error code and the message."""
    status, message = _get_status_and_message(error)
    code = _ERROR_CODES_BY_STATUS.get(status, _ERROR_CODES_BY_STATUS[400])
    return status, _ERROR_CODES_BY_TYPE.get(type(error), code), remove_command_hints(message)


def create_error_response(error: Exception) -> Response:
    status, code, message = describe_error(error)
    error_type = "invalid_request_error" if status < 500 else "server_error"
    body = json.dumps(
        {"error": {"message": message, "type": error_type, "param": None, "code": code}}
    )
    headers = error.headers if isinstance(error, HTTPException) else None
    return Response(body, status, headers or _HEADERS_BY_STATUS.get(status), "application/json")


async def _handle_exception(_: Request, error: Exception) -> Response:
    return create_error_response(error)


EXCEPTION_HANDLERS = dict.fromkeys(
    [HTTPException, RequestValidationError, VkmnError, Exception], _handle_exception
)


def _get_status_and_message(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            return 400, f"{location}: {first_error['msg']}. The fields are listed at /docs."
        case NotFoundError():
            return 404, str(error)
        case TooLargeError():
            return 413, str(error)
        case AmbiguousSourceError():
            message = error.summary
            for name in sorted(error.candidates, key=len, reverse=True):
                message = message.replace(name, get_source_filename(name))
            return 409, f"{message} Choose the source that it replaces, or keep it separate."
        case StoredOptionsError():
            return 409, f"{error.summary} Choose the columns' roles, or ignore the stored options."
        case ConflictError():
            return 409, str(error)
        case VkmnError(__cause__=sqlite3.Error() as cause):  # not a client error
            is_busy = getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            return 503 if is_busy else 500, str(error)
        case VkmnError():
            return 400, str(error)
    return 500, "Internal server error. The server's log has the traceback."
