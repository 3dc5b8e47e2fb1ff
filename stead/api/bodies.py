"""Request bodies whose numbers and booleans must be sent as such."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ValidatorFunctionWrapHandler, WrapValidator

Body = TypeVar("Body")


def _refuse_coercion(sent: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Validate a body, and refuse a number or boolean that was sent as another type.

    Pydantic reads "no" as false and true as 1. Its strict mode would also refuse 1.0, and money as a string.
    """
    body = validate(sent)
    if body is sent:  # FastAPI's own pass, over a body that `Route` has validated.
        return body
    pending = [("", sent, body)]
    while pending:
        path, raw, value = pending.pop()
        if isinstance(value, BaseModel):
            pending += [(f"{path}.{name}".lstrip("."), raw[name], getattr(value, name)) for name in raw]
        elif isinstance(value, bool) and not isinstance(raw, bool):
            raise ValueError(f"{path} must be true or false")
        elif type(value) in (int, float) and type(raw) not in (int, float):
            raise ValueError(f"{path} must be a number")
    return body


Exact = Annotated[Body, WrapValidator(_refuse_coercion)]
"""A body whose numbers and booleans were sent as such."""
