"""Records from a server that may be newer than this client."""

import copy
import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stead.core.errors import SteadError

Record = TypeVar("Record", bound=BaseModel)


def read(kind: type[Record], document: Any) -> Record:
    """Fields that were added are left out, and an enumeration's new value is kept as it came."""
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
        _holder(document, each["loc"])[each["loc"][-1]] = re.findall(r"'(.*?)'", each["ctx"]["expected"])[0]
    record = _validate(kind, document)
    for each in problems:
        _holder(record, each["loc"])[each["loc"][-1]] = each["input"]
    return record


def _validate(kind: type[Record], document: Any) -> Record:
    return kind.model_validate(document, extra="allow" if kind.model_config.get("extra") == "allow" else "ignore")


def _holder(value: Any, place: tuple[int | str, ...]) -> Any:
    """The dict or list that holds the value at `place`."""
    for step in place[:-1]:
        value = getattr(value, str(step)) if isinstance(value, BaseModel) else value[step]
    return vars(value) if isinstance(value, BaseModel) else value
