"""Every failure as one RFC 9457 problem, with a code that never changes."""

import json
import logging
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.responses import Response

from core.store.blobs import DamagedBlobError
from core.store.store import OUTAGES
from ugprompt.errors import DetailedInputError, InputError, LimitError

logger = logging.getLogger(__name__)
MEDIA_TYPE = "application/problem+json"
MAX_DETAIL_CHARACTERS = 4000
LISTED_FAULTS = 5
STATUS_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Problem(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the place.")
    code: str = Field(description="For programs. It never changes.")


class Refusal(HTTPException):
    """An HTTPException, since FastAPI lets only those out while it reads a body."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, detail, STATUS_HEADERS.get(status))
        self.code = code


def not_found(kind: str, name: str) -> Refusal:
    return Refusal(404, "not_found", f"This project has no {kind} {name!r}.")


def check_body_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(413, "body_too_large", f"The body is past the limit of {limit:,} bytes.")


def describe_faults(faults: Iterable[Mapping[str, Any]], *root: str) -> str:
    """Pydantic's errors without their input, which may be huge or hold NaN."""
    lines = [f"{'.'.join(map(str, (*root, *fault['loc'])))}: {fault['msg']}" for fault in faults]
    return "; ".join(lines[:LISTED_FAULTS]).replace("Value error, ", "")


def problem_response(error: Exception, path: str) -> Response:
    refusal = _as_refusal(error)
    status, detail = refusal.status_code, refusal.detail[:MAX_DETAIL_CHARACTERS]
    title = HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    body["code"] = refusal.code
    if isinstance(error, DetailedInputError):
        body = error.details | body
    if path.startswith("/v2/"):
        body["error"] = detail  # where clients of the Open Inference Protocol look
    headers = error.headers if isinstance(error, HTTPException) else None
    return Response(json.dumps(body), status, headers or refusal.headers, MEDIA_TYPE)


def _as_refusal(error: BaseException) -> Refusal:
    match error:
        case Refusal():
            return error
        case LimitError():
            return Refusal(429 if error.code == "queue_full" else 413, error.code, str(error))
        case InputError():
            return Refusal(422, error.code, str(error))
        case RequestValidationError(body=bytes()):
            return Refusal(422, "invalid_json", "Send JSON, with `Content-Type: application/json`.")
        case RequestValidationError():
            return Refusal(422, "invalid_input", describe_faults(error.errors()))
        case HTTPException(__cause__=OSError() as cause):  # while an upload went to disk
            return _as_refusal(cause)
        case HTTPException(status_code=404):
            return Refusal(404, "not_found", "There is no such route. /docs lists them.")
        case HTTPException(status_code=405):
            return Refusal(405, "method_not_allowed", "This route takes other methods. See /docs.")
        case HTTPException():
            return Refusal(error.status_code, "bad_request", error.detail)
        case exc.IntegrityError():
            detail = "Another request has just taken this name, or deleted something named here."
            return Refusal(409, "conflict", detail)
        case DamagedBlobError():
            logger.error("%s", error)
            return Refusal(500, "damaged_file", str(error))
        case _ if isinstance(error, OUTAGES):
            logger.warning("The database or the storage failed: %s", error)
            return Refusal(503, "unavailable", "The database or the storage is away or full.")
    logger.error("A request failed", exc_info=error)
    return Refusal(500, "internal_error", "The service failed. Its log has the cause.")
