"""Parses records from a server that may be newer than this client."""

import copy
import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stead.core.errors import SteadError

Record = TypeVar("Record", bound=BaseModel)


def read(kind: type[Record], document: Any) -> Record:
    """Parse a record. Unknown fields are left out, and an enumeration's unknown value is kept as it came."""
    try:
        return _validate(kind, document)
    except ValidationError as error:
        problems = error.errors()
    others = [each for each in problems if each["type"] != "literal_error" or not isinstance(each["input"], str)]
    if others:
        why = ": ".join([*map(str, others[0]["loc"]), others[0]["msg"]])
        raise SteadError(f"The server's answer is not Stead's {kind.__name__} ({why}). Check STEAD_URL.")

    # The server shares these models and needs them strict, so a known value stands in while the rest is checked.
    document = copy.deepcopy(document)
    for each in problems:
        known_value = re.findall(r"'(.*?)'", each["ctx"]["expected"])[0]
        _set(document, each["loc"], known_value)
    record = _validate(kind, document)
    for each in problems:
        _set(record, each["loc"], each["input"])
    return record


def _validate(kind: type[Record], document: Any) -> Record:
    if kind.model_config.get("extra") == "allow":
        return kind.model_validate(document, extra="allow")
    return kind.model_validate(document, extra="ignore")


def _set(holder: Any, place: tuple[int | str, ...], value: Any) -> None:
    """Set the value at `place` in nested models, dicts and lists, without validating it."""
    for step in place[:-1]:
        holder = getattr(holder, str(step)) if isinstance(holder, BaseModel) else holder[step]
    if isinstance(holder, BaseModel):
        holder = vars(holder)
    holder[place[-1]] = value
