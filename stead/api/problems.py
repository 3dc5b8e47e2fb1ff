"""Every error as an RFC 9457 problem document."""

import logging
import math
from collections.abc import Mapping
from http import HTTPMethod, HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Match

from stead.core import errors
from stead.core.errors import Refused
from stead.core.schema import explain
from stead.core.text import clean
from stead.store.database import DatabaseAway
from stead.temporal import TemporalAway

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
HANDLED = (Refused, DatabaseAway, TemporalAway, RequestValidationError, HTTPException, Exception)


_STATUSES = {
    errors.Malformed: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Invalid: 422,
    errors.LimitReached: 429,
    errors.Unavailable: 503,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def _documented(description: str, **headers: dict[str, Any]) -> dict[str, Any]:
    return {
        "description": description,
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
        "headers": {name.replace("_", "-"): {"required": True, "schema": schema} for name, schema in headers.items()},
    }


_SECONDS = {"type": "integer", "minimum": 1}
RESPONSES: dict[int | str, dict[str, Any]] = {
    401: _documented("The key is missing, not known, revoked or expired.", WWW_Authenticate={"type": "string"}),
    429: _documented("A limit of the tenant's has been reached.", Retry_After=_SECONDS),
    "4XX": _documented("Refused. `detail` says why."),
    503: _documented("Postgres, Temporal or a worker is away.", Retry_After=_SECONDS),
}


async def handle(request: Request, error: Exception) -> JSONResponse:
    response = respond(error)
    if response.status_code == 405:  # Starlette names only the methods of the first route that has the path.
        response.headers["Allow"] = ", ".join(method for method in HTTPMethod if _serves(request, method))
    return response


def _serves(request: Request, method: HTTPMethod) -> bool:
    scope = {"type": "http", "method": method.value, "path": request.scope["path"], "headers": []}
    return any(route.matches(scope)[0] == Match.FULL for route in request.app.routes)


def respond(error: Exception) -> JSONResponse:
    match error:
        case Refused():
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return _problem(status, str(error), retry_after=error.retry_after)
        case DatabaseAway():
            return _unavailable("Postgres", error)
        case TemporalAway():
            return _unavailable("Temporal", error)
        case RequestValidationError():
            found = ({**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors())
            return _problem(422, explain(found))
        case HTTPException():
            return _problem(error.status_code, error.detail, error.headers)
    # The server drops the connection after a bug.
    return _problem(500, "Stead met a bug of its own. The API's log has the traceback.", {"Connection": "close"})


def _unavailable(server: str, error: Exception) -> JSONResponse:
    log.warning("%s is away: %s", server, error)
    return _problem(503, f"{server} is not answering. Try again, with the same Idempotency-Key.", retry_after=2)


def _problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, *, retry_after: float | None = None
) -> JSONResponse:
    headers = dict(headers or {})
    if retry_after is not None:
        headers["Retry-After"] = str(max(1, math.ceil(retry_after)))
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=clean(detail))
    return JSONResponse(problem.model_dump(), status, headers, media_type=MEDIA_TYPE)
