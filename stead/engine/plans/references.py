"""References from a plan's step to the results of earlier ones: `{"$step": 1, "path": "customer.email"}`."""

from collections.abc import Mapping
from typing import Any

from stead.core.errors import ToolError

Path = tuple[str | int, ...]


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and "$step" in value


def find(value: Any, before: int, at: Path = ()) -> dict[Path, int]:
    """Where each reference stands, and which step it names. Raises `ToolError` for one that is malformed."""
    if is_reference(value):
        return {at: _step_of(value, before, at)}
    found: dict[Path, int] = {}
    if isinstance(value, dict):
        for key, part in value.items():
            found |= find(part, before, (*at, key))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            found |= find(part, before, (*at, index))
    return found


def resolve(value: Any, results: Mapping[int, Any]) -> Any:
    """Put results in place of references. What a result holds is never read as a reference itself."""
    if is_reference(value):
        return _follow(value, results[value["$step"]])
    if isinstance(value, dict):
        return {key: resolve(part, results) for key, part in value.items()}
    if isinstance(value, list):
        return [resolve(part, results) for part in value]
    return value


def _step_of(reference: dict[str, Any], before: int, at: Path) -> int:
    if not at or not set(reference) <= {"$step", "path"} or not isinstance(reference.get("path", ""), str):
        raise ToolError('a reference stands for one argument\'s value, and is like {"$step": 1, "path": "a.b"}')
    step = reference["$step"]
    if type(step) is not int or not 1 <= step < before:
        raise ToolError(f"{'.'.join(map(str, at))} must refer to an earlier step, and steps count from 1")
    return step


def _follow(reference: dict[str, Any], result: Any) -> Any:
    for part in filter(None, reference.get("path", "").split(".")):
        try:
            result = result[int(part)] if isinstance(result, list) else result[part]
        except (LookupError, TypeError, ValueError):
            raise ToolError(f"The result of step {reference['$step']} has no {reference['path']}.") from None
    return result
