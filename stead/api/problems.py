"""Every error as an RFC 9457 problem document."""

import logging
import math
from http import HTTPMethod, HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Match

from stead.core.errors import Refused
from stead.core.schema import explain
from stead.core.text import clean
from stead.store.database import DatabaseAway
from stead.temporal import TemporalAway

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
HANDLED = (Refused, DatabaseAway, TemporalAway, RequestValidationError, HTTPException, Exception)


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
    401: _documented("The key is missing, not known or revoked.", WWW_Authenticate={"type": "string"}),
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
    headers: dict[str, str] = {}
    match error:
        case Refused():
            refused = error
        case DatabaseAway() | TemporalAway():
            server = "Postgres" if isinstance(error, DatabaseAway) else "Temporal"
            log.warning("%s is away: %s", server, error)
            refused = Refused(
                503, f"{server} is not answering. Try again, with the same Idempotency-Key.", retry_after=2
            )
        case RequestValidationError():
            errors = ({**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors())
            refused = Refused(422, explain(errors))
        case HTTPException():
            refused, headers = Refused(error.status_code, error.detail), dict(error.headers or {})
        case _:
            refused = Refused(500, "Stead met a bug of its own. The API's log has the traceback.")
            headers["Connection"] = "close"  # The server drops it after a bug.
    if refused.retry_after is not None:
        headers["Retry-After"] = str(max(1, math.ceil(refused.retry_after)))
    if refused.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    problem = Problem(title=HTTPStatus(refused.status).phrase, status=refused.status, detail=clean(str(refused)))
    return JSONResponse(problem.model_dump(), refused.status, headers, media_type=MEDIA_TYPE)
