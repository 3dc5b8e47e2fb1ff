"""The class of every route under /v1: it refuses unknown query parameters, and validates bodies on a thread."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.params import Header, Path
from fastapi.routing import APIRoute
from starlette.datastructures import QueryParams

from stead.core.errors import Invalid
from stead.core.text import clip, visible
from stead.threads import off_loop


class _CheckedRequest(Request):
    """Gives FastAPI the body as a model that is already validated, so that it neither parses nor validates again."""

    async def json(self) -> Any:
        return self.state.body


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        if not self.path.startswith("/v1"):
            return handler
        parameters = get_flat_params(self.dependant)
        known = [field.alias for field in parameters if not isinstance(field.field_info, Path | Header)]

        async def handle(request: Request) -> Response:
            scope = {**request.scope, "query_string": _known_query(request.query_params, known)}
            if self.body_field and request.state.body is not None:
                validate = partial(self.body_field.validate, loc=("body",))
                body, errors = await off_loop(validate, request.state.body)
                if errors:
                    raise RequestValidationError(errors)
                request.state.body = body
            return await handler(_CheckedRequest(scope, request.receive))

        return handle


def _known_query(query: QueryParams, known: list[str]) -> bytes:
    """Drop parameters that start with `_`, and refuse other unknown ones: a misspelt filter would widen the request."""
    kept = [(name, value) for name, value in query.multi_items() if not name.startswith("_")]
    for name, _ in kept:
        if name not in known:
            offered = ", ".join(sorted(known)) or "none"
            raise Invalid(f"{clip(visible(name), 80)}: there is no such query parameter. This route takes: {offered}.")
    return str(QueryParams(kept)).encode()
