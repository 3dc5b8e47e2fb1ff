"""References from a plan's step to the results of earlier ones: `{"$step": 1, "path": "customer.email"}`."""

from collections.abc import Mapping
from typing import Any

from stead.core.errors import ToolError

MAX_STEPS = 50

Path = tuple[str | int, ...]


def references(value: Any, before: int, at: Path = ()) -> dict[Path, int]:
    """Where each reference stands, and which step it names. Raises `ToolError` for one that is malformed."""
    if isinstance(value, dict) and "$step" in value:
        step = value["$step"]
        if not at or not set(value) <= {"$step", "path"} or not isinstance(value.get("path", ""), str):
            raise ToolError('a reference stands for one argument\'s value, and is like {"$step": 1, "path": "a.b"}')
        if type(step) is not int or not 1 <= step < before:
            raise ToolError(f"{'.'.join(map(str, at))} must refer to an earlier step, and steps count from 1")
        return {at: step}
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {path: step for key, part in parts for path, step in references(part, before, (*at, key)).items()}


def resolve(value: Any, results: Mapping[int, Any]) -> Any:
    """What a result holds is never read as a reference itself."""
    if isinstance(value, dict) and "$step" in value:
        found = results[value["$step"]]
        for part in filter(None, value.get("path", "").split(".")):
            try:
                found = found[int(part)] if isinstance(found, list) else found[part]
            except (LookupError, TypeError, ValueError):
                raise ToolError(f"The result of step {value['$step']} has no {value['path']}.") from None
        return found
    if isinstance(value, dict):
        return {key: resolve(part, results) for key, part in value.items()}
    return [resolve(part, results) for part in value] if isinstance(value, list) else value
