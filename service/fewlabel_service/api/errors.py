"""Every failure as `{"error": {"code", "message"}}`, mapped to its status in one place."""

import logging
import traceback
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response

from fewlabel_models.errors import FewlabelError, InvalidInput
from fewlabel_service.api.replies import json_response

logger = logging.getLogger("fewlabel")


class ErrorDetail(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: ErrorDetail


class InvalidJson(InvalidInput):
    code = "invalid_json"


def error_response(status: int, code: str, message: str) -> Response:
    response = json_response({"error": {"code": code, "message": message}}, status)
    if status in (429, 503):
        response.headers["Retry-After"] = "1"
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def log_unexpected(error: BaseException) -> None:
    """Log where it happened and its type. Its message might quote a user's input."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("Unexpected %s\n%s", type(error).__name__, frames)


def response_to(error: Exception) -> Response:
    match error:
        case FewlabelError():
            return error_response(error.status, error.code, str(error))
        case OSError():
            message = f"The project's files cannot be used: {error.strerror}. Check its disk."
            return error_response(503, "unavailable", message)
        case RequestValidationError():
            first = error.errors()[0]
            path = (step for step in first["loc"][1:] if not str(step).startswith("function-"))
            steps = (f"[{s}]" if isinstance(s, int) else f".{s}" for s in path)
            where = "".join(steps).lstrip(".") or "The request"
            message = f"{where}: {first['msg'].removeprefix('Value error, ')}. See /docs.json."
            return error_response(422, "invalid_request", message)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            response = error_response(error.status_code, code, f"{error.detail}. See /docs.json.")
            response.headers.update(error.headers or {})
            return response
    log_unexpected(error)
    return error_response(500, "internal", "The server failed unexpectedly. See its log.")
