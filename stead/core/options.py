"""Checks the options of a declaration, such as an agent's, against their annotations.

Pydantic only judges the values. The declaration keeps the very objects that it was given, and nothing is converted.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Required, get_args, get_origin, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, create_model


@dataclass(frozen=True)
class Refusal:
    """In an option's annotation: the message for a value that does not fit. `{option}` stands for the option's name."""

    message: str


def must_be(what: str) -> Refusal:
    return Refusal(f"`{{option}}` must be {what}")


def requiring(condition: Callable[[Any], object]) -> BeforeValidator:
    """Make a validator that refuses a value for which `condition` is false, before its type is checked."""

    def validate(value: Any) -> Any:
        if not condition(value):
            raise ValueError("The value does not meet the option's condition")
        return value

    return BeforeValidator(validate)


def exactly(*types: type) -> BeforeValidator:
    """Make a validator that takes these types only. Pydantic also takes subclasses, and a `Decimal` for a float."""
    return requiring(lambda value: type(value) in types)


Flag = Annotated[bool, must_be("True or False")]
WholeNumber = Annotated[int, exactly(int)]


def option_problem(declaration: type, values: Mapping[str, Any]) -> str | None:
    """Describe the first value that does not fit its annotation in `declaration`, a dataclass or a TypedDict.

    Returns None when all fit. Missing and unknown names are left to the caller. No message quotes a value, which may
    be a secret.
    """
    model = _model_of(declaration)
    try:
        model.model_validate(dict(values), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0])
        for marker in model.model_fields[option].metadata:
            if isinstance(marker, Refusal):
                return marker.message.format(option=option)
        return f"`{option}` is not valid. {first['msg']}"
    return None


@functools.cache
def _model_of(declaration: type) -> type[BaseModel]:
    """Build a model with one optional field for each option. It is built on first use, to keep imports quick."""
    fields: dict[str, Any] = {}
    for name, annotation in get_type_hints(declaration, include_extras=True).items():
        if get_origin(annotation) is Required:
            (annotation,) = get_args(annotation)
        fields[name] = (annotation, None)
    return create_model(declaration.__name__, __config__=ConfigDict(arbitrary_types_allowed=True), **fields)
